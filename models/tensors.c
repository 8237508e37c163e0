/* Checks a model's input, and reads its outputs as floats. */
#include "tensors.h"

#include "base/half.h"

#include <assert.h>
#include <string.h>

apunn_status apn_check_takes_picture(const apunn_model *model)
{
    if (!model) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the model is NULL");
    }

    size_t inputs = apunn_model_input_count(model);
    if (inputs != 1) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "the model takes %zu inputs, not one picture",
                        inputs);
    }

    int rank = apunn_model_input(model, 0)->rank;
    if (rank != 4 && rank != -1) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED,
                        "the model's input has %d dimensions, not the 4 of a picture", rank);
    }
    return APUNN_OK;
}

size_t apn_output_named(const apunn_model *model, const char *name)
{
    for (size_t i = 0; i < apunn_model_output_count(model); i++) {
        if (strcmp(apunn_model_output(model, i)->name, name) == 0) {
            return i;
        }
    }
    return SIZE_MAX;
}

#define READ_AS(type, expression)                                                                  \
    for (size_t i = 0; i < count; i++) {                                                           \
        type element = ((const type *)tensor->data)[first + i * step];                             \
        values[i] = (expression);                                                                  \
    }                                                                                              \
    return

void apn_read_numbers(const apunn_tensor *tensor, size_t first, size_t step, size_t count,
                      float *values)
{
    float scale = tensor->scale != 0 ? tensor->scale : 1;
    float zero = tensor->scale != 0 ? (float)tensor->zero_point : 0;

    assert(count == 0 || first + (count - 1) * step < tensor->count);
    switch (tensor->type) {
    case APUNN_TYPE_FLOAT32:
        READ_AS(float, element);
    case APUNN_TYPE_FLOAT16:
        READ_AS(uint16_t, apn_from_half(element));
    case APUNN_TYPE_FLOAT64:
        READ_AS(double, (float)element);
    case APUNN_TYPE_INT8:
        READ_AS(int8_t, ((float)element - zero) * scale);
    case APUNN_TYPE_UINT16:
        READ_AS(uint16_t, ((float)element - zero) * scale);
    case APUNN_TYPE_INT16:
        READ_AS(int16_t, ((float)element - zero) * scale);
    case APUNN_TYPE_INT32:
    case APUNN_TYPE_UINT32:
        READ_AS(int32_t, ((float)element - zero) * scale);
    case APUNN_TYPE_INT64:
    case APUNN_TYPE_UINT64:
        READ_AS(int64_t, (float)element);
    default:
        READ_AS(uint8_t, ((float)element - zero) * scale);
    }
}

bool apn_holds_classes(const apunn_tensor *output)
{
    return output->scale == 0 && output->type != APUNN_TYPE_FLOAT32 &&
           output->type != APUNN_TYPE_FLOAT16 && output->type != APUNN_TYPE_FLOAT64;
}

apunn_status apn_convert_output(const apunn_tensor *output, apn_buffer *converted)
{
    apunn_tensor scaled = *output;
    if (output->type == APUNN_TYPE_UINT8 && output->scale == 0) {
        scaled.scale = 1 / 255.0F;
        scaled.zero_point = 0;
    }
    if (apn_holds_classes(&scaled)) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "the model's output \"%s\" is %s, not floats",
                        output->name, apunn_type_name(output->type));
    }

    APN_TRY(apn_buffer_reserve(converted, output->count, sizeof(float)));
    apn_read_numbers(&scaled, 0, 1, output->count, converted->data);
    return APUNN_OK;
}

apunn_status apn_output_floats(const apunn_runner *runner, size_t index, size_t count,
                               apn_buffer *converted, const float **values)
{
    const apunn_tensor *output = apunn_runner_output(runner, index);
    if (output->count != count) {
        return apn_fail(APUNN_ERROR_SHAPE, "the model's output \"%s\" has %zu values, not %zu",
                        output->name, output->count, count);
    }

    if (output->type == APUNN_TYPE_FLOAT32) {
        *values = output->data;
        return APUNN_OK;
    }

    APN_TRY(apn_convert_output(output, converted));
    *values = converted->data;
    return APUNN_OK;
}
