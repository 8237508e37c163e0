/* Prints the nanoseconds that each backend takes to choose a kernel for one large convolution. */
#include "base/clock.h"
#include "cpu/cpu.h"
#include "opencl/gpu.h"

#include <stdio.h>

enum { IMAGES = 128, CHANNELS = 192, SIDE = 17, CALLS = 100000 };

static float weights[CHANNELS * CHANNELS * 3 * 3];

static const apn_layer layer = {
    .kind = APN_LAYER_CONV,
    .op = "Conv",
    .input_count = 1,
    .input_channels = {CHANNELS},
    .channels = CHANNELS,
    .window = {.size = {3, 3}, .stride = {2, 2}, .dilation = {1, 1}},
    .groups = 1,
    .weights = weights,
};

static const apn_geometry geometry = {
    .input = {{IMAGES, SIDE, SIDE, CHANNELS}},
    .output = {IMAGES, SIDE / 2, SIDE / 2, CHANNELS},
};

static void report(const char *side, const apn_backend *backend, const void *prepared)
{
    const apn_sequence sequence = apn_lone_layer(&layer, &geometry);
    apn_choice choice;
    double start_us = apn_now_us();
    for (int call = 0; call < CALLS; call++) {
        if (!backend->choose(prepared, &sequence, &choice)) {
            return;
        }
    }
    printf("%s %.0f\n", side, (apn_now_us() - start_us) * 1000 / CALLS);
}

int main(void)
{
    apunn_isa isa = APUNN_ISA_AUTO;
    apn_cpu_layer *prepared = NULL;
    if (apn_cpu_resolve(&isa) != APUNN_OK || apn_cpu_prepare(isa, &layer, &prepared) != APUNN_OK) {
        fprintf(stderr, "choose: %s\n", apunn_last_error());
        return 1;
    }

    report("CPU", &apn_cpu_backend, prepared);
    report("GPU", &apn_gpu_backend, NULL);
    apn_cpu_release(prepared);
    return 0;
}
