/* Turns a band into a launch's arguments and grid. */
#include "opencl/recipe.h"

#include "base/numbers.h"

#include <assert.h>

_Static_assert(APN_COUNT(((apn_arguments *)0)->gathered) == APN_LAYER_INPUTS,
               "a gather has room for every input");

/* An axis of length 1 gets no stride where the output is longer, which broadcasts it. */
static apn_cl_tensor tensor_of(const apn_extent *extent, const apn_extent *output,
                               const apn_gpu_tensor *tensor, int first_image)
{
    const apn_number_format *format = &tensor->format;
    apn_cl_tensor described = {
        .pixel = (int)(apn_pixel_bytes(format->element, extent->channels) / sizeof(float)),
        .height = extent->height,
        .width = extent->width,
        .channels = extent->channels,
        .format = apn_cl_format_for(*format),
    };
    described.row = described.pixel * extent->width;
    described.image = described.row * extent->height;

    if (output) {
        described.pixel = extent->width < output->width ? 0 : described.pixel;
        described.row = extent->height < output->height ? 0 : described.row;
        described.image = extent->images < output->images ? 0 : described.image;
    }

    described.offset =
        (unsigned)(tensor->offset / sizeof(float)) + (unsigned)(first_image * described.image);
    return described;
}

const apn_gpu_tensor *apn_recipe_input(const apn_recipe *recipe, const apn_gpu_band *band,
                                       int input)
{
    bool real = input < recipe->arguments.input_count && !(recipe->clblast && input == 0);
    return real ? &band->input[recipe->swapped ? 1 - input : input] : &band->output;
}

static void describe_tensors(const apn_recipe *recipe, const apn_variant *variant,
                             const apn_sequence *sequence, const apn_gpu_band *band,
                             apn_arguments *arguments)
{
    const apn_geometry *first = sequence->geometries[recipe->first];
    const apn_geometry *last = sequence->geometries[recipe->last];
    const apn_extent *broadcast = variant->source == APN_SOURCE_ELEMENTWISE ? &last->output : NULL;
    int image = band->images.begin;

    arguments->output = tensor_of(&last->output, NULL, &band->output, image);
    arguments->input = tensor_of(recipe->clblast ? &last->output : &first->input[0], broadcast,
                                 apn_recipe_input(recipe, band, 0), image);
    if (arguments->input_count > 1) {
        arguments->second =
            tensor_of(&last->input[1], broadcast, apn_recipe_input(recipe, band, 1), image);
    }
    assert(variant->narrow ||
           !(arguments->output.format.element | arguments->second.format.element));
    assert(variant->narrow || variant->stem || !arguments->input.format.element);

    for (int input = 0; variant->source == APN_SOURCE_CHANNELS && input < arguments->input_count;
         input++) {
        apn_cl_tensor tensor = tensor_of(&first->input[input], NULL, &band->input[input], image);
        assert(variant->narrow || !tensor.format.element);
        arguments->gathered[input] = (apn_cl_gathered){tensor.offset, tensor.pixel, tensor.format};
    }
}

static apn_cl_pair pair_of(const int *values)
{
    return (apn_cl_pair){values[APN_Y], values[APN_X]};
}

static apn_cl_long long_of(int64_t value)
{
    return (apn_cl_long){(unsigned)value, (int)(value >> 32)};
}

/* Whether the table only repeats each pixel `times`, as it nearly always does. */
static bool only_repeats(const int32_t *pixels, int length, int times)
{
    for (int pixel = 0, index = 0; index < length; pixel++) {
        for (int end = APN_MIN(index + times, length); index < end; index++) {
            if (pixels[index] != pixel) {
                return false;
            }
        }
    }
    return true;
}

/* Gives the mode that this axis needs. */
static int describe_sampling(const apn_sampling *sampling, int input, int output,
                             apn_cl_sampling *described)
{
    if (!sampling->pixels) {
        described->step = long_of(sampling->step);
        described->start = long_of(sampling->start);
        described->divisor = long_of(sampling->divisor);
        return APN_CL_LINEAR;
    }

    int times = APN_DIVIDE_UP(output, input);
    described->repeats = apn_divider_for(times);
    return only_repeats(sampling->pixels, output, times) ? APN_CL_REPEAT : APN_CL_TABLE;
}

