/* Runs a step on either processor or on both, moving shared buffers between them as the memory
 * route demands. The GPU's work is only queued; the CPU waits when it needs a result. */
#include "base/clock.h"
#include "base/numbers.h"
#include "plan/chain.h"
#include "run/runner.h"

#include <math.h>
#include <string.h>

/* A wait may take this many times the plan's predicted time before the timeout starts to count. */
#define PATIENCE 4.0

typedef struct split {
    apn_part gpu, cpu;
    apn_span gpu_rows[APN_LONGEST_CHAIN]; /* of each layer */
} split;

static const apn_home *home_of(const apunn_runner *runner, int position)
{
    return &runner->plan.homes[runner->plan.links[position].node->outputs[0]];
}

/* The crossing of a link's output, or NULL if that stays with one processor. */
static apn_crossing *crossing_of(const apunn_runner *runner, int position)
{
    int shared = position == APN_ABSENT ? APN_ABSENT : home_of(runner, position)->shared;
    return shared == APN_ABSENT ? NULL : &runner->crossings[shared];
}

/* The crossing of an input that comes from before the step. */
static apn_crossing *entering(const apunn_runner *runner, const apn_step *step,
                              const apn_link *link, int input)
{
    bool enters = link->source[input] < step->first && !apn_link_is(link, APN_LAYER_FROM_PLAIN);
    return enters ? crossing_of(runner, link->source[input]) : NULL;
}

static void record_timings(apunn_runner *runner)
{
    int count;
    const apn_gpu_timing *timings = apn_gpu_timings(runner->queue, &count);
    for (const apn_gpu_timing *timing = timings; count > 0; timing++, count--) {
        runner->gpu_tallies[timing->tag].us += timing->end_us - timing->start_us;
        runner->step_times[runner->plan.links[timing->tag].step].gpu_end_us = timing->end_us;
        apn_report_span(runner, timing->tag, -1, timing->start_us, timing->end_us);
    }
}

apunn_status apn_share_wait(apunn_runner *runner)
{
    double start_us = apn_now_us();
    double timeout_ms =
        runner->context->options.gpu_timeout_ms + PATIENCE * 1e-3 * runner->plan.predicted_us;
    APN_TRY(apn_gpu_wait(runner->queue, timeout_ms));

    runner->counters.gpu_wait_us += apn_now_us() - start_us;
    runner->waits++;
    runner->gpu_busy = false;
    runner->unsubmitted_us = 0;
    record_timings(runner);
    return APUNN_OK;
}

static void mark_busy(apunn_runner *runner, apn_crossing *crossing)
{
    runner->gpu_busy = true;
    crossing->ready_after = runner->waits + 1;
}

static apunn_status hand_over(apunn_runner *runner, int position, apn_access access)
{
    apn_crossing *crossing = crossing_of(runner, position);
    if (runner->shared_writes) {
        return APUNN_OK;
    }

    /* Each tensor's first hand-over comes from its writer, and is never left out: the buffer may
     * have grown since, or have held a tensor of another size. */
    bool by_writer = runner->plan.links[position].step == runner->next_step;
    if (!by_writer && crossing->access == access) {
        return APUNN_OK;
    }

    crossing->access = access;
    mark_busy(runner, crossing);
    return apn_gpu_hand_over(runner->queue, crossing->buffer, home_of(runner, position)->bytes,
                             access);
}

static apunn_status await(apunn_runner *runner, const apn_crossing *crossing)
{
    return crossing->ready_after > runner->waits ? apn_share_wait(runner) : APUNN_OK;
}

static void split_step(const apunn_runner *runner, const apn_step *step, split *parts)
{
    const apn_extent *exit = &runner->plan.links[step->last].geometry.output;
    apn_part whole = {{0, exit->images}, {0, exit->height}};
    parts->gpu = whole;
    parts->cpu = whole;

    if (step->backend == APUNN_BACKEND_BOTH) {
        apn_span *gpu = exit->images > 1 ? &parts->gpu.images : &parts->gpu.rows;
        apn_span *cpu = exit->images > 1 ? &parts->cpu.images : &parts->cpu.rows;
        int border = (int)(step->gpu_share * gpu->end + 0.5);
        border = APN_CLAMP(border, 1, gpu->end - 1);
        gpu->end = border;
        cpu->begin = border;
    }
    if (step->backend != APUNN_BACKEND_CPU) {
        apn_chain_rows(&runner->plan, step, parts->gpu.rows, parts->gpu_rows);
    }
}

