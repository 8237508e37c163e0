/* A runner's work on the CPU: the memory of its tensors, plain operators, and streamed chains. */
#ifndef APN_CPU_SIDE_H
#define APN_CPU_SIDE_H

#include "run/trace.h"

/* The first rows of a tensor that has a shared buffer, counted through all its images. The rows
 * from `seam` on are in the arena. */
typedef struct apn_shared_rows {
    void *address;
    int64_t seam;
} apn_shared_rows;

/* The seam of a tensor that is all in its shared buffer. */
#define APN_NO_SEAM INT64_MAX

typedef struct apn_cpu_side {
    apn_plan *plan;
    apn_trace *trace;
    apn_pool *pool;
    apunn_isa isa;
    const apn_shared_rows *shared; /* by a shared buffer's number */

    struct apn_body_runner *body_runner;
    int64_t *iterations_left; /* of the loop that this is the body of, or NULL */

    atomic_bool cancelled;
    apn_buffer arena, results;
    apn_region late; /* the tensors whose size depends on data */
} apn_cpu_side;

void apn_cpu_side_close(apn_cpu_side *cpu);

/* Points the tensors of a placed plan into the arena and the results. */
apunn_status apn_cpu_side_reserve(apn_cpu_side *cpu);

apunn_status apn_cpu_side_run_plain(apn_cpu_side *cpu, int position);

/* Computes a part of a step's last layer, and of its others what that takes. */
void apn_cpu_side_stream(const apn_cpu_side *cpu, const apn_step *step, apn_part part);

#endif
