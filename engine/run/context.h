/* The inside of a context, and the weights that its runners share. */
#ifndef APN_CONTEXT_H
#define APN_CONTEXT_H

#include "cpu/cpu.h"
#include "opencl/gpu.h"
#include "plan/figures.h"

#include <sys/types.h>

struct apunn_model {
    atomic_int references;
    atomic_bool has_warned;
    const char *name;
    apn_graph graph;
    apunn_tensor *inputs, *optional_inputs, *outputs;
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

/* The warm-up thread's state. */
typedef struct apn_warm_up {
    pthread_t thread;
    atomic_bool started;
    int probes_wanted, probes_done;
    bool busy;
    bool stuck; /* a caller's deadline has passed during the present job */
    bool ended;
    bool abandoned; /* the context is closed, and the thread is to free it */
} apn_warm_up;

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

    atomic_uint steps;  /* counts signs of life from the warm-up thread */
    atomic_int logging; /* calls of the caller's log callback that are under way */
    atomic_bool muted;
    uint64_t installation; /* an apn_gpu_installation, for the warm-up thread alone */

    pthread_mutex_t lock; /* for all below */
    pthread_cond_t changed;
    apn_warm_up warm_up;
    apn_weights *weights;
    apn_weights *retired; /* of which only the GPU's part is left, for the warm-up thread to free */
    apn_gpu *gpu;
    apunn_memory route;   /* that `gpu` was opened with, whatever a later probe would choose */
    apunn_status absence; /* why the search for a GPU found none */
    apunn_status refusal; /* why a device or route that the caller named cannot be had */
    char reason[sizeof((apunn_state *)0)->reason];
    apn_gpu_listing listing;
    apn_figures device_figures[APN_MAX_DEVICES];
    int device;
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

/* Makes these the figures that runners plan with, unless the caller has assumed others. */
void apn_context_publish(apunn_context *context, const apn_figures *figures);

/* Once this returns, the caller's log callback is never called again. */
void apn_context_mute(apunn_context *context);

/* Frees a context whose warm-up thread has no more use for it. */
void apn_context_free(apunn_context *context);

/* ---- device.c: the warm-up thread's jobs ---- */

/* Loads the drivers, picks and opens a device and, where placement needs figures, probes it.
 * Announces the outcome. */
void apn_device_bring_up(apunn_context *context);

/* The same, measuring every device afresh, whatever earlier warm-ups came to. */
void apn_device_probe(apunn_context *context);

void apn_device_prepare(apunn_context *context, apn_weights *weights);

/* ---- warm_up.c ---- */

/* Counts a run's time, and starts the warm-up once there has been enough of it. */
void apn_warm_up_after(apunn_context *context, double run_us);

/* Starts the warm-up and waits for it. Fails if it finds no device. */
apunn_status apn_warm_up_now(apunn_context *context);

/* Waits until the weights are on the GPU, or it is given up. */
void apn_warm_up_await(apunn_context *context, const apn_weights *weights);

/* False if the thread is blocked in a driver. It then frees the context, if it ever gets out. */
bool apn_warm_up_stop(apunn_context *context);

/* ---- warning.c ---- */

/* Logs them, the first time that it is called for a model. */
void apn_warn_of_plain_convolutions(const apunn_context *context, apunn_model *model);

/* ---- weights.c ---- */

struct apn_plan;
apunn_status apn_weights_acquire(apunn_context *context, apunn_model *model,
                                 const struct apn_plan *plan, apn_weights **weights);
void apn_weights_release(apunn_context *context, apn_weights *weights);

/* Frees retired weights, which enters the driver. */
void apn_weights_free(apn_weights *weights);

#endif
