/* Checks every method of every tier that this CPU has against the plain version.
 *
 *     check [TIER [ROUNDS [FAMILY]]]
 *
 * TIER is "all" or one tier; ROUNDS multiplies the random cases. It prints the tier that the CPU
 * would pick and the CPU's features, then how often each tier's kernels were checked. */
#include "check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const tier_names[] = {"auto", "scalar", "sse2", "avx", "avx2", "avx512", "neon"};

enum { TIERS = APN_COUNT(tier_names), MOST_KERNELS = 64, PLAIN_CASES = 60 };

static struct {
    const char *kernel;
    int cases;
} tallies[TIERS][MOST_KERNELS];

static void tally(apunn_isa isa, const char *kernel)
{
    int i = 0;
    while (tallies[isa][i].kernel && strcmp(tallies[isa][i].kernel, kernel) != 0) {
        i++;
    }
    tallies[isa][i].kernel = kernel;
    tallies[isa][i].cases++;
}

static double *expected_output(const test_case *tested)
{
    const apn_extent *extent = &tested->geometry.output;
    apn_reference call = {.layer = &tested->layer, .geometry = &tested->geometry};
    double *values = case_memory(extent_count(extent) * sizeof *values, 0);
    memcpy(call.inputs, tested->inputs, sizeof call.inputs);

    for (int i = 0; i < (int)extent_count(extent); i++) {
        int pixel = i / extent->channels;
        int row = pixel / extent->width;
        apn_place place = {row / extent->height, row % extent->height, pixel % extent->width,
                           i % extent->channels};
        values[i] = apn_reference_output(&call, place);
    }
    return values;
}

static void describe(const test_case *tested)
{
    const apn_geometry *geometry = &tested->geometry;
    const apn_window *window = &tested->layer.window;

    for (int i = 0; i <= tested->layer.input_count; i++) {
        const apn_extent *extent =
            i < tested->layer.input_count ? &geometry->input[i] : &geometry->output;
        apn_number_format format =
            i < tested->layer.input_count ? tested->layer.input_formats[i] : tested->layer.format;
        printf("  %s %dx%dx%dx%d, scale %g, zero point %d\n",
               extent == &geometry->output ? "output" : "input", extent->images, extent->height,
               extent->width, extent->channels, format.scale, format.zero_point);
    }
    for (int axis = APN_Y; axis <= APN_X; axis++) {
        printf("  size %d, stride %d, dilation %d, pads %d and %d\n", window->size[axis],
               window->stride[axis], window->dilation[axis], geometry->pad_before[axis],
               geometry->pad_after[axis]);
    }
    printf("  %d groups, activation %d%s%s\n", tested->layer.groups, tested->layer.activation.kind,
           tested->layer.table ? ", a table" : "",
           tested->layer.byte_weights.zero_points ? ", weights with zero points" : "");
}

/* Also runs the methods that the backend would not choose at this size. */
static bool check_tier(apunn_isa isa, const test_case *tested, const double *expected)
{
    apn_cpu_layer *prepared;
    if (apn_cpu_prepare(isa, &tested->layer, &prepared) != APUNN_OK) {
        printf("%s\n", apunn_last_error());
        return false;
    }

    const char *problem = NULL;
    for (int i = 0; i < APN_MOST_METHODS && prepared->methods[i] && !problem; i++) {
        apn_choice choice;
        apn_cpu_choose_method(prepared, &tested->geometry, i, &choice);
        tally(isa, choice.kernel);

        int mark = memory_mark();
        problem = choice.operations > 0 ? check_method(tested, expected, prepared, &choice)
                                        : "it has no cost";
        release_memory(mark);
        if (problem) {
            printf("FAILED %s %s: %s\n", tier_names[isa], choice.kernel, problem);
        }
    }
    apn_cpu_release(prepared);
    return !problem;
}

static bool is_wanted(apunn_isa isa, const char *tier)
{
    return (!strcmp(tier, "all") || !strcmp(tier, tier_names[isa])) &&
           apn_cpu_resolve(&isa) == APUNN_OK;
}

