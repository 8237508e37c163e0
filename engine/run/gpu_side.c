/* The GPU's queue and memory, and its launches. */
#include "run/gpu_side.h"

#include "base/clock.h"
#include "run/crossing.h"

#include <assert.h>
#include <string.h>

/* A wait may take this many times the plan's predicted time before the timeout starts to count. */
#define PATIENCE 4.0

apunn_status apn_gpu_side_allocate(apn_gpu_side *gpu, apn_plan *plan)
{
    size_t links = (size_t)plan->link_count;
    gpu->plan = plan;
    gpu->crossings = apn_region_alloc(&plan->memory, links, sizeof *gpu->crossings);
    gpu->shared = apn_region_alloc(&plan->memory, links, sizeof *gpu->shared);
    gpu->pace.speeds =
        apn_region_alloc(&plan->memory, links * APN_LONGEST_SEQUENCE, sizeof *gpu->pace.speeds);
    return gpu->crossings && gpu->shared && gpu->pace.speeds ? APUNN_OK : APUNN_ERROR_MEMORY;
}

apunn_status apn_gpu_side_open(apn_gpu_side *gpu, apn_gpu *device,
                               apn_gpu_sequence *const *prepared, bool shared_writes)
{
    assert(!apn_gpu_side_is_open(gpu));
    APN_TRY(apn_gpu_queue_open(device, prepared, gpu->plan->link_count * APN_LONGEST_SEQUENCE,
                               &gpu->queue));
    gpu->activity = APN_GPU_IDLE;
    gpu->shared_writes = shared_writes;
    return APUNN_OK;
}

void apn_gpu_side_close(apn_gpu_side *gpu, bool inherited)
{
    assert(apn_gpu_side_is_open(gpu));
    if (!inherited) {
        apn_gpu_queue_close(gpu->queue);
    }
    gpu->activity = APN_GPU_UNUSED;
    gpu->queue = NULL;
    gpu->arena = NULL;
    memset(gpu->crossings, 0, (size_t)gpu->plan->link_count * sizeof *gpu->crossings);
}

apunn_status apn_gpu_side_reserve(apn_gpu_side *gpu)
{
    const apn_plan *plan = gpu->plan;
    assert(gpu->activity == APN_GPU_IDLE && plan->state == APN_PLAN_PLACED);
    if (plan->device_bytes) {
        APN_TRY(apn_gpu_reserve(gpu->queue, &gpu->arena, (size_t)plan->device_bytes, false));
    }

    for (const apn_link *link = plan->links; link < plan->links + plan->link_count; link++) {
        const apn_home *home = link->layer ? apn_link_home(plan, link) : NULL;
        if (home && home->shared != APN_ABSENT) {
            APN_TRY(apn_gpu_reserve(gpu->queue, &gpu->crossings[home->shared].buffer, home->bytes,
                                    true));
        }
    }
    return APUNN_OK;
}

static void record_timings(apn_gpu_side *gpu)
{
    int count;
    const apn_gpu_timing *timings = apn_gpu_timings(gpu->queue, &count);
    for (int i = 0; i < count; i++) {
        int first = timings[i].tag;
        const apn_link *link = &gpu->plan->links[first];
        gpu->trace->steps[link->step].gpu_end_us = timings[i].end_us;
        if (gpu->trace->level == APN_TRACE_OFF) {
            continue;
        }

        apn_tally *tally = &gpu->trace->gpu[first];
        tally->us += timings[i].end_us - timings[i].start_us;
        apn_trace_add_span(gpu->trace, link->launch_last, APN_GPU_LANE, timings[i].start_us,
                           timings[i].end_us);

        if (i + 1 == count || timings[i + 1].tag != first) {
            apn_pace_observe(&gpu->pace, gpu->plan, first, tally->share, tally->us);
        }
    }
}

apunn_status apn_gpu_side_wait(apn_gpu_side *gpu)
{
    double start_us = apn_now_us();
    APN_TRY(apn_gpu_wait(gpu->queue, gpu->timeout_ms + PATIENCE * 1e-3 * gpu->plan->predicted_us));

    gpu->waited_us += apn_now_us() - start_us;
    gpu->waits++;
    gpu->activity = APN_GPU_IDLE;
    gpu->pace.unsubmitted_us = 0;
    record_timings(gpu);
    return APUNN_OK;
}

