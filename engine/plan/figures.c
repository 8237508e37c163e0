/* The figures' names, ranges and first guesses. */
#include "plan/figures.h"

#include "base/numbers.h"

#include <string.h>

/* Between these no predicted time overflows. A figure that is smaller is taken as 0. */
#define SMALLEST 1e-9
#define LARGEST 1e9

typedef struct field {
    const char *name;
    size_t offset;
    double least, most;
    bool optional; /* 0 stands for unknown, and is not listed */
} field;

#define FIELD(member, least, most) {#member, offsetof(apn_figures, member), least, most, false},
#define OPTIONAL(name, member) {name, offsetof(apn_figures, member), 0, LARGEST, true},

#define CPU_RATE(family, name)                                                                     \
    {"cpu." name ".gflops", offsetof(apn_figures, cpu.gflops[APN_FLOAT32][family]), SMALLEST,      \
     LARGEST, false},                                                                              \
        OPTIONAL("cpu." name ".uint8.gflops", cpu.gflops[APN_UINT8][family])
#define NARROW_GPU_RATES(family, name)                                                             \
    OPTIONAL("gpu." name ".float16.gflops", gpu.gflops[APN_FLOAT16][family])                       \
    OPTIONAL("gpu." name ".uint8.gflops", gpu.gflops[APN_UINT8][family])
#define GPU_RATE(family, name)                                                                     \
    {"gpu." name ".gflops", offsetof(apn_figures, gpu.gflops[APN_FLOAT32][family]), 0, LARGEST,    \
     false},                                                                                       \
        NARROW_GPU_RATES(family, name)

/* clang-format off */
static const field fields[] = {
    FIELD(cpu.threads, 1, 1024)
    FIELD(cpu.cache_kb, 1, LARGEST)
    FIELD(cpu.bandwidth_gbs, 1e-6, LARGEST)
    FIELD(cpu.sync_us, 0, LARGEST)
    FIELD(cpu.slowdown, 1, LARGEST)
    APN_FAMILIES(CPU_RATE)
    CPU_RATE(APN_FAMILY_SAMPLE, "sample")
    FIELD(gpu.launch_us, 0, LARGEST)
    FIELD(gpu.wait_us, 0, LARGEST)
    FIELD(gpu.hand_off_us, 0, LARGEST)
    FIELD(gpu.hand_off_us_per_mb, 0, LARGEST)
    FIELD(gpu.shared_writes, 0, 1)
    FIELD(gpu.slowdown, 1, LARGEST)
    OPTIONAL("gpu.bandwidth_gbs", gpu.bandwidth_gbs)
    APN_FAMILIES(GPU_RATE)
    OPTIONAL("gpu.fused.gflops", gpu.gflops[APN_FLOAT32][APN_FAMILY_FUSED])
    NARROW_GPU_RATES(APN_FAMILY_FUSED, "fused")
};
/* clang-format on */

/* How much of a processor's dense rate each family usually reaches. */
static const double usual_share[APN_FAMILY_COUNT] = {
    [APN_FAMILY_GENERAL] = 1.0, [APN_FAMILY_DENSE_3X3] = 0.9,    [APN_FAMILY_POINTWISE] = 1.0,
    [APN_FAMILY_STEM] = 0.8,    [APN_FAMILY_DEPTHWISE] = 0.6,    [APN_FAMILY_CONNECTED] = 0.6,
    [APN_FAMILY_POOL] = 0.25,   [APN_FAMILY_ELEMENTWISE] = 0.15, [APN_FAMILY_NORMALIZE] = 0.3,
    [APN_FAMILY_FUSED] = 1.0,
};

/* Sampling works a pixel at a time, so wider vectors do not speed it up. */
#define SAMPLE_GFLOPS 12.0

static void set_value(apn_figures *figures, const field *entry, double value)
{
    *(double *)((char *)figures + entry->offset) = value;
}

static double value_of(const apn_figures *figures, const field *entry)
{
    return *(const double *)((const char *)figures + entry->offset);
}

