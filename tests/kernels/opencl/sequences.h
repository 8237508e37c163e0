/* The OpenCL checker's cases: sequences of layers, with their tensors in any number format. */
#ifndef SEQUENCES_H
#define SEQUENCES_H

#include "tests/kernels/cpu/check.h"

#include "plan/backend.h"

/* The input that a later stage gets from the one before is NULL until work_out. */
typedef struct sequence_case {
    int count;
    test_case stages[APN_LONGEST_SEQUENCE];
    int carried[APN_LONGEST_SEQUENCE];
    bool has_ties; /* a NaN in the answer means that it hangs on a close rounding between stages */
} sequence_case;

typedef struct sequence_family {
    const char *name;
    void (*make)(sequence_case *made, int number);
    int count;
} sequence_family;

/* Beside these, each of the CPU checker's cases is a sequence of one. */
extern const sequence_family fused_families[];
extern const int fused_family_count;

/* It points into the case. */
apn_sequence sequence_of(const sequence_case *tested);

/* Each puts a conversion at one end, for bytes of a random scale. The case must have room. */
void convert_input(sequence_case *made, int input);
void convert_output(sequence_case *made);
apn_number_format any_bytes(void);

/* put_in_bytes for every stage, with formats that agree between them. */
void put_sequence_in_bytes(sequence_case *made);

float nearest_in(apn_number_format format, float value);

/* Replaces an input of a stage by the nearest values that a format holds. */
void round_input(test_case *stage, int input, apn_number_format format);

/* Runs the plain version, and gives the last stage's output before it is rounded. */
const double *work_out(sequence_case *tested);

#endif
