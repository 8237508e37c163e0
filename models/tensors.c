/* Checks a model's input, reads its outputs as floats, and runs one that gives a vector. */
#include "tensors.h"

#include "base/half.h"

#include <stdbool.h>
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

/* False for a type that holds no scores. */
static bool read_element(const apunn_tensor *output, size_t index, float *value)
{
    switch (output->type) {
    case APUNN_TYPE_FLOAT32:
        *value = ((const float *)output->data)[index];
        return true;
    case APUNN_TYPE_FLOAT16:
        *value = apn_from_half(((const uint16_t *)output->data)[index]);
        return true;
    case APUNN_TYPE_FLOAT64:
        *value = (float)((const double *)output->data)[index];
        return true;
    case APUNN_TYPE_UINT8:
        *value = ((const uint8_t *)output->data)[index] / (output->scale != 0 ? 1.0F : 255.0F);
        return true;
    case APUNN_TYPE_INT8:
        *value = ((const int8_t *)output->data)[index];
        return output->scale != 0;
    case APUNN_TYPE_UINT16:
        *value = ((const uint16_t *)output->data)[index];
        return output->scale != 0;
    case APUNN_TYPE_INT16:
        *value = ((const int16_t *)output->data)[index];
        return output->scale != 0;
    default:
        return false;
    }
}

static apunn_status convert(const apunn_tensor *output, apn_buffer *converted)
{
    APN_TRY(apn_buffer_reserve(converted, output->count, sizeof(float)));
    float *values = converted->data;

    for (size_t i = 0; i < output->count; i++) {
        if (!read_element(output, i, &values[i])) {
            return apn_fail(APUNN_ERROR_UNSUPPORTED, "the model's output \"%s\" is %s, not floats",
                            output->name, apunn_type_name(output->type));
        }
        if (output->scale != 0) {
            values[i] = (values[i] - (float)output->zero_point) * output->scale;
        }
    }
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

    APN_TRY(convert(output, converted));
    *values = converted->data;
    return APUNN_OK;
}

apunn_status apn_encoder_open(apunn_context *context, apunn_model *model, size_t size,
                              apn_encoder **encoder)
{
    APN_TRY(apn_check_takes_picture(model));

    apn_encoder *opened = apn_alloc(1, size);
    if (!opened) {
        return APUNN_ERROR_MEMORY;
    }

    apunn_status status = apunn_runner_open(context, model, &opened->runner);
    if (status != APUNN_OK) {
        apn_free(opened);
        return status;
    }

    opened->model = model;
    *encoder = opened;
    return APUNN_OK;
}

void apn_encoder_close(apn_encoder *encoder)
{
    apunn_runner_close(encoder->runner);
    apn_buffer_free(&encoder->vector);
    apn_free(encoder);
}

apunn_status apn_encoder_run(apn_encoder *encoder, size_t *length)
{
    APN_TRY(apunn_runner_run(encoder->runner));

    const apunn_tensor *output = apunn_runner_output(encoder->runner, 0);
    if (!output || output->count == 0) {
        return apn_fail(APUNN_ERROR_SHAPE, "the model's output is empty");
    }

    for (int axis = 0; axis < output->rank; axis++) {
        if (output->shape[axis] != 1 && (size_t)output->shape[axis] != output->count) {
            return apn_fail(APUNN_ERROR_SHAPE, "the model's output \"%s\" is a map, not one vector",
                            output->name);
        }
    }

    *length = output->count;
    return convert(output, &encoder->vector);
}
