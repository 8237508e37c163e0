/* The tiers that a build can have, and the features that a processor may have beside its tier. */
#ifndef APN_TIERS_H
#define APN_TIERS_H

/* A feature is a few instructions that improve a few kernels, so it takes no tier of its own. Its
 * bit says nothing about registers: only a tier that has them may use it. */
#define APN_FEATURE_F16C 1u
#define APN_FEATURE_AVX_VNNI 2u
#define APN_FEATURE_AVX512_VNNI 4u
#define APN_FEATURE_SDOT 8u
#define APN_FEATURE_VBMI 16u

/* rules.mk sets this for a tier whose dot products of bytes the compiler knows. */
#ifndef APN_DOT_BUILT
#define APN_DOT_BUILT 0
#endif

/* The tier that the compiler's default flags allow, which needs no test at run time. */
#if defined(__SSE2__)
#define APN_BASELINE_ISA APUNN_ISA_SSE2
#elif defined(__ARM_NEON)
#define APN_BASELINE_ISA APUNN_ISA_NEON
#else
#define APN_BASELINE_ISA APUNN_ISA_SCALAR
#endif

/* Worst first, as X(suffix, apunn_isa value). */
#if defined(__x86_64__) || defined(__i386__)
#define APN_TIERS(X)                                                                               \
    X(scalar, APUNN_ISA_SCALAR)                                                                    \
    X(sse2, APUNN_ISA_SSE2)                                                                        \
    X(avx, APUNN_ISA_AVX)                                                                          \
    X(avx2, APUNN_ISA_AVX2)                                                                        \
    X(avx512, APUNN_ISA_AVX512)
#elif defined(__aarch64__) || defined(__arm__)
#define APN_TIERS(X) X(scalar, APUNN_ISA_SCALAR) X(neon, APUNN_ISA_NEON)
#else
#define APN_TIERS(X) X(scalar, APUNN_ISA_SCALAR)
#endif

#endif
