/* The geometry of strips. */
#include "plan/strip.h"

#include "base/numbers.h"
#include "plan/chain.h"

/* A call with fewer pixels than this spends too much of its time on starting and on its edges. */
enum { LEAST_CALL_PIXELS = 48 };

static bool reads_input(const apn_link *link, int column)
{
    apn_span read =
        apn_layer_columns(link->layer, &link->geometry, 0, (apn_span){column, column + 1});
    return read.begin < read.end;
}

static bool can_narrow(const apn_link *link)
{
    return apn_is_local(link->layer) && link->layer->kind != APN_LAYER_TO_PLAIN &&
           reads_input(link, 0) && reads_input(link, link->geometry.output.width - 1);
}

void apn_strip_survey(apn_link *link)
{
    const apn_window *window = &link->layer->window;
    int pixels = link->geometry.output.width * link->call_rows;
    int fitting = pixels / APN_MAX(link->cpu.call_pixels, LEAST_CALL_PIXELS);
    fitting = APN_MIN(fitting, link->geometry.output.width);

    link->most_strips = fitting > 1 && can_narrow(link) ? fitting : 1;
    link->column_halo = 0;
    if (link->most_strips > 1 && apn_has_window(link->layer, 0)) {
        double size = (double)apn_window_length(window, APN_X);
        link->column_halo =
            APN_MAX(size - window->stride[APN_X], 0) / link->geometry.input[0].width;
    }
}

void apn_strip_columns(const apn_plan *plan, const apn_step *step, int index, apn_span *columns)
{
    int strips = step->division.strips;
    if (strips == 1) {
        for (int position = step->first; position <= step->last; position++) {
            columns[position - step->first] =
                (apn_span){0, plan->links[position].geometry.output.width};
        }
        return;
    }

    int64_t width = plan->links[step->last].geometry.output.width;
    apn_span wanted = {(int)(width * index / strips), (int)(width * (index + 1) / strips)};
    apn_chain_spans(plan, step, apn_layer_columns, wanted, columns);
}

void apn_strip_geometry(const apn_link *link, apn_span columns, apn_geometry *geometry)
{
    const apn_layer *layer = link->layer;
    *geometry = link->geometry;
    geometry->output.width = columns.end - columns.begin;

    for (int input = 0; apn_reads_images(layer) && input < layer->input_count; input++) {
        apn_span read = apn_layer_columns(layer, &link->geometry, input, columns);
        geometry->input[input].width = read.end - read.begin;

        /* The padding reaches to where it ended before, which is what an average counts. */
        if (apn_has_window(layer, input)) {
            int64_t skipped = (int64_t)columns.begin * layer->window.stride[APN_X];
            geometry->pad_before[APN_X] += (int)(read.begin - skipped);
            geometry->pad_after[APN_X] += link->geometry.input[0].width - read.end;
        }
    }
}