static void describe_windows(const apn_recipe *recipe, const apn_variant *variant,
                             const apn_sequence *sequence, apn_arguments *arguments)
{
    int windowed = recipe->first + (variant->source == APN_SOURCE_POINTWISE_DEPTHWISE);
    const apn_geometry *geometry = sequence->geometries[windowed];
    arguments->window.pad = pair_of(geometry->pad_before);
    arguments->pad_after = pair_of(geometry->pad_after);

    if (variant->pooled) {
        arguments->unpooled = (apn_cl_pair){geometry->output.height, geometry->output.width};
        arguments->pooling.pad = pair_of(sequence->geometries[recipe->last]->pad_before);
    }
    if (variant->source == APN_SOURCE_RESIZE) {
        int down = describe_sampling(&geometry->sampling[APN_Y], geometry->input[0].height,
                                     geometry->output.height, &arguments->sampling_y);
        int across = describe_sampling(&geometry->sampling[APN_X], geometry->input[0].width,
                                       geometry->output.width, &arguments->sampling_x);
        arguments->mode = down == across ? down : APN_CL_TABLE;
    }
}

/* Tiles of channels vary faster than tiles of pixels, so that groups which run together share their
 * input in cache. */
static void fold_grid(size_t groups, size_t tiles, size_t local, apn_grid *grid)
{
    size_t folds = APN_DIVIDE_UP(groups, APN_GRID_LIMIT);
    *grid = (apn_grid){{folds * local, tiles, APN_DIVIDE_UP(groups, folds)}, {local, 1, 1}};
}

void apn_recipe_launch(const apn_recipe *recipe, apn_form form, const apn_sequence *sequence,
                       const apn_gpu_band *band, apn_arguments *arguments, apn_grid *grid)
{
    const apn_variant *variant = &recipe->variants[form];
    const apn_extent *output = &sequence->geometries[recipe->last]->output;
    int rows = band->rows.end - band->rows.begin;
    int columns = output->width;
    int tiles = APN_DIVIDE_UP(output->channels, variant->channels);
    int parts = 1;
    int group_places = variant->local * variant->pixels;

    assert(variant->local && rows > 0 && band->rows.end <= output->height);
    *arguments = recipe->arguments;
    describe_tensors(recipe, variant, sequence, band, arguments);
    describe_windows(recipe, variant, sequence, arguments);

    switch (variant->source) {
    case APN_SOURCE_CONVOLVE:
    case APN_SOURCE_POINTWISE:
        break;
    case APN_SOURCE_TRANSPOSED:
        rows = APN_DIVIDE_UP(rows, arguments->window.stride.y);
        columns = APN_DIVIDE_UP(columns, arguments->window.stride.x);
        arguments->parts = apn_divider_for(arguments->window.stride.y * arguments->window.stride.x);
        tiles *= arguments->parts.divisor;
        break;
    case APN_SOURCE_POINTWISE_DEPTHWISE: {
        apn_blocks blocks = apn_recipe_blocks(recipe, form, sequence, rows);
        arguments->block = blocks.size;
        rows = blocks.count.y;
        columns = blocks.count.x;
        group_places = 1;
        break;
    }
    case APN_SOURCE_DEPTHWISE_POINTWISE:
        columns = APN_DIVIDE_UP(columns, variant->channels / 4);
        group_places = variant->local / (variant->channels / 4);
        tiles = APN_DIVIDE_UP(tiles, 2);
        break;
    case APN_SOURCE_CONNECTED:
    case APN_SOURCE_GLOBAL_POOL:
        group_places = 1;
        break;
    default:
        columns = APN_DIVIDE_UP(columns, variant->pixels);
        parts = arguments->parts.divisor;
        group_places = variant->local;
        tiles = 1;
    }

    arguments->count = (band->images.end - band->images.begin) * rows * columns * parts;
    arguments->columns = apn_divider_for(columns);
    arguments->rows = apn_divider_for(rows);
    arguments->first_row = band->rows.begin;
    arguments->end_row = band->rows.end;
    fold_grid((size_t)APN_DIVIDE_UP(arguments->count, group_places), (size_t)tiles,
              (size_t)variant->local, grid);
}
