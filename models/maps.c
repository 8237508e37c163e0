/* Finds a map's axes, and where a frame's pixels lie in it. */
#include "maps.h"

#include "base/numbers.h"
#include "description/carried.h"

#include <limits.h>
#include <math.h>

/* A strided layer rounds each side, by up to a pixel. */
bool apn_has_proportions(int width, int height, int input_width, int input_height)
{
    double difference = (double)width * input_height - (double)height * input_width;
    return width > 0 && height > 0 && fabs(difference) < APN_MAX(input_width, input_height);
}

static int size_from_end(const apunn_tensor *output, int place)
{
    int64_t size = place < output->rank ? output->shape[output->rank - 1 - place] : 1;
    return size > 0 && size <= INT_MAX ? (int)size : 0;
}

bool apn_map_of(const apunn_tensor *output, int input_width, int input_height, bool channels_last,
                apn_map *map)
{
    if (output->rank < 2 || output->rank > 4) {
        return false;
    }

    int inner = size_from_end(output, 0);
    int middle = size_from_end(output, 1);
    int outer = size_from_end(output, 2);
    apn_map first = {inner, middle, outer, false};
    apn_map last = {middle, outer, inner, true};

    if (output->rank < 4 && outer <= 1) {
        first.channels = 1;
        channels_last = false;
    } else if (middle == 0 && (inner == 0) != (outer == 0)) {
        channels_last = inner > 0;
    } else {
        bool may_be_first = apn_has_proportions(inner, middle, input_width, input_height);
        bool may_be_last = apn_has_proportions(middle, outer, input_width, input_height);
        channels_last = may_be_first == may_be_last ? channels_last : may_be_last;
    }

    *map = channels_last ? last : first;
    return true;
}

/* A network may trim or pad its map a little, but a list or a table has quite another shape. */
static bool covers_input(const apn_map *map, const apn_viewer *viewer)
{
    double stretch = (double)map->width * viewer->height / ((double)map->height * viewer->width);
    return (map->width > 1 || map->height > 1) && stretch > 0.5 && stretch < 2;
}

apunn_status apn_map_of_output(const apn_viewer *viewer, size_t index, apn_map *map)
{
    const apunn_tensor *output = apunn_runner_output(viewer->runner, index);

    if (!apn_map_of(output, viewer->width, viewer->height,
                    viewer->description->declared.channels_last, map) ||
        output->count == 0 || !covers_input(map, viewer) ||
        output->count != (size_t)map->width * (size_t)map->height * (size_t)map->channels) {
        return apn_fail(APUNN_ERROR_SHAPE, "the model's output \"%s\" is not a map of the picture",
                        output->name);
    }
    return APUNN_OK;
}

bool apn_may_be_classes(const apunn_model *model, const apunn_tensor *output, const apn_map *map)
{
    return map->channels == 1 &&
           (apn_holds_classes(output) || apn_has_operator(model, "ArgMax", "ARG_MAX"));
}

/* Along one stored axis, which runs along the map's rows or down its columns. */
static void find_neighbours(const apn_viewer *viewer, const apn_map *map, int axis, int start,
                            int count, apn_neighbours *neighbours)
{
    const double *row = viewer->to_stored.m + 3 * axis;
    bool is_across = row[0] != 0;
    int side = is_across ? map->width : map->height;
    size_t step = is_across ? 1 : (size_t)map->width;
    double zoom = side / (is_across ? row[0] * viewer->width : row[1] * viewer->height);

    /* What lies wholly in a letterbox's padding says nothing about the picture. */
    const apunn_frame *frame = &viewer->picture.frame;
    double one_edge = ((axis ? frame->region.y : frame->region.x) - row[2]) * zoom;
    double other_edge = one_edge + (axis ? frame->region.height : frame->region.width) * zoom;
    double low = fmin(fmax(floor(fmin(one_edge, other_edge) + 1e-3), 0), side - 1);
    double high = fmax(fmin(ceil(fmax(one_edge, other_edge) - 1e-3), side) - 1, low);

    for (int i = 0; i < count; i++) {
        double place = (start + i + 0.5 - row[2]) * zoom - 0.5;
        place = APN_CLAMP(place, low, high);

        int first = (int)place;
        neighbours[i] =
            (apn_neighbours){(size_t)first * step, (size_t)APN_MIN(first + 1, side - 1) * step,
                             (float)(place - first)};
    }
}

apunn_status apn_enlargement_open(apn_enlargement *enlargement, const apn_viewer *viewer,
                                  const apn_map *map, apunn_mask *mask)
{
    /* Room for the whole frame, so that an object that comes closer allocates nothing. */
    size_t width = (size_t)viewer->picture.frame.width;
    size_t height = (size_t)viewer->picture.frame.height;
    APN_TRY(apn_buffer_reserve(&enlargement->neighbours, width + height, sizeof(apn_neighbours)));
    APN_TRY(apn_buffer_reserve(&enlargement->pixels, width, height));

    apn_neighbours *neighbours = enlargement->neighbours.data;
    find_neighbours(viewer, map, 0, mask->x, mask->width, neighbours);
    find_neighbours(viewer, map, 1, mask->y, mask->height, neighbours + width);
    enlargement->columns = neighbours;
    enlargement->rows = neighbours + width;
    mask->pixels = enlargement->pixels.data;
    return APUNN_OK;
}

void apn_enlargement_free(apn_enlargement *enlargement)
{
    apn_buffer_free(&enlargement->neighbours);
    apn_buffer_free(&enlargement->pixels);
}
