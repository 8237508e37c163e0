/* A runner's work on the GPU: its queue and buffers, launching, and waiting. The work is only
 * queued; the CPU waits when it needs a result. Every failure here is the GPU's. */
#ifndef APN_GPU_SIDE_H
#define APN_GPU_SIDE_H

#include "opencl/gpu.h"
#include "plan/split.h"
#include "run/cpu_side.h"
#include "run/pace.h"

typedef enum apn_gpu_activity {
    APN_GPU_UNUSED, /* there is no queue */
    APN_GPU_IDLE,
    APN_GPU_BUSY,  /* it has been given work since the last wait */
    APN_GPU_BROKEN /* the CPU is to do the run again */
} apn_gpu_activity;

/* One of the buffers through which tensors cross between the processors. */
typedef struct apn_crossing {
    apn_gpu_buffer *buffer;
    apn_access access;
    uint64_t ready_after; /* the CPU may touch it once there have been so many waits */
    int64_t filled;       /* the rows that it holds, counted as its seam is */
} apn_crossing;

typedef struct apn_gpu_side {
    const apn_plan *plan;
    apn_trace *trace;
    const apn_figures *figures;
    double timeout_ms;

    apn_gpu_activity activity;
    apn_gpu_queue *queue;
    bool shared_writes; /* both processors may write one buffer at once */
    apn_gpu_buffer *arena;
    apn_crossing *crossings; /* by a shared buffer's number, as is the next */
    apn_shared_rows *shared; /* where the CPU finds what they hold */
    apn_pace pace;
    uint64_t waits;
    double waited_us; /* in all */
} apn_gpu_side;

static inline bool apn_gpu_side_is_open(const apn_gpu_side *gpu)
{
    return gpu->activity != APN_GPU_UNUSED;
}

/* Has a failure count as the GPU's. */
static inline apunn_status apn_gpu_side_blame(apn_gpu_side *gpu, apunn_status status)
{
    gpu->activity = status == APUNN_OK ? gpu->activity : APN_GPU_BROKEN;
    return status;
}

/* Gives it its arrays, in the plan's memory. */
apunn_status apn_gpu_side_allocate(apn_gpu_side *gpu, apn_plan *plan);

apunn_status apn_gpu_side_open(apn_gpu_side *gpu, apn_gpu *device,
                               apn_gpu_sequence *const *prepared, bool shared_writes);

/* A queue that was `inherited` through fork belongs to the parent, and is only forgotten. */
void apn_gpu_side_close(apn_gpu_side *gpu, bool inherited);

/* Gets the buffers of a placed plan. */
apunn_status apn_gpu_side_reserve(apn_gpu_side *gpu);

/* Queues the GPU's part of a step, whose tensors have been handed over. */
apunn_status apn_gpu_side_launch(apn_gpu_side *gpu, const apn_step *step, const apn_split *parts);

/* Waits for all that the GPU has been given. */
apunn_status apn_gpu_side_wait(apn_gpu_side *gpu);

#endif
