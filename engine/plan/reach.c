/* Follows reaches back through layers. */
#include "plan/reach.h"

#include "base/numbers.h"

static const apn_reach all_rows = {.known = true};

apn_reach apn_reach_through(const apn_link *link, int input, apn_reach output)
{
    const apn_layer *layer = link->layer;
    const apn_geometry *geometry = &link->geometry;
    if (!apn_is_local(layer)) {
        return all_rows;
    }
    if (!apn_has_window(layer, input)) {
        return geometry->input[input].height == geometry->output.height ? output : all_rows;
    }

    int64_t stride = layer->window.stride[APN_Y];
    int64_t size = apn_window_length(&layer->window, APN_Y);
    int64_t skipped = APN_MAX(stride - size, 0); /* rows between two windows are computed too */
    apn_reach reach = {
        .known = true,
        .stride = output.stride * stride,
        .low = output.low * stride - geometry->pad_before[APN_Y] - skipped,
        .high = output.high * stride - geometry->pad_before[APN_Y] + size - 1,
    };

    bool bounded = reach.stride <= INT32_MAX && reach.low >= -INT32_MAX && reach.high <= INT32_MAX;
    return reach.stride && bounded ? reach : all_rows;
}

void apn_reach_spread(const apn_link *links, int position, int last, apn_reach *reach)
{
    const apn_link *link = &links[position];
    for (int input = 0; input < link->layer->input_count; input++) {
        int source = link->source[input];
        if (source == APN_ABSENT || last - source >= APN_LONGEST_CHAIN) {
            continue;
        }

        apn_reach *known = &reach[last - source];
        apn_reach added = apn_reach_through(link, input, reach[last - position]);
        if (!known->known) {
            *known = added;
        } else if (known->stride != added.stride) {
            *known = all_rows;
        } else {
            known->low = APN_MIN(known->low, added.low);
            known->high = APN_MAX(known->high, added.high);
        }
    }
}

void apn_reach_clear(apn_reach *reach)
{
    for (int i = 1; i < APN_LONGEST_CHAIN; i++) {
        reach[i].known = false;
    }
    reach[0] = APN_SAME_ROW;
}
