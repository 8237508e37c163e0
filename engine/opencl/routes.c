/* Picks the memory route by timing a hand-off on each, and tells whether it really is zero-copy. */
#include "opencl/solo.h"

#include "base/clock.h"
#include "base/numbers.h"

#include <math.h>
#include <string.h>

enum { SMALL_BYTES = 4096, LARGE_BYTES = 4 << 20, ROUNDS = 5 };

static const struct {
    apunn_memory memory;
    const char *name;
} routes[APN_ROUTE_COUNT] = {
    {APUNN_MEMORY_FINE_SVM, "fine-svm"},
    {APUNN_MEMORY_MAPPED, "mapped (CL_MEM_ALLOC_HOST_PTR)"},
    {APUNN_MEMORY_MAPPED, "mapped (CL_MEM_USE_HOST_PTR)"},
    {APUNN_MEMORY_COARSE_SVM, "coarse-svm"},
    {APUNN_MEMORY_COPY, "copy"},
};

/* As stored in the cache. */
typedef struct route_cost {
    float hand_off_us; /* at LARGE_BYTES; 0: not measured */
    int zero_copy;
} route_cost;

static bool is_wanted(const apn_gpu *gpu, apn_route route)
{
    return gpu->options.memory == APUNN_MEMORY_AUTO || gpu->options.memory == routes[route].memory;
}

bool apn_route_offered(const apn_gpu *gpu, apn_route route)
{
    return route == APN_ROUTE_FINE_SVM ? gpu->facts.fine_svm
                                       : route != APN_ROUTE_COARSE_SVM || gpu->facts.coarse_svm;
}

/* The CPU writes `bytes`, a kernel doubles one value, and the CPU reads `bytes` back. */
static apunn_status round_trip(apn_solo *solo, size_t bytes, float value, double *fastest_us)
{
    apn_gpu_buffer *input = solo->band.input[0].buffer;
    apn_gpu_buffer *output = solo->band.output.buffer;
    double start = apn_now_us();

    APN_TRY(apn_gpu_hand_over(solo->queue, input, bytes, APN_ACCESS_OVERWRITE));
    APN_TRY(apn_gpu_hand_over(solo->queue, output, bytes, APN_ACCESS_DEVICE));
    APN_TRY(apn_solo_wait(solo));
    *(float *)apn_gpu_address(input) = value;

    APN_TRY(apn_gpu_hand_over(solo->queue, input, bytes, APN_ACCESS_DEVICE));
    APN_TRY(apn_solo_launch(solo));
    APN_TRY(apn_gpu_hand_over(solo->queue, output, bytes, APN_ACCESS_READ));
    APN_TRY(apn_solo_wait(solo));
    *fastest_us = fmin(*fastest_us, apn_now_us() - start);

    if (!solo->queue->gpu->options.dry_run && *(float *)apn_gpu_address(output) != 2 * value) {
        return apn_fail(APUNN_ERROR_DEVICE, "the GPU gives wrong answers by the %s memory route",
                        routes[solo->queue->gpu->route].name);
    }
    return APUNN_OK;
}

/* The time to copy LARGE_BYTES, from one half of a buffer to the other and back. */
static apunn_status time_copy(apn_solo *solo, double *fastest_us)
{
    APN_TRY(apn_gpu_hand_over(solo->queue, solo->band.input[0].buffer, LARGE_BYTES,
                              APN_ACCESS_OVERWRITE));
    APN_TRY(apn_solo_wait(solo));
    char *first = (char *)apn_gpu_address(solo->band.input[0].buffer);
    char *second = first + LARGE_BYTES / 2;
    memset(first, 0, LARGE_BYTES);

    for (int round = 0; round < 2; round++) {
        double start = apn_now_us();
        memcpy(second, first, LARGE_BYTES / 2);
        memcpy(first, second, LARGE_BYTES / 2);
        *fastest_us = fmin(*fastest_us, apn_now_us() - start);
    }
    return APUNN_OK;
}

/* An equal pointer proves nothing. A route that copies takes two copies longer at the large size,
 * so it counts as zero-copy if it grows by less than half of one. */
static apunn_status time_route(apn_solo *solo, route_cost *cost)
{
    double small = INFINITY;
    double large = INFINITY;
    double copy = INFINITY;

    APN_TRY(apn_gpu_reserve(solo->queue, &solo->band.input[0].buffer, LARGE_BYTES, true));
    APN_TRY(apn_gpu_reserve(solo->queue, &solo->band.output.buffer, LARGE_BYTES, true));
    APN_TRY(time_copy(solo, &copy));

    for (int round = 0; round < ROUNDS; round++) {
        APN_TRY(round_trip(solo, LARGE_BYTES, (float)round + 1, &large));
        APN_TRY(round_trip(solo, SMALL_BYTES, (float)round + 1.5f, &small));
    }

    cost->hand_off_us = (float)fmax(large, 0.01);
    cost->zero_copy = solo->queue->gpu->route != APN_ROUTE_COPY && large - small < copy / 2;
    return APUNN_OK;
}

