/* Arithmetic on each byte alone, which is done in floats between one load and one store. */
#include "kernels/cpu/byte_tile.h"

APN_INLINE vec steps_of(const float *from, vec inverse, vec zero_point)
{
    return vec_clamp(vec_fma(vec_load(from), inverse, zero_point), vec_zero(), vec_splat(255));
}

void APN_TIER(apn_byte_quantize)(void *to, const float *from, ptrdiff_t count,
                                 apn_number_format format)
{
    uint8_t *bytes = to;
    vec inverse = vec_splat(1 / format.scale);
    vec zero_point = vec_splat((float)format.zero_point);

    ptrdiff_t i = 0;
    for (; i + VECTOR_BYTES <= count; i += VECTOR_BYTES) {
        vec values[TILE];
        UNROLLED (v, TILE) {
            values[v] = steps_of(from + i + v * LANES, inverse, zero_point);
        }
        ivec_store(bytes + i, round_in_order(values));
    }
    for (; i < count; i += LANES) {
        ivec_store_bytes(bytes + i, ivec_round(steps_of(from + i, inverse, zero_point)),
                         (int)APN_MIN(count - i, LANES));
    }
}

typedef enum byte_formula { RESCALED, SUM, PRODUCT } byte_formula;

APN_INLINE void combine_as(byte_formula how, uint8_t *to, ptrdiff_t count,
                           apn_byte_combination what)
{
    vec a_factor = vec_splat(how == PRODUCT ? what.a.factor * what.b.factor : what.a.factor);
    vec b_factor = vec_splat(what.b.factor);
    vec zero_point = vec_splat((float)what.zero_point);
    ivec low = bytes_splat(what.range.low);
    ivec high = bytes_splat(what.range.high);

    for (ptrdiff_t i = 0; i < count; i += VECTOR_BYTES) {
        vec a[TILE];
        vec b[TILE];
        centre_bytes(a, ivec_load(what.a.data + i), (float)what.a.zero_point);
        if (how != RESCALED) {
            centre_bytes(b, ivec_load(what.b.data + i), (float)what.b.zero_point);
        }

        UNROLLED (v, TILE) {
            a[v] = vec_fma(how == PRODUCT ? vec_mul(a[v], b[v]) : a[v], a_factor,
                           how == SUM ? vec_fma(b[v], b_factor, zero_point) : zero_point);
        }
        store_bytes_up_to(to + i, bytes_min(bytes_max(round_centred(a), low), high), count - i);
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
    vec zero_point = vec_splat((float)own.zero_point);
    vec low = vec_splat(own.range.low);
    vec high = vec_splat(own.range.high);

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
            values[v] = vec_clamp(vec_add(values[v], zero_point), low, high);
        }
        store_bytes_up_to(to + i, round_in_order(values), count - i);

        c += VECTOR_BYTES;
        c -= c >= own.period ? own.period : 0;
    }
}
