/* Scalars for tiers that broadcast straight from memory, which takes no register to hold them. */
#ifndef APN_SIMD_MEMORY_SCALARS_H
#define APN_SIMD_MEMORY_SCALARS_H

typedef const float *scalars;

APN_INLINE scalars scalars_load(const float *from)
{
    return from;
}

APN_INLINE vec vec_fma_scalar(vec a, scalars b, int index, vec c)
{
    return vec_fma(a, vec_splat(b[index]), c);
}

#endif
