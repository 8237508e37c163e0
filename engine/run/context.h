/* The inside of a context, and the weights that its runners share. */
#ifndef APN_CONTEXT_H
#define APN_CONTEXT_H

#include "cpu/cpu.h"
#include "opencl/gpu.h"
#include "plan/figures.h"

#include <limits.h>
#include <sys/types.h>

struct apunn_model {
    atomic_int references;
    const char *name;
    apn_graph graph;
    apunn_tensor *inputs, *outputs;
    const apunn_normalization **normalizations; /* by input */
    apunn_scores *scores;                       /* by output */
};

/* A model's layers as both backends have prepared them. */
typedef struct apn_weights {
    struct apn_weights *next;
    int references; /* under the context's lock, as are the two flags */
    apunn_model *model;
    int link_count, sequence_count;
    apn_sequence *sequences; /* by number; empty where the plan has none */
    apn_gpu_sequence **gpu;  /* likewise */
    apn_cpu_layer **cpu;     /* by link */
    apn_cpu_layer *sampling;
    bool gpu_tried, gpu_ready;
} apn_weights;

struct apunn_context {
    /* Fixed once the context is open. */
    apunn_context_options options;
    apn_region texts;
    pid_t process;
    apn_thread_options thread_options;
    apn_logger logger;
    apn_cache cache;
    apn_gpu_options gpu_options;
    apn_pool *pool;
    apn_figures guess; /* plans for the CPU alone use these, whatever was measured */

    atomic_int references;
    atomic_bool closing;
    atomic_int generation; /* counts the changes that a runner must look at */
    atomic_int state;      /* an apunn_gpu_state */
    atomic_llong worked_us;

    /* Held while a device is opened, measured or prepared for, and taken before `lock`. */
    pthread_mutex_t device_lock;

    pthread_mutex_t lock; /* for all below */
    pthread_cond_t changed;
    pthread_t warm_up_thread;
    atomic_bool has_thread;
    apn_weights *weights;
    apn_gpu *gpu;
    apunn_memory route;   /* that `gpu` was opened with, whatever a later probe would choose */
    apunn_status refusal; /* why a device or route that the caller named cannot be had */
    char reason[sizeof((apunn_state *)0)->reason];
    apunn_device devices[APN_MAX_DEVICES];
    apn_figures device_figures[APN_MAX_DEVICES];
    int device_count, device;
    apn_figures figures;
    bool assumed;
};

/* In the child of a fork the context's threads are gone and its locks may be held for ever. Its
 * runners go on, on one CPU thread; whatever needs a lock is refused by this. */
apunn_status apn_context_check(const apunn_context *context);
bool apn_context_inherited(const apunn_context *context);

/* Publishes a state with its reason, and wakes whoever waits for one. Takes the lock. */
APN_PRINTF(3, 4)
void apn_context_announce(apunn_context *context, apunn_gpu_state state, const char *format, ...);

/* Gives the GPU up for good, for the cause in this thread's message. */
void apn_context_abandon_gpu(apunn_context *context);

/* ---- device.c: both take `device_lock` ---- */

/* Loads the drivers, picks and opens a device and, where placement needs figures, probes it.
 * Announces the outcome. */
apunn_status apn_device_bring_up(apunn_context *context);
apunn_status apn_device_prepare(apunn_context *context, apn_weights *weights);

/* ---- warm_up.c ---- */

/* Counts a run's time, and starts the warm-up once there has been enough of it. */
void apn_warm_up_after(apunn_context *context, double run_us);
void apn_warm_up_stop(apunn_context *context);

/* ---- weights.c ---- */

struct apn_plan;
apunn_status apn_weights_acquire(apunn_context *context, apunn_model *model,
                                 const struct apn_plan *plan, apn_weights **weights);
void apn_weights_release(apunn_context *context, apn_weights *weights);

#endif
