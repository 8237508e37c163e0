/* Picks the memory route by timing a tensor's trip on each, and tells whether it is zero-copy. */
#include "opencl/solo.h"

#include "base/clock.h"
#include "base/numbers.h"

#include <math.h>
#include <string.h>

/* The tensor that makes the trips. */
enum { CHANNELS = 16, WIDTH = 64, ROWS = 1024 };
enum { ROW_FLOATS = WIDTH * CHANNELS, ROW_BYTES = 4 * ROW_FLOATS, WHOLE_BYTES = ROWS * ROW_BYTES };

enum { ROUNDS = 4, REMATCHES = 3 };

/* A slow device is given only the rows that take it about this long. */
#define ENOUGH_US 2000.0

/* A route that takes this many times as long as another is out, whatever else speaks for it. */
#define OUTRUN 2.0f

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

typedef struct route_cost {
    float trip_us; /* 0: not measured */
    int zero_copy;
} route_cost;

/* As stored in the cache. */
typedef struct route_costs {
    int device_rows; /* of a trip, the same for every route; 0: not chosen yet */
    route_cost of[APN_ROUTE_COUNT];
} route_costs;

/* A kernel that doubles a tensor, and two tensors in ordinary memory. */
typedef struct course {
    apn_solo solo;
    float *source, *result;
    int trips;
} course;

static bool is_wanted(const apn_gpu *gpu, apn_route route)
{
    return gpu->options.memory == APUNN_MEMORY_AUTO || gpu->options.memory == routes[route].memory;
}

bool apn_route_offered(const apn_gpu *gpu, apn_route route)
{
    return route == APN_ROUTE_FINE_SVM ? gpu->facts.fine_svm
                                       : route != APN_ROUTE_COARSE_SVM || gpu->facts.coarse_svm;
}

static apunn_status check_result(const course *track, int rows)
{
    const apn_gpu *gpu = track->solo.queue->gpu;
    for (int at = 0; at < rows * ROW_FLOATS && !gpu->options.dry_run; at += ROW_FLOATS) {
        if (track->result[at] != 2 * track->source[at]) {
            return apn_fail(APUNN_ERROR_DEVICE,
                            "the GPU gives wrong answers by the %s memory route",
                            routes[gpu->route].name);
        }
    }
    return APUNN_OK;
}

/* The CPU gets `handed` bytes and writes `touched` of them, the device doubles `rows`, and the CPU
 * gets the result and reads as much of it. */
static apunn_status make_trip(course *track, size_t handed, size_t touched, int rows,
                              double *fastest_us)
{
    apn_solo *solo = &track->solo;
    apn_gpu_buffer *input = solo->band.input[0].buffer;
    apn_gpu_buffer *output = solo->band.output.buffer;
    solo->band.rows.end = rows;
    track->trips++;
    for (int row = 0; row < rows; row++) {
        track->source[(size_t)row * ROW_FLOATS] = (float)(track->trips * ROWS + row);
    }

    double start = apn_now_us();
    APN_TRY(apn_gpu_hand_over(solo->queue, input, handed, APN_ACCESS_OVERWRITE));
    APN_TRY(apn_gpu_hand_over(solo->queue, output, handed, APN_ACCESS_DEVICE));
    APN_TRY(apn_solo_wait(solo));
    memcpy(apn_gpu_address(input), track->source, touched);

    APN_TRY(apn_gpu_hand_over(solo->queue, input, handed, APN_ACCESS_DEVICE));
    APN_TRY(apn_solo_launch(solo));
    APN_TRY(apn_gpu_hand_over(solo->queue, output, handed, APN_ACCESS_READ));
    APN_TRY(apn_solo_wait(solo));
    memcpy(track->result, apn_gpu_address(output), touched);

    *fastest_us = fmin(*fastest_us, apn_now_us() - start);
    return check_result(track, rows);
}

static apunn_status reserve_tensors(apn_solo *solo, bool shared)
{
    APN_TRY(apn_gpu_reserve(solo->queue, &solo->band.input[0].buffer, WHOLE_BYTES, shared));
    return apn_gpu_reserve(solo->queue, &solo->band.output.buffer, WHOLE_BYTES, shared);
}

