/* The tiers that this build has, worst first, as X(suffix, apunn_isa value). */
#ifndef APN_TIERS_H
#define APN_TIERS_H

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
