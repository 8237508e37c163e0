/* Turns the 32-bit sums of a product of bytes into a layer's outputs. */
#include "kernels/cpu/integers.h"

#include "kernels/cpu/byte_product.h"

/* Where it is free, the offset is added whether or not it is 0. */
#if defined(APN_TIER_avx512) || defined(APN_TIER_avx2)
enum { FUSES = true };
#else
enum { FUSES = false };
#endif

/* The usual case takes less than five operations for a vector. */
typedef struct usual_case {
    vec scales[4], offsets[4];
    ivec lowest, highest;
    int zero_point;
    bool has_offsets, clamps;
} usual_case;

APN_INLINE ivec usual_bytes(const usual_case *usual, const int32_t *sums, int vectors)
{
    vec values[4];
    UNROLLED (v, vectors) {
        vec sum = vec_from_integers(ivec_load(sums + v * LANES));
        values[v] = FUSES ? vec_fma(sum, usual->scales[v], usual->offsets[v])
                          : vec_mul(sum, usual->scales[v]);
    }
    if (!FUSES && usual->has_offsets) {
        UNROLLED (v, vectors) {
            values[v] = vec_add(values[v], usual->offsets[v]);
        }
    }

    ivec bytes = ivec_pack_shifted(ivec_round(values[0]), ivec_round(values[1 % vectors]),
                                   ivec_round(values[2 % vectors]), ivec_round(values[3 % vectors]),
                                   usual->zero_point);
    return usual->clamps ? bytes_min(bytes_max(bytes, usual->lowest), usual->highest) : bytes;
}

APN_INLINE void store_pixels(const usual_case *usual, uint8_t *to, ptrdiff_t stride, int pixels,
                             const int32_t *sums, int vectors, int count)
{
    for (; pixels > 0; pixels--, to += stride, sums += vectors * LANES) {
        ivec_store_part(to, usual_bytes(usual, sums, vectors), count);
    }
}

APN_INLINE void requantize_usual(const apn_stretch *stretch, const int32_t *sums,
                                 const apn_requantization *how, int vectors)
{
    usual_case usual;
    uint8_t lowest = (uint8_t)((int)how->low + how->zero_point);
    uint8_t highest = (uint8_t)((int)how->high + how->zero_point);
    usual.lowest = (ivec)((byte_vec){0} + lowest);
    usual.highest = (ivec)((byte_vec){0} + highest);
    usual.zero_point = how->zero_point;
    usual.has_offsets = how->has_offsets;
    usual.clamps = lowest > 0 || highest < UINT8_MAX;
    UNROLLED (v, 4) {
        usual.scales[v] = vec_load(how->scales + stretch->first_channel + v % vectors * LANES);
        usual.offsets[v] = vec_load(how->offsets + stretch->first_channel + v % vectors * LANES);
    }

    uint8_t *to = stretch->output;
    int pixels = stretch->pixels;
    bool whole = stretch->channels == vectors * LANES;

    /* Narrow pixels that follow each other share a vector of bytes. */
    if (vectors <= 2 && whole && stretch->stride == vectors * LANES) {
        int fours = pixels * vectors / 4;
        store_pixels(&usual, to, VECTOR_BYTES, fours, sums, 4, VECTOR_BYTES);
        to += fours * VECTOR_BYTES;
        sums += fours * VECTOR_BYTES;
        pixels -= fours * 4 / vectors;
    }
#if LANES == 4
    /* So do two that are apart. */
    if (vectors == 2 && whole) {
        for (ptrdiff_t stride = stretch->stride; pixels >= 2;
             pixels -= 2, to += 2 * stride, sums += 4 * LANES) {
            typedef uint64_t halves __attribute__((vector_size(16)));
            halves both = (halves)usual_bytes(&usual, sums, 4);
            memcpy(to, &(uint64_t){both[0]}, sizeof(uint64_t));
            memcpy(to + stride, &(uint64_t){both[1]}, sizeof(uint64_t));
        }
    }
#endif
    if (whole && LANES < 16) {
        store_pixels(&usual, to, stretch->stride, pixels, sums, vectors, vectors * LANES);
    } else {
        store_pixels(&usual, to, stretch->stride, pixels, sums, vectors, stretch->channels);
    }
}

/* One vector of channels, from `first` within the stretch. */
static void requantize_any(const apn_stretch *stretch, const int32_t *sums, int width,
                           const apn_requantization *how, int first)
{
    const apn_stretch where = *stretch;
    const apn_requantization with = *how;
    int channel = where.first_channel + first;
    int count = APN_MIN(where.channels - first, LANES);
    vec scale = vec_load(with.scales + channel);
    vec offset = vec_load(with.offsets + channel);

    for (ptrdiff_t p = 0, at = first; p < where.pixels; p++, at += where.stride) {
        vec value = vec_fma(vec_from_integers(ivec_load(sums + p * width + first)), scale, offset);
        if (where.residual) {
            vec residual = with.residual_element == APN_UINT8
                               ? vec_load_bytes((const uint8_t *)where.residual + at)
                               : vec_load((const float *)where.residual + at);
            value = vec_fma(residual, vec_splat(with.residual_scale), value);
        }
        if (with.slopes) {
            value = scale_negative(value, vec_load(with.slopes + channel), vec_zero());
        }

        value = vec_clamp(value, vec_splat(with.low), vec_splat(with.high));
        if (with.element == APN_UINT8) {
            ivec_store_bytes((uint8_t *)where.output + at, ivec_round(value) + with.zero_point,
                             count);
        } else {
            vec_store_up_to((float *)where.output + at, value, count);
        }
    }
}

static void requantize(const apn_stretch *stretch, const int32_t *sums,
                       const apn_requantization *how)
{
    int vectors = APN_DIVIDE_UP(stretch->channels, LANES);

    if (!how->usual) {
        for (int v = 0; v < vectors; v++) {
            requantize_any(stretch, sums, vectors * LANES, how, v * LANES);
        }
        return;
    }
    UNROLLED (v, PRODUCT_VECTORS) {
        if (vectors == v + 1) {
            requantize_usual(stretch, sums, how, v + 1);
        }
    }
}

static void subtract_zero_points(int32_t *sums, int pixels, int vectors, const int32_t *totals,
                                 const int32_t *zero_points)
{
    for (int v = 0; v < vectors; v++) {
        wrapping_vec zero_point = (wrapping_vec)ivec_load(zero_points + v * LANES);
        int32_t *at = sums + v * LANES;
        for (ptrdiff_t p = 0; p < pixels; p++, at += vectors * LANES) {
            wrapping_vec excess = zero_point * (uint32_t)totals[p * LANES];
            ivec_store(at, (ivec)((wrapping_vec)ivec_load(at) - excess));
        }
    }
}

const apn_requantizers APN_TIER(apn_requantizers) = {requantize, subtract_zero_points};