static apunn_status measure(apn_gpu *gpu, apn_route route, route_cost *cost)
{
    static const float two = 2;
    static const apn_layer doubling = {.kind = APN_LAYER_SCALE,
                                       .input_count = 1,
                                       .input_channels = {1},
                                       .channels = 1,
                                       .weights = &two};
    apn_solo solo = {.layer = &doubling,
                     .geometry = {.input = {{1, 1, 1, 1}}, .output = {1, 1, 1, 1}}};

    gpu->route = route;
    apunn_status status = apn_solo_open(gpu, &gpu->style, &solo);
    if (status == APUNN_OK) {
        status = time_route(&solo, cost);
    }
    apn_solo_close(&solo);

    if (status == APUNN_OK) {
        apn_log(gpu->options.logger, APUNN_LOG_DEBUG,
                "memory route %s: %.0f us for a round trip, %s", routes[route].name,
                cost->hand_off_us, cost->zero_copy ? "zero-copy" : "copying");
    }
    return status;
}

/* A route that fails is passed over, as long as another works. */
static apunn_status measure_missing(apn_gpu *gpu, apn_tuning tuning, route_cost *costs)
{
    apunn_status failure = APUNN_OK;
    bool usable = false;
    bool measured = false;

    for (apn_route route = 0; route < APN_ROUTE_COUNT; route++) {
        if (!apn_route_offered(gpu, route) ||
            !(is_wanted(gpu, route) || tuning == APN_TUNE_AFRESH)) {
            continue;
        }

        apunn_status status = APUNN_OK;
        if (!(costs[route].hand_off_us > 0)) {
            status = measure(gpu, route, &costs[route]);
            measured |= status == APUNN_OK;
        }
        if (status != APUNN_OK && (status != APUNN_ERROR_DEVICE || gpu->hung || !gpu->programs)) {
            return status;
        }
        if (status != APUNN_OK) {
            apn_log(gpu->options.logger, APUNN_LOG_WARNING, "memory route %s: %s",
                    routes[route].name, apunn_last_error());
            failure = status;
        }
        usable |= status == APUNN_OK && is_wanted(gpu, route);
    }

    if (measured) {
        apn_settings_write(gpu, "routes", costs, APN_ROUTE_COUNT * sizeof *costs);
    }
    return usable ? APUNN_OK : failure;
}

/* A later route must win clearly, so that noise does not choose. */
static bool beats(const route_cost *challenger, const route_cost *best)
{
    if (challenger->zero_copy != best->zero_copy) {
        return challenger->zero_copy;
    }
    return challenger->hand_off_us * 1.5f + 20 < best->hand_off_us;
}

static const char *memory_name(apunn_memory memory)
{
    return routes[memory == APUNN_MEMORY_FINE_SVM ? APN_ROUTE_FINE_SVM : APN_ROUTE_COARSE_SVM].name;
}

apunn_status apn_route_settle(apn_gpu *gpu, apn_tuning tuning, apunn_device *device)
{
    route_cost costs[APN_ROUTE_COUNT] = {{0}};
    if (tuning != APN_TUNE_AFRESH) {
        apn_settings_read(gpu, "routes", costs, sizeof costs);
    }
    APN_TRY(measure_missing(gpu, tuning, costs));

    const route_cost *best = NULL;
    for (apn_route route = 0; route < APN_ROUTE_COUNT; route++) {
        const route_cost *cost = &costs[route];
        if (!apn_route_offered(gpu, route) || !(cost->hand_off_us > 0)) {
            continue;
        }

        bool chosen = is_wanted(gpu, route) && (!best || beats(cost, best));
        if (chosen) {
            best = cost;
            gpu->route = route;
        }

        double *reported = &device->hand_off_us[routes[route].memory];
        *reported = chosen || *reported < 0 ? cost->hand_off_us : *reported;
    }

    if (!best) {
        return apn_fail(APUNN_ERROR_DEVICE, "%s lacks the %s memory route", device->name,
                        memory_name(gpu->options.memory));
    }
    device->memory = routes[gpu->route].memory;
    device->zero_copy = best->zero_copy != 0;
    apn_log(gpu->options.logger, APUNN_LOG_INFO, "%s: memory route %s", device->name,
            routes[gpu->route].name);
    return APUNN_OK;
}
