/* Builds the command's JSON with cJSON. */
#include "json.h"

#include "utf8.h"

#include <math.h>
#include <string.h>

/* The caller gives the result to cJSON_free. NULL if memory has run out. */
static char *make_valid(const char *text)
{
    static const char replacement[] = "\xEF\xBF\xBD";
    char *valid = cJSON_malloc(strlen(text) * strlen(replacement) + 1);
    char *end = valid;

    while (end && *text) {
        size_t length = utf8_prefix(text);

        end = length ? (char *)memcpy(end, text, length) + length : stpcpy(end, replacement);
        text += length ? length : 1;
    }
    if (end) {
        *end = 0;
    }
    return valid;
}

cJSON *json_add(cJSON *parent, const char *key, cJSON *value)
{
    char *valid = key ? make_valid(key) : NULL;
    bool is_added =
        key ? cJSON_AddItemToObject(parent, valid, value) : cJSON_AddItemToArray(parent, value);

    cJSON_free(valid);
    if (!is_added) {
        cJSON_Delete(value);
        return NULL;
    }
    return value;
}

void json_add_text(cJSON *parent, const char *key, const char *text)
{
    char *valid = make_valid(text);

    json_add(parent, key, valid ? cJSON_CreateString(valid) : NULL);
    cJSON_free(valid);
}

void json_add_number(cJSON *parent, const char *key, double value, int decimals)
{
    double unit = pow(10, decimals);

    json_add(parent, key, cJSON_CreateNumber(round(value * unit) / unit));
}

void json_add_numbers(cJSON *parent, const char *key, const float *values, size_t count,
                      int decimals)
{
    cJSON *array = json_add(parent, key, cJSON_CreateArray());

    for (size_t i = 0; i < count; i++) {
        json_add_number(array, NULL, values[i], decimals);
    }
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

cJSON *json_add_tensor(cJSON *array, const apunn_tensor *tensor)
{
    cJSON *object = json_add(array, NULL, cJSON_CreateObject());

    json_add_text(object, "name", tensor->name);
    json_add_text(object, "type", apunn_type_name(tensor->type));
    if (tensor->rank < 0) {
        json_add(object, "shape", cJSON_CreateNull());
    } else {
        json_add_shape(object, "shape", tensor->shape, tensor->rank);
    }

    if (tensor->scale != 0) {
        json_add(object, "scale", cJSON_CreateNumber(tensor->scale));
        json_add_number(object, "zero_point", tensor->zero_point, 0);
    }
    return object;
}
