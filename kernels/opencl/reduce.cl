/* Summing or maximising across a work-group. */
#include "tile.cl"

INLINE vector combine(vector left, vector right, bool largest)
{
    return largest ? LARGER(left, right) : left + right;
}

/* Only the first work-item gets the result. `shared` holds LOCAL vectors. Groups past the band's
 * end call this too, as PoCL miscompiles a barrier that follows a return. */
INLINE vector reduce_group(vector value, local vector *shared, bool largest)
{
#if LOCAL > 1
    int item = (int)get_local_id(0);

    for (int count = LOCAL / 2; count > 0; count /= 2) {
        if (item >= count && item < 2 * count) {
            shared[item] = value;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < count) {
            value = combine(value, shared[item + count], largest);
        }
    }
#endif
    return value;
}
