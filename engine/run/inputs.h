/* A runner's inputs: lent tensors, the runner's own memory, and frames. */
#ifndef APN_INPUTS_H
#define APN_INPUTS_H

#include "frame/sampler.h"
#include "plan/plan.h"

typedef struct apn_feeding {
    const apunn_tensor *declared;
    int value;
    bool given;
    apn_buffer memory;
    apn_buffer shown; /* the latest run's `memory`, where an output is this input */

    /* While the input is given as frames: one sampler for each batch slot. */
    apn_region region;
    int slots;
    bool channels_last;
    apn_frames frames; /* but for its samplers, as the plan was bound to it */
} apn_feeding;

/* They revert the plan to UNBOUND whenever one changes in a way that it must know of. A failure's
 * message does not name the model. */
typedef struct apn_inputs {
    apn_plan *plan;
    uint64_t budget; /* for each input's own memory; 0: none */
    apn_feeding *list;
} apn_inputs;

/* The list is in the plan's memory. Zeroed inputs may be closed too. */
apunn_status apn_inputs_open(apn_inputs *inputs, apn_plan *plan, const apunn_tensor *declared,
                             uint64_t budget);
void apn_inputs_close(apn_inputs *inputs);

/* The three ways to give an input, as in apunn.h. `copy`: the run may overwrite the data. */
apunn_status apn_input_lend(apn_inputs *inputs, apn_feeding *input, const int64_t *shape, int rank,
                            const void *data, bool copy);
apunn_status apn_input_provide(apn_inputs *inputs, apn_feeding *input, const int64_t *shape,
                               int rank, void **data);
apunn_status apn_input_lend_frame(apn_inputs *inputs, apn_feeding *input, int slot,
                                  const apunn_frame *frame, const apunn_feed *given,
                                  apunn_transform *to_frame);

/* Before a run: checks that all are given, and makes frames readable by the plan. */
apunn_status apn_inputs_settle(apn_inputs *inputs);

/* After a run, whatever came of it. */
void apn_inputs_expire(apn_inputs *inputs);

/* Puts memory that an output points into out of the next inputs' reach. */
void apn_inputs_set_aside(apn_inputs *inputs);

/* ---- Between inputs.c and frames.c ---- */

/* Takes a new shape, and forgets whatever the input was given before. */
apunn_status apn_input_reshape(apn_inputs *inputs, apn_feeding *input, const int64_t *shape,
                               int rank, size_t *bytes);
apunn_status apn_input_own_memory(apn_inputs *inputs, apn_feeding *input, size_t bytes);

/* Either leaves the frames to a SAMPLE layer and points `frames` at them, or samples them now. */
apunn_status apn_input_settle_frames(apn_inputs *inputs, apn_feeding *input,
                                     const apn_frames **frames);

#endif
