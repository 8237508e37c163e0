/* What tensor inputs and frame inputs have in common. */
#ifndef APN_INPUTS_H
#define APN_INPUTS_H

#include "run/runner.h"

apunn_status apn_input_check(const apunn_runner *runner, size_t index);

/* Puts the model's and the input's names before the message, and yields `status`. */
apunn_status apn_input_fail(const apunn_runner *runner, size_t index, apunn_status status);

/* Takes a new shape, and forgets whatever the input was given before. */
apunn_status apn_input_reshape(apunn_runner *runner, size_t index, const int64_t *shape, int rank,
                               size_t *bytes);
apunn_status apn_input_own_memory(apunn_runner *runner, apn_feeding *input, size_t bytes);

/* Just before a run, for an input that was given as frames. */
apunn_status apn_input_settle_frames(apunn_runner *runner, apn_feeding *input);

#endif
