/* The kernels of dynamic.h. */
#include "kernels/cpu/functions.h"

#include "kernels/cpu/dynamic.h"

#include <math.h>

APN_INLINE vec masked(const float *from, const float *mask)
{
    return vec_if_less(vec_zero(), vec_load(mask), vec_load(from), vec_zero());
}

static void extremes(float to[2], const float *from, ptrdiff_t count, const float *mask,
                     ptrdiff_t period)
{
    vec lows[2] = {vec_zero(), vec_zero()};
    vec highs[2] = {vec_zero(), vec_zero()};

    /* Two running results hide each other's latency. */
    ptrdiff_t i = 0;
    ptrdiff_t phase = 0;
    while (i + 2 * LANES <= count) {
        UNROLLED (turn, 2) {
            vec value = masked(from + i, mask + phase);
            lows[turn] = vec_min(lows[turn], value);
            highs[turn] = vec_max(highs[turn], value);
            i += LANES;
            phase = phase + LANES < period ? phase + LANES : 0;
        }
    }

    float low = vec_across(APN_BINARY_MIN, vec_min(lows[0], lows[1]));
    float high = vec_across(APN_BINARY_MAX, vec_max(highs[0], highs[1]));
    for (; i < count; i++, phase = phase + 1 < period ? phase + 1 : 0) {
        float value = mask[phase] > 0 ? from[i] : 0;
        low = value < low ? value : low;
        high = value > high ? value : high;
    }
    to[0] = low;
    to[1] = high;
}

static void steps(float *to, const float *from, ptrdiff_t count, float scale, float zero_point)
{
    vec divisor = vec_splat(scale);
    vec lowest = vec_splat(-zero_point);
    vec highest = vec_splat(UINT8_MAX - zero_point);
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        vec value = vec_clamp(vec_div(vec_load(from + i), divisor), lowest, highest);
        vec_store_up_to(to + i, vec_round(value), count - i);
    }
}

static void rescale(float *to, const float *from, ptrdiff_t count, const apn_rescaling *how)
{
    const apn_rescaling own = *how;
    vec low = vec_splat(own.low);
    vec high = vec_splat(own.high);
    for (ptrdiff_t i = 0, phase = 0; i < count; i += LANES) {
        vec sum = vec_sub(vec_load(from + i), vec_load(own.offsets + phase));

        /* The minimum does nothing, but keeps a compiler from fusing the product and the sum. */
        vec product = vec_min(vec_splat(INFINITY), vec_mul(sum, vec_load(own.factors + phase)));
        vec result = vec_add(product, vec_load(own.bias + phase));
        vec_store_up_to(to + i, vec_clamp(result, low, high), count - i);
        phase = phase + LANES < own.period ? phase + LANES : 0;
    }
}

const apn_dynamic_kernels APN_TIER(apn_dynamic) = {extremes, steps, rescale};
