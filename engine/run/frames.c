/* Frames as inputs: sampled row by row inside a chain where the model allows, else all at once. */
#include "run/inputs.h"

#include "base/declared.h"
#include "base/numbers.h"
#include "graph/ops/family.h"

#include <math.h>
#include <string.h>

/* Roughly what it takes to read one of a frame's pixels, so that a small network that looks at a
 * large frame is still shared out among the threads. */
#define FRAME_PIXEL_US 1e-3

/* The first frame of a run settles the input's shape, and the others must agree with it. */
static apunn_status take_slot(apunn_runner *runner, size_t index, int slot, apn_sampler *sampler,
                              const apn_declared *declared)
{
    apn_feeding *input = &runner->inputs[index];
    const apunn_feed *feed = apn_sampler_feed(sampler);
    if (slot < 0 || slot >= feed->batch) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "a batch of %d has no slot %d", feed->batch, slot);
    }

    const int64_t first[4] = {feed->batch, declared->channels, feed->height, feed->width};
    const int64_t last[4] = {feed->batch, feed->height, feed->width, declared->channels};
    const int64_t *shape = declared->channels_last ? last : first;
    if (input->slots == 0 ||
        memcmp(shape, runner->plan.tensors[input->value].dims, sizeof first) != 0) {
        size_t bytes;
        APN_TRY(apn_input_reshape(runner, index, shape, 4, &bytes));
        input->samplers = apn_region_alloc(&input->region, (size_t)feed->batch, sizeof(void *));
        if (!input->samplers) {
            return APUNN_ERROR_MEMORY;
        }
        input->slots = feed->batch;
        input->channels_last = declared->channels_last;
    }

    input->samplers[slot] = sampler;
    input->given = true;
    return APUNN_OK;
}

/* So that a frame that is refused leaves no older one in its place. */
static void empty_slot(apn_feeding *input, int slot)
{
    if (input->slots <= 1) {
        input->slots = 0;
        input->given = false;
        apn_region_reset(&input->region);
    } else if (slot >= 0 && slot < input->slots) {
        input->samplers[slot] = NULL;
    }
}

static apunn_status lend_frame(apunn_runner *runner, size_t index, int slot,
                               const apunn_frame *frame, const apunn_feed *given,
                               apunn_transform *to_frame)
{
    apunn_feed feed;
    apunn_feed_defaults(&feed, sizeof feed);
    APN_TRY(apn_struct_read(&feed, sizeof feed, given, "feed"));

    apn_declared declared = apn_declared_picture(&runner->model->inputs[index], feed.axes);
    if (declared.channels != 1 && declared.channels != 3) {
        return apn_fail(APUNN_ERROR_SHAPE, "it has %d channels, and a frame gives 1 or 3",
                        declared.channels);
    }

    apn_sampler *sampler;
    APN_TRY(apn_sampler_open(&runner->inputs[index].region, frame, &feed, declared.width,
                             declared.height, declared.channels, &sampler));
    APN_TRY(take_slot(runner, index, slot, sampler, &declared));
    if (to_frame) {
        *to_frame = apn_sampler_to_frame(sampler);
    }
    return APUNN_OK;
}

apunn_status apunn_runner_set_frame(apunn_runner *runner, size_t index, int slot,
                                    const apunn_frame *frame, const apunn_feed *feed,
                                    apunn_transform *to_frame)
{
    APN_TRY(apn_input_check(runner, index));
    empty_slot(&runner->inputs[index], slot);

    uint64_t float_mode = apn_float_mode_enter();
    apunn_status status = lend_frame(runner, index, slot, frame, feed, to_frame);
    apn_float_mode_restore(float_mode);
    return status == APUNN_OK ? status : apn_input_fail(runner, index, status);
}

/* Whether nothing reads the input but layers that convert it to the sampler's own layout. */
static bool can_sample_on_demand(const apn_plan *plan, const apn_feeding *input)
{
    int last_read = plan->homes[input->value].last_read;
    if (last_read == plan->link_count || plan->graph->values[input->value].phase != APN_PHASE_RUN) {
        return false;
    }

    for (const apn_link *link = plan->links; link < plan->links + last_read + 1; link++) {
        bool converts = apn_link_is(link, APN_LAYER_FROM_PLAIN) &&
                        link->layer->plain.channels_last == input->channels_last;
        for (int i = 0; i < apn_link_inputs(link); i++) {
            if (link->node->inputs[i] == input->value && !converts) {
                return false;
            }
        }
    }
    return true;
}

