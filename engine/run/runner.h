/* The inside of a runner: parts that each own their state and know nothing of the runner. Only the
 * files that take a run through those parts, or report on it, include this. */
#ifndef APN_RUNNER_H
#define APN_RUNNER_H

#include "run/bodies.h"
#include "run/context.h"
#include "run/gpu_side.h"
#include "run/inputs.h"
#include "run/learn.h"
#include "run/outputs.h"

/* How a plan is to be made. */
typedef struct apn_request {
    apunn_backend backend;
    int threads;
} apn_request;

/* What the plan was made for. prepare.c alone changes it. */
typedef struct apn_preparation {
    int generation; /* of the context */
    apn_request request;
    apn_figures simulation; /* the machine of a simulated plan */
    double work;            /* the plan's time on one thread, by the context's guess */
    double binding_us;      /* that the run in progress took to bind */
} apn_preparation;

/* What apunn_runner_layer last returned. */
typedef struct apn_report {
    apunn_layer layer;
    char reason[256];
} apn_report;

struct apunn_runner {
    apunn_context *context;
    apunn_model *model;
    apn_weights *weights;

    apn_plan plan;
    apn_preparation prepared;
    int next_step; /* of the run in progress */

    apn_inputs inputs;
    apn_outputs outputs;
    apn_cpu_side cpu;
    apn_bodies bodies;
    apn_gpu_side gpu;
    apn_learner learner;
    apn_trace trace;

    apunn_counters counters;
    apn_report report;
};

/* ---- prepare.c ---- */

/* Takes notice of changes in the context, and binds the inputs' shapes if they are new. */
apunn_status apn_runner_bind(apunn_runner *runner);

/* What the context's options and the runner's experience ask for. */
apn_request apn_runner_request(const apunn_runner *runner);

/* Places the bound plan, unless that is done, and gets its memory. */
apunn_status apn_runner_place(apunn_runner *runner, apn_request request);

void apn_runner_release_gpu(apunn_runner *runner);

/* ---- execute.c: a run is these in turn, and skips to apn_run_end on a failure ---- */

/* Starts the run's clock and binds its inputs. */
apunn_status apn_run_bind(apunn_runner *runner);

apunn_status apn_run_place(apunn_runner *runner, apn_request request);

/* Runs the remaining steps. With `until_wait` it returns early rather than wait for the GPU. */
apunn_status apn_run_steps(apunn_runner *runner, bool until_wait);

/* Finishes a run whatever has happened to it: on the CPU, if the GPU has failed. */
apunn_status apn_run_end(apunn_runner *runner, apunn_status status);

/* Has the GPU's trial judge a run that has succeeded, or several that were made together. */
void apn_run_judge(apunn_runner *runner, bool used_gpu, double work, double us);

#endif
