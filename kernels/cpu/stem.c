/* A network's first convolution, over one to four channels. Its products are too short
 * to repay a tile's pointers, so it slides along the row, and each input serves several taps. */
#include "kernels/cpu/sliding.h"

enum { PIXEL = 4, WIDEST_PIECE = 5, MOST_INPUTS = (STEM_PIXELS - 1) * 2 + APN_STEM_SIZE };

/* A stride shares few loads between taps, and AVX-512 has the registers to share them between
 * vectors of channels instead. */
enum { STEM_VECTORS = LANES == 16 ? 2 : 1 };

/* Constants that select a version of the kernel. */
typedef struct stem_form {
    int piece; /* the taps of a row that share their loads */
    int stride;
    int vectors; /* of output channels, which share them too */
} stem_form;

APN_INLINE void add_channel(vec *sums, stem_form form, const scalars *inputs, int channel,
                            const float *weights[STEM_VECTORS][WIDEST_PIECE])
{
    vec taps[STEM_VECTORS][WIDEST_PIECE];
    UNROLLED (v, form.vectors) {
        UNROLLED (tap, form.piece) {
            taps[v][tap] = vec_load(weights[v][tap] + channel * LANES);
        }
    }

    UNROLLED (x, (STEM_PIXELS - 1) * form.stride + form.piece) {
        UNROLLED (tap, form.piece) {
            int i = output_meeting(x, tap, form.stride, STEM_PIXELS);
            UNROLLED (v, form.vectors) {
                if (i >= 0) {
                    vec *sum = &sums[v * STEM_PIXELS + i];
                    *sum = vec_accumulate_scalar(*sum, taps[v][tap], inputs[x], channel);
                }
            }
        }
    }
}

APN_INLINE void add_piece(vec *sums, stem_form form, const float *from, const apn_depthwise *filter,
                          const float *weights)
{
    scalars inputs[MOST_INPUTS];
    UNROLLED (x, (STEM_PIXELS - 1) * form.stride + form.piece) {
        bool shared = form.vectors > 1 || (form.piece > 1 && (form.stride == 1 || x % 2 == 0));
        inputs[x] = scalars_load(from + x * PIXEL, true, shared);
    }

    /* One pointer for each tap. The compiler would keep one for each channel of each. */
    const float *taps[STEM_VECTORS][WIDEST_PIECE];
    UNROLLED (v, form.vectors) {
        UNROLLED (tap, form.piece) {
            taps[v][tap] = weights + v * filter->vector_step + tap * filter->tap_step;
            APN_OPAQUE(taps[v][tap]);
        }
    }

    UNROLLED (k, PIXEL) {
        if (k == 0 || k < filter->depth) {
            add_channel(sums, form, inputs, k, taps);
        }
    }
}

/* A row of the filter, in pieces and then in single taps. */
APN_INLINE void add_row(vec *sums, stem_form form, int taps, const float *from,
                        const apn_depthwise *filter, const float *weights)
{
    for (; taps >= form.piece; taps -= form.piece) {
        add_piece(sums, form, from, filter, weights);
        from += form.piece * PIXEL;
        weights += form.piece * filter->tap_step;
    }
    for (; form.piece < WIDEST_PIECE && taps > 0; taps--) {
        add_piece(sums, (stem_form){1, form.stride, form.vectors}, from, filter, weights);
        from += PIXEL;
        weights += filter->tap_step;
    }
}

/* Copies the inputs of a block that reaches past the row, with zeros for the padding. */
static void copy_padded(float *to, const float *row, int start, int count, int size)
{
    int begin = APN_CLAMP(-start, 0, count);
    int end = APN_CLAMP(size - start, begin, count);

    memset(to, 0, BYTES(count * PIXEL));
    if (begin < end) {
        memcpy(to + begin * PIXEL, row + (start + begin) * PIXEL, BYTES((end - begin) * PIXEL));
    }
}

APN_INLINE void convolve_block(stem_form form, const apn_window_row *row,
                               const apn_depthwise *filter, int x)
{
    _Alignas(16) float padded[APN_STEM_SIZE][MOST_INPUTS * PIXEL];
    const float *inputs[APN_STEM_SIZE];
    int taps = row->x.taps;
    int stride = form.stride;
    int start = row->x.origin + x * stride;
    bool edge = x < row->x.inner.begin || x + STEM_PIXELS > row->x.inner.end;

    for (int y = 0; y < row->rows; y++) {
        const float *from = row->input[y * row->row_step];
        if (edge) {
            copy_padded(padded[y], from, start, (STEM_PIXELS - 1) * stride + taps, row->x.size);
        }
        inputs[y] = edge ? padded[y] : from + start * PIXEL;
    }

    for (size_t c = row->channels.begin; c < (size_t)row->channels.end; c += form.vectors * LANES) {
        const float *weights = filter->weights + c / LANES * filter->vector_step;
        vec sums[STEM_VECTORS * STEM_PIXELS];
        UNROLLED (i, form.vectors * STEM_PIXELS) {
            sums[i] = vec_load(filter->finish.bias + c + i / STEM_PIXELS * LANES);
        }

        for (int y = 0; y < row->rows; y++) {
            add_row(sums, form, taps, inputs[y], filter, weights + y * filter->row_step);
        }
        UNROLLED (v, form.vectors) {
            store_block(sums + v * STEM_PIXELS, STEM_PIXELS, APN_MIN(STEM_PIXELS, row->x.count),
                        row, filter, x, c + v * LANES);
        }
    }
}

/* The last block moves back to end with the row, and so repeats a few outputs. */
APN_INLINE void convolve_row(stem_form form, const apn_window_row *row, const apn_depthwise *filter)
{
    int last = APN_MAX(row->x.count - STEM_PIXELS, 0);
    for (int x = 0; x < row->x.count; x += STEM_PIXELS) {
        convolve_block(form, row, filter, APN_MIN(x, last));
    }
}

#define DEFINE(name, ...)                                                                          \
    __attribute__((noinline)) static void name(const apn_window_row *row,                          \
                                               const apn_depthwise *filter)                        \
    {                                                                                              \
        convolve_row((stem_form){__VA_ARGS__}, row, filter);                                       \
    }
DEFINE(stem_3_1, 3, 1, 1)
DEFINE(stem_3_2, 3, 2, 1)
DEFINE(stem_3_2_wide, 3, 2, STEM_VECTORS)
DEFINE(stem_5_1, 5, 1, 1)

void APN_TIER(apn_stem)(const apn_window_row *row, const apn_depthwise *filter)
{
    int vectors = APN_DIVIDE_UP(row->channels.end - row->channels.begin, LANES);

    if (row->x.stride == 1) {
        (row->x.taps == WIDEST_PIECE ? stem_5_1 : stem_3_1)(row, filter);
    } else if (STEM_VECTORS > 1 && vectors % STEM_VECTORS == 0) {
        stem_3_2_wide(row, filter);
    } else {
        stem_3_2(row, filter);
    }
}
