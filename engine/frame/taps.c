/* Works out which stored pixels each sample of the input reads, and with what weights. */
#include "frame/taps.h"

#include "base/numbers.h"

#include <math.h>
#include <stdbool.h>

static bool is_on_picture(const apn_frame_axis *axis, int sample)
{
    double centre = apn_axis_at(axis, sample + 0.5);
    return centre >= axis->low && centre <= axis->high;
}

static void find_covered(const apn_frame_axis *axis, apn_tap_table *taps)
{
    taps->begin = axis->offset;
    taps->end = axis->offset + axis->extent;

    while (taps->begin < taps->end && !is_on_picture(axis, taps->begin)) {
        taps->begin++;
    }
    while (taps->begin < taps->end && !is_on_picture(axis, taps->end - 1)) {
        taps->end--;
    }
}

/* Half the width of the tent that weights the pixels; 0 for the area filter's even weights. */
static double tent_radius(const apn_frame_axis *axis, apunn_filter filter)
{
    if (filter == APUNN_FILTER_AREA) {
        return 0;
    }
    return filter == APUNN_FILTER_LINEAR ? 1 : fmax(1, fabs(axis->length) / axis->extent);
}

/* The pixels [*first, *end) that have weight in a sample. There is always one. */
static void find_support(const apn_frame_axis *axis, double radius, int sample, int *first,
                         int *end)
{
    double from;
    double to;

    if (radius > 0) {
        double centre = apn_axis_at(axis, sample + 0.5);
        from = centre - radius + 0.5;
        to = centre + radius - 0.5;
    } else {
        from = apn_axis_at(axis, sample + (axis->length < 0));
        to = apn_axis_at(axis, sample + (axis->length > 0));
    }

    *first = (int)APN_CLAMP(from, axis->low, axis->high - 1);
    to = APN_CLAMP(to, *first + 1, axis->high);
    *end = (int)to + ((int)to < to);
}

/* The weights sum to 1, also where the picture's edge cuts the filter short. */
static void weigh(double centre, double radius, int first, int count, float *weights)
{
    float total = 0;
    for (int tap = 0; tap < count; tap++) {
        weights[tap] = radius > 0 ? (float)(radius - fabs(first + tap + 0.5 - centre)) : 1;
        total += weights[tap];
    }

    for (int tap = 0; tap < count; tap++) {
        weights[tap] /= total;
    }
}

apunn_status apn_taps_build(apn_region *region, const apn_frame_axis *axis, apunn_filter filter,
                            apn_tap_table *taps)
{
    find_covered(axis, taps);
    int samples = taps->end - taps->begin;
    double radius = tent_radius(axis, filter);

    taps->width = 1;
    taps->first = apn_region_alloc_raw(region, (size_t)samples, 2 * sizeof(int));
    if (!taps->first) {
        return APUNN_ERROR_MEMORY;
    }

    int *ends = taps->first + samples;
    for (int i = 0; i < samples; i++) {
        find_support(axis, radius, taps->begin + i, &taps->first[i], &ends[i]);
        taps->width = APN_MAX(taps->width, ends[i] - taps->first[i]);
    }

    bool unscaled = taps->width == 1 && fabs(axis->length) == axis->extent;
    taps->direction = unscaled ? (int)copysign(1, axis->length) : 0;

    taps->weights = apn_region_alloc(region, (size_t)samples, taps->width * sizeof(float));
    if (!taps->weights) {
        return APUNN_ERROR_MEMORY;
    }

    /* A window that would pass the picture's edge moves back, and starts with zeros. */
    for (int i = 0; i < samples; i++) {
        int first = taps->first[i];
        taps->first[i] = APN_MIN(first, axis->high - taps->width);

        float *weights = taps->weights + (size_t)i * taps->width + (first - taps->first[i]);
        weigh(apn_axis_at(axis, taps->begin + i + 0.5), radius, first, ends[i] - first, weights);
    }
    return APUNN_OK;
}
