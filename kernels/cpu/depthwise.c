/* Depthwise and narrowly grouped convolution, with one output channel in each lane. */
#include "kernels/cpu/sliding.h"

/* Outputs that are summed together: enough to hide the latency of adding. */
enum { BLOCK = 8, WIDEST = 7 };

/* Loads each input under the block once, and adds it to every output that sees it. */
APN_INLINE void add_sliding(vec *sums, int taps, int stride, bool edge, const apn_window_row *row,
                            const float *from, int start, const float *weights)
{
    vec filter[WIDEST];
    UNROLLED (tap, taps) {
        filter[tap] = vec_load(weights + tap * LANES);
    }

    APN_OPAQUE(start);
    ptrdiff_t step = row->input_stride * (ptrdiff_t)sizeof(float);
    uintptr_t address = (uintptr_t)from + start * step;
    UNROLLED (x, (BLOCK - 1) * stride + taps) {
        if (!edge || is_inside(start + x, row->x.size)) {
            vec value = vec_load((const float *)address);
            UNROLLED (tap, taps) {
                int output = output_meeting(x, tap, stride, BLOCK);
                if (output >= 0) {
                    sums[output] = vec_accumulate(sums[output], filter[tap], value);
                }
            }
        }
        address += step;
        APN_OPAQUE(address);
    }
}

/* Any filter; `lanes` is NULL or picks each lane's input. */
APN_INLINE void add_taps(vec *sums, int count, bool edge, const apn_window_row *row,
                         const apn_depthwise *filter, const float *from, int start,
                         const float *weights, const int32_t *lanes)
{
    for (int tap = 0; tap < row->x.taps; tap++) {
        int first = start + tap * row->x.dilation;
        for (int k = 0; k < (lanes ? filter->depth : 1); k++) {
            vec weight = vec_load(weights + tap * filter->tap_step + k * LANES);
            UNROLLED (i, BLOCK) {
                if (!edge || (i < count && is_inside(first + i * row->x.stride, row->x.size))) {
                    const float *pixel = from + (first + i * row->x.stride) * row->input_stride + k;
                    vec value = lanes ? vec_gather(pixel, lanes) : vec_load(pixel);
                    sums[i] = vec_accumulate(sums[i], weight, value);
                }
            }
        }
    }
}

/* Constants that select a version of the kernel. `taps` is 0 for any filter. */
typedef struct shape {
    int taps, stride;
    bool gathers;
} shape;

APN_INLINE void convolve_block(shape form, bool edge, const apn_window_row *row,
                               const apn_depthwise *filter, int x)
{
    int count = edge ? APN_MIN(BLOCK, row->x.count - x) : BLOCK;
    int start = row->x.origin + x * row->x.stride;

    for (size_t c = row->channels.begin; c < (size_t)row->channels.end; c += LANES) {
        vec sums[BLOCK];
        UNROLLED (i, BLOCK) {
            sums[i] = vec_load(filter->finish.bias + c);
        }

        for (int y = 0; y < row->rows; y++) {
            const float *weights = filter->weights + (ptrdiff_t)(c / LANES) * filter->vector_step +
                                   y * filter->row_step;
            const float *from = row->input[y * row->row_step];
            if (form.taps) {
                add_sliding(sums, form.taps, form.stride, edge, row, from + c, start, weights);
            } else if (form.gathers) {
                add_taps(sums, count, edge, row, filter, from + filter->sources[c / LANES], start,
                         weights, filter->lanes + c);
            } else {
                add_taps(sums, count, edge, row, filter, from + c, start, weights, NULL);
            }
        }
        store_block(sums, BLOCK, count, row, filter, x, c);
    }
}

APN_INLINE void convolve_row(shape form, const apn_window_row *row, const apn_depthwise *filter)
{
    for (int x = 0; x < row->x.count; x += BLOCK) {
        if (x >= row->x.inner.begin && x + BLOCK <= row->x.inner.end) {
            convolve_block(form, false, row, filter, x);
        } else {
            convolve_block(form, true, row, filter, x);
        }
    }
}

#define SLIDING(X) X(3, 1) X(3, 2) X(5, 1) X(5, 2) X(7, 1)

#define DEFINE(taps, stride)                                                                       \
    static void sliding_##taps##_##stride(const apn_window_row *row, const apn_depthwise *filter)  \
    {                                                                                              \
        convolve_row((shape){taps, stride, false}, row, filter);                                   \
    }
SLIDING(DEFINE)

static void general(const apn_window_row *row, const apn_depthwise *filter)
{
    convolve_row((shape){0, 0, false}, row, filter);
}

static void gathering(const apn_window_row *row, const apn_depthwise *filter)
{
    convolve_row((shape){0, 0, true}, row, filter);
}

#define ENTRY(taps, stride) [taps][stride] = sliding_##taps##_##stride,

void APN_TIER(apn_depthwise)(const apn_window_row *row, const apn_depthwise *filter)
{
    static apn_depthwise_kernel *const sliding[WIDEST + 1][3] = {SLIDING(ENTRY)};
    const apn_axis *x = &row->x;
    apn_depthwise_kernel *kernel = general;

    if (filter->sources) {
        kernel = gathering;
    } else if (x->dilation == 1 && filter->tap_step == LANES && x->taps <= WIDEST &&
               x->stride <= 2 && sliding[x->taps][x->stride]) {
        kernel = sliding[x->taps][x->stride];
    }
    kernel(row, filter);
}