static bool in_range(const field *entry, double value)
{
    return value >= entry->least && value <= entry->most;
}

apn_figures apn_figures_guess(apunn_isa isa, int threads, size_t cache_bytes)
{
    static const double dense_gflops[] = {
        [APUNN_ISA_SCALAR] = 6, [APUNN_ISA_SSE2] = 25,    [APUNN_ISA_AVX] = 45,
        [APUNN_ISA_AVX2] = 80,  [APUNN_ISA_AVX512] = 130, [APUNN_ISA_NEON] = 25,
    };

    apn_figures figures = {
        .cpu = {.threads = threads,
                .cache_kb = (double)cache_bytes / 1024,
                .bandwidth_gbs = 25,
                .sync_us = 1.5,
                .slowdown = 1},
        .gpu = {.slowdown = 1},
    };
    for (int family = 0; family < APN_COMMON_FAMILIES; family++) {
        figures.cpu.gflops[APN_FLOAT32][family] = dense_gflops[isa] * usual_share[family];
    }
    figures.cpu.gflops[APN_FLOAT32][APN_FAMILY_SAMPLE] = SAMPLE_GFLOPS;
    return figures;
}

void apn_figures_guess_gpu(apn_figures *figures)
{
    for (int family = 0; family < APN_FAMILY_COUNT; family++) {
        figures->gpu.gflops[APN_FLOAT32][family] = 30 * usual_share[family];
    }

    /* A GPU that shares the CPU's memory does some 15 operations for each byte it moves. */
    figures->gpu.bandwidth_gbs = 2;
    figures->gpu.launch_us = 5;
    figures->gpu.wait_us = 60;
}

bool apn_figures_have_gpu(const apn_figures *figures)
{
    for (int family = 0; family < APN_FAMILY_COUNT; family++) {
        if (figures->gpu.gflops[APN_FLOAT32][family] > 0) {
            return true;
        }
    }
    return false;
}

bool apn_figures_valid(const apn_figures *figures)
{
    for (size_t i = 0; i < APN_COUNT(fields); i++) {
        if (!in_range(&fields[i], value_of(figures, &fields[i]))) {
            return false;
        }
    }
    return true;
}

size_t apn_figures_list(const apn_figures *figures, apunn_figure *list, size_t capacity)
{
    bool with_gpu = apn_figures_have_gpu(figures);
    size_t count = 0;
    for (size_t i = 0; i < APN_COUNT(fields); i++) {
        bool unknown = fields[i].optional && value_of(figures, &fields[i]) == 0;
        if (unknown || (!with_gpu && fields[i].offset >= offsetof(apn_figures, gpu))) {
            continue;
        }
        if (count < capacity) {
            list[count] = (apunn_figure){fields[i].name, value_of(figures, &fields[i])};
        }
        count++;
    }
    return count;
}

apunn_status apn_figures_assign(apn_figures *figures, const apunn_figure *list, size_t count)
{
    if (count && !list) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the list of figures is NULL");
    }

    apn_figures changed = *figures;
    for (const field *entry = fields; count > 0 && entry < fields + APN_COUNT(fields); entry++) {
        if (entry->optional) {
            set_value(&changed, entry, 0);
        }
    }

    for (const apunn_figure *given = list; count > 0; given++, count--) {
        for (const field *entry = fields; entry < fields + APN_COUNT(fields); entry++) {
            if (!given->name || strcmp(given->name, entry->name) != 0) {
                continue;
            }
            if (!in_range(entry, given->value)) {
                return apn_fail(APUNN_ERROR_ARGUMENT, "the figure %s is %g, outside %g to %g",
                                entry->name, given->value, entry->least, entry->most);
            }
            set_value(&changed, entry, given->value < SMALLEST ? 0 : given->value);
        }
    }

    *figures = changed;
    return APUNN_OK;
}

bool apn_figures_equal(const apn_figures *a, const apn_figures *b)
{
    for (size_t i = 0; i < APN_COUNT(fields); i++) {
        if (value_of(a, &fields[i]) != value_of(b, &fields[i])) {
            return false;
        }
    }
    return true;
}
