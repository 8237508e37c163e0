/* Builds the command's JSON with cJSON: text that is always valid, and numbers without noise.
 * The GStreamer element compiles this too, so it stands on utf8.c alone. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include "apunn.h"

#include <cjson/cJSON.h>

/* Adds a member to an object, or with a NULL key an element to an array, and returns it. If
 * memory runs out it is left out, as is whatever is then added to the NULL that this gives. */
cJSON *json_add(cJSON *parent, const char *key, cJSON *value);

/* Bytes that are not UTF-8, which a file name may hold, become U+FFFD. */
void json_add_text(cJSON *parent, const char *key, const char *text);
void json_add_number(cJSON *parent, const char *key, double value, int decimals);
void json_add_numbers(cJSON *parent, const char *key, const float *values, size_t count,
                      int decimals);

/* The library's negative "there is none" becomes null. */
void json_add_time(cJSON *parent, const char *key, double value);
void json_add_shape(cJSON *parent, const char *key, const int64_t *shape, int rank);

/* Appends an object with the tensor's name, type, shape and any quantisation. */
cJSON *json_add_tensor(cJSON *array, const apunn_tensor *tensor);

/* A member or an element that is missing gives NULL or NaN. */
static inline const char *json_text_in(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(cJSON_GetObjectItem(object, key));
}

static inline double json_number_in(const cJSON *object, const char *key)
{
    return cJSON_GetNumberValue(cJSON_GetObjectItem(object, key));
}

static inline double json_number_at(const cJSON *array, int index)
{
    return cJSON_GetNumberValue(cJSON_GetArrayItem(array, index));
}

#endif
