/* Builds the command's JSON with cJSON: text that is always valid, and numbers without noise. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include <cjson/cJSON.h>
#include <stddef.h>
#include <stdint.h>

/* Makes cJSON end the process when memory runs out, so that it never drops a member. */
void json_open(void);

/* Adds a member to an object, or with a NULL key an element to an array, and returns it. */
cJSON *json_add(cJSON *parent, const char *key, cJSON *value);

/* Bytes that are not UTF-8, which a file name may hold, become U+FFFD. */
void json_add_text(cJSON *parent, const char *key, const char *text);
void json_add_number(cJSON *parent, const char *key, double value, int decimals);

/* The library's negative "there is none" becomes null. */
void json_add_time(cJSON *parent, const char *key, double value);
void json_add_shape(cJSON *parent, const char *key, const int64_t *shape, int rank);

static inline double json_number_at(const cJSON *array, int index)
{
    return cJSON_GetNumberValue(cJSON_GetArrayItem(array, index));
}

/* Prints one flushed line to standard output. json_print also deletes the value. */
void json_write(const cJSON *value);
void json_print(cJSON *value);

#endif
