/* Turns a band into a launch's arguments and grid. */
#include "opencl/recipe.h"

#include "base/numbers.h"

_Static_assert(sizeof((apn_arguments *)0)->other_pixels == APN_LAYER_INPUTS * sizeof(int),
               "a gather has room for every input");

/* An axis of length 1 gets no stride where the output is longer, which broadcasts it. */
static apn_view view_of(const apn_extent *extent, const apn_extent *output,
                        const apn_gpu_tensor *tensor, int first_image)
{
    apn_view view = {
        .height = extent->height, .width = extent->width, .channels = extent->channels};
    view.pixel = APN_PIXEL_STRIDE(extent->channels);
    view.row = view.pixel * extent->width;
    view.image = view.row * extent->height;

    if (output) {
        view.pixel = extent->width < output->width ? 0 : view.pixel;
        view.row = extent->height < output->height ? 0 : view.row;
        view.image = extent->images < output->images ? 0 : view.image;
    }

    view.offset = (unsigned)(tensor->offset / sizeof(float)) + (unsigned)(first_image * view.image);
    return view;
}

static apn_halves halves_of(int64_t value)
{
    return (apn_halves){(unsigned)value, (int)(value >> 32)};
}

static apn_ratio ratio_of(const apn_sampling *sampling)
{
    const apn_slips *slips = &sampling->slips;
    return (apn_ratio){halves_of(sampling->step),
                       halves_of(sampling->start),
                       halves_of(sampling->divisor),
                       halves_of((int64_t)slips->which),
                       slips->first,
                       slips->period,
                       slips->by};
}

static void describe_tensors(const apn_recipe *recipe, const apn_geometry *geometry,
                             const apn_gpu_band *band, apn_arguments *arguments)
{
    apn_source source = (apn_source)recipe->variants[APN_FORM_MAIN].source;
    const apn_extent *broadcast = source == APN_SOURCE_ELEMENTWISE ? &geometry->output : NULL;
    int image = band->images.begin;

    arguments->output = view_of(&geometry->output, NULL, &band->output, image);
    arguments->input = recipe->clblast
                           ? arguments->output
                           : view_of(&geometry->input[0], broadcast, &band->input[0], image);
    if (arguments->input_count > 1) {
        arguments->second = view_of(&geometry->input[1], broadcast, &band->input[1], image);
    }

    arguments->pad = (apn_pair){geometry->pad_before[APN_Y], geometry->pad_before[APN_X]};
    arguments->pad_after = (apn_pair){geometry->pad_after[APN_Y], geometry->pad_after[APN_X]};

    if (source == APN_SOURCE_RESIZE) {
        arguments->sampling_y = ratio_of(&geometry->sampling[APN_Y]);
        arguments->sampling_x = ratio_of(&geometry->sampling[APN_X]);
    }
    for (int input = 0; source == APN_SOURCE_CHANNELS && input < arguments->input_count; input++) {
        apn_view view = view_of(&geometry->input[input], NULL, &band->input[input], image);
        arguments->other_offsets[input] = view.offset;
        arguments->other_pixels[input] = view.pixel;
    }
}

/* Tiles of channels vary faster than tiles of pixels, so that groups which run together share their
 * input in cache. */
static void fold_grid(size_t groups, size_t tiles, size_t local, apn_grid *grid)
{
    size_t folds = APN_DIVIDE_UP(groups, APN_GRID_LIMIT);
    *grid = (apn_grid){{folds * local, tiles, APN_DIVIDE_UP(groups, folds)}, {local, 1, 1}};
}

void apn_recipe_launch(const apn_recipe *recipe, apn_form step, const apn_geometry *geometry,
                       const apn_gpu_band *band, apn_arguments *arguments, apn_grid *grid)
{
    const apn_variant *variant = &recipe->variants[step];
    int rows = band->rows.end - band->rows.begin;
    int columns = geometry->output.width;
    int tiles = APN_DIVIDE_UP(geometry->output.channels, variant->channels);
    int parts = 1;
    int group_places = variant->local * variant->pixels;

    *arguments = recipe->arguments;
    describe_tensors(recipe, geometry, band, arguments);

    switch (variant->source) {
    case APN_SOURCE_CONVOLVE:
    case APN_SOURCE_POINTWISE:
        break;
    case APN_SOURCE_TRANSPOSED:
        rows = APN_DIVIDE_UP(rows, arguments->stride.y);
        columns = APN_DIVIDE_UP(columns, arguments->stride.x);
        arguments->parts = apn_divider_for(arguments->stride.y * arguments->stride.x);
        tiles *= arguments->parts.divisor;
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