/* By the device's speed in its own memory. A time that would end the growth is taken again, as it
 * may have been interrupted. */
static apunn_status choose_rows(apn_solo *solo, int *rows)
{
    APN_TRY(reserve_tensors(solo, false));
    APN_TRY(apn_gpu_clear(solo->queue, solo->band.input[0].buffer, WHOLE_BYTES));
    APN_TRY(apn_solo_wait(solo));

    double us = 0;
    for (int next = 1; next <= ROWS && us < ENOUGH_US; next *= 4) {
        solo->band.rows.end = next;
        us = INFINITY;
        for (int round = 0; round < ROUNDS && us >= ENOUGH_US; round++) {
            double start = apn_now_us();
            APN_TRY(apn_solo_launch(solo));
            APN_TRY(apn_solo_wait(solo));
            us = fmin(us, apn_now_us() - start);
        }
    }
    *rows = solo->band.rows.end;
    return APUNN_OK;
}

/* Where rusticl keeps a copy of a buffer, a map that follows an unmap at once may get the earlier
 * map's flags, and lose what the CPU writes. Such a route must fail here and not in a frame. */
static apunn_status try_mapping_anew(course *track)
{
    double us = INFINITY;
    APN_TRY(apn_gpu_hand_over(track->solo.queue, track->solo.band.input[0].buffer, ROW_BYTES,
                              APN_ACCESS_READ));
    APN_TRY(apn_solo_wait(&track->solo));
    return make_trip(track, WHOLE_BYTES, (size_t)4 * ROW_BYTES, 4, &us);
}

/* Shared memory may be uncached for the CPU or snooped for the GPU, which shows only when both use
 * all of it. Copying shows in the hand-offs alone: two copies more for the whole tensor than for a
 * row. The route counts as zero-copy if they grow by less than half of one. */
static apunn_status time_route(course *track, int *device_rows, route_cost *cost)
{
    apn_solo *solo = &track->solo;
    if (*device_rows < 1 || *device_rows > ROWS) {
        APN_TRY(choose_rows(solo, device_rows));
    }
    APN_TRY(reserve_tensors(solo, true));

    double used = INFINITY, handed = INFINITY, small = INFINITY, copy = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        APN_TRY(make_trip(track, WHOLE_BYTES, WHOLE_BYTES, *device_rows, &used));

        double start = apn_now_us();
        memcpy(track->result, track->source, WHOLE_BYTES);
        copy = fmin(copy, apn_now_us() - start);
    }
    for (int round = 0; round <= ROUNDS; round++) {
        APN_TRY(make_trip(track, WHOLE_BYTES, ROW_BYTES, 1, &handed));
        APN_TRY(make_trip(track, ROW_BYTES, ROW_BYTES, 1, &small));
    }
    APN_TRY(try_mapping_anew(track));

    cost->trip_us = (float)fmin(used, cost->trip_us > 0 ? cost->trip_us : INFINITY);
    cost->zero_copy |= solo->queue->gpu->route != APN_ROUTE_COPY && handed - small < copy / 2;
    return APUNN_OK;
}

static apunn_status measure(apn_gpu *gpu, apn_route route, route_costs *costs)
{
    static const float twos[CHANNELS] = {2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2};
    static const apn_layer doubling = {.kind = APN_LAYER_SCALE,
                                       .input_count = 1,
                                       .input_channels = {CHANNELS},
                                       .channels = CHANNELS,
                                       .weights = twos};
    const apn_extent extent = {1, ROWS, WIDTH, CHANNELS};
    course track = {.solo = {.layer = &doubling, .geometry = {.input = {extent}, .output = extent}},
                    .source = apn_alloc(2, WHOLE_BYTES)};
    if (!track.source) {
        return APUNN_ERROR_MEMORY;
    }
    track.result = track.source + (size_t)ROWS * ROW_FLOATS;

    route_cost *cost = &costs->of[route];
    gpu->route = route;
    apunn_status status = apn_solo_open(gpu, &gpu->style, &track.solo);
    if (status == APUNN_OK) {
        apn_gpu_set_timed(track.solo.queue, false);
        status = time_route(&track, &costs->device_rows, cost);
    }
    apn_solo_close(&track.solo);
    apn_free(track.source);

    if (status == APUNN_OK) {
        apn_log(gpu->options.logger, APUNN_LOG_DEBUG,
                "memory route %s: %.0f us for a round trip, %s", routes[route].name, cost->trip_us,
                cost->zero_copy ? "zero-copy" : "copying");
    }
    return status;
}