/* The row after a part's last, counted through all images. */
static int64_t end_of(const apn_extent *extent, apn_span images, apn_span rows)
{
    return (int64_t)(APN_MIN(images.end, extent->images) - 1) * extent->height + rows.end;
}

/* Gives the GPU the rows of the CPU's segment that its part reaches into. */
static apunn_status fill_seam(apunn_runner *runner, int position, int64_t end)
{
    apn_crossing *crossing = crossing_of(runner, position);
    if (end <= crossing->filled) {
        return APUNN_OK;
    }

    APN_TRY(hand_over(runner, position, APN_ACCESS_UPDATE));
    APN_TRY(await(runner, crossing));

    const apn_link *writer = &runner->plan.links[position];
    const char *segment = runner->plan.tensors[writer->node->outputs[0]].data;
    size_t offset = (size_t)crossing->filled * writer->row_bytes;
    memcpy((char *)apn_gpu_address(crossing->buffer) + offset, segment + offset,
           (size_t)(end - crossing->filled) * writer->row_bytes);
    crossing->filled = end;
    return APUNN_OK;
}

static apunn_status fill_seams(apunn_runner *runner, const apn_step *step, const split *parts)
{
    for (int position = step->first; position <= step->last; position++) {
        const apn_link *link = &runner->plan.links[position];
        apn_span rows = parts->gpu_rows[position - step->first];
        for (int input = 0; rows.begin < rows.end && input < link->layer->input_count; input++) {
            if (entering(runner, step, link, input)) {
                apn_span needed = apn_layer_rows(link->layer, &link->geometry, input, rows);
                int64_t end = end_of(&link->geometry.input[input], parts->gpu.images, needed);
                APN_TRY(fill_seam(runner, link->source[input], end));
            }
        }
    }
    return APUNN_OK;
}

/* The access under which a step's processors may read a buffer, changed as little as possible. */
static apn_access access_for(apunn_backend backend, apn_access present)
{
    bool suits = present == APN_ACCESS_READ ||
                 backend == (present == APN_ACCESS_DEVICE ? APUNN_BACKEND_GPU : APUNN_BACKEND_CPU);
    if (suits) {
        return present;
    }
    return backend == APUNN_BACKEND_GPU ? APN_ACCESS_DEVICE : APN_ACCESS_READ;
}

/* Queues the hand-overs, and says whether the CPU has to wait for any of the buffers. */
static apunn_status hand_over_inputs(apunn_runner *runner, const apn_step *step, bool *pending)
{
    for (int position = step->first; position <= step->last; position++) {
        const apn_link *link = &runner->plan.links[position];
        for (int input = 0; input < link->layer->input_count; input++) {
            const apn_crossing *crossing = entering(runner, step, link, input);
            if (crossing) {
                apn_access access = access_for(step->backend, crossing->access);
                APN_TRY(hand_over(runner, link->source[input], access));
                *pending |= crossing->ready_after > runner->waits;
            }
        }
    }
    return APUNN_OK;
}

static apunn_status hand_over_output(apunn_runner *runner, const apn_step *step, const split *parts,
                                     bool *pending)
{
    apn_crossing *crossing = crossing_of(runner, step->last);
    if (!crossing) {
        return APUNN_OK;
    }

    const apn_extent *extent = &runner->plan.links[step->last].geometry.output;
    bool two_segments = step->backend == APUNN_BACKEND_BOTH && !runner->shared_writes;
    crossing->seam = two_segments ? end_of(extent, parts->gpu.images, parts->gpu.rows) : INT64_MAX;
    crossing->filled = crossing->seam;

    bool by_cpu = step->backend == APUNN_BACKEND_CPU;
    APN_TRY(hand_over(runner, step->last, by_cpu ? APN_ACCESS_OVERWRITE : APN_ACCESS_DEVICE));
    *pending |= by_cpu && crossing->ready_after > runner->waits;
    return APUNN_OK;
}

static apn_gpu_tensor on_device(const apunn_runner *runner, int position)
{
    const apn_crossing *crossing = crossing_of(runner, position);
    if (crossing) {
        return (apn_gpu_tensor){crossing->buffer, 0};
    }
    return (apn_gpu_tensor){runner->device_arena, (size_t)home_of(runner, position)->device_offset};
}

