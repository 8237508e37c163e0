/* Scalars for tiers that broadcast straight from memory, which takes no register to hold them. */
#ifndef APN_SIMD_MEMORY_SCALARS_H
#define APN_SIMD_MEMORY_SCALARS_H

typedef const float *scalars;

APN_INLINE scalars scalars_load(const float *from)
{
    return from;
}

APN_INLINE vec vec_accumulate_scalar(vec sum, vec a, scalars b, int index)
{
    return vec_accumulate(sum, a, vec_splat(b[index]));
}

#endif
