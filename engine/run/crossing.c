/* Hand-overs, waits, and the seams between a split tensor's two segments. */
#include "run/crossing.h"

#include "base/clock.h"
#include "base/numbers.h"

#include <string.h>

/* A wait may take this many times the plan's predicted time before the timeout starts to count. */
#define PATIENCE 4.0

/* A tensor that a step reads from a shared buffer. Rows are counted through all images. */
typedef struct entry {
    int position;
    int64_t gpu_end, cpu_begin; /* of what each processor reads */
} entry;

typedef struct entries {
    entry list[APN_LONGEST_CHAIN * APN_LAYER_INPUTS];
    int count;
} entries;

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

apn_gpu_tensor apn_crossing_on_device(const apunn_runner *runner, int position)
{
    const apn_crossing *crossing = crossing_of(runner, position);
    if (crossing) {
        return (apn_gpu_tensor){crossing->buffer, 0};
    }
    return (apn_gpu_tensor){runner->device_arena, (size_t)home_of(runner, position)->device_offset};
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

apunn_status apn_crossings_wait(apunn_runner *runner)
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

static bool is_pending(const apunn_runner *runner, const apn_crossing *crossing)
{
    return crossing->ready_after > runner->waits;
}

static void mark_busy(apunn_runner *runner, apn_crossing *crossing)
{
    runner->gpu_busy = true;
    crossing->ready_after = runner->waits + 1;
}

static apunn_status hand_over(apunn_runner *runner, int position, apn_access access)
{
    if (runner->shared_writes) {
        return APUNN_OK;
    }

    apn_crossing *crossing = crossing_of(runner, position);
    crossing->access = access;
    mark_busy(runner, crossing);
    return apn_gpu_hand_over(runner->queue, crossing->buffer, home_of(runner, position)->bytes,
                             access);
}

static apunn_status change_access(apunn_runner *runner, int position, apn_access access)
{
    bool same = crossing_of(runner, position)->access == access;
    return same ? APUNN_OK : hand_over(runner, position, access);
}

static int64_t row_number(const apn_extent *extent, int image, int row)
{
    return (int64_t)APN_MIN(image, extent->images - 1) * extent->height + row;
}

static entry *entry_for(entries *found, int position)
{
    for (int i = 0; i < found->count; i++) {
        if (found->list[i].position == position) {
            return &found->list[i];
        }
    }
    found->list[found->count] = (entry){position, 0, INT64_MAX};
    return &found->list[found->count++];
}

static void list_entries(const apunn_runner *runner, const apn_step *step, const apn_split *parts,
                         entries *found)
{
    apn_span cpu_rows[APN_LONGEST_CHAIN];
    apn_chain_spans(&runner->plan, step, apn_layer_rows, parts->cpu.rows, cpu_rows);

    found->count = 0;
    for (int position = step->first; position <= step->last; position++) {
        const apn_link *link = &runner->plan.links[position];
        for (int input = 0; input < link->layer->input_count; input++) {
            if (!entering(runner, step, link, input)) {
                continue;
            }

            entry *e = entry_for(found, link->source[input]);
            const apn_extent *extent = &link->geometry.input[input];
            apn_span rows = cpu_rows[position - step->first];
            if (step->backend != APUNN_BACKEND_GPU && rows.begin < rows.end) {
                int top = apn_layer_rows(link->layer, &link->geometry, input, rows).begin;
                e->cpu_begin =
                    APN_MIN(e->cpu_begin, row_number(extent, parts->cpu.images.begin, top));
            }

            rows = parts->gpu_rows[position - step->first];
            if (rows.begin < rows.end) {
                int end = apn_layer_rows(link->layer, &link->geometry, input, rows).end;
                e->gpu_end =
                    APN_MAX(e->gpu_end, row_number(extent, parts->gpu.images.end - 1, end));
            }
        }
    }
}

/* Gives the GPU the rows of the CPU's segment that it reaches into. In a split step the CPU takes
 * the GPU's likewise, if that is quicker than waiting for the buffer to be mapped for both. */
static apunn_status exchange_seam(apunn_runner *runner, const apn_step *step, const entry *e)
{
    apn_crossing *crossing = crossing_of(runner, e->position);
    const apn_link *writer = &runner->plan.links[e->position];
    if (crossing->seam == APN_NO_SEAM) {
        return APUNN_OK;
    }

    size_t give = (size_t)APN_MAX(e->gpu_end - crossing->filled, 0) * writer->row_bytes;
    size_t take = (size_t)APN_MAX(crossing->seam - e->cpu_begin, 0) * writer->row_bytes;
    double take_us = (double)take / (1e3 * runner->figures.cpu.bandwidth_gbs);
    if (step->backend != APUNN_BACKEND_BOTH || crossing->access != APN_ACCESS_UPDATE ||
        take_us > runner->figures.gpu.wait_us) {
        take = 0;
    }
    if (!give && !take) {
        return APUNN_OK;
    }

    APN_TRY(change_access(runner, e->position, APN_ACCESS_UPDATE));
    if (is_pending(runner, crossing)) {
        APN_TRY(apn_crossings_wait(runner));
    }

    char *shared = (char *)apn_gpu_address(crossing->buffer);
    char *segment = runner->plan.tensors[writer->node->outputs[0]].data;
    if (give) {
        size_t offset = (size_t)crossing->filled * writer->row_bytes;
        memcpy(shared + offset, segment + offset, give);
        crossing->filled = e->gpu_end;
    }
    if (take) {
        size_t offset = (size_t)e->cpu_begin * writer->row_bytes;
        memcpy(segment + offset, shared + offset, take);
        crossing->seam = e->cpu_begin;
    }
    return APUNN_OK;
}

/* Changes the access as little as possible. */
static apunn_status admit_readers(apunn_runner *runner, const apn_step *step, const entry *e,
                                  bool *must_wait)
{
    const apn_crossing *crossing = crossing_of(runner, e->position);
    bool cpu_reads = e->cpu_begin < crossing->seam;
    bool gpu_reads = step->backend != APUNN_BACKEND_CPU;
    bool cpu_may = crossing->access != APN_ACCESS_DEVICE;
    bool gpu_may = crossing->access == APN_ACCESS_DEVICE || crossing->access == APN_ACCESS_READ;

    if ((cpu_reads && !cpu_may) || (gpu_reads && !gpu_may)) {
        APN_TRY(hand_over(runner, e->position, cpu_reads ? APN_ACCESS_READ : APN_ACCESS_DEVICE));
    }
    *must_wait |= cpu_reads && is_pending(runner, crossing);
    return APUNN_OK;
}

/* This hand-over is never left out: the buffer may have grown, or have held another tensor. */
static apunn_status admit_writers(apunn_runner *runner, const apn_step *step,
                                  const apn_split *parts, bool *must_wait)
{
    apn_crossing *crossing = crossing_of(runner, step->last);
    if (!crossing) {
        return APUNN_OK;
    }

    const apn_extent *extent = &runner->plan.links[step->last].geometry.output;
    crossing->seam = APN_NO_SEAM;
    if (step->backend == APUNN_BACKEND_BOTH && !runner->shared_writes) {
        crossing->seam = row_number(extent, parts->gpu.images.end - 1, parts->gpu.rows.end);
    }
    crossing->filled = crossing->seam;

    bool by_cpu = step->backend == APUNN_BACKEND_CPU;
    APN_TRY(hand_over(runner, step->last, by_cpu ? APN_ACCESS_OVERWRITE : APN_ACCESS_DEVICE));
    *must_wait |= by_cpu && is_pending(runner, crossing);
    return APUNN_OK;
}

apunn_status apn_crossings_enter(apunn_runner *runner, const apn_step *step, const apn_split *parts)
{
    entries found;
    list_entries(runner, step, parts, &found);
    for (int i = 0; i < found.count; i++) {
        APN_TRY(exchange_seam(runner, step, &found.list[i]));
    }

    bool must_wait = false;
    for (int i = 0; i < found.count; i++) {
        APN_TRY(admit_readers(runner, step, &found.list[i], &must_wait));
    }
    APN_TRY(admit_writers(runner, step, parts, &must_wait));
    return must_wait ? apn_crossings_wait(runner) : APUNN_OK;
}

bool apn_crossings_pending(const apunn_runner *runner, const apn_step *step)
{
    for (int position = step->first; position <= step->last; position++) {
        const apn_link *link = &runner->plan.links[position];
        for (int input = 0; input < link->layer->input_count; input++) {
            const apn_crossing *crossing = entering(runner, step, link, input);
            if (crossing && step->backend != APUNN_BACKEND_GPU && is_pending(runner, crossing)) {
                return true;
            }
        }
    }
    return false;
}

apunn_status apn_crossing_launched(apunn_runner *runner, const apn_step *step)
{
    apn_crossing *crossing = crossing_of(runner, step->last);
    if (!crossing) {
        return APUNN_OK;
    }

    /* A segment is mapped while the CPU is still at work on the other, so that costs no time. */
    mark_busy(runner, crossing);
    return crossing->seam == APN_NO_SEAM ? APUNN_OK
                                         : hand_over(runner, step->last, APN_ACCESS_UPDATE);
}