static apunn_status submit(apn_gpu_side *gpu)
{
    gpu->pace.unsubmitted_us = 0;
    return apn_gpu_flush(gpu->queue);
}

/* Launches a band, in halves and separate submissions as far as the caller's bound requires. */
static apunn_status launch_band(apn_gpu_side *gpu, int first, const apn_gpu_band *band)
{
    const apn_plan *plan = gpu->plan;
    apn_pace *pace = &gpu->pace;
    int last = plan->links[first].launch_last;
    const apn_extent *whole = &plan->links[last].geometry.output;
    int images = band->images.end - band->images.begin;
    int rows = band->rows.end - band->rows.begin;
    double share = (double)images / whole->images * rows / whole->height;

    if (pace->unsubmitted_us > 0 &&
        !apn_pace_allows(pace, pace->unsubmitted_us + share * apn_pace_expect(pace, plan, first))) {
        /* The first band of a new launch is waited for, and its time sizes the others. */
        bool learns = band->tag >= 0 && gpu->trace->gpu[first].share > 0 &&
                      apn_pace_is_blind(pace, plan, first);
        APN_TRY(learns ? apn_gpu_side_wait(gpu) : submit(gpu));
    }

    double us = share * apn_pace_expect(pace, plan, first);
    if (!apn_pace_allows(pace, us) && (images > 1 || rows > 1)) {
        apn_gpu_band halves[2] = {*band, *band};
        if (images > 1) {
            halves[0].images.end = halves[1].images.begin = band->images.begin + images / 2;
        } else {
            halves[0].rows.end = halves[1].rows.begin = band->rows.begin + rows / 2;
        }
        APN_TRY(launch_band(gpu, first, &halves[0]));
        return launch_band(gpu, first, &halves[1]);
    }

    const apn_sequence sequence = apn_plan_sequence(plan, first, last);
    pace->unsubmitted_us += us;
    gpu->activity = APN_GPU_BUSY;
    gpu->trace->gpu[first].share += share;
    return apn_gpu_launch(gpu->queue, apn_sequence_number(first, last), &sequence,
                          &apn_link_launch(plan, &plan->links[first])->choice, band);
}

/* Where the GPU finds a link's output. */
static apn_gpu_tensor tensor_of(const apn_gpu_side *gpu, int position)
{
    const apn_link *link = &gpu->plan->links[position];
    const apn_home *home = apn_link_home(gpu->plan, link);
    apn_number_format format = gpu->plan->tensors[link->node->outputs[0]].format;
    if (home->shared != APN_ABSENT) {
        return (apn_gpu_tensor){gpu->crossings[home->shared].buffer, 0, format};
    }

    assert(home->in_device);
    return (apn_gpu_tensor){gpu->arena, (size_t)home->device_offset, format};
}

apunn_status apn_gpu_side_launch(apn_gpu_side *gpu, const apn_step *step, const apn_split *parts)
{
    const apn_plan *plan = gpu->plan;
    for (int first = step->first; first <= step->last; first++) {
        int last = plan->links[first].launch_last;
        apn_span rows = parts->gpu_rows[last - step->first];
        if (!apn_link_starts_launch(plan, first) || rows.begin >= rows.end) {
            continue;
        }

        /* Every run notes when the GPU has finished its part of a split. */
        bool ends_split = step->backend == APUNN_BACKEND_BOTH && last == step->last;
        apn_gpu_band band = {.images = parts->gpu.images,
                             .rows = rows,
                             .output = tensor_of(gpu, last),
                             .tag = gpu->trace->level != APN_TRACE_OFF || ends_split ? first : -1};
        int sources[APN_LAYER_INPUTS];
        for (int input = apn_sequence_sources(plan, first, last, sources); input-- > 0;) {
            band.input[input] = tensor_of(gpu, sources[input]);
        }
        APN_TRY(launch_band(gpu, first, &band));
    }
    APN_TRY(apn_crossing_launched(gpu, step));

    /* The device starts as soon as the CPU turns to work of its own. */
    bool more_follows = step->backend == APUNN_BACKEND_GPU &&
                        step + 1 < plan->steps + plan->step_count &&
                        step[1].backend == APUNN_BACKEND_GPU;
    return more_follows ? APUNN_OK : submit(gpu);
}
