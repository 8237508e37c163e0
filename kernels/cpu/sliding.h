/* What the kernels share that slide a filter along a block of outputs in one row. */
#ifndef APN_SLIDING_H
#define APN_SLIDING_H

#include "kernels/cpu/tier.h"

APN_INLINE bool is_inside(int x, int size)
{
    return (unsigned)x < (unsigned)size;
}

/* Kernels that take one vector of channels at a time along a row go by stretches of it, so that
 * the rest of each cache line is still at hand for the next vector. `floats` are read per output.
 */
APN_INLINE int stretch_of(ptrdiff_t floats, int count)
{
    enum { STRETCH_FLOATS = 1024, LEAST = 21 };
    bool whole_lines = LANES == 16 && floats % LANES == 0;
    return whole_lines || count < 2 * LEAST ? count : APN_MAX(STRETCH_FLOATS / (int)floats, LEAST);
}

APN_INLINE bool next_stretch(apn_span *outputs, int stretch, int count)
{
    outputs->begin = outputs->end;
    outputs->end =
        count - outputs->begin - stretch < stretch / 2 ? count : outputs->begin + stretch;
    return outputs->begin < count;
}

/* Which output of a block meets input `x` at `tap`; negative if none does. */
APN_INLINE int output_meeting(int x, int tap, int stride, int block)
{
    bool meets = x >= tap && (x - tap) % stride == 0 && (x - tap) / stride < block;
    return meets ? (x - tap) / stride : -1;
}

/* Finishes one vector of channels, and stores the first `count` outputs from column `x` on. */
APN_INLINE void store_block(vec *sums, int block, int count, const apn_window_row *row,
                            const apn_depthwise *filter, int x, ptrdiff_t channel)
{
    ptrdiff_t stride = row->output_stride;
    APN_OPAQUE(stride);
    ptrdiff_t offset = x * stride + channel;

    if (filter->residual) {
        const float *from = filter->residual + offset;
        UNROLLED (i, block) {
            if (i < count) {
                sums[i] = vec_add(sums[i], vec_load(from));
                from += stride;
                APN_OPAQUE(from);
            }
        }
    }
    activate_tile(sums, block, 1, &filter->finish.activation, channel);

    float *to = row->output + offset;
    ptrdiff_t room = row->channels.end - channel;
    if (count == block && room >= LANES) {
        UNROLLED (i, block) {
            vec_store(to, sums[i]);
            to += stride;
            APN_OPAQUE(to);
        }
        return;
    }

    int lanes = (int)APN_MIN(room, LANES);
    UNROLLED (i, block) {
        if (i < count) {
            vec_store_part(to, sums[i], lanes);
            to += stride;
            APN_OPAQUE(to);
        }
    }
}

#endif