/* Only layers with bytes or halves have other kernels where the CPU has a feature. */
static bool check_with_and_without_features(apunn_isa isa, const test_case *tested,
                                            const double *expected)
{
    if (tested->layer.format.element == APN_FLOAT32 &&
        tested->layer.input_formats[0].element == APN_FLOAT32) {
        return check_tier(isa, tested, expected);
    }

    apn_mask_features(0);
    bool good = check_tier(isa, tested, expected);
    apn_mask_features(~0u);
    return good && check_tier(isa, tested, expected);
}

static bool check_case(const case_family *family, int number, bool in_bytes, const char *tier)
{
    test_case tested = {0};
    seed_random((uint32_t)(number * case_family_count + (family - case_families)));
    release_memory(0);
    family->make(&tested, number);
    if (in_bytes) {
        put_in_bytes(&tested);
    }
    const double *expected = expected_output(&tested);

    for (apunn_isa isa = APUNN_ISA_SCALAR; (int)isa < TIERS; isa++) {
        if (is_wanted(isa, tier) && !check_with_and_without_features(isa, &tested, expected)) {
            printf("  case %d of %s\n", number, family->name);
            describe(&tested);
            return false;
        }
    }
    return true;
}

static bool check_plain(const char *tier, int cases)
{
    for (apunn_isa isa = APUNN_ISA_SCALAR; (int)isa < TIERS; isa++) {
        for (int number = 0; number < cases && is_wanted(isa, tier); number++) {
            seed_random((uint32_t)number);
            tally(isa, "plain loops");

            const char *problem = check_plain_loops(isa, number);
            if (problem) {
                printf("FAILED %s plain loops, case %d: %s\n", tier_names[isa], number, problem);
                return false;
            }
        }
    }
    return true;
}

/* Names the CPU's features, and says whether the best tier's kernels depend on them. */
static void print_features(apunn_isa best)
{
    static const char *const names[] = {"f16c", "avx_vnni", "avx512_vnni", "asimddp"};

    apn_mask_features(0);
    apn_kernels without = *apn_kernels_for(&best);
    unsigned features = apn_mask_features(~0u);
    const apn_kernels *with = apn_kernels_for(&best);
    bool used =
        without.to_halves != with->to_halves || without.byte_products != with->byte_products;

    printf("features: %s", used ? "used" : "unused");
    for (size_t bit = 0; bit < APN_COUNT(names); bit++) {
        printf("%s%s", features >> bit & 1 ? " " : "", features >> bit & 1 ? names[bit] : "");
    }
    printf("\n");
}

int main(int count, char **arguments)
{
    const char *tier = count > 1 ? arguments[1] : "all";
    int rounds = count > 2 ? (int)strtol(arguments[2], NULL, 10) : 1;
    int failures = 0;

    for (const case_family *family = case_families; family < case_families + case_family_count;
         family++) {
        bool good = count <= 3 || !strcmp(arguments[3], family->name);
        int floats = family->swept + rounds * family->random;
        for (int number = 0; good && number < floats + rounds * family->in_bytes; number++) {
            good = check_case(family, number, number >= floats, tier);
            failures += !good;
        }
    }

    if (count <= 3 || !strcmp(arguments[3], "loops")) {
        failures += !check_plain(tier, rounds * PLAIN_CASES);
    }

    apunn_isa best = APUNN_ISA_AUTO;
    failures += apn_cpu_resolve(&best) != APUNN_OK;
    printf("best: %s\n", tier_names[best]);
    print_features(best);

    for (int isa = 0; isa < TIERS; isa++) {
        for (int i = 0; tallies[isa][i].kernel; i++) {
            printf("%s%s%s=%d", i ? "" : tier_names[isa], i ? "; " : ": ", tallies[isa][i].kernel,
                   tallies[isa][i].cases);
        }
        printf("%s", tallies[isa][0].kernel ? "\n" : "");
    }
    return failures ? 1 : 0;
}
