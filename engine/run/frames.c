/* Frames as inputs: sampled by a layer where the model allows, else all at once. */
#include "run/inputs.h"

#include "base/declared.h"
#include "base/numbers.h"
#include "graph/ops/family.h"

#include <math.h>
#include <string.h>

/* An input keeps its shape whatever its frames' size, but their size decides how to divide it among
 * the threads. A plan stands until they have this many times more pixels, or fewer. */
#define PIXEL_DRIFT 4.0

/* The first frame of a run settles the input's shape, and the others must agree with it. */
static apunn_status take_slot(apn_inputs *inputs, apn_feeding *input, int slot,
                              apn_sampler *sampler, const apn_declared *declared)
{
    const apunn_feed *feed = apn_sampler_feed(sampler);
    if (slot < 0 || slot >= feed->batch) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "a batch of %d has no slot %d", feed->batch, slot);
    }

    const int64_t first[4] = {feed->batch, declared->channels, feed->height, feed->width};
    const int64_t last[4] = {feed->batch, feed->height, feed->width, declared->channels};
    const int64_t *shape = declared->channels_last ? last : first;
    if (input->slots == 0 ||
        memcmp(shape, inputs->plan->tensors[input->value].dims, sizeof first) != 0) {
        size_t bytes;
        APN_TRY(apn_input_reshape(inputs, input, shape, 4, &bytes));
        input->frames.samplers =
            apn_region_alloc(&input->region, (size_t)feed->batch, sizeof(void *));
        if (!input->frames.samplers) {
            return APUNN_ERROR_MEMORY;
        }
        input->slots = feed->batch;
        input->channels_last = declared->channels_last;
    }

    input->frames.samplers[slot] = sampler;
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
        input->frames.samplers[slot] = NULL;
    }
}

apunn_status apn_input_lend_frame(apn_inputs *inputs, apn_feeding *input, int slot,
                                  const apunn_frame *frame, const apunn_feed *given,
                                  apunn_transform *to_frame)
{
    empty_slot(input, slot);

    apunn_feed feed;
    apunn_feed_defaults(&feed, sizeof feed);
    APN_TRY(apn_struct_read(&feed, sizeof feed, given, "feed"));

    apn_declared declared = apn_declared_picture(input->declared, feed.axes);
    if (declared.channels != 1 && declared.channels != 3) {
        return apn_fail(APUNN_ERROR_SHAPE, "it has %d channels, and a frame gives 1 or 3",
                        declared.channels);
    }

    apn_sampler *sampler;
    APN_TRY(apn_sampler_open(&input->region, frame, &feed, declared.width, declared.height,
                             declared.channels, &sampler));
    APN_TRY(take_slot(inputs, input, slot, sampler, &declared));
    if (to_frame) {
        *to_frame = apn_sampler_to_frame(sampler);
    }
    return APUNN_OK;
}

/* Whether nothing reads the input but layers that convert it to the sampler's own layout. */
static bool can_sample_on_demand(const apn_plan *plan, const apn_feeding *input)
{
    int last_read = plan->homes[input->value].last_read;
    if (last_read == plan->link_count || plan->graph->values[input->value].phase != APN_PHASE_RUN) {
        return false;
    }

    for (const apn_link *link = plan->links; link < plan->links + last_read + 1; link++) {
        bool converts =
            link->sampling && link->sampling->plain.channels_last == input->channels_last;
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

static apunn_status sample_whole(apn_inputs *inputs, apn_feeding *input, size_t scratch_bytes)
{
    const apn_tensor *tensor = &inputs->plan->tensors[input->value];
    size_t bytes;
    APN_TRY(apn_tensor_bytes(tensor, &bytes));
    APN_TRY(apn_input_own_memory(inputs, input, bytes));

    enum { ROWS_AT_ONCE = 8 };
    const apunn_feed *feed = apn_sampler_feed(input->frames.samplers[0]);
    void *scratch = apn_region_alloc_raw(&input->region, scratch_bytes, 1);
    float *rows[ROWS_AT_ONCE];
    for (int i = 0; i < ROWS_AT_ONCE; i++) {
        rows[i] = apn_region_alloc_raw(&input->region, (size_t)feed->width, 4 * sizeof(float));
        if (!scratch || !rows[i]) {
            return APUNN_ERROR_MEMORY;
        }
    }

    for (int slot = 0; slot < input->slots; slot++) {
        for (int top = 0; top < feed->height; top += ROWS_AT_ONCE) {
            int end = APN_MIN(top + ROWS_AT_ONCE, feed->height);
            apn_sampler_rows(input->frames.samplers[slot], (apn_area){0, top, feed->width, end},
                             rows, scratch);
            for (int y = top; y < end; y++) {
                store_row(input, tensor, slot, y, rows[y - top]);
            }
        }
    }
    return APUNN_OK;
}

/* Sums up the frames of all slots. */
static apunn_status survey(const apn_feeding *input, apn_frames *frames)
{
    apunn_type type = input->declared->type;
    *frames = (apn_frames){.samplers = input->frames.samplers};
    if (type == APUNN_TYPE_UINT8 || type == APUNN_TYPE_INT8) {
        frames->as_bytes = (apn_number_format){APN_UINT8, 1, type == APUNN_TYPE_INT8 ? 128 : 0};
    }

    for (int slot = 0; slot < input->slots; slot++) {
        const apn_sampler *sampler = frames->samplers[slot];
        if (!sampler) {
            return apn_fail(APUNN_ERROR_ARGUMENT, "slot %d has no frame of the batch's size", slot);
        }

        const apunn_feed *feed = apn_sampler_feed(sampler);
        apunn_transform to = apn_sampler_to_frame(sampler);
        double shrinking = fabs(to.m[0] * to.m[4] - to.m[1] * to.m[3]);
        frames->pixels += (double)feed->width * feed->height * APN_CLAMP(shrinking, 1, 1e4);

        size_t bytes = apn_sampler_scratch_bytes(sampler) + APN_SLACK;
        frames->scratch_bytes = APN_MAX(frames->scratch_bytes, bytes);

        apn_number_format exact = apn_sampler_exact_format(sampler);
        bool agree = slot == 0 || apn_same_format(exact, frames->exact);
        frames->exact = agree ? exact : (apn_number_format){.element = APN_FLOAT32};
    }
    return APUNN_OK;
}

apunn_status apn_input_settle_frames(apn_inputs *inputs, apn_feeding *input,
                                     const apn_frames **frames)
{
    apn_frames now;
    APN_TRY(survey(input, &now));
    if (!can_sample_on_demand(inputs->plan, input)) {
        return sample_whole(inputs, input, now.scratch_bytes);
    }

    apn_frames *bound = &input->frames;
    if (now.scratch_bytes > bound->scratch_bytes || !apn_same_format(now.exact, bound->exact) ||
        APN_MAX(now.pixels, bound->pixels) > PIXEL_DRIFT * APN_MIN(now.pixels, bound->pixels)) {
        apn_plan_revert(inputs->plan, APN_PLAN_UNBOUND);
    }

    /* The spare scratch lets a crop grow a little without a new plan. */
    if (inputs->plan->state < APN_PLAN_BOUND) {
        *bound = now;
        bound->scratch_bytes *= 2;
    }
    *frames = bound;
    return APUNN_OK;
}
