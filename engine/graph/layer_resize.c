/* Turns the coordinate formulas of Resize into integer sampling. */
#include "graph/layer.h"

#include "base/numbers.h"
#include "graph/ops/params.h"

#include <math.h>

/* An image's side is shorter than this, so products of two sides fit in 62 bits. */
enum { MAX_SIDE = 1 << 29 };

typedef struct fraction {
    int64_t numerator, denominator;
} fraction;

/* The first convergent of the scale's continued fraction that rounds to the same float: a file
 * can only say 0.33333334 where its author meant a third. */
static fraction simplest_fraction(double scale)
{
    fraction previous = {1, 0};
    fraction current = {(int64_t)scale, 1};
    double rest = scale - floor(scale);
    while (rest > 0 &&
           (float)((double)current.numerator / (double)current.denominator) != (float)scale) {
        double whole = floor(1 / rest);
        double numerator = whole * (double)current.numerator + (double)previous.numerator;
        double denominator = whole * (double)current.denominator + (double)previous.denominator;
        if (numerator > MAX_SIDE || denominator > MAX_SIDE) {
            break;
        }

        rest = 1 / rest - whole;
        previous = current;
        current = (fraction){(int64_t)numerator, (int64_t)denominator};
    }
    return current;
}

static fraction lowest_terms(int64_t numerator, int64_t denominator)
{
    uint32_t divisor = (uint32_t)denominator;
    for (uint32_t rest = (uint32_t)numerator; rest != 0;) {
        uint32_t next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    return (fraction){(uint32_t)numerator / divisor, (uint32_t)denominator / divisor};
}

static apn_sampling locate(apn_coordinates coordinates, int64_t input, int64_t output,
                           fraction scale)
{
    const apn_sampling first_pixel = {.divisor = 1};
    int64_t up = scale.numerator;
    int64_t down = scale.denominator;
    apn_sampling centred = {.step = 2 * down, .start = down - up, .divisor = 2 * up};

    switch (coordinates) {
    case APN_COORDINATES_ASYMMETRIC:
        return (apn_sampling){.step = down, .divisor = up};
    case APN_COORDINATES_ALIGN_CORNERS:
        if (output > 1) {
            fraction step = lowest_terms(input - 1, output - 1);
            return (apn_sampling){.step = step.numerator, .divisor = step.denominator};
        }
        return first_pixel;
    case APN_COORDINATES_PYTORCH_HALF_PIXEL:
        return output > 1 ? centred : first_pixel;
    case APN_COORDINATES_TF_HALF_PIXEL_FOR_NN:
        centred.start = down;
        return centred;
    case APN_COORDINATES_HALF_PIXEL_SYMMETRIC:
        centred.start += input * up - output * down;
        return centred;
    default:
        return centred;
    }
}

static apn_sampling interpolate(const apn_resize_params *params, int input,
                                const apn_resize_axis *axis)
{
    fraction scale =
        axis->exact ? lowest_terms(axis->output, input) : simplest_fraction(axis->scale);
    if (scale.numerator == scale.denominator) {
        return (apn_sampling){.step = 1, .divisor = 1};
    }

    scale.numerator += scale.numerator == 0;
    return locate(params->coordinates, input, axis->output, scale);
}

static apunn_status sample_axis(const apn_resize_params *params, int input,
                                const apn_resize_axis *axis, apn_region *tables,
                                apn_sampling *sampling)
{
    if (axis->output < 1) {
        return apn_fail(APUNN_ERROR_SHAPE, "nothing is left of a side of %d pixels", input);
    }
    if (axis->output >= MAX_SIDE) {
        return apn_fail(APUNN_ERROR_LIMIT, "a side of %lld pixels is too long",
                        (long long)axis->output);
    }

    if (params->mode != APN_RESIZE_NEAREST) {
        *sampling = interpolate(params, input, axis);
    } else if (tables) {
        int32_t *pixels = apn_region_alloc_raw(tables, (size_t)axis->output, sizeof *pixels);
        if (!pixels) {
            return APUNN_ERROR_MEMORY;
        }
        apn_resize_tabulate(params, input, axis, pixels);
        sampling->pixels = pixels;
    }
    return APUNN_OK;
}

apunn_status apn_layer_bind_resize(const apn_call *call, apn_region *tables, apn_geometry *geometry)
{
    const apn_resize_params *params = call->node->params;
    const apn_extent *input = &geometry->input[0];
    apn_resize_axis axes[APN_MAX_RANK];
    APN_TRY(
        apn_resize_shape(params, apn_input(call, 0), apn_input(call, 2), apn_input(call, 3), axes));

    if (axes[0].output != input->images || axes[1].output != input->channels) {
        return apn_fail(APUNN_ERROR_SHAPE, "cannot resize %d images of %d channels to %lld of %lld",
                        input->images, input->channels, (long long)axes[0].output,
                        (long long)axes[1].output);
    }

    APN_TRY(sample_axis(params, input->height, &axes[2], tables, &geometry->sampling[APN_Y]));
    APN_TRY(sample_axis(params, input->width, &axes[3], tables, &geometry->sampling[APN_X]));
    geometry->output.height = (int)axes[2].output;
    geometry->output.width = (int)axes[3].output;
    return APUNN_OK;
}
