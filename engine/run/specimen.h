/* The probe's specimens: a typical layer of each kernel family, with random data. */
#ifndef APN_SPECIMEN_H
#define APN_SPECIMEN_H

#include "cpu/cpu.h"

typedef struct apn_specimen {
    apn_layer layer;
    apn_geometry geometry;

    /* The fused family's has a layer before that one. The CPU computes it once, in making it. */
    bool fused;
    apn_layer earlier;
    apn_geometry earlier_geometry;

    apn_cpu_layer *prepared;
    apn_choice choice;
    float *input, *output; /* the output is the CPU's */
    size_t input_bytes, output_bytes;
    int parts; /* the output's rows, or its images if it has several */
    apn_band band;
} apn_specimen;

/* For a common family or the fused one. All its memory but `prepared`, which the caller releases,
 * is in the region. */
apunn_status apn_specimen_make(apn_region *region, apunn_isa isa, apn_family family,
                               apn_specimen *specimen);

/* The same for a common family that has kernels for bytes, on the CPU alone. */
apunn_status apn_specimen_make_bytes(apn_region *region, apunn_isa isa, apn_family family,
                                     apn_specimen *specimen);

/* What a GPU computes from `input`. It points into the specimen. */
apn_sequence apn_specimen_sequence(const apn_specimen *specimen);

/* Gives a copy of the specimen an output and scratch of its own, for another thread. */
apunn_status apn_specimen_fork(apn_region *region, apn_specimen *copy);

void apn_specimen_run(const apn_specimen *specimen);

/* Whether the first `parts` of another processor's output agree with the CPU's. */
bool apn_specimen_agrees(const apn_specimen *specimen, const float *output, int parts);

#endif
