/* A register tile of PIXELS by CHANNELS sums: filling it, and storing it through residual and
 * activation. */
#include "activation.cl"

/* The number of a tile's pixel that lies outside the band. */
#define NOWHERE (-1)

/* The lanes that exist in the tile that starts at `channel`. */
INLINE lanes lanes_from(const apn_arguments *a, int channel)
{
    lanes used = {0, min(CHANNELS, lanes_of(a->output) - channel)};
    return used;
}

INLINE void start_tile(vector *sums, WEIGHTS float *bias)
{
#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        sums[p] = load_constants(bias);
    }
}

INLINE vector add_quad(vector sum, float4 x, WEIGHTS vector *filter)
{
    sum = mad(x.s0, filter[0], sum);
    sum = mad(x.s1, filter[1], sum);
    sum = mad(x.s2, filter[2], sum);
    return mad(x.s3, filter[3], sum);
}

/* For a CPU: widens 16 bytes of each pixel at once, into memory from which it can broadcast. */
INLINE void add_sixteen_bytes(apn_cl_format format, vector *sums, global const float **sources,
                              size_t first, WEIGHTS vector *filter, global const float *zeros)
{
    float numbers[PIXELS][16];

#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        float16 levels = convert_float16(vload16(0, (global const uchar *)sources[p] + first));
        float scale = zeros && sources[p] == zeros ? 0.0f : format.scale;
        vstore16((levels - format.zero_point) * scale, 0, numbers[p]);
    }

#pragma unroll 1
    for (int c = 0; c < 16; c++) {
#pragma unroll
        for (int p = 0; p < PIXELS; p++) {
            sums[p] = mad(numbers[p][c], filter[c], sums[p]);
        }
    }
}

/* The filter's address is the same across a work-group, so a GPU reads it into scalar registers,
 * and the loop is little but multiply-adds. A CPU does better with one float at a time, which it
 * broadcasts as it loads. Padding lanes are never read, as they may hold NaN. */
INLINE void accumulate_as(int element, const apn_arguments *a, vector *sums,
                          global const float **sources, int shift, int first,
                          WEIGHTS vector *filter, global const float *zeros)
{
    size_t c = ((size_t)shift << element) + (size_t)first;
    int depth = a->depth;
    bool by_quads = element == APN_CL_FLOAT32 ? !SERIAL : first % 4 == 0;

#if SERIAL
    for (; element == APN_CL_UINT8 && depth >= 16; depth -= 16, c += 16, filter += 16) {
        add_sixteen_bytes(a->input.format, sums, sources, c, filter, zeros);
    }
#endif

    /* The 3x4 tile takes two steps to a turn, to pay for advancing its addresses. */
    const int steps = PIXELS * CHANNELS == 12 ? 2 : 1;
    int quad_depth = by_quads ? depth & -(4 * steps) : 0;

#pragma unroll 1
    for (size_t end = c + quad_depth; c != end;) {
#pragma unroll
        for (int step = 0; step < steps; step++, c += 4, filter += 4) {
#pragma unroll
            for (int p = 0; p < PIXELS; p++) {
                float4 x = element == APN_CL_FLOAT32
                               ? vload4(0, sources[p] + c)
                               : load_quad_as(element, a->input.format, sources[p], c,
                                              zeros && sources[p] == zeros);
                sums[p] = add_quad(sums[p], x, filter);
            }
        }
    }

#pragma unroll 1
    for (size_t end = c + (depth - quad_depth); c != end; c++, filter++) {
#pragma unroll
        for (int p = 0; p < PIXELS; p++) {
            float x =
                load_one_as(element, a->input.format, sources[p], c, zeros && sources[p] == zeros);
            sums[p] = mad(x, *filter, sums[p]);
        }
    }
}

/* Adds a->depth input channels, from `first` on, of the pixels that lie `shift` words after the
 * sources. A source may be `zeros`, which is null where there is no padding. */
INLINE void accumulate(const apn_arguments *a, vector *sums, global const float **sources,
                       int shift, int first, WEIGHTS vector *filter, global const float *zeros){
    WITH_ELEMENT(element_of(a->input),
                 accumulate_as(element, a, sums, sources, shift, first, filter, zeros))}

/* The first input channel of a tile. Where a tile spans groups, its filter is padded with zeros. */
INLINE int first_input(const apn_arguments *a, int channel)
{
    return min(divide(channel, a->group_outputs) * a->group_inputs, a->input.channels - a->depth);
}

/* `pixels` holds the tile's pixel numbers. */
INLINE void store_tile(const apn_arguments *a, vector *sums, const int *pixels, int channel,
                       lanes used, WEIGHTS float *constants, global float *output,
                       global const float *residual)
{
    if (a->input_count > 1) {
#pragma unroll
        for (int p = 0; p < PIXELS; p++) {
            if (pixels[p] != NOWHERE) {
                global const float *pixel =
                    residual + a->second.offset + pixels[p] * a->second.pixel;
                sums[p] += load_lanes_as(element_of(a->second), a->second, pixel, channel, used.end,
                                         false);
            }
        }
    }

    finish(a->activation, a->rounding, sums, constants, a->constants, channel);

#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        if (pixels[p] != NOWHERE) {
            global float *pixel = output + a->output.offset + pixels[p] * a->output.pixel;
            store_lanes(sums[p], a->output, pixel, channel, used);
        }
    }
}

/* The number in the whole output of the band's pixel `index`. */
INLINE int pixel_in_output(const apn_arguments *a, int index)
{
    int image = divide(divide(index, a->columns), a->rows);
    int skipped_rows = a->first_row + image * (a->output.height - a->rows.divisor);
    return index + skipped_rows * a->output.width;
}

/* Stores a tile of consecutive pixels of the band, which may run over rows and images. */
INLINE void store_run(const apn_arguments *a, vector *sums, int first, int channel,
                      WEIGHTS float *constants, global float *output, global const float *residual)
{
    int pixels[PIXELS];

#pragma unroll
    for (int p = 0; p < PIXELS; p++) {
        pixels[p] = first + p < a->count ? pixel_in_output(a, first + p) : NOWHERE;
    }

    store_tile(a, sums, pixels, channel, lanes_from(a, channel), constants, output, residual);
}
