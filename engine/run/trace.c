/* Keeps the record of a timed run. */
#include "run/trace.h"

#include <assert.h>
#include <string.h>

apunn_status apn_trace_open(apn_trace *trace, apn_plan *plan, int threads)
{
    size_t links = (size_t)plan->link_count;
    trace->plan = plan;
    trace->threads = threads;
    trace->steps = apn_region_alloc(&plan->memory, links, sizeof *trace->steps);
    trace->cpu = apn_region_alloc(&plan->memory, links * (size_t)threads, sizeof *trace->cpu);
    trace->gpu = apn_region_alloc(&plan->memory, links, sizeof *trace->gpu);
    return trace->steps && trace->cpu && trace->gpu ? APUNN_OK : APUNN_ERROR_MEMORY;
}

void apn_trace_close(apn_trace *trace)
{
    apn_buffer_free(&trace->spans);
}

/* Room for each unit and each launch, and for launches that are divided; any more are dropped. */
static apunn_status reserve_spans(apn_trace *trace)
{
    const apn_plan *plan = trace->plan;
    size_t count = (size_t)plan->link_count;
    for (const apn_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        const apn_division *division = &step->division;
        if (division->group > 0) {
            int images = plan->links[step->last].geometry.output.images;
            count += (size_t)apn_division_groups(division, images) * (size_t)division->bands *
                     (size_t)division->slices;
        }
    }
    return apn_buffer_reserve(&trace->spans, 4 * count, sizeof(apunn_span));
}

apunn_status apn_trace_begin(apn_trace *trace, bool timed)
{
    trace->level = timed && trace->least == APN_TRACE_OFF ? APN_TRACE_TIMES : trace->least;
    trace->span_count = 0;

    if (trace->level != APN_TRACE_OFF) {
        size_t links = (size_t)trace->plan->link_count;
        memset(trace->steps, 0, links * sizeof *trace->steps);
        memset(trace->cpu, 0, links * (size_t)trace->threads * sizeof *trace->cpu);
        memset(trace->gpu, 0, links * sizeof *trace->gpu);
    }
    return trace->level == APN_TRACE_SPANS ? reserve_spans(trace) : APUNN_OK;
}

apn_tally apn_trace_cpu_sum(const apn_trace *trace, int position)
{
    apn_tally sum = {0};
    for (int thread = 0; thread < trace->threads; thread++) {
        sum.us += apn_trace_cpu(trace, thread, position)->us;
        sum.share += apn_trace_cpu(trace, thread, position)->share;
    }
    return sum;
}

static bool has_room(const apn_trace *trace, size_t index)
{
    return index < trace->spans.capacity / sizeof(apunn_span);
}

void apn_trace_add_span(apn_trace *trace, int position, int lane, double start_us, double end_us)
{
    assert(lane >= APN_GPU_LANE && lane < trace->threads);
    if (trace->level != APN_TRACE_SPANS) {
        return;
    }

    size_t index = trace->span_count++;
    if (has_room(trace, index)) {
        ((apunn_span *)trace->spans.data)[index] =
            (apunn_span){trace->plan->links[position].node->name, lane, start_us - trace->start_us,
                         end_us - start_us};
    }
}

const apunn_span *apn_trace_span(const apn_trace *trace, size_t index)
{
    bool present = index < trace->span_count && has_room(trace, index);
    return present ? (const apunn_span *)trace->spans.data + index : NULL;
}
