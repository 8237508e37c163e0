/* With CODECS=stb, where the command links no library: the functions of cJSON's interface with
 * which it builds, walks and prints a tree. Parsing is left to cJSON itself, which is loaded for
 * that. */
#ifndef CODECS_STB
#define CODECS_STB /* for the linter, which reads every file */
#endif

#include "failure.h"
#include "json.h"
#include "late_library.h"
#include "yaml_tree.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FUNCTIONS(X) X(cJSON_ParseWithLengthOpts)

LATE_LIBRARY(libcjson, "libcjson.so.1", FUNCTIONS)

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

/* ---- Reading --------------------------------------------------------------------------------- */

bool json_load_parser(const char *purpose)
{
    return load_libcjson(purpose);
}

cJSON *cJSON_ParseWithLengthOpts(const char *text, size_t size, const char **end, cJSON_bool whole)
{
    return libcjson.cJSON_ParseWithLengthOpts(text, size, end, whole);
}

cJSON *cJSON_ParseWithOpts(const char *text, const char **end, cJSON_bool whole)
{
    return cJSON_ParseWithLengthOpts(text, strlen(text) + 1, end, whole);
}

bool yaml_tree_parse(const char *text, cJSON **tree)
{
    (void)text;
    *tree = NULL;
    return fail("this is neither plain text nor valid JSON, and a command built with CODECS=stb "
                "reads no YAML");
}

/* ---- Building -------------------------------------------------------------------------------- */

/* Every allocation here already ends the process if it fails. */
void cJSON_InitHooks(cJSON_Hooks *hooks)
{
    (void)hooks;
}

static cJSON *create(cJSON value)
{
    return memcpy(allocate(1, sizeof value), &value, sizeof value);
}

cJSON *cJSON_CreateArray(void)
{
    return create((cJSON){.type = cJSON_Array});
}

cJSON *cJSON_CreateObject(void)
{
    return create((cJSON){.type = cJSON_Object});
}

cJSON *cJSON_CreateFalse(void)
{
    return create((cJSON){.type = cJSON_False});
}

cJSON *cJSON_CreateNull(void)
{
    return create((cJSON){.type = cJSON_NULL});
}

cJSON *cJSON_CreateBool(cJSON_bool truth)
{
    return create((cJSON){.type = truth ? cJSON_True : cJSON_False});
}

cJSON *cJSON_CreateNumber(double number)
{
    return create((cJSON){.type = cJSON_Number,
                          .valueint = (int)fmax(fmin(number, INT_MAX), INT_MIN),
                          .valuedouble = number});
}

cJSON *cJSON_CreateString(const char *text)
{
    return create((cJSON){.type = cJSON_String, .valuestring = format_text("%s", text)});
}

/* The first child's `prev` is the last child. */
cJSON_bool cJSON_AddItemToArray(cJSON *array, cJSON *item)
{
    if (array->child) {
        array->child->prev->next = item;
    } else {
        array->child = item;
    }
    array->child->prev = item;
    return true;
}

cJSON_bool cJSON_AddItemToObject(cJSON *object, const char *key, cJSON *item)
{
    item->string = format_text("%s", key);
    return cJSON_AddItemToArray(object, item);
}

void cJSON_Delete(cJSON *item)
{
    for (cJSON *next; item; item = next) {
        next = item->next;
        cJSON_Delete(item->child);
        free(item->valuestring);
        free(item->string);
        free(item);
    }
}

void cJSON_free(void *memory)
{
    free(memory);
}

/* ---- Walking --------------------------------------------------------------------------------- */

#define IS(kind)                                                                                   \
    cJSON_bool cJSON_Is##kind(const cJSON *item)                                                   \
    {                                                                                              \
        return item && item->type == cJSON_##kind;                                                 \
    }

IS(Array)
IS(Object)
IS(Number)
IS(String)
IS(True)

double cJSON_GetNumberValue(const cJSON *item)
{
    return cJSON_IsNumber(item) ? item->valuedouble : NAN;
}

char *cJSON_GetStringValue(const cJSON *item)
{
    return cJSON_IsString(item) ? item->valuestring : NULL;
}

cJSON *cJSON_GetArrayItem(const cJSON *array, int index)
{
    cJSON *item = array ? array->child : NULL;

    for (; item && index; index--) {
        item = item->next;
    }
    return item;
}

int cJSON_GetArraySize(const cJSON *array)
{
    int count = 0;

    for (const cJSON *item = cJSON_GetArrayItem(array, 0); item; item = item->next) {
        count++;
    }
    return count;
}

static cJSON *find(const cJSON *object, const char *key, int (*compare)(const char *, const char *))
{
    cJSON *item = cJSON_IsObject(object) ? object->child : NULL;

    while (item && compare(item->string, key) != 0) {
        item = item->next;
    }
    return item;
}

cJSON *cJSON_GetObjectItem(const cJSON *object, const char *key)
{
    return find(object, key, strcasecmp);
}

cJSON *cJSON_GetObjectItemCaseSensitive(const cJSON *object, const char *key)
{
    return find(object, key, strcmp);
}

cJSON_bool cJSON_HasObjectItem(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItem(object, key) != NULL;
}

/* ---- Printing -------------------------------------------------------------------------------- */

static void put_string(const char *text, FILE *stream)
{
    putc('"', stream);
    for (; *text; text++) {
        if ((unsigned char)*text < ' ') {
            fprintf(stream, "\\u%04x", (unsigned)*text);
        } else {
            fprintf(stream, *text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
        }
    }
    putc('"', stream);
}

static void put_value(const cJSON *value, FILE *stream)
{
    bool is_object = cJSON_IsObject(value);

    if (is_object || cJSON_IsArray(value)) {
        putc(is_object ? '{' : '[', stream);
        for (const cJSON *item = value->child; item; item = item->next) {
            if (is_object) {
                put_string(item->string, stream);
                putc(':', stream);
            }
            put_value(item, stream);
            fputs(item->next ? "," : "", stream);
        }
        putc(is_object ? '}' : ']', stream);
    } else if (cJSON_IsString(value)) {
        put_string(value->valuestring, stream);
    } else if (isfinite(cJSON_GetNumberValue(value))) {
        fprintf(stream, "%.15g", value->valuedouble);
    } else {
        fputs(cJSON_IsTrue(value) ? "true" : value->type == cJSON_False ? "false" : "null", stream);
    }
}

char *cJSON_PrintUnformatted(const cJSON *value)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);

    if (!stream) {
        return or_exit(NULL);
    }

    put_value(value, stream);
    bool ok = !ferror(stream);
    return or_exit(fclose(stream) == 0 && ok ? text : NULL);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
