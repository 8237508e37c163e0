/* Depthwise and narrowly grouped convolution, with one output channel in each lane. */
#include "kernels/cpu/sliding.h"

/* Outputs that are summed together: enough to hide the latency of adding. */
enum { BLOCK = 8, WIDEST = 7 };

/* Rolling keeps only three sums in flight, which would stall Arm's in-order cores. */
#ifdef APN_TIER_neon
enum { ROLLS = false };
#else
enum { ROLLS = true };
#endif

/* Loads each input under the block once, and adds it to every output that sees it. */
APN_INLINE void add_sliding(vec *sums, int taps, int stride, bool edge, const apn_window_row *row,
                            const float *from, int start, const float *weights)
{
    vec filter[WIDEST];
    UNROLLED (tap, taps) {
        filter[tap] = vec_load(weights + tap * LANES);
    }

    ptrdiff_t step = BYTES(row->input_stride);
    APN_OPAQUE(start);
    ptrdiff_t offset = start * step;
#if defined(APN_TIER_neon) && defined(__aarch64__)
    /* An in-order core wants its loads together, and each sum's additions far apart. */
    if (!edge && stride == 1) {
        vec inputs[BLOCK - 1 + WIDEST];
        UNROLLED (x, BLOCK - 1 + taps) {
            inputs[x] = vec_load(bytes_on(from, offset + x * step));
        }
        UNROLLED (tap, taps) {
            UNROLLED (i, BLOCK) {
                __asm__ volatile("fmla %0.4s, %1.4s, %2.4s"
                                 : "+w"(sums[i])
                                 : "w"(filter[tap]), "w"(inputs[i + tap]));
            }
        }
        return;
    }
#endif
    UNROLLED (x, (BLOCK - 1) * stride + taps) {
        if (!edge || is_inside(start + x, row->x.size)) {
            vec value = vec_load(bytes_on(from, offset));
            UNROLLED (tap, taps) {
                int output = output_meeting(x, tap, stride, BLOCK);
                if (output >= 0) {
                    sums[output] = vec_accumulate(sums[output], filter[tap], value);
                }
            }
        }
        offset += step;
        APN_OPAQUE(offset);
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
typedef struct depthwise_form {
    int taps, stride;
    bool gathers;
    bool common; /* enough to repay a second copy of the code, which never checks for padding */
} depthwise_form;

APN_INLINE void convolve_block(depthwise_form form, bool edge, const apn_window_row *row,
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

APN_INLINE void convolve_row(depthwise_form form, const apn_window_row *row,
                             const apn_depthwise *filter)
{
    for (int x = 0; x < row->x.count; x += BLOCK) {
        if (form.common && x >= row->x.inner.begin && x + BLOCK <= row->x.inner.end) {
            convolve_block(form, false, row, filter, x);
        } else {
            convolve_block(form, true, row, filter, x);
        }
    }
}

/* Without vectors, sharing loads gains too little to be worth the code. */
#if LANES > 1
#define SLIDING(X) X(3, 1, !ROLLS) X(3, 2, true) X(5, 1, true) X(5, 2, false) X(7, 1, false)
#else
#define SLIDING(X) X(3, 2, false)
#endif

#define DEFINE(taps, stride, common)                                                               \
    static void sliding_##taps##_##stride(const apn_window_row *row, const apn_depthwise *filter)  \
    {                                                                                              \
        convolve_row((depthwise_form){taps, stride, false, common}, row, filter);                  \
    }
SLIDING(DEFINE)

static void general(const apn_window_row *row, const apn_depthwise *filter)
{
    convolve_row((depthwise_form){.gathers = false}, row, filter);
}

static void gathering(const apn_window_row *row, const apn_depthwise *filter)
{
    convolve_row((depthwise_form){.gathers = true}, row, filter);
}

#define ENTRY(taps, stride, common) [taps][stride] = sliding_##taps##_##stride,

static void in_blocks(const apn_window_row *row, const apn_depthwise *filter)
{
    static apn_depthwise_kernel *const sliding[WIDEST + 1][3] = {SLIDING(ENTRY)};
    const apn_window_axis *x = &row->x;
    apn_depthwise_kernel *kernel = general;

    if (filter->sources) {
        kernel = gathering;
    } else if (x->dilation == 1 && filter->tap_step == LANES && x->taps <= WIDEST &&
               x->stride <= 2 && sliding[x->taps][x->stride]) {
        kernel = sliding[x->taps][x->stride];
    }
    kernel(row, filter);
}

typedef enum ending { END_PLAIN, END_FLOOR, END_CLAMP, END_PRELU } ending;

/* The commonest filter of all, 3x3 with no stride, rolls along a row with its weights in registers:
 * each column finishes one output, continues the next and starts a third. */
typedef struct roller {
    vec weights[3][3];
    vec low, high; /* for END_PRELU, zero and the slopes */
    const float *rows[3], *bias;
    float *output;
    ptrdiff_t offset, step; /* in bytes: of the next column, and from one to the next */
    ending end;
} roller;

/* Adds a column to each of the three outputs that is not NULL. */
APN_INLINE void add_column(roller *roll, vec *finished, vec *continued, vec *started)
{
    vec *sums[3] = {started, continued, finished};
    UNROLLED (y, 3) {
        vec value = vec_load(bytes_on(roll->rows[y], roll->offset));
        UNROLLED (tap, 3) {
            if (sums[2 - tap]) {
                *sums[2 - tap] = vec_accumulate(*sums[2 - tap], roll->weights[y][2 - tap], value);
            }
        }
    }
    roll->offset += roll->step;
    APN_OPAQUE(roll->offset);
}

APN_INLINE void emit(roller *roll, vec sum)
{
    if (roll->end == END_FLOOR) {
        sum = vec_max(roll->low, sum);
    } else if (roll->end == END_CLAMP) {
        sum = vec_clamp(sum, roll->low, roll->high);
    } else if (roll->end == END_PRELU) {
        sum = scale_negative(sum, roll->high, roll->low);
    }
    vec_store(roll->output, sum);
    roll->output = bytes_on(roll->output, roll->step);
}

APN_INLINE void roll_once(roller *roll, vec *finished, vec *continued, vec *started)
{
    APN_REREAD();
    *started = vec_load(roll->bias);
    add_column(roll, finished, continued, started);
    emit(roll, *finished);
}

/* At most the first output and the last see a column of padding. */
APN_INLINE void roll_along(roller *roll, const apn_window_axis *axis, apn_span outputs)
{
    vec a = vec_load(roll->bias);
    vec b = a;
    vec c;
    int start = axis->origin + outputs.begin;
    int left = APN_MIN(outputs.end, axis->inner.end) - outputs.begin;

    roll->offset = APN_MAX(start, 0) * roll->step;
    if (start >= 0) {
        add_column(roll, NULL, NULL, &a);
    }
    add_column(roll, NULL, &a, &b);

    for (; left >= 3; left -= 3) {
        roll_once(roll, &a, &b, &c);
        roll_once(roll, &b, &c, &a);
        roll_once(roll, &c, &a, &b);
    }
    for (; left > 0; left--) {
        roll_once(roll, &a, &b, &c);
        a = b;
        b = c;
    }
    if (outputs.end > axis->inner.end) {
        emit(roll, a);
    }
}

APN_INLINE void roll_vectors(ending how, const apn_window_row *row, const apn_depthwise *filter,
                             apn_span outputs, int end)
{
    roller roll = {.step = BYTES(row->input_stride),
                   .low = vec_splat(filter->finish.activation.alpha),
                   .high = vec_splat(filter->finish.activation.beta),
                   .end = how};
    const float *weights = filter->weights + row->channels.begin / LANES * filter->vector_step;

    for (ptrdiff_t c = row->channels.begin; c < end; c += LANES, weights += filter->vector_step) {
        UNROLLED (y, 3) {
            roll.rows[y] = row->input[y * row->row_step] + c;
            UNROLLED (x, 3) {
                roll.weights[y][x] = vec_load(weights + (3 * y + x) * LANES);
            }
        }
        roll.bias = filter->finish.bias + c;
        if (how == END_PRELU) {
            roll.low = vec_zero();
            roll.high = vec_load(filter->finish.activation.slopes + c);
        }
        roll.output = row->output + outputs.begin * row->input_stride + c;
        roll_along(&roll, &row->x, outputs);
    }
}

/* Not inlined, so that its loops have all the registers. */
__attribute__((noinline)) static void rolling(const apn_window_row *row,
                                              const apn_depthwise *filter, int end)
{
    const apn_activation *activation = &filter->finish.activation;
    int stretch = stretch_of(row->input_stride, row->x.count);

    for (apn_span outputs = {0, 0}; next_stretch(&outputs, stretch, row->x.count);) {
        if (activation->kind == APN_ACTIVATION_NONE) {
            roll_vectors(END_PLAIN, row, filter, outputs, end);
        } else if (activation->kind == APN_ACTIVATION_PRELU) {
            roll_vectors(END_PRELU, row, filter, outputs, end);
        } else if (!has_ceiling(activation)) {
            roll_vectors(END_FLOOR, row, filter, outputs, end);
        } else {
            roll_vectors(END_CLAMP, row, filter, outputs, end);
        }
    }
}

static bool can_roll(const apn_window_row *row, const apn_depthwise *filter)
{
    const apn_window_axis *x = &row->x;
    return x->taps == 3 && x->stride == 1 && x->dilation == 1 && x->origin >= -1 && x->size > 1 &&
           x->origin + x->count < x->size && row->rows == 3 && filter->tap_step == LANES &&
           filter->row_step == 3 * LANES && !filter->sources && !filter->residual;
}

void APN_TIER(apn_depthwise)(const apn_window_row *row, const apn_depthwise *filter)
{
    if (!ROLLS || !can_roll(row, filter)) {
        in_blocks(row, filter);
        return;
    }

    int end = row->channels.end & -LANES;
    rolling(row, filter, end);
    if (end < row->channels.end) {
        apn_window_row rest = *row;
        rest.channels.begin = end;
        in_blocks(&rest, filter);
    }
}