/* A later route must win clearly, so that noise does not choose. */
static bool beats(const route_cost *challenger, const route_cost *best)
{
    if (challenger->zero_copy != best->zero_copy) {
        return challenger->zero_copy;
    }
    return challenger->trip_us * 1.5f < best->trip_us;
}

static bool works(const apn_gpu *gpu, const route_costs *costs, apn_route route)
{
    return apn_route_offered(gpu, route) && costs->of[route].trip_us > 0;
}

/* APN_ROUTE_COUNT if none of the wanted ones works. */
static apn_route choose_route(const apn_gpu *gpu, const route_costs *costs)
{
    float least_us = INFINITY;
    for (apn_route route = 0; route < APN_ROUTE_COUNT; route++) {
        if (works(gpu, costs, route) && is_wanted(gpu, route)) {
            least_us = fminf(least_us, costs->of[route].trip_us);
        }
    }

    apn_route best = APN_ROUTE_COUNT;
    for (apn_route route = 0; route < APN_ROUTE_COUNT; route++) {
        const route_cost *cost = &costs->of[route];
        if (works(gpu, costs, route) && is_wanted(gpu, route) &&
            cost->trip_us <= OUTRUN * least_us &&
            (best == APN_ROUTE_COUNT || beats(cost, &costs->of[best]))) {
            best = route;
        }
    }
    return best;
}

/* The choice is kept, and a busy machine may have spoilt a time. So a route that would be passed
 * over for a later one is measured again. */
static apunn_status hold_rematches(apn_gpu *gpu, route_costs *costs)
{
    for (int round = 0; round < REMATCHES; round++) {
        for (apn_route route = 0; route < choose_route(gpu, costs); route++) {
            if (works(gpu, costs, route) && is_wanted(gpu, route)) {
                APN_TRY(measure(gpu, route, costs));
            }
        }
    }
    return APUNN_OK;
}

/* A route that fails is passed over, as long as another works. */
static apunn_status measure_missing(apn_gpu *gpu, apn_tuning tuning, route_costs *costs)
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
        if (!(costs->of[route].trip_us > 0)) {
            status = measure(gpu, route, costs);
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
        APN_TRY(hold_rematches(gpu, costs));
        apn_settings_write(gpu, "routes", costs, sizeof *costs);
    }
    return usable ? APUNN_OK : failure;
}

static const char *memory_name(apunn_memory memory)
{
    return routes[memory == APUNN_MEMORY_FINE_SVM ? APN_ROUTE_FINE_SVM : APN_ROUTE_COARSE_SVM].name;
}

apunn_status apn_route_settle(apn_gpu *gpu, apn_tuning tuning, apunn_device *device)
{
    route_costs costs = {0};
    if (tuning != APN_TUNE_AFRESH) {
        apn_settings_read(gpu, "routes", &costs, sizeof costs);
    }
    APN_TRY(measure_missing(gpu, tuning, &costs));

    apn_route best = choose_route(gpu, &costs);
    if (best == APN_ROUTE_COUNT) {
        return apn_fail(APUNN_ERROR_DEVICE, "%s lacks the %s memory route", device->name,
                        memory_name(gpu->options.memory));
    }

    for (apn_route route = 0; route < APN_ROUTE_COUNT; route++) {
        double *reported = &device->hand_off_us[routes[route].memory];
        if (works(gpu, &costs, route) && (route == best || *reported < 0)) {
            *reported = costs.of[route].trip_us;
        }
    }

    gpu->route = best;
    device->memory = routes[best].memory;
    device->zero_copy = costs.of[best].zero_copy != 0;
    apn_log(gpu->options.logger, APUNN_LOG_INFO, "%s: memory route %s", device->name,
            routes[best].name);
    return APUNN_OK;
}
