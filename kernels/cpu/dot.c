/* Dot products of one vector with the rows of a matrix, which is used as the model has it. */
#include "kernels/cpu/tier.h"

enum { ROWS = 4 };

APN_INLINE void add_vector(vec *sums, const float *const *rows, const float *input, ptrdiff_t k,
                           ptrdiff_t room)
{
    vec values = vec_load_up_to(input + k, room);
    UNROLLED (row, ROWS) {
        sums[row] = vec_accumulate(sums[row], vec_load_up_to(rows[row] + k, room), values);
    }
}

/* Stores the total of each sum's lanes. Zipping leaves a part of sum i in every lane 4 n + i. */
APN_INLINE void store_totals(float *to, const vec *sums)
{
    float lanes[APN_MAX(LANES, ROWS)];
#if LANES == 1
    memcpy(lanes, sums, sizeof lanes);
#else
    vec even = vec_add(vec_zip_low(sums[0], sums[2]), vec_zip_high(sums[0], sums[2]));
    vec odd = vec_add(vec_zip_low(sums[1], sums[3]), vec_zip_high(sums[1], sums[3]));
    vec_store(lanes, vec_add(vec_zip_low(even, odd), vec_zip_high(even, odd)));
#endif
    UNROLLED (i, LANES - ROWS) {
        lanes[i % ROWS] += lanes[ROWS + i];
    }
    memcpy(to, lanes, ROWS * sizeof(float));
}

void APN_TIER(apn_dot)(float *to, const float *matrix, int count, const float *input,
                       ptrdiff_t length)
{
    /* A short vector comes first where that aligns the others. */
    ptrdiff_t lead = APN_MIN((ptrdiff_t)(-(uintptr_t)matrix / sizeof(float) % LANES), length);

    for (int first = 0; first < count; first += ROWS) {
        const float *rows[ROWS];
        vec sums[ROWS];
        UNROLLED (row, ROWS) {
            rows[row] = matrix + APN_MIN(first + row, count - 1) * length;
            sums[row] = vec_zero();
        }

        if (lead > 0) {
            add_vector(sums, rows, input, 0, lead);
        }
        ptrdiff_t k = lead;
        for (; k + LANES <= length; k += LANES) {
            add_vector(sums, rows, input, k, LANES);
        }
        if (k < length) {
            add_vector(sums, rows, input, k, length - k);
        }
        store_totals(to + first, sums);
    }
}
