/* The transforms of Winograd's minimal filtering, for 3x3 and 5x5 filters on 6x6 patches.
 *
 * The points are 0, +-NEAR, +-FAR and infinity. With NEAR FAR = 1 they round several times better
 * than the usual +-1 and +-2. The interpolation's divisors are applied to the output, where they
 * merge with its other constants; that keeps the filter's transform cheap enough to redo. */
#include "kernels/cpu/tier.h"

#define NEAR 0.70710678f
#define FAR 1.41421356f
#define NEAR_SQUARED 0.5f
#define FAR_SQUARED 2.0f

/* One over the product of a point's distances to the other finite ones. */
#define NEAR_SCALE (-1.0f / 1.5f)
#define FAR_SCALE (1.0f / 6.0f)

APN_INLINE vec plus_times(vec base, float factor, vec value)
{
    return vec_fma(value, vec_splat(factor), base);
}

/* Writes even + point odd, then even - point odd. */
APN_INLINE void both_signs(vec *to, vec even, float point, vec odd)
{
    to[0] = vec_fma(odd, vec_splat(point), even);
    to[1] = vec_fnma(odd, vec_splat(point), even);
}

APN_INLINE void transform_input(vec to[APN_PATCH], const vec d[APN_PATCH])
{
    to[0] = plus_times(vec_add(d[0], d[4]), -(NEAR_SQUARED + FAR_SQUARED), d[2]);
    both_signs(to + 1, plus_times(d[4], -FAR_SQUARED, d[2]), NEAR,
               plus_times(d[3], -FAR_SQUARED, d[1]));
    both_signs(to + 3, plus_times(d[4], -NEAR_SQUARED, d[2]), FAR,
               plus_times(d[3], -NEAR_SQUARED, d[1]));
    to[5] = plus_times(vec_add(d[1], d[5]), -(NEAR_SQUARED + FAR_SQUARED), d[3]);
}

/* g[first] + g[first + 2] square + ... */
APN_INLINE vec every_other_term(const vec *g, int size, int first, float square)
{
    int terms = (size - first + 1) / 2;
    vec sum = g[first + 2 * (terms - 1)];
    UNROLLED (i, terms - 1) {
        sum = plus_times(g[first + 2 * (terms - 2 - i)], square, sum);
    }
    return sum;
}

APN_INLINE void transform_filter(vec to[APN_PATCH], const vec *g, int size)
{
    to[0] = g[0];
    both_signs(to + 1, every_other_term(g, size, 0, NEAR_SQUARED), NEAR,
               every_other_term(g, size, 1, NEAR_SQUARED));
    both_signs(to + 3, every_other_term(g, size, 0, FAR_SQUARED), FAR,
               every_other_term(g, size, 1, FAR_SQUARED));
    to[5] = g[size - 1];
}

APN_INLINE void transform_output(vec *to, const vec m[APN_PATCH], int outputs)
{
    const vec near[2] = {vec_add(m[1], m[2]), vec_sub(m[1], m[2])};
    const vec far[2] = {vec_add(m[3], m[4]), vec_sub(m[3], m[4])};
    float near_factor = NEAR_SCALE;
    float far_factor = FAR_SCALE;

    UNROLLED (i, outputs) {
        vec sum = i == 0             ? plus_times(m[0], near_factor, near[0])
                  : i == outputs - 1 ? plus_times(m[5], near_factor, near[i % 2])
                                     : vec_mul(near[i % 2], vec_splat(near_factor));
        to[i] = plus_times(sum, far_factor, far[i % 2]);
        near_factor *= NEAR;
        far_factor *= FAR;
    }
}

APN_INLINE void input_vector(const apn_patches *all, const apn_patch *patch, ptrdiff_t channel,
                             float *to)
{
    vec columns[APN_PATCH][APN_PATCH];
    ptrdiff_t offset = channel;

    UNROLLED (x, APN_PATCH) {
        if (x >= patch->columns.begin && x < patch->columns.end) {
            vec column[APN_PATCH];
            UNROLLED (y, APN_PATCH) {
                column[y] = vec_load(patch->input[y] + offset);
            }
            transform_input(columns[x], column);
            offset += all->stride;
        } else {
            UNROLLED (y, APN_PATCH) {
                columns[x][y] = vec_zero();
            }
        }
    }

    ptrdiff_t step = all->position_step;
    UNROLLED (y, APN_PATCH) {
        vec row[APN_PATCH];
        vec result[APN_PATCH];
        UNROLLED (x, APN_PATCH) {
            row[x] = columns[x][y];
        }
        transform_input(result, row);
        UNROLLED (x, APN_PATCH) {
            vec_store(to, result[x]);
            to += step;
            APN_OPAQUE(to);
        }
    }
}

