/* Scalars for tiers that broadcast straight from memory, which takes no register to hold them. */
#ifndef APN_SIMD_MEMORY_SCALARS_H
#define APN_SIMD_MEMORY_SCALARS_H

typedef struct scalars {
    const float *from;
    bool aligned, shared;
} scalars;

APN_INLINE scalars scalars_load(const float *from, bool aligned, bool shared)
{
    return (scalars){from, aligned, shared};
}

APN_INLINE vec vec_accumulate_scalar(vec sum, vec a, scalars b, int index)
{
#if defined(APN_TIER_sse2)
    if (b.aligned) {
        return vec_accumulate(sum, a, splat_aligned(b.from, index));
    }
#elif defined(APN_TIER_avx512)
    if (!b.shared) {
        __asm__ volatile("vfmadd231ps %2%{1to16%}, %1, %0"
                         : "+v"(sum)
                         : "v"(a), "m"(b.from[index]));
        return sum;
    }
#endif
    return vec_accumulate(sum, a, vec_splat(b.from[index]));
}

#endif
