/* Tracing: the times of a run's layers and steps, and the spans that show them to a caller. */
#ifndef APN_TRACE_H
#define APN_TRACE_H

#include "plan/plan.h"

#include <stdatomic.h>

typedef enum apn_trace_level {
    APN_TRACE_OFF,   /* only the times of split steps */
    APN_TRACE_TIMES, /* and tallies, to learn from */
    APN_TRACE_SPANS  /* and spans, for a caller who profiles */
} apn_trace_level;

/* A layer's time on one processor in one run, and how much of the layer was done in it. */
typedef struct apn_tally {
    double us, share;
} apn_tally;

typedef struct apn_step_time {
    double start_us, cpu_end_us, gpu_end_us;
} apn_step_time;

enum { APN_GPU_LANE = -1 };

typedef struct apn_trace {
    const apn_plan *plan;
    int threads;
    apn_trace_level least; /* that the caller asks for */

    /* Of the latest run. */
    apn_trace_level level;
    double start_us;
    apn_step_time *steps;
    apn_tally *cpu; /* by thread, then link */
    apn_tally *gpu; /* by a launch's first link */
    apn_buffer spans;
    atomic_size_t span_count;
} apn_trace;

/* The arrays are in the plan's memory. */
apunn_status apn_trace_open(apn_trace *trace, apn_plan *plan, int threads);
void apn_trace_close(apn_trace *trace);

/* Clears the record for a run of the placed plan. */
apunn_status apn_trace_begin(apn_trace *trace, bool timed);

static inline apn_tally *apn_trace_cpu(const apn_trace *trace, int thread, int position)
{
    return &trace->cpu[thread * trace->plan->link_count + position];
}

/* A layer's tally over all threads. */
apn_tally apn_trace_cpu_sum(const apn_trace *trace, int position);

/* `lane` is a thread or APN_GPU_LANE. Safe from any of the run's threads. */
void apn_trace_add_span(apn_trace *trace, int position, int lane, double start_us, double end_us);

/* NULL past the last. */
const apunn_span *apn_trace_span(const apn_trace *trace, size_t index);

#endif