/* A model that takes integers gets the nearest that its type has. */
static void store_row(const apn_feeding *input, const apn_tensor *tensor, int slot, int y,
                      float *row)
{
    size_t channels = (size_t)tensor->dims[input->channels_last ? 3 : 1];
    size_t height = (size_t)tensor->dims[input->channels_last ? 1 : 2];
    size_t width = (size_t)tensor->dims[input->channels_last ? 2 : 3];
    size_t pixel_step = input->channels_last ? channels : 1;
    size_t channel_step = input->channels_last ? 1 : height * width;
    size_t start = (size_t)slot * channels * height * width + (size_t)y * width * pixel_step;
    const apn_tensor source = {.type = APUNN_TYPE_FLOAT32, .data = row};

    for (size_t channel = 0; channel < channels; channel++) {
        size_t to = start + channel * channel_step;
        for (size_t from = channel; from < 4 * width; from += 4, to += pixel_step) {
            if (tensor->type == APUNN_TYPE_FLOAT32) {
                ((float *)tensor->data)[to] = row[from];
            } else if (tensor->type == APUNN_TYPE_UINT8) {
                ((uint8_t *)tensor->data)[to] = (uint8_t)(APN_CLAMP(row[from], 0, 255) + 0.5F);
            } else if (tensor->type == APUNN_TYPE_INT8) {
                ((int8_t *)tensor->data)[to] = (int8_t)lrintf(APN_CLAMP(row[from], -128, 127));
            } else {
                apn_store_converted(tensor, to, &source, from);
            }
        }
    }
}

static apunn_status sample_whole(apunn_runner *runner, apn_feeding *input)
{
    const apn_tensor *tensor = &runner->plan.tensors[input->value];
    size_t bytes;
    APN_TRY(apn_tensor_bytes(tensor, &bytes));
    APN_TRY(apn_input_own_memory(runner, input, bytes));

    enum { ROWS_AT_ONCE = 8 };
    const apunn_feed *feed = apn_sampler_feed(input->samplers[0]);
    float *rows[ROWS_AT_ONCE];
    for (int i = 0; i < ROWS_AT_ONCE; i++) {
        rows[i] = apn_region_alloc_raw(&input->region, (size_t)feed->width, 4 * sizeof(float));
        if (!rows[i]) {
            return APUNN_ERROR_MEMORY;
        }
    }

    for (int slot = 0; slot < input->slots; slot++) {
        for (int top = 0; top < feed->height; top += ROWS_AT_ONCE) {
            int end = APN_MIN(top + ROWS_AT_ONCE, feed->height);
            apn_sampler_rows(input->samplers[slot], (apn_area){0, top, feed->width, end}, rows,
                             runner->sampler_scratch.data);
            for (int y = top; y < end; y++) {
                store_row(input, tensor, slot, y, rows[y - top]);
            }
        }
    }
    return APUNN_OK;
}

apunn_status apn_input_settle_frames(apunn_runner *runner, apn_feeding *input)
{
    double pixels = 0;
    for (int slot = 0; slot < input->slots; slot++) {
        const apn_sampler *sampler = input->samplers[slot];
        if (!sampler) {
            return apn_fail(APUNN_ERROR_ARGUMENT, "slot %d has no frame of the batch's size", slot);
        }

        size_t bytes = APN_ROUND_UP(apn_sampler_scratch_bytes(sampler) + APN_SLACK, APN_ALIGNMENT);
        runner->sampler_bytes = APN_MAX(runner->sampler_bytes, bytes);
        const apunn_feed *feed = apn_sampler_feed(sampler);
        apunn_transform to = apn_sampler_to_frame(sampler);
        double shrinking = fabs(to.m[0] * to.m[4] - to.m[1] * to.m[3]);
        pixels += (double)feed->width * feed->height * APN_CLAMP(shrinking, 1, 1e4);
    }
    APN_TRY(apn_buffer_reserve(&runner->sampler_scratch, (size_t)runner->context->options.threads,
                               runner->sampler_bytes));

    input->on_demand = can_sample_on_demand(&runner->plan, input);
    input->feed_us = input->on_demand ? pixels * FRAME_PIXEL_US : 0;
    return input->on_demand ? APUNN_OK : sample_whole(runner, input);
}
