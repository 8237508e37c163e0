/* Gives a network its picture, and whatever its other inputs stand for. */
#include "viewer.h"

#include "base/numbers.h"

#include <limits.h>
#include <string.h>

enum { MOST_AXES = 8 };

static bool is_size(const apunn_tensor *input)
{
    return input->rank == 2 && input->shape[1] == 2 && strstr(input->name, "size") &&
           (input->type == APUNN_TYPE_INT64 || input->type == APUNN_TYPE_INT32 ||
            input->type == APUNN_TYPE_FLOAT32);
}

/* A recurrent network gives each state back as an output of the same shape. */
static bool is_state(const apunn_model *model, const apunn_tensor *input)
{
    for (size_t i = 0; input->rank >= 1 && i < apunn_model_output_count(model); i++) {
        const apunn_tensor *output = apunn_model_output(model, i);

        if (output->rank == input->rank && input->rank <= MOST_AXES &&
            memcmp(output->shape, input->shape, (size_t)input->rank * sizeof *input->shape) == 0) {
            return true;
        }
    }
    return false;
}

apunn_status apn_viewer_open(apn_viewer *viewer, apunn_context *context, apunn_model *model)
{
    for (size_t i = 0; i < apunn_model_input_count(model); i++) {
        const apunn_tensor *input = apunn_model_input(model, i);

        if (i != viewer->description->shown.input && !is_size(input) && !is_state(model, input)) {
            return apn_fail(APUNN_ERROR_UNSUPPORTED,
                            "beside a picture the model takes \"%s\", which is no size or state",
                            input->name);
        }
    }

    viewer->model = model;
    return apunn_runner_open(context, model, &viewer->runner);
}

void apn_viewer_close(apn_viewer *viewer)
{
    apunn_runner_close(viewer->runner);
    apn_description_close(viewer->description);
    apn_buffer_free(&viewer->pixels);
}

/* The network scales its boxes to this width and height, so they come in the input's pixels. */
static apunn_status set_size(const apn_viewer *viewer, size_t index, apunn_type type)
{
    void *data;
    APN_TRY(apunn_runner_input_memory(viewer->runner, index, (int64_t[]){1, 2}, 2, &data));

    for (int axis = 0; axis < 2; axis++) {
        int side = axis == 0 ? viewer->width : viewer->height;

        if (type == APUNN_TYPE_INT64) {
            ((int64_t *)data)[axis] = side;
        } else if (type == APUNN_TYPE_INT32) {
            ((int32_t *)data)[axis] = side;
        } else {
            ((float *)data)[axis] = (float)side;
        }
    }
    return APUNN_OK;
}

/* Every picture starts from an empty state, so that none depends on the one before. */
static apunn_status clear_state(const apn_viewer *viewer, size_t index, const apunn_tensor *input)
{
    int64_t shape[MOST_AXES];
    size_t bytes = apunn_type_size(input->type);
    int zero = bytes == 1 ? input->zero_point : 0;
    void *data;

    for (int axis = 0; axis < input->rank; axis++) {
        shape[axis] = APN_MAX(input->shape[axis], 1);
        bytes *= (size_t)shape[axis];
    }

    APN_TRY(apunn_runner_input_memory(viewer->runner, index, shape, input->rank, &data));
    memset(data, zero, bytes);
    return APUNN_OK;
}

/* A runner takes frames only into four axes. */
static apunn_status set_unbatched(apn_viewer *viewer, size_t index, const apunn_feed *feed)
{
    const apn_declared *declared = &viewer->description->declared;
    const int64_t shape[] = {3, feed->height, feed->width, 3};
    size_t area = (size_t)feed->width * (size_t)feed->height;
    void *data;

    if (declared->type != APUNN_TYPE_FLOAT32 && declared->type != APUNN_TYPE_UINT8) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "a picture without a batch axis cannot be %s",
                        apunn_type_name(declared->type));
    }
    APN_TRY(apunn_runner_input_memory(viewer->runner, index, shape + declared->channels_last, 3,
                                      &data));
    APN_TRY(apn_buffer_reserve(&viewer->pixels, area, 3));
    APN_TRY(apunn_frame_render(&viewer->picture.frame, feed, viewer->pixels.data, 0,
                               &viewer->to_stored));

    const uint8_t *pixels = viewer->pixels.data;
    for (size_t i = 0; i < 3 * area; i++) {
        size_t to = declared->channels_last ? i : i % 3 * area + i / 3;
        float value = ((float)pixels[i] - feed->mean[i % 3]) * feed->scale[i % 3];

        if (declared->type == APUNN_TYPE_UINT8) {
            ((uint8_t *)data)[to] = (uint8_t)(APN_CLAMP(value, 0, 255) + 0.5F);
        } else {
            ((float *)data)[to] = value;
        }
    }
    return APUNN_OK;
}

static apunn_status set_input(apn_viewer *viewer, size_t index, const apunn_feed *feed)
{
    const apunn_tensor *input = apunn_model_input(viewer->model, index);

    if (index != viewer->description->shown.input) {
        return is_size(input) ? set_size(viewer, index, input->type)
                              : clear_state(viewer, index, input);
    }
    if (input->rank == 3) {
        return set_unbatched(viewer, index, feed);
    }
    return apunn_runner_set_frame(viewer->runner, index, 0, &viewer->picture.frame, feed,
                                  &viewer->to_stored);
}

apunn_status apn_viewer_look(apn_viewer *viewer, const apunn_frame *frame)
{
    apunn_feed feed = {.size = sizeof feed};
    APN_TRY(apn_picture_open(frame, &viewer->picture));
    APN_TRY(apunn_description_feed(&viewer->description->shown, frame, &feed));

    viewer->width = feed.width;
    viewer->height = feed.height;
    for (size_t i = 0; i < apunn_model_input_count(viewer->model); i++) {
        APN_TRY(set_input(viewer, i, &feed));
    }
    return apunn_runner_run(viewer->runner);
}

apunn_status apn_open_named(apunn_context *context, const char *name,
                            const apunn_overrides *overrides, apn_open_task open, void *handle)
{
    if (!name) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the model's name is NULL");
    }

    char path[PATH_MAX];
    apunn_model *model;
    APN_TRY(apunn_model_find(name, path, sizeof path));
    APN_TRY(apunn_model_load(path, &model));

    apunn_status status = open(context, model, overrides, handle);
    apunn_model_close(model);
    return status == APUNN_OK ? status : apn_fail_in(status, path);
}
