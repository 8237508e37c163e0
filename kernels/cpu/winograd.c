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

/* Walks through the positions of one vector, row by row. */
typedef struct cursor {
    float *inner, *last_column;
    ptrdiff_t step; /* in bytes */
} cursor;

APN_INLINE cursor cursor_at(float *first, ptrdiff_t position_step)
{
    return (cursor){first, first + APN_LAST_COLUMN * position_step, BYTES(position_step)};
}

/* The last row and the corner follow the last column. */
APN_INLINE float *next_position(cursor *at, int y, int x)
{
    float **place = y < APN_PATCH - 1 && x < APN_PATCH - 1 ? &at->inner : &at->last_column;
    float *position = *place;
    *place = bytes_on(position, at->step);
    APN_OPAQUE(*place);
    return position;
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

    cursor at = cursor_at(to, all->position_step);
    UNROLLED (y, APN_PATCH) {
        if (y == APN_PATCH - 1 && patch->height < all->outputs) {
            return;
        }

        vec row[APN_PATCH];
        vec result[APN_PATCH];
        UNROLLED (x, APN_PATCH) {
            row[x] = columns[x][y];
        }
        transform_input(result, row);
        UNROLLED (x, APN_PATCH) {
            vec_store(next_position(&at, y, x), result[x]);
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

/* Takes one column of outputs, and stores those that the patch has. */
APN_INLINE void store_column(vec *values, int outputs, int height, const apn_patch *patch,
                             ptrdiff_t offset, ptrdiff_t channel, ptrdiff_t room, bool residual,
                             const apn_finish *finish)
{
    if (residual) {
        UNROLLED (y, outputs) {
            if (y < height) {
                values[y] = vec_add(values[y], vec_load(patch->residual[y] + offset));
            }
        }
    }
    activate_tile(values, outputs, 1, &finish->activation, channel);

    if (height == outputs && room >= LANES) {
        UNROLLED (y, outputs) {
            vec_store(patch->output[y] + offset, values[y]);
        }
        return;
    }
    UNROLLED (y, outputs) {
        if (y < height) {
            vec_store_up_to(patch->output[y] + offset, values[y], room);
        }
    }
}

APN_INLINE void output_vector(int outputs, const apn_patches *all, const apn_patch *patch,
                              ptrdiff_t channel, float *from, bool residual,
                              const apn_finish *finish)
{
    vec rows[APN_PATCH][APN_PATCH_OUTPUTS];
    cursor at = cursor_at(from, all->position_step);
    UNROLLED (y, APN_PATCH) {
        vec row[APN_PATCH];
        UNROLLED (x, APN_PATCH) {
            row[x] = vec_load(next_position(&at, y, x));
        }
        transform_output(rows[y], row, outputs);
    }

    vec bias = vec_load(finish->bias + channel);
    ptrdiff_t offset = channel;
    UNROLLED (x, outputs) {
        if (x == patch->width) {
            return;
        }

        vec column[APN_PATCH];
        vec values[APN_PATCH_OUTPUTS];
        UNROLLED (y, APN_PATCH) {
            column[y] = rows[y][x];
        }
        transform_output(values, column, outputs);
        UNROLLED (y, outputs) {
            values[y] = vec_add(values[y], bias);
        }
        store_column(values, outputs, patch->height, patch, offset, channel,
                     all->channels.end - channel, residual, finish);
        offset += all->stride;
        APN_OPAQUE(offset);
    }
}

APN_INLINE void output_patches(int outputs, const apn_patches *all, bool residual,
                               const apn_finish *finish)
{
    for (int i = 0; i < all->count; i++) {
        float *from = all->transformed + i * all->patch_step;
        for (int c = all->channels.begin; c < all->channels.end; c += LANES) {
            output_vector(outputs, all, &all->patches[i], c, from + (c - all->channels.begin),
                          residual, finish);
        }
    }
}

void APN_TIER(apn_winograd_output)(const apn_patches *patches, bool residual,
                                   const apn_finish *finish)
{
    if (patches->outputs == 4) {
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

        cursor at = cursor_at(to + i, position_step);
        UNROLLED (y, APN_PATCH) {
            vec result[APN_PATCH];
            UNROLLED (x, size) {
                taps[x] = columns[x][y];
            }
            transform_filter(result, taps, size);
            UNROLLED (x, APN_PATCH) {
                vec_store(next_position(&at, y, x), result[x]);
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
