/* Normalisation across a pixel's channels: LRN, softmax and layer normalisation. */
#include "kernels/cpu/functions.h"

#include <math.h>

APN_INLINE vec over_power(vec value, vec base, float exponent)
{
    if (exponent == 0.75f) {
        vec root = vec_sqrt(base);
        return vec_div(value, vec_mul(root, vec_sqrt(root)));
    }
    if (exponent == 0.5f) {
        return vec_div(value, vec_sqrt(base));
    }
    return vec_mul(value, vec_exp(vec_mul(vec_log(base), vec_splat(-exponent))));
}

/* Pixels' squares lie in the scratch with zeros between them, so that no window needs clipping. */
void APN_TIER(apn_lrn)(float *to, const float *from, int pixels, int channels, const apn_lrn *lrn,
                       float *scratch)
{
    int before = APN_MIN((lrn->size - 1) / 2, channels - 1);
    int after = APN_MIN(lrn->size / 2, channels - 1);
    ptrdiff_t stride = APN_PIXEL_STRIDE(channels);
    ptrdiff_t step = APN_ROUND_UP(channels + after, LANES);
    float *squares = scratch + APN_ROUND_UP(before, LANES);
    vec scale = vec_splat(lrn->alpha / (float)lrn->size);

    memset(scratch, 0, (size_t)(APN_MIN(pixels, APN_LRN_PIXELS) + 1) * step * sizeof(float));
    for (int x = 0; x < pixels; x += APN_LRN_PIXELS) {
        int count = APN_MIN(APN_LRN_PIXELS, pixels - x);
        for (int i = 0; i < count; i++) {
            for (int c = 0; c < channels; c += LANES) {
                vec value = vec_load(from + (x + i) * stride + c);
                vec_store_up_to(squares + i * step + c, vec_mul(value, value), channels - c);
            }
        }

        for (int i = 0; i < count; i++) {
            for (int c = 0; c < channels; c += LANES) {
                vec sum = vec_zero();
                for (int k = -before; k <= after; k++) {
                    sum = vec_add(sum, vec_load(squares + i * step + c + k));
                }

                ptrdiff_t offset = (x + i) * stride + c;
                vec base = vec_fma(sum, scale, vec_splat(lrn->bias));
                vec result = over_power(vec_load(from + offset), base, lrn->beta);
                vec_store_up_to(to + offset, result, stride - c);
            }
        }
    }
}

/* With few channels, each lane takes a pixel. */
static void softmax_planes(float *planes, int count, int channels)
{
    for (int x = 0; x < count; x += LANES) {
        float *column = planes + x;
        vec largest = vec_load(column);
        for (int c = 1; c < channels; c++) {
            largest = vec_max(largest, vec_load(column + c * APN_SOFTMAX_PIXELS));
        }

        vec sum = vec_zero();
        for (int c = 0; c < channels; c++) {
            vec value = vec_exp(vec_sub(vec_load(column + c * APN_SOFTMAX_PIXELS), largest));
            vec_store(column + c * APN_SOFTMAX_PIXELS, value);
            sum = vec_add(sum, value);
        }

        vec scale = vec_div(vec_splat(1.0f), sum);
        for (int c = 0; c < channels; c++) {
            float *value = column + c * APN_SOFTMAX_PIXELS;
            vec_store(value, vec_mul(vec_load(value), scale));
        }
    }
}

/* The first `room` lanes of `value`, and then `rest`. */
APN_INLINE vec first_lanes(vec value, int room, float rest)
{
    static const float lanes[APN_MAX_LANES] = {0, 1, 2,  3,  4,  5,  6,  7,
                                               8, 9, 10, 11, 12, 13, 14, 15};
    return vec_if_less(vec_load(lanes), vec_splat((float)room), value, vec_splat(rest));
}

/* Lanes past the last channel become minus infinity, whose exponential is zero. */
APN_INLINE vec load_logits(const float *from, int room)
{
    return first_lanes(vec_load(from), room, -INFINITY);
}