void APN_TIER(apn_winograd_input)(const apn_patches *patches)
{
    for (int i = 0; i < patches->count; i++) {
        float *to = patches->transformed + i * patches->patch_step;
        for (int c = patches->channels.begin; c < patches->channels.end; c += LANES) {
            input_vector(patches, &patches->patches[i], c, to + (c - patches->channels.begin));
        }
    }
}

APN_INLINE void store_row(vec *values, int outputs, const apn_patches *all, const apn_patch *patch,
                          int y, ptrdiff_t channel, bool residual, const apn_finish *finish)
{
    ptrdiff_t stride = all->stride;
    int width = patch->width;
    vec bias = vec_load(finish->bias + channel);

    UNROLLED (x, outputs) {
        values[x] = vec_add(values[x], bias);
    }
    if (residual) {
        UNROLLED (x, outputs) {
            if (x < width) {
                values[x] = vec_add(values[x], vec_load(patch->residual[y] + x * stride + channel));
            }
        }
    }
    activate_tile(values, outputs, 1, &finish->activation, channel);

    float *to = patch->output[y] + channel;
    ptrdiff_t room = all->channels.end - channel;
    UNROLLED (x, outputs) {
        if (x < width) {
            vec_store_up_to(to + x * stride, values[x], room);
        }
    }
}

APN_INLINE void output_vector(int outputs, const apn_patches *all, const apn_patch *patch,
                              ptrdiff_t channel, const float *from, bool residual,
                              const apn_finish *finish)
{
    vec columns[APN_PATCH][APN_PATCH_OUTPUTS];
    ptrdiff_t step = all->position_step;
    UNROLLED (x, APN_PATCH) {
        vec column[APN_PATCH];
        UNROLLED (y, APN_PATCH) {
            column[y] = vec_load(from + y * APN_PATCH * step);
        }
        from += step;
        APN_OPAQUE(from);
        transform_output(columns[x], column, outputs);
    }

    UNROLLED (y, outputs) {
        if (y < patch->height) {
            vec row[APN_PATCH];
            vec values[APN_PATCH_OUTPUTS];
            UNROLLED (x, APN_PATCH) {
                row[x] = columns[x][y];
            }
            transform_output(values, row, outputs);
            store_row(values, outputs, all, patch, y, channel, residual, finish);
        }
    }
}

APN_INLINE void output_patches(int outputs, const apn_patches *all, bool residual,
                               const apn_finish *finish)
{
    for (int i = 0; i < all->count; i++) {
        const float *from = all->transformed + i * all->patch_step;
        for (int c = all->channels.begin; c < all->channels.end; c += LANES) {
            output_vector(outputs, all, &all->patches[i], c, from + (c - all->channels.begin),
                          residual, finish);
        }
    }
}

void APN_TIER(apn_winograd_output)(const apn_patches *patches, int size, bool residual,
                                   const apn_finish *finish)
{
    if (size == 3) {
        output_patches(4, patches, residual, finish);
    } else {
        output_patches(2, patches, residual, finish);
    }
}

APN_INLINE void filters(int size, float *to, ptrdiff_t position_step, const float *from,
                        ptrdiff_t tap_step, ptrdiff_t count)
{
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        vec columns[APN_PATCH][APN_PATCH];
        vec taps[APN_PATCH];
        UNROLLED (x, size) {
            UNROLLED (y, size) {
                taps[y] = vec_load(from + i + (y * size + x) * tap_step);
            }
            transform_filter(columns[x], taps, size);
        }

        float *place = to + i;
        UNROLLED (y, APN_PATCH) {
            vec result[APN_PATCH];
            UNROLLED (x, size) {
                taps[x] = columns[x][y];
            }
            transform_filter(result, taps, size);
            UNROLLED (x, APN_PATCH) {
                vec_store(place, result[x]);
                place += position_step;
                APN_OPAQUE(place);
            }
        }
    }
}

void APN_TIER(apn_winograd_filter)(float *to, ptrdiff_t position_step, const float *from,
                                   ptrdiff_t tap_step, ptrdiff_t count, int size)
{
    if (size == 3) {
        filters(3, to, position_step, from, tap_step, count);
    } else {
        filters(5, to, position_step, from, tap_step, count);
    }
}
