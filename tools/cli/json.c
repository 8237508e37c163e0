/* Builds the command's JSON with cJSON. */
#include "json.h"

#include "console.h"
#include "utf8.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void *allocate_bytes(size_t size)
{
    return allocate(size, 1);
}

void json_open(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){allocate_bytes, free});
}

cJSON *json_add(cJSON *parent, const char *key, cJSON *value)
{
    if (key) {
        cJSON_AddItemToObject(parent, key, value);
    } else {
        cJSON_AddItemToArray(parent, value);
    }
    return value;
}

void json_add_text(cJSON *parent, const char *key, const char *text)
{
    static const char replacement[] = "\xEF\xBF\xBD";
    char *valid = allocate(strlen(text) + 1, sizeof replacement);

    for (char *end = valid; *text;) {
        size_t length = utf8_prefix(text);

        end = length ? mempcpy(end, text, length) : stpcpy(end, replacement);
        text += length ? length : 1;
    }

    json_add(parent, key, cJSON_CreateString(valid));
    free(valid);
}

void json_add_number(cJSON *parent, const char *key, double value, int decimals)
{
    double unit = pow(10, decimals);

    json_add(parent, key, cJSON_CreateNumber(round(value * unit) / unit));
}

void json_add_time(cJSON *parent, const char *key, double value)
{
    json_add_number(parent, key, value < 0 ? NAN : value, 3);
}

void json_add_shape(cJSON *parent, const char *key, const int64_t *shape, int rank)
{
    cJSON *array = json_add(parent, key, cJSON_CreateArray());

    for (int axis = 0; axis < rank; axis++) {
        json_add_number(array, NULL, (double)shape[axis], 0);
    }
}

/* cJSON leaves DEL and the C1 controls as they are, and a terminal would obey them. */
static void put_escaped(const char *text)
{
    const char *plain = text;

    while (*text) {
        struct character character = utf8_character(text);

        if (is_control(character)) {
            fwrite(plain, 1, (size_t)(text - plain), stdout);
            printf("\\u%04x", (unsigned)character.code);
            plain = text + character.length;
        }
        text += character.length;
    }
    puts(plain);
}

void json_write(const cJSON *value)
{
    char *text = cJSON_PrintUnformatted(value);

    begin_result();
    put_escaped(text);
    end_result();

    cJSON_free(text);
}

void json_print(cJSON *value)
{
    json_write(value);
    cJSON_Delete(value);
}
