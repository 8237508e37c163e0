/* Runs a step on either processor or on both. The GPU's work is only queued; the CPU waits when it
 * needs a result. */
#include "base/clock.h"
#include "base/numbers.h"
#include "run/crossing.h"

static void split_step(const apunn_runner *runner, const apn_step *step, apn_split *parts)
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
    if (step->backend == APUNN_BACKEND_CPU) {
        parts->gpu.rows.end = 0;
    }
    apn_chain_spans(&runner->plan, step, apn_layer_rows, parts->gpu.rows, parts->gpu_rows);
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

static apunn_status launch_part(apunn_runner *runner, const apn_step *step, const apn_split *parts)
{
    for (int position = step->first; position <= step->last; position++) {
        const apn_link *link = &runner->plan.links[position];
        bool ends_split = step->backend == APUNN_BACKEND_BOTH && position == step->last;
        apn_gpu_band band = {
            .images = parts->gpu.images,
            .rows = parts->gpu_rows[position - step->first],
            .output = apn_crossing_on_device(runner, position),
            .tag = runner->timed || ends_split ? position : -1,
        };
        for (int input = 0; input < link->layer->input_count; input++) {
            band.input[input] = apn_crossing_on_device(runner, link->source[input]);
        }
        if (band.rows.begin < band.rows.end) {
            APN_TRY(launch(runner, position, &band));
        }
    }

    APN_TRY(apn_crossing_launched(runner, step));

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

apunn_status apn_share_step(apunn_runner *runner, const apn_step *step)
{
    if (runner->plan.links[step->last].geometry.output.images == 0) {
        return APUNN_OK;
    }

    apn_split parts;
    split_step(runner, step, &parts);
    if (runner->plan.uses_gpu) {
        APN_TRY(apn_crossings_enter(runner, step, &parts));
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
