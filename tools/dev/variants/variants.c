/* Lists the OpenCL backend's programs. A line holds a kernel's name, which is also that of its file
 * in kernels/opencl, and its build options.
 *
 *     variants [STYLE]                   all that a device with Kalindi's limits may build
 *     variants STYLE default [narrow]    those that an untuned engine takes, at full or half
 * precision
 *
 * STYLE is "serial" for a device such as PoCL, "intel" for Intel's GPUs, or any other word for any
 * other GPU. The defaults depend on what the compiler reports, which standard input gives as lines
 * of "LARGEST_GROUP LANES SPILLED_BYTES KERNEL OPTIONS". A program without a line is taken to fit.
 */
#include "base/numbers.h"
#include "opencl/recipe.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct program_line {
    char text[256];
    apn_footprint footprint;
} program_line;

typedef struct program_list {
    program_line lines[512];
    size_t count;
} program_list;

static program_list reported, printed;

static program_line line_of(const apn_variant *variant)
{
    program_line line = {.footprint = {.largest_group = SIZE_MAX, .lanes = SIZE_MAX}};
    snprintf(line.text, sizeof line.text, "%s %s\n", apn_variant_signature(variant)->name,
             apn_variant_options(variant).text);
    return line;
}

static const program_line *find(const program_list *list, const program_line *line)
{
    for (size_t index = 0; index < list->count; index++) {
        if (strcmp(list->lines[index].text, line->text) == 0) {
            return &list->lines[index];
        }
    }
    return NULL;
}

static void add(program_list *list, const program_line *line)
{
    if (list->count == APN_COUNT(list->lines)) {
        fputs("variants: too many programs\n", stderr);
        exit(1);
    }
    list->lines[list->count++] = *line;
}

static void read_reports(void)
{
    program_line line;
    char text[sizeof line.text];
    while (fgets(text, sizeof text, stdin)) {
        char *rest = text;
        line.footprint.largest_group = strtoul(rest, &rest, 10);
        line.footprint.lanes = strtoul(rest, &rest, 10);
        line.footprint.spilled_bytes = strtoul(rest, &rest, 10);

        rest += strspn(rest, " ");
        snprintf(line.text, sizeof line.text, "%.*s\n", (int)strcspn(rest, "\n"), rest);
        add(&reported, &line);
    }
}

static apunn_status examine(void *user, const apn_variant *variant, apn_footprint *footprint)
{
    (void)user;
    program_line line = line_of(variant);
    const program_line *report = find(&reported, &line);
    *footprint = (report ? report : &line)->footprint;
    return APUNN_OK;
}

static void print_sequence(apn_style style, const apn_sequence *sequence)
{
    const apn_examiner examiner = {.examine = examine};
    apn_recipe recipe;
    apn_fit fit;
    apn_recipe_fit(&examiner, sequence, &style, &recipe, &fit);

    for (apn_form form = 0; fit != APN_FIT_NONE && form < APN_FORM_COUNT; form++) {
        program_line line = line_of(&recipe.variants[form]);
        if (recipe.variants[form].local && !find(&printed, &line)) {
            add(&printed, &line);
            fputs(line.text, stdout);
        }
    }
}

static apn_layer layer_of(apn_layer_kind kind, const int *shape, int size, int stride)
{
    return (apn_layer){
        .kind = kind,
        .input_count = 1,
        .input_channels = {shape[0]},
        .channels = shape[1],
        .groups = shape[2],
        .window = {{size, size}, {stride, stride}, {1, 1}},
        .whole_input = size == 5 && stride == 1,
    };
}

/* Covers each way in which a recipe tells layers and sequences apart. A conversion's program is
 * that of any other elementwise layer at half precision. */
static void print_style(apn_style style)
{
    static const int shapes[][3] = {{64, 64, 1}, {64, 64, 64}, {3, 64, 1}, {3, 4, 1},
                                    {64, 4, 1},  {4, 4, 4},    {36, 36, 9}};

    for (apn_layer_kind kind = APN_LAYER_CONV; kind <= APN_LAYER_NORM; kind++) {
        for (size_t shape = 0; shape < APN_COUNT(shapes); shape++) {
            for (int window = 0; window < 9; window++) {
                apn_layer layer = layer_of(kind, shapes[shape], 1 + window / 3 * 2, 1 + window % 3);
                const apn_sequence alone = apn_lone_layer(&layer, NULL);
                print_sequence(style, &alone);
            }
        }
    }

    const apn_layer pointwise = layer_of(APN_LAYER_CONV, shapes[0], 1, 1);
    const apn_layer depthwise = layer_of(APN_LAYER_CONV, shapes[1], 3, 1);
    const apn_layer pooling = layer_of(APN_LAYER_POOL, shapes[0], 2, 2);
    print_sequence(style, &(apn_sequence){.count = 2, .layers = {&pointwise, &depthwise}});
    print_sequence(style,
                   &(apn_sequence){.count = 3, .layers = {&pointwise, &depthwise, &pooling}});
    print_sequence(style, &(apn_sequence){.count = 2, .layers = {&depthwise, &pointwise}});
}

static void print_all(apn_style style)
{
    for (int choice = 0; choice < APN_TILE_CHOICES; choice++) {
        for (apn_tuned tuned = 0; tuned < APN_TUNED_COUNT; tuned++) {
            style.tiles[tuned] = apn_tile_choice(&style, tuned, choice) ? choice : 0;
        }

        for (int flags = 0; flags < 4; flags++) {
            apn_style varied = style;
            varied.half = flags & 1;
            varied.constant_bytes = flags & 2 ? 0 : style.constant_bytes;
            print_style(varied);
        }
    }
}

int main(int count, char **arguments)
{
    const char *name = count > 1 ? arguments[1] : "";
    apn_style style = apn_usual_style();
    if (strcmp(name, "serial") == 0) {
        style = apn_style_within(true, APN_WAVEFRONT, UINT64_MAX, 0);
    }
    if (count <= 2) {
        print_all(style);
        return 0;
    }

    style.least_lanes = strcmp(name, "intel") == 0 ? APN_INTEL_LANES : 0;
    style.half = count > 3;
    read_reports();
    apn_style_fit(&(apn_examiner){.examine = examine, .main_only = true}, &style);
    print_style(style);
    return 0;
}
