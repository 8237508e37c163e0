/* Finds what this processor can do, and keeps the table of kernels of each tier that it can run.
 * Unlike the other files here, it is compiled once, with the compiler's default flags. */
#include "base/numbers.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/plain.h"

#include <assert.h>
#include <pthread.h>

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>

static bool is_supported(apunn_isa isa)
{
    /* These also check that the system saves the wider registers. */
    __builtin_cpu_init();
    switch (isa) {
    case APUNN_ISA_SSE2:
        return __builtin_cpu_supports("sse2");
    case APUNN_ISA_AVX:
        return __builtin_cpu_supports("avx");
    case APUNN_ISA_AVX2:
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    case APUNN_ISA_AVX512:
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
    default:
        return true;
    }
}

/* Older compilers' __builtin_cpu_supports knows none of these. */
static unsigned detect_features(void)
{
    unsigned features = 0;
    unsigned eax, ebx, ecx, edx;
    if (__get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx >> 29 & 1)) {
        features |= APN_FEATURE_F16C;
    }
    if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) {
        return features;
    }

    if (ecx >> 1 & 1) {
        features |= APN_FEATURE_VBMI;
    }
    if (ecx >> 11 & 1) {
        features |= APN_FEATURE_AVX512_VNNI;
#ifdef APN_LONG_VNNI /* see simd/integers_x86.h */
        features |= APN_FEATURE_AVX_VNNI;
#endif
    }
    if (eax >= 1 && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax >> 4 & 1)) {
        features |= APN_FEATURE_AVX_VNNI;
    }
    return features;
}

#else
#include <sys/auxv.h>

static bool is_supported(apunn_isa isa)
{
#ifdef __arm__
    enum { HAS_NEON = 1 << 12 };
    return isa != APUNN_ISA_NEON || (getauxval(AT_HWCAP) & HAS_NEON);
#else
    (void)isa;
    return true;
#endif
}

static unsigned detect_features(void)
{
#ifdef __aarch64__
    enum { HAS_DOT_PRODUCT = 1 << 20 };
    return getauxval(AT_HWCAP) & HAS_DOT_PRODUCT ? APN_FEATURE_SDOT : 0;
#else
    return 0;
#endif
}

#endif

/* rules.mk leaves out those that TIERS does not name. */
#ifndef APN_BUILT_TIERS
#define APN_BUILT_TIERS APN_TIERS
#endif

#define TIER(suffix, isa) {isa, apn_fill_##suffix, &apn_plain_##suffix},
static const struct {
    apunn_isa isa;
    apn_table_filler *fill;
    const apn_plain_kernels *plain;
} tiers[] = {APN_BUILT_TIERS(TIER)};

static unsigned detected;
static apn_kernels tables[APN_COUNT(tiers)]; /* `lanes` stays 0 where the tier cannot run */

static void fill_tables(unsigned features)
{
    for (size_t i = 0; i < APN_COUNT(tiers); i++) {
        if (is_supported(tiers[i].isa)) {
            tiers[i].fill(&tables[i], features);
        }
    }
}

static void detect(void)
{
    detected = detect_features();
    fill_tables(detected);
}

static void detect_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, detect);
}

const apn_kernels *apn_kernels_for(apunn_isa *isa)
{
    detect_once();
    for (size_t i = APN_COUNT(tiers); i-- > 0;) {
        if ((*isa == APUNN_ISA_AUTO || *isa == tiers[i].isa) && tables[i].lanes) {
            *isa = tiers[i].isa;
            return &tables[i];
        }
    }
    return NULL;
}

#define NAME(suffix, isa) " " #suffix
const char *apn_built_tiers(void)
{
    return &(APN_BUILT_TIERS(NAME))[1];
}

unsigned apn_mask_features(unsigned mask)
{
    detect_once();
    fill_tables(detected & mask);
    return detected & mask;
}

const apn_plain_kernels *apn_plain_kernels_for(apunn_isa isa)
{
    /* A build without the baseline takes its lowest tier. */
    size_t i = APN_COUNT(tiers) - 1;
    while (i > 0 && tiers[i].isa != (isa == APUNN_ISA_AUTO ? APN_BASELINE_ISA : isa)) {
        i--;
    }
    assert(isa == APUNN_ISA_AUTO || tiers[i].isa == isa);
    return tiers[i].plain;
}
