/* Arithmetic on each byte alone, which is done in floats between one load and one store. */
#include "kernels/cpu/byte_tile.h"

/* Limited to what can be rounded, with NaN as the lowest. x86 rounds all that is too low so. */
APN_INLINE vec steps_of(vec value, bool divides, vec scale)
{
    vec steps = vec_min(vec_splat(256), divides ? vec_div(value, scale) : vec_mul(value, scale));
#if defined(APN_TIER_neon) || defined(APN_TIER_scalar)
    steps = vec_if_less(vec_splat(-256), steps, steps, vec_splat(-256));
#endif
    return steps;
}

/* The floats may be a model's input, far from the cache, so their next row is fetched too. */
__attribute__((noinline)) static void make_bytes(uint8_t *to, const float *from, ptrdiff_t count,
                                                 apn_number_format format, bool divides)
{
    vec scale = vec_splat(divides ? format.scale : 1 / format.scale);

    ptrdiff_t i = 0;
    for (; i + VECTOR_BYTES <= count; i += VECTOR_BYTES) {
        vec values[TILE];
        UNROLLED (v, TILE) {
            if (v * LANES % APN_MAX_LANES == 0) {
                __builtin_prefetch(from + count + i + v * LANES, 0, 2);
            }
            values[v] = vec_load(from + i + v * LANES);
        }
        if (divides) {
            UNROLLED (v, TILE) {
                values[v] = steps_of(values[v], true, scale);
            }
        } else {
            UNROLLED (v, TILE) {
                values[v] = steps_of(values[v], false, scale);
            }
        }
        ivec_store(to + i, round_in_order(values, format.zero_point));
    }
    for (; i < count; i += LANES) {
        ivec steps = ivec_round(steps_of(vec_load_up_to(from + i, count - i), divides, scale));
        ivec_store_bytes(to + i, steps + format.zero_point, (int)APN_MIN(count - i, LANES));
    }
}

/* Multiplying by the inverse would sometimes round the other way. */
void APN_TIER(apn_to_bytes)(void *to, const float *from, ptrdiff_t count, apn_number_format format)
{
    make_bytes(to, from, count, format, true);
}

void APN_TIER(apn_byte_quantize)(void *to, const float *from, ptrdiff_t count,
                                 apn_number_format format)
{
    make_bytes(to, from, count, format, false);
}

typedef enum byte_formula { RESCALED, SUM, PRODUCT } byte_formula;

/* A sum has all three zero points in one offset, as onnxruntime's has, and so the same ties. */
APN_INLINE void combine_as(byte_formula how, uint8_t *to, ptrdiff_t count,
                           apn_byte_combination what)
{
    float a_zero = (float)what.a.zero_point;
    float b_zero = (float)what.b.zero_point;
    vec a_factor = vec_splat(how == PRODUCT ? what.a.factor * what.b.factor : what.a.factor);
    vec b_factor = vec_splat(what.b.factor);
    vec offset =
        vec_splat((float)what.zero_point - (what.a.factor * a_zero + what.b.factor * b_zero));
    ivec low = bytes_splat(what.range.low);
    ivec high = bytes_splat(what.range.high);

    for (ptrdiff_t i = 0; i < count; i += VECTOR_BYTES) {
        vec a[TILE];
        vec b[TILE];
        centre_bytes(a, ivec_load(what.a.data + i), how == SUM ? 0 : a_zero);
        if (how != RESCALED) {
            centre_bytes(b, ivec_load(what.b.data + i), how == SUM ? 0 : b_zero);
        }

        UNROLLED (v, TILE) {
            a[v] = how == SUM ? vec_fma(a[v], a_factor, vec_fma(b[v], b_factor, offset))
                              : vec_mul(how == PRODUCT ? vec_mul(a[v], b[v]) : a[v], a_factor);
        }
        ivec bytes = round_centred(a, how == SUM ? 0 : what.zero_point);
        if (how != RESCALED) {
            bytes = bytes_min(bytes_max(bytes, low), high);
        }
        store_bytes_up_to(to + i, bytes, count - i);
    }
}

void APN_TIER(apn_byte_combine)(uint8_t *to, ptrdiff_t count, const apn_byte_combination *what)
{
    if (!what->b.data) {
        combine_as(RESCALED, to, count, *what);
    } else if (what->multiplies) {
        combine_as(PRODUCT, to, count, *what);
    } else {
        combine_as(SUM, to, count, *what);
    }
}

void APN_TIER(apn_byte_scale)(uint8_t *to, const uint8_t *from, ptrdiff_t count,
                              const apn_byte_scaling *scaling)
{
    apn_byte_scaling own = *scaling;
    vec low = vec_splat((float)(own.range.low - own.zero_point));
    vec high = vec_splat((float)(own.range.high - own.zero_point));

    for (ptrdiff_t i = 0, c = 0; i < count; i += VECTOR_BYTES) {
        vec values[TILE];
        UNROLLED (v, TILE) {
            vec bytes = vec_from_integers(ivec_load_bytes(from + i + v * LANES));
            values[v] = vec_fma(bytes, vec_load(own.factors + c + v * LANES),
                                vec_load(own.offsets + c + v * LANES));
        }
        if (own.slopes) {
            UNROLLED (v, TILE) {
                values[v] =
                    scale_negative(values[v], vec_load(own.slopes + c + v * LANES), vec_zero());
            }
        }
        UNROLLED (v, TILE) {
            values[v] = vec_clamp(values[v], low, high);
        }
        store_bytes_up_to(to + i, round_in_order(values, own.zero_point), count - i);

        c += VECTOR_BYTES;
        c -= c >= own.period ? own.period : 0;
    }
}
