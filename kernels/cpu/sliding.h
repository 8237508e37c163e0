/* What the kernels share that slide a filter along a block of outputs in one row. */
#ifndef APN_SLIDING_H
#define APN_SLIDING_H

#include "kernels/cpu/tier.h"

APN_INLINE bool is_inside(int x, int size)
{
    return (unsigned)x < (unsigned)size;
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