static void softmax_pixel(float *to, const float *from, int channels)
{
    float lanes[LANES];
    vec largest = vec_splat(-INFINITY);
    for (int c = 0; c < channels; c += LANES) {
        largest = vec_max(largest, load_logits(from + c, channels - c));
    }
    vec_store(lanes, largest);
    UNROLLED (i, LANES) {
        largest = vec_max(largest, vec_splat(lanes[i]));
    }

    vec sums = vec_zero();
    for (int c = 0; c < channels; c += LANES) {
        vec value = vec_exp(vec_sub(load_logits(from + c, channels - c), largest));
        vec_store_up_to(to + c, value, channels - c);
        sums = vec_add(sums, value);
    }
    vec_store(lanes, sums);
    float sum = 0;
    UNROLLED (i, LANES) {
        sum += lanes[i];
    }

    vec scale = vec_splat(1.0f / sum);
    for (int c = 0; c < channels; c += LANES) {
        vec_store_up_to(to + c, vec_mul(vec_load_up_to(to + c, channels - c), scale), channels - c);
    }
}

void APN_TIER(apn_softmax)(float *to, const float *from, int pixels, int channels,
                           const apn_lrn *lrn, float *scratch)
{
    (void)lrn;
    ptrdiff_t stride = APN_PIXEL_STRIDE(channels);

    if (channels > APN_SOFTMAX_PLANES || pixels < 4) {
        for (int x = 0; x < pixels; x++) {
            softmax_pixel(to + x * stride, from + x * stride, channels);
        }
        return;
    }

    for (int x = 0; x < pixels; x += APN_SOFTMAX_PIXELS) {
        int count = APN_MIN(APN_SOFTMAX_PIXELS, pixels - x);
        APN_TIER(apn_to_planes)
        (scratch, APN_SOFTMAX_PIXELS, from + x * stride, stride, count, channels);
        softmax_planes(scratch, count, channels);
        APN_TIER(apn_from_planes)(to + x * stride, scratch, APN_SOFTMAX_PIXELS, count, channels);
    }
}

/* The mean of a pixel's distances from `centre`, and of their squares. */
typedef struct moments {
    float first, second;
} moments;

APN_INLINE moments moments_about(float centre, const float *from, int channels)
{
    int last = (channels - 1) & -LANES;
    vec sum = first_lanes(vec_sub(vec_load(from + last), vec_splat(centre)), channels - last, 0);
    vec squares = vec_mul(sum, sum);

    for (int c = 0; c < last; c += LANES) {
        vec distance = vec_sub(vec_load(from + c), vec_splat(centre));
        sum = vec_add(sum, distance);
        squares = vec_fma(distance, distance, squares);
    }

    float share = 1 / (float)channels;
    return (moments){vec_across(APN_BINARY_ADD, sum) * share,
                     vec_across(APN_BINARY_ADD, squares) * share};
}

/* Each step is taken for several pixels in turn, whose long chains of additions then overlap. The
 * second pass corrects the rounding of the first, which matters where the mean is large. */
void APN_TIER(apn_layer_norm)(float *to, const float *from, int pixels, int channels, float epsilon)
{
    enum { GROUP = 16 };
    ptrdiff_t stride = APN_PIXEL_STRIDE(channels);

    for (; pixels > 0; pixels -= GROUP, from += GROUP * stride, to += GROUP * stride) {
        int count = APN_MIN(GROUP, pixels);
        float means[GROUP];
        float factors[GROUP];
        for (int i = 0; i < count; i++) {
            means[i] = moments_about(0, from + i * stride, channels).first;
        }
        for (int i = 0; i < count; i++) {
            moments rest = moments_about(means[i], from + i * stride, channels);
            means[i] += rest.first;
            factors[i] = 1 / sqrtf(APN_MAX(rest.second - rest.first * rest.first, 0) + epsilon);
        }

        for (int i = 0; i < count; i++) {
            for (ptrdiff_t c = 0; c < stride; c += LANES) {
                vec centred = vec_sub(vec_load(from + i * stride + c), vec_splat(means[i]));
                vec_store_up_to(to + i * stride + c, vec_mul(centred, vec_splat(factors[i])),
                                stride - c);
            }
        }
    }
}
