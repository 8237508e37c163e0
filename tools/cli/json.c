/* Builds the command's JSON with cJSON. */
#include "json.h"

#include "console.h"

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

/* 0 for an ill-formed sequence. The bounds on the second byte exclude overlong forms, surrogates
 * and everything past U+10FFFF. */
static size_t sequence_length(const unsigned char *text)
{
    unsigned lead = text[0];

    if (lead < 0xC2 || lead > 0xF4) {
        return lead < 0x80;
    }

    size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;

    for (size_t i = 1; i < length; i++, low = 0x80, high = 0xBF) {
        if (text[i] < low || text[i] > high) {
            return 0;
        }
    }
    return length;
}

size_t utf8_prefix(const char *text)
{
    size_t at = 0;

    for (size_t length = 1; text[at] && length; at += length) {
        length = sequence_length((const unsigned char *)text + at);
    }
    return at;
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

void json_write(const cJSON *value)
{
    char *text = cJSON_PrintUnformatted(value);

    begin_result();
    puts(text);
    end_result();

    cJSON_free(text);
}

void json_print(cJSON *value)
{
    json_write(value);
    cJSON_Delete(value);
}
