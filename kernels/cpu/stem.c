/* A network's first convolution, over one to four channels. Its products are too short
 * to repay a tile's pointers, so it slides along the row, and each input serves several taps. */
#include "kernels/cpu/sliding.h"

enum { PIXEL = 4, MOST_INPUTS = (STEM_PIXELS - 1) * 2 + APN_STEM_SIZE };

APN_INLINE void add_channel(vec *sums, int taps, int stride, const scalars *inputs, int channel,
                            const float *weights, ptrdiff_t tap_step)
{
    vec filter[APN_STEM_SIZE];
    UNROLLED (tap, taps) {
        filter[tap] = vec_load(weights + tap * tap_step);
    }

    UNROLLED (x, (STEM_PIXELS - 1) * stride + taps) {
        UNROLLED (tap, taps) {
            int i = output_meeting(x, tap, stride, STEM_PIXELS);
            if (i >= 0) {
                sums[i] = vec_accumulate_scalar(sums[i], filter[tap], inputs[x], channel);
            }
        }
    }
}

APN_INLINE void add_row(vec *sums, int taps, int stride, const float *from, int depth,
                        const float *weights)
{
    scalars inputs[MOST_INPUTS];
    int count = (STEM_PIXELS - 1) * stride + taps;
    UNROLLED (x, count) {
        inputs[x] = scalars_load(from + x * PIXEL, true, stride == 1 || x % 2 == 0);
    }

    UNROLLED (k, PIXEL) {
        if (k == 0 || k < depth) {
            add_channel(sums, taps, stride, inputs, k, weights + k * LANES, depth * LANES);
        }
    }
}

/* Copies the inputs of a block that reaches past the row, with zeros for the padding. */
static void copy_padded(float *to, const float *row, int start, int count, int size)
{
    for (int x = 0; x < count; x++) {
        bool inside = is_inside(start + x, size);
        quad_store(to + x * PIXEL, inside ? quad_load(row + (start + x) * PIXEL) : quad_splat(0));
    }
}

APN_INLINE void convolve_block(int taps, int stride, const apn_window_row *row,
                               const apn_depthwise *filter, int x)
{
    _Alignas(16) float padded[APN_STEM_SIZE][MOST_INPUTS * PIXEL];
    const float *inputs[APN_STEM_SIZE];
    int start = row->x.origin + x * stride;
    bool edge = x < row->x.inner.begin || x + STEM_PIXELS > row->x.inner.end;

    for (int y = 0; y < row->rows; y++) {
        const float *from = row->input[y * row->row_step];
        if (edge) {
            copy_padded(padded[y], from, start, (STEM_PIXELS - 1) * stride + taps, row->x.size);
        }
        inputs[y] = edge ? padded[y] : from + start * PIXEL;
    }

    for (size_t c = row->channels.begin; c < (size_t)row->channels.end; c += LANES) {
        const float *weights = filter->weights + c / LANES * filter->vector_step;
        vec sums[STEM_PIXELS];
        UNROLLED (i, STEM_PIXELS) {
            sums[i] = vec_load(filter->finish.bias + c);
        }

        for (int y = 0; y < row->rows; y++) {
            add_row(sums, taps, stride, inputs[y], filter->depth, weights + y * filter->row_step);
        }
        store_block(sums, STEM_PIXELS, APN_MIN(STEM_PIXELS, row->x.count), row, filter, x, c);
    }
}

/* The last block moves back to end with the row, and so repeats a few outputs. */
APN_INLINE void convolve_row(int taps, int stride, const apn_window_row *row,
                             const apn_depthwise *filter)
{
    int last = APN_MAX(row->x.count - STEM_PIXELS, 0);
    for (int x = 0; x < row->x.count; x += STEM_PIXELS) {
        convolve_block(taps, stride, row, filter, APN_MIN(x, last));
    }
}

#define DEFINE(taps, stride)                                                                       \
    static void stem_##taps##_##stride(const apn_window_row *row, const apn_depthwise *filter)     \
    {                                                                                              \
        convolve_row(taps, stride, row, filter);                                                   \
    }
APN_STEMS(DEFINE)

#define ENTRY(taps, stride) [taps][stride] = stem_##taps##_##stride,

void APN_TIER(apn_stem)(const apn_window_row *row, const apn_depthwise *filter)
{
    static apn_depthwise_kernel *const stems[APN_STEM_SIZE + 1][3] = {APN_STEMS(ENTRY)};
    stems[row->x.taps][row->x.stride](row, filter);
}
