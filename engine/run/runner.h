/* The inside of a runner, shared by the files that make up a run. */
#ifndef APN_RUNNER_H
#define APN_RUNNER_H

#include "frame/sampler.h"
#include "plan/plan.h"
#include "plan/policy.h"
#include "run/context.h"

typedef struct apn_feeding {
    int value;
    bool given;
    apn_buffer memory;
    apn_buffer shown; /* the latest run's `memory`, where an output is this input */

    /* While the input is given as frames: one sampler for each batch slot. */
    apn_region region;
    apn_sampler **samplers;
    int slots;
    bool channels_last;
    double feed_us; /* an estimate of the time that sampling on demand takes */
    double planned_feed_us;
    bool on_demand; /* its readers sample the frames, so the tensor never exists whole */
} apn_feeding;

/* The seam of a tensor that is all in its shared buffer. */
#define APN_NO_SEAM INT64_MAX

/* One of the buffers through which tensors cross between the processors. */
typedef struct apn_crossing {
    apn_gpu_buffer *buffer;
    apn_access access;
    uint64_t ready_after; /* the CPU may touch it once the runner has waited so many times */

    /* In rows, counted through all images. The CPU finds those from `seam` on in the arena, and
     * the buffer holds those before `filled`. */
    int64_t seam, filled;
} apn_crossing;

/* A layer's time on one processor in one timed run, and how much of the layer was done in it. */
typedef struct apn_tally {
    double us, share;
} apn_tally;

typedef struct apn_step_time {
    double start_us, cpu_start_us, cpu_end_us, gpu_end_us;
} apn_step_time;

/* The same rows of some images. */
typedef struct apn_part {
    apn_span images, rows;
} apn_part;

/* How a plan is to be made. */
typedef struct apn_request {
    apunn_backend backend;
    int threads;
} apn_request;

struct apunn_runner {
    apunn_context *context;
    apunn_model *model;
    apn_weights *weights;
    apn_plan plan;
    apn_feeding *inputs;
    apunn_tensor *outputs;
    apn_tensor *output_copies; /* hold the shapes, as setting an input changes the plan's */
    bool has_outputs;
    atomic_bool cancelled;
    apunn_counters counters;

    /* What the plan was made for. */
    bool bound, placed;
    apn_request request;
    int generation;
    bool assumed;
    apn_figures given;   /* the context's */
    apn_figures figures; /* the same, corrected by this runner's timings */
    apn_policy policy;
    double work; /* the plan's time on one thread by the context's guess */
    double planning_us;

    apn_buffer arena, results, sampler_scratch;
    size_t sampler_bytes; /* for each thread */
    apn_region late;

    apn_gpu_queue *queue; /* NULL while the GPU is not to be used */
    bool shared_writes;
    apn_gpu_buffer *device_arena;
    apn_crossing *crossings;
    uint64_t waits;
    bool gpu_busy;
    double unsubmitted_us;

    /* The run in progress. */
    int next_step;
    bool gpu_failed;
    bool timed, profiled;
    apn_step_time *step_times;
    apn_tally *cpu_tallies; /* by thread, then link */
    apn_tally *gpu_tallies;
    int lessons[2][APN_FAMILY_COUNT]; /* timed runs that each processor's rates have learnt from */
    double start_us;

    /* For reports. */
    bool profiling, simulated;
    apn_figures simulation;
    apn_buffer spans;
    atomic_size_t span_count;
    apunn_layer layer;
    char reason[256];
};

/* ---- runner.c ---- */

/* Places a run that has begun, and runs all its steps. */
apunn_status apn_runner_run_as(apunn_runner *runner, apn_request request);

/* ---- inputs.c ---- */

/* Checks that all inputs are given, and makes frames readable by the plan. */
apunn_status apn_inputs_settle(apunn_runner *runner);
void apn_inputs_expire(apunn_runner *runner);

/* Puts memory that an output points into out of the next inputs' reach. */
void apn_inputs_set_aside(apunn_runner *runner);

/* The frames that a layer samples in place of reading its input, or NULL. */
const apn_feeding *apn_inputs_frames(const apunn_runner *runner, const apn_link *link);

/* ---- prepare.c ---- */

/* Takes notice of changes in the context, and binds the inputs' shapes if they are new. */
apunn_status apn_runner_bind(apunn_runner *runner);

/* What the context's options and the runner's experience ask for. */
apn_request apn_runner_request(const apunn_runner *runner);

/* Places the bound plan, unless that is done, and gets its memory. */
apunn_status apn_runner_place(apunn_runner *runner, apn_request request);

void apn_runner_release_gpu(apunn_runner *runner);

/* Has a failure count as the GPU's, so that the CPU will redo the run. */
static inline apunn_status apn_blame_gpu(apunn_runner *runner, apunn_status status)
{
    runner->gpu_failed |= status != APUNN_OK;
    return status;
}

/* ---- execute.c ---- */

/* Starts a run's clock and binds its inputs. */
apunn_status apn_run_begin(apunn_runner *runner);

/* Runs the remaining steps. With `until_wait` it returns early rather than wait for the GPU. */
apunn_status apn_run_steps(apunn_runner *runner, bool until_wait);

/* Finishes a run whatever has happened to it: on the CPU, if the GPU has failed. */
apunn_status apn_run_end(apunn_runner *runner, apunn_status status);

/* ---- stream.c ---- */

/* The groups in which a step takes so many images. */
int apn_stream_groups(const apn_step *step, int images);
void apn_stream_chain(apunn_runner *runner, const apn_step *step, apn_part part);

/* ---- share.c ---- */

/* Runs a step of layers: hands its tensors over, queues the GPU's part and computes the CPU's. */
apunn_status apn_share_step(apunn_runner *runner, const apn_step *step);

/* ---- learn.c ---- */

/* Decides whether the coming run is timed, and clears the tallies. */
apunn_status apn_learn_begin(apunn_runner *runner);

/* Corrects the figures and the splits from the run that is over. */
void apn_learn_from_run(apunn_runner *runner);

/* The figures to plan with: the corrected ones, and any benefit of the doubt that the GPU gets. */
apn_figures apn_learn_figures(const apunn_runner *runner);

/* Has the policy judge a run, or several that were made together. */
void apn_learn_judge(apunn_runner *runner, bool used_gpu, double work, double us);

bool apn_learn_settled(const apunn_runner *runner);

/* A layer's tally over all threads. */
apn_tally apn_learn_cpu_tally(const apunn_runner *runner, int position);

/* ---- report.c ---- */

/* Adds to a profiled run's trace. Safe from any of its threads. */
void apn_report_span(apunn_runner *runner, int position, int lane, double start_us, double end_us);

#endif
