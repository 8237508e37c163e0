/* Hand-overs, waits, and the seams between a split tensor's two segments. */
#include "run/crossing.h"

#include "base/numbers.h"

#include <assert.h>
#include <string.h>

/* A tensor that a step reads from a shared buffer. Rows are counted through all images. */
typedef struct arrival {
    int position;
    int64_t gpu_end, cpu_begin; /* of what each processor reads */
} arrival;

typedef struct arrivals {
    arrival list[APN_LONGEST_CHAIN * APN_LAYER_INPUTS];
    int count;
} arrivals;

static const apn_home *home_of(const apn_gpu_side *gpu, int position)
{
    return apn_link_home(gpu->plan, &gpu->plan->links[position]);
}

/* The crossing of a link's output, or NULL if that stays with one processor. */
static apn_crossing *crossing_of(const apn_gpu_side *gpu, int position)
{
    int shared = position == APN_ABSENT ? APN_ABSENT : home_of(gpu, position)->shared;
    return shared == APN_ABSENT ? NULL : &gpu->crossings[shared];
}

/* The crossing of an input that comes from before the step. */
static apn_crossing *entering(const apn_gpu_side *gpu, const apn_step *step, const apn_link *link,
                              int input)
{
    bool enters = link->source[input] < step->first && apn_reads_images(link->layer);
    return enters ? crossing_of(gpu, link->source[input]) : NULL;
}

static apn_shared_rows *rows_of(const apn_gpu_side *gpu, int position)
{
    return &gpu->shared[home_of(gpu, position)->shared];
}

static bool is_pending(const apn_gpu_side *gpu, const apn_crossing *crossing)
{
    return crossing->ready_after > gpu->waits;
}

/* A map may give another address each time, and the queue's thread stores it. So a buffer that has
 * not been waited for has none, and the CPU keeps to its own segment. */
static void locate(apn_gpu_side *gpu, int position)
{
    const apn_crossing *crossing = crossing_of(gpu, position);
    rows_of(gpu, position)->address =
        is_pending(gpu, crossing) ? NULL : apn_gpu_address(crossing->buffer);
}

static void mark_busy(apn_gpu_side *gpu, apn_crossing *crossing)
{
    gpu->activity = APN_GPU_BUSY;
    crossing->ready_after = gpu->waits + 1;
}

static apunn_status hand_over(apn_gpu_side *gpu, int position, apn_access access)
{
    if (gpu->shared_writes) {
        return APUNN_OK;
    }

    apn_crossing *crossing = crossing_of(gpu, position);
    crossing->access = access;
    mark_busy(gpu, crossing);
    return apn_gpu_hand_over(gpu->queue, crossing->buffer, home_of(gpu, position)->bytes, access);
}

static apunn_status change_access(apn_gpu_side *gpu, int position, apn_access access)
{
    bool same = crossing_of(gpu, position)->access == access;
    return same ? APUNN_OK : hand_over(gpu, position, access);
}

static int64_t row_number(const apn_extent *extent, int image, int row)
{
    return (int64_t)APN_MIN(image, extent->images - 1) * extent->height + row;
}

static arrival *arrival_of(arrivals *found, int position)
{
    for (int i = 0; i < found->count; i++) {
        if (found->list[i].position == position) {
            return &found->list[i];
        }
    }
    assert(found->count < (int)APN_COUNT(found->list));
    found->list[found->count] = (arrival){position, 0, INT64_MAX};
    return &found->list[found->count++];
}

static void list_arrivals(const apn_gpu_side *gpu, const apn_step *step, const apn_split *parts,
                          arrivals *found)
{
    apn_span cpu_rows[APN_LONGEST_CHAIN];
    apn_chain_spans(gpu->plan, step, apn_layer_rows, parts->cpu.rows, cpu_rows);

    found->count = 0;
    for (int position = step->first; position <= step->last; position++) {
        const apn_link *link = &gpu->plan->links[position];
        for (int input = 0; input < link->layer->input_count; input++) {
            if (!entering(gpu, step, link, input)) {
                continue;
            }

            arrival *in = arrival_of(found, link->source[input]);
            const apn_extent *extent = &link->geometry.input[input];
            apn_span rows = cpu_rows[position - step->first];
            if (step->backend != APUNN_BACKEND_GPU && rows.begin < rows.end) {
                int top = apn_layer_rows(link->layer, &link->geometry, input, rows).begin;
                in->cpu_begin =
                    APN_MIN(in->cpu_begin, row_number(extent, parts->cpu.images.begin, top));
            }

            rows = parts->gpu_rows[position - step->first];
            if (rows.begin < rows.end) {
                int end = apn_layer_rows(link->layer, &link->geometry, input, rows).end;
                in->gpu_end =
                    APN_MAX(in->gpu_end, row_number(extent, parts->gpu.images.end - 1, end));
            }
        }
    }
}

/* Gives the GPU the rows of the CPU's segment that it reaches into. In a split step the CPU takes
 * the GPU's likewise, if that is quicker than waiting for the buffer to be mapped for both. */
