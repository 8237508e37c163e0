/* Prints every program that the OpenCL backend may build for a GPU such as Kalindi, or with
 * "serial", for a device such as PoCL. A line holds the kernel's name, which is also that of its
 * file in kernels/opencl, and its build options. */
#include "base/numbers.h"
#include "opencl/recipe.h"

#include <stdio.h>
#include <string.h>

static apn_variant seen[256];
static size_t seen_count;

static void print_once(const apn_variant *variant)
{
    for (size_t index = 0; index < seen_count; index++) {
        if (memcmp(&seen[index], variant, sizeof *variant) == 0) {
            return;
        }
    }

    if (seen_count < APN_COUNT(seen)) {
        seen[seen_count++] = *variant;
    }
    printf("%s %s\n", apn_source_name((apn_source)variant->source),
           apn_variant_options(variant).text);
}

/* Each tile choice in turn, for every family that has so many. */
static void print_layer(int serial, const apn_layer *layer)
{
    for (int choice = 0; choice < APN_TILE_CHOICES; choice++) {
        apn_style style = {.serial = serial, .local = APN_WAVEFRONT};
        for (apn_tuned tuned = 0; tuned < APN_TUNED_COUNT; tuned++) {
            style.tiles[tuned] = apn_tile_choice(&style, tuned, choice) ? choice : 0;
        }

        apn_recipe recipe;
        bool has_kernel = apn_recipe_make(&style, layer, &recipe);
        for (int step = 0; has_kernel && step < APN_FORM_COUNT; step++) {
            if (recipe.variants[step].local) {
                print_once(&recipe.variants[step]);
            }
        }
    }
}

/* Covers each way in which a recipe tells layers apart. */
static void print_kind(int serial, apn_layer_kind kind)
{
    static const int shapes[][3] = {{3, 64, 1},   {64, 64, 1}, {64, 4, 1},
                                    {64, 64, 64}, {4, 4, 4},   {36, 36, 9}};

    for (size_t shape = 0; shape < APN_COUNT(shapes); shape++) {
        for (int size = 1; size <= 5; size += 2) {
            for (int stride = 1; stride <= 3; stride++) {
                apn_layer layer = {
                    .kind = kind,
                    .input_count = 1,
                    .input_channels = {shapes[shape][0]},
                    .channels = shapes[shape][1],
                    .groups = shapes[shape][2],
                    .window = {{size, size}, {stride, stride}, {1, 1}},
                    .whole_input = size == 5 && stride == 1,
                };
                print_layer(serial, &layer);
            }
        }
    }
}

int main(int count, char **arguments)
{
    int serial = count > 1 && strcmp(arguments[1], "serial") == 0;
    for (apn_layer_kind kind = APN_LAYER_CONV; kind <= APN_LAYER_SOFTMAX; kind++) {
        print_kind(serial, kind);
    }
    return 0;
}
