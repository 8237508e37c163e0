/* Opens and runs a network that gives one vector. */
#include "encoder.h"

#include "tensors.h"

static apunn_status open_parts(apn_encoder *encoder, apunn_context *context, apunn_task task)
{
    APN_TRY(apn_describe(encoder->model, task, NULL, &encoder->description));
    APN_TRY(apn_check_takes_picture(encoder->model));
    return apunn_runner_open(context, encoder->model, &encoder->runner);
}

apunn_status apn_encoder_open(apunn_context *context, apunn_model *model, apunn_task task,
                              size_t size, apn_encoder **encoder)
{
    apn_encoder *opened = apn_alloc(1, size);
    if (!opened) {
        return APUNN_ERROR_MEMORY;
    }

    opened->model = model;
    apunn_status status = open_parts(opened, context, task);
    if (status != APUNN_OK) {
        apn_encoder_close(opened);
        return status;
    }

    *encoder = opened;
    return APUNN_OK;
}

void apn_encoder_close(apn_encoder *encoder)
{
    apunn_runner_close(encoder->runner);
    apn_description_close(encoder->description);
    apn_buffer_free(&encoder->vector);
    apn_free(encoder);
}

apunn_status apn_encoder_run(apn_encoder *encoder, const apunn_frame *frame, apunn_feed feed,
                             size_t output, size_t *length)
{
    apn_quantize_feed(encoder->description, &feed);
    APN_TRY(apunn_runner_set_frame(encoder->runner, 0, 0, frame, &feed, NULL));
    APN_TRY(apunn_runner_run(encoder->runner));

    const apunn_tensor *vector = apunn_runner_output(encoder->runner, output);
    if (!vector || vector->count == 0) {
        return apn_fail(APUNN_ERROR_SHAPE, "the model's output is empty");
    }

    for (int axis = 0; axis < vector->rank; axis++) {
        if (vector->shape[axis] != 1 && (size_t)vector->shape[axis] != vector->count) {
            return apn_fail(APUNN_ERROR_SHAPE, "the model's output \"%s\" is a map, not one vector",
                            vector->name);
        }
    }

    *length = vector->count;
    return apn_convert_output(vector, &encoder->vector);
}