static apunn_status exchange_seam(apn_gpu_side *gpu, const apn_step *step, const arrival *in)
{
    apn_crossing *crossing = crossing_of(gpu, in->position);
    apn_shared_rows *rows = rows_of(gpu, in->position);
    const apn_link *writer = &gpu->plan->links[in->position];
    if (rows->seam == APN_NO_SEAM) {
        return APUNN_OK;
    }

    size_t give = (size_t)APN_MAX(in->gpu_end - crossing->filled, 0) * writer->row_bytes;
    size_t take = (size_t)APN_MAX(rows->seam - in->cpu_begin, 0) * writer->row_bytes;
    double take_us = (double)take / (1e3 * gpu->figures->cpu.bandwidth_gbs);
    if (step->backend != APUNN_BACKEND_BOTH || crossing->access != APN_ACCESS_UPDATE ||
        take_us > gpu->figures->gpu.wait_us) {
        take = 0;
    }
    if (!give && !take) {
        return APUNN_OK;
    }

    APN_TRY(change_access(gpu, in->position, APN_ACCESS_UPDATE));
    if (is_pending(gpu, crossing)) {
        APN_TRY(apn_gpu_side_wait(gpu));
    }

    char *shared = apn_gpu_address(crossing->buffer);
    char *segment = gpu->plan->tensors[writer->node->outputs[0]].data;
    if (give) {
        size_t offset = (size_t)crossing->filled * writer->row_bytes;
        memcpy(shared + offset, segment + offset, give);
        crossing->filled = in->gpu_end;
    }
    if (take) {
        size_t offset = (size_t)in->cpu_begin * writer->row_bytes;
        memcpy(segment + offset, shared + offset, take);
        rows->seam = in->cpu_begin;
    }
    return APUNN_OK;
}

/* Changes the access as little as possible. */
static apunn_status admit_readers(apn_gpu_side *gpu, const apn_step *step, const arrival *in,
                                  bool *must_wait)
{
    const apn_crossing *crossing = crossing_of(gpu, in->position);
    bool cpu_reads = in->cpu_begin < rows_of(gpu, in->position)->seam;
    bool gpu_reads = step->backend != APUNN_BACKEND_CPU;
    bool cpu_may = crossing->access != APN_ACCESS_DEVICE;
    bool gpu_may = crossing->access == APN_ACCESS_DEVICE || crossing->access == APN_ACCESS_READ;

    if ((cpu_reads && !cpu_may) || (gpu_reads && !gpu_may)) {
        APN_TRY(hand_over(gpu, in->position, cpu_reads ? APN_ACCESS_READ : APN_ACCESS_DEVICE));
    }
    *must_wait |= cpu_reads && is_pending(gpu, crossing);
    return APUNN_OK;
}

/* This hand-over is never left out: the buffer may have grown, or have held another tensor. */
static apunn_status admit_writers(apn_gpu_side *gpu, const apn_step *step, const apn_split *parts,
                                  bool *must_wait)
{
    apn_crossing *crossing = crossing_of(gpu, step->last);
    if (!crossing) {
        return APUNN_OK;
    }

    const apn_extent *extent = &gpu->plan->links[step->last].geometry.output;
    apn_shared_rows *rows = rows_of(gpu, step->last);
    rows->seam = APN_NO_SEAM;
    if (step->backend == APUNN_BACKEND_BOTH && !gpu->shared_writes) {
        rows->seam = row_number(extent, parts->gpu.images.end - 1, parts->gpu.rows.end);
    }
    crossing->filled = rows->seam;

    bool by_cpu = step->backend == APUNN_BACKEND_CPU;
    APN_TRY(hand_over(gpu, step->last, by_cpu ? APN_ACCESS_OVERWRITE : APN_ACCESS_DEVICE));
    *must_wait |= by_cpu && is_pending(gpu, crossing);
    return APUNN_OK;
}

apunn_status apn_crossings_enter(apn_gpu_side *gpu, const apn_step *step, const apn_split *parts)
{
    arrivals found;
    list_arrivals(gpu, step, parts, &found);
    for (int i = 0; i < found.count; i++) {
        APN_TRY(exchange_seam(gpu, step, &found.list[i]));
    }

    bool must_wait = false;
    for (int i = 0; i < found.count; i++) {
        APN_TRY(admit_readers(gpu, step, &found.list[i], &must_wait));
    }
    APN_TRY(admit_writers(gpu, step, parts, &must_wait));
    if (must_wait) {
        APN_TRY(apn_gpu_side_wait(gpu));
    }

    for (int i = 0; step->backend != APUNN_BACKEND_GPU && i < found.count; i++) {
        locate(gpu, found.list[i].position);
    }
    if (step->backend != APUNN_BACKEND_GPU && crossing_of(gpu, step->last)) {
        locate(gpu, step->last);
    }
    return APUNN_OK;
}

apunn_status apn_crossing_to_cpu(apn_gpu_side *gpu, int position)
{
    APN_TRY(hand_over(gpu, position, APN_ACCESS_OVERWRITE));
    if (is_pending(gpu, crossing_of(gpu, position))) {
        APN_TRY(apn_gpu_side_wait(gpu));
    }
    rows_of(gpu, position)->seam = APN_NO_SEAM;
    locate(gpu, position);
    return APUNN_OK;
}

apunn_status apn_crossing_to_gpu(apn_gpu_side *gpu, int position)
{
    return hand_over(gpu, position, APN_ACCESS_DEVICE);
}

bool apn_crossings_pending(const apn_gpu_side *gpu, const apn_step *step)
{
    for (int position = step->first; position <= step->last; position++) {
        const apn_link *link = &gpu->plan->links[position];
        for (int input = 0; input < link->layer->input_count; input++) {
            const apn_crossing *crossing = entering(gpu, step, link, input);
            if (crossing && step->backend != APUNN_BACKEND_GPU && is_pending(gpu, crossing)) {
                return true;
            }
        }
    }
    return false;
}

apunn_status apn_crossing_launched(apn_gpu_side *gpu, const apn_step *step)
{
    apn_crossing *crossing = crossing_of(gpu, step->last);
    if (!crossing) {
        return APUNN_OK;
    }

    /* A segment is mapped while the CPU is still at work on the other, so that costs no time. */
    mark_busy(gpu, crossing);
    return rows_of(gpu, step->last)->seam == APN_NO_SEAM
               ? APUNN_OK
               : hand_over(gpu, step->last, APN_ACCESS_UPDATE);
}
