/* A register tile of PIXELS by CHANNELS sums: filling it, and storing it through bias, residual
 * and activation. A GPU treats a wide vector as so many registers; a CPU, as one SIMD register. */
#include "common.cl"

#if CHANNELS == 16
typedef float16 vector;
#define load_vector(source) vload16(0, source)
#define store_vector(value, target) vstore16(value, 0, target)
#elif CHANNELS == 8
typedef float8 vector;
#define load_vector(source) vload8(0, source)
#define store_vector(value, target) vstore8(value, 0, target)
#else
typedef float4 vector;
#define load_vector load_quad
#define store_vector store_quad
#endif

/* The offset of a tile's pixel that lies outside the band. */
#define NOWHERE (-1)

/* The lanes [begin, end) of a vector, both multiples of 4. */
typedef struct lanes {
    int begin, end;
} lanes;

INLINE bool has_lane(lanes used, int lane)
{
    return lane >= used.begin && lane < used.end;
}

INLINE vector load_lanes(global const float *source, lanes used)
{
    if (CHANNELS == 4 || used.end >= CHANNELS) {
        return load_vector(source);
    }

    vector value = 0;
#if CHANNELS >= 8
    value.s0123 = load_quad(source);
#endif
#if CHANNELS == 16
    value.s4567 = load_quad(source + min(4, used.end - 4));
    value.s89ab = load_quad(source + used.end - 4);
#endif
    return value;
}

INLINE void store_lanes(vector value, global float *target, lanes used)
{
    if (CHANNELS == 4 || used.end - used.begin == CHANNELS) {
        store_vector(value, target);
        return;
    }

#if CHANNELS >= 8
    if (has_lane(used, 0)) {
        store_quad(value.s0123, target);
    }
    if (has_lane(used, 4)) {
        store_quad(value.s4567, target + 4);
    }
#endif
#if CHANNELS == 16
    if (has_lane(used, 8)) {
        store_quad(value.s89ab, target + 8);
    }
    if (has_lane(used, 12)) {
        store_quad(value.scdef, target + 12);
    }
#endif
}

/* The lanes that exist in the tile that starts at `channel`. */
INLINE lanes lanes_from(const apn_arguments *a, int channel)
{
    lanes used = {0, min(CHANNELS, a->output.pixel - channel)};
    return used;
}

INLINE void start_tile(vector *sums, global const float *bias)
{
#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        sums[p] = load_vector(bias);
    }
}

/* Adds `depth` input channels of each source pixel, from `shift` floats on. Padding lanes are never
 * read, as they may hold NaN. The filter's address is the same across a work-group, so a GPU reads
 * it into scalar registers, and the loop is little but multiply-adds. A CPU does better with one
 * channel at a time, which it broadcasts as it loads. */
INLINE void accumulate(vector *sums, global const float **sources, int shift,
                       global const vector *filter, int depth)
{
    size_t c = (size_t)shift;

#if !SERIAL
    /* A narrow tile takes two steps to a turn, to pay for advancing its addresses. */
    const int steps = CHANNELS == 4 ? 2 : 1;

#pragma unroll 1
    for (; depth >= 4 * steps; depth -= 4 * steps) {
#pragma unroll
        for (int step = 0; step < steps; step++, c += 4, filter += 4) {
#pragma unroll
            for (int p = 0; p < PIXELS; p++) {
                float4 x = vload4(0, sources[p] + c);
                sums[p] = mad(x.s0, filter[0], sums[p]);
                sums[p] = mad(x.s1, filter[1], sums[p]);
                sums[p] = mad(x.s2, filter[2], sums[p]);
                sums[p] = mad(x.s3, filter[3], sums[p]);
            }
        }
    }
#endif

#pragma unroll 1
    for (; depth > 0; depth--, c++, filter++) {
#pragma unroll
        for (int p = 0; p < PIXELS; p++) {
            sums[p] = mad(sources[p][c], filter[0], sums[p]);
        }
    }
}

/* The first input channel of a tile. Where a tile spans groups, its filter is padded with zeros. */
INLINE int first_input(const apn_arguments *a, int channel)
{
    return min(divide(channel, a->group_outputs) * a->group_inputs, a->input.channels - a->depth);
}

/* Applies a long activation to what the work-item has just stored, while that is in cache. The
 * offsets are shifted rather than indexed, so that they can stay in registers. */
INLINE void activate_stored(const apn_arguments *a, global float *output, int *offsets, lanes used)
{
#pragma unroll 1
    for (int done = 0; done < PIXELS; done++) {
#pragma unroll 1
        for (int lane = used.begin; lane < used.end && offsets[0] != NOWHERE; lane += 4) {
            global float *quad = output + offsets[0] + lane;
            store_quad(activate_long(a, load_quad(quad)), quad);
        }

#pragma unroll
        for (int p = 0; p + 1 < PIXELS; p++) {
            offsets[p] = offsets[p + 1];
        }
    }
}

INLINE void store_tile(const apn_arguments *a, vector *sums, int *offsets, int channel, lanes used,
                       global const float *constants, global float *output,
                       global const float *residual)
{
    output += a->output.offset + channel;
    residual += a->second.offset + channel;

#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        if (offsets[p] == NOWHERE) {
            continue;
        }

        vector x = sums[p];
        if (a->input_count > 1) {
            x += load_lanes(residual + offsets[p], used);
        }
        if (a->activation == APN_CL_CLAMP) {
            x = x < a->alpha ? a->alpha : x;
            x = x > a->beta ? a->beta : x;
        } else if (a->activation == APN_CL_PRELU) {
            x = x < 0 ? x * load_vector(constants + a->slopes_at + channel) : x;
        }
        store_lanes(x, output + offsets[p], used);
    }

    if (a->activation > APN_CL_PRELU) {
        activate_stored(a, output, offsets, used);
    }
}

/* Stores a tile of consecutive pixels of the band, which may run over rows and images. */
INLINE void store_run(const apn_arguments *a, vector *sums, int first, int channel,
                      global const float *constants, global float *output,
                      global const float *residual)
{
    int start = a->first_row * a->output.row;
    int gap = a->output.image - a->rows.divisor * a->output.row;
    int offsets[PIXELS];

#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        int image = divide(divide(first + p, a->columns), a->rows);
        int offset = start + (first + p) * a->output.pixel + image * gap;
        offsets[p] = first + p < a->count ? offset : NOWHERE;
    }

    store_tile(a, sums, offsets, channel, lanes_from(a, channel), constants, output, residual);
}