/* Launches a band, in halves and separate submissions as far as the caller's bound requires. */
static apunn_status launch(apunn_runner *runner, int position, const apn_gpu_band *band)
{
    const apn_link *link = &runner->plan.links[position];
    int images = band->images.end - band->images.begin;
    int rows = band->rows.end - band->rows.begin;
    double share =
        (double)images / link->geometry.output.images * rows / link->geometry.output.height;
    double us = share * 1e-3 * link->gpu.operations / runner->figures.gpu.gflops[link->gpu.family];
    double bound_us = 1e3 * runner->context->options.max_submission_ms;

    if (bound_us > 0 && us > bound_us && (images > 1 || rows > 1)) {
        apn_gpu_band halves[2] = {*band, *band};
        if (images > 1) {
            halves[0].images.end = halves[1].images.begin = band->images.begin + images / 2;
        } else {
            halves[0].rows.end = halves[1].rows.begin = band->rows.begin + rows / 2;
        }
        APN_TRY(launch(runner, position, &halves[0]));
        return launch(runner, position, &halves[1]);
    }

    if (bound_us > 0 && runner->unsubmitted_us + us > bound_us) {
        APN_TRY(apn_gpu_flush(runner->queue));
        runner->unsubmitted_us = 0;
    }
    runner->unsubmitted_us += us;
    runner->gpu_busy = true;
    runner->gpu_tallies[position].share += share;
    return apn_gpu_launch(runner->queue, position, &link->geometry, &link->gpu, band);
}

static apunn_status launch_part(apunn_runner *runner, const apn_step *step, const split *parts)
{
    for (int position = step->first; position <= step->last; position++) {
        const apn_link *link = &runner->plan.links[position];
        bool ends_split = step->backend == APUNN_BACKEND_BOTH && position == step->last;
        apn_gpu_band band = {
            .images = parts->gpu.images,
            .rows = parts->gpu_rows[position - step->first],
            .output = on_device(runner, position),
            .tag = runner->timed || ends_split ? position : -1,
        };
        for (int input = 0; input < link->layer->input_count; input++) {
            band.input[input] = on_device(runner, link->source[input]);
        }
        if (band.rows.begin < band.rows.end) {
            APN_TRY(launch(runner, position, &band));
        }
    }

    apn_crossing *crossing = crossing_of(runner, step->last);
    if (crossing) {
        mark_busy(runner, crossing);
    }

    /* The device starts as soon as the CPU turns to work of its own. */
    const apn_plan *plan = &runner->plan;
    bool more_follows = step->backend == APUNN_BACKEND_GPU &&
                        step + 1 < plan->steps + plan->step_count &&
                        step[1].backend == APUNN_BACKEND_GPU;
    if (more_follows) {
        return APUNN_OK;
    }
    runner->unsubmitted_us = 0;
    return apn_gpu_flush(runner->queue);
}

bool apn_share_must_wait(const apunn_runner *runner, const apn_step *step)
{
    for (int position = step->first; position <= step->last; position++) {
        const apn_link *link = &runner->plan.links[position];
        for (int input = 0; input < link->layer->input_count; input++) {
            const apn_crossing *crossing = entering(runner, step, link, input);
            if (crossing && step->backend != APUNN_BACKEND_GPU &&
                crossing->ready_after > runner->waits) {
                return true;
            }
        }
    }
    return false;
}

static apunn_status hand_over_all(apunn_runner *runner, const apn_step *step, const split *parts)
{
    if (step->backend != APUNN_BACKEND_CPU) {
        APN_TRY(fill_seams(runner, step, parts));
    }

    bool pending = false;
    APN_TRY(hand_over_inputs(runner, step, &pending));
    APN_TRY(hand_over_output(runner, step, parts, &pending));
    return pending && step->backend != APUNN_BACKEND_GPU ? apn_share_wait(runner) : APUNN_OK;
}

apunn_status apn_share_step(apunn_runner *runner, const apn_step *step)
{
    if (runner->plan.links[step->last].geometry.output.images == 0) {
        return APUNN_OK;
    }

    split parts;
    split_step(runner, step, &parts);
    if (runner->plan.uses_gpu) {
        APN_TRY(hand_over_all(runner, step, &parts));
    }

    apn_step_time *time = &runner->step_times[step - runner->plan.steps];
    *time = (apn_step_time){.start_us = apn_now_us()};
    time->cpu_start_us = time->start_us;
    if (step->backend != APUNN_BACKEND_CPU) {
        APN_TRY(launch_part(runner, step, &parts));
        time->cpu_start_us = apn_now_us();
    }
    if (step->backend != APUNN_BACKEND_GPU) {
        apn_stream_chain(runner, step, parts.cpu);
        time->cpu_end_us = apn_now_us();
        runner->counters.cpu_us += time->cpu_end_us - time->cpu_start_us;
    }
    return APUNN_OK;
}
