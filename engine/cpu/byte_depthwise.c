/* Depthwise convolution from bytes to bytes: tells the kernels where each row's inputs are. */
#include "cpu/braids.h"

#include <string.h>

/* Offsets in the scratch, which starts with the braids. */
typedef struct braid_layout {
    int pixels; /* of each braid */
    size_t results, runs, zero_points, bytes;
} braid_layout;

static braid_layout layout_of(const apn_cpu_layer *prepared, int width)
{
    enum { MOST_RUNS = 2 * APN_MOST_INTERLEAVED + 1 };
    const apn_braid_plan *plan = prepared->braid_plan;
    size_t stride = APN_PIXEL_STRIDE(prepared->layer->channels);
    braid_layout layout = {.pixels = APN_MIN(plan->stretch, width) + plan->reach};
    size_t elements = (size_t)layout.pixels * apn_chunk_width((int)stride, (int)stride);
    elements = APN_ROUND_UP(elements, APN_MOST_BYTES);

    layout.results = 4 * (plan->braid_count * elements + APN_MOST_BYTES);
    layout.runs = layout.results + elements + APN_MOST_BYTES;
    layout.zero_points =
        layout.runs +
        APN_ROUND_UP((size_t)plan->braid_count * MOST_RUNS * sizeof(apn_braid_run), APN_ALIGNMENT);
    layout.bytes =
        layout.zero_points + layout.pixels * stride * prepared->layer->window.stride[APN_X];
    return layout;
}

static void choose(const apn_cpu_layer *prepared, const apn_geometry *geometry, apn_choice *choice)
{
    /* Instructions for each vector of outputs, beside the sweeps' own. */
    enum { BRAID_COST = 3, FINISH_COST = 5 };
    const apn_braid_plan *plan = prepared->braid_plan;
    int sweep_cost = plan->kernel->depth == 4 ? 1 : 2;

    choice->kernel = "byte depthwise";
    choice->family = APN_FAMILY_DEPTHWISE;
    choice->operations =
        2 * apn_extent_elements(&geometry->output) *
        (sweep_cost * plan->sweep_count + BRAID_COST * plan->braid_count + FINISH_COST);
    choice->channel_step = APN_MOST_BYTES;
    choice->scratch_bytes = layout_of(prepared, geometry->output.width).bytes;

    if (plan->rolls) {
        bool whole =
            APN_PIXEL_STRIDE(prepared->layer->channels) % plan->kernel->rolled_channels == 0;
        choice->operations *= 0.75;
        choice->channel_step = whole ? APN_MOST_BYTES : 0;
        choice->scratch_bytes = (size_t)apn_row_elements(&geometry->input[0]);
    }
}

/* What stays the same while a band's runs are listed. */
typedef struct run_list {
    const apn_layer *layer;
    const apn_geometry *geometry;
    apn_braid_run *runs;
    int count;
    uint8_t *zero_points;
    size_t filled; /* so many of those */
} run_list;

/* One source of a braid: pixel p is column `origin + p * stride`, for p in `inside`. */
typedef struct braid_source {
    const uint8_t *row;
    int origin;
    apn_span inside;
} braid_source;

static braid_source source_at(const run_list *list, const apn_rows *input, int image, int y, int x)
{
    const apn_extent *extent = &list->geometry->input[0];
    int stride = list->layer->window.stride[APN_X];
    if (y < 0 || y >= extent->height) {
        return (braid_source){0};
    }
    return (braid_source){
        apn_byte_row(input, image, y),
        x,
        {apn_steps_below(-x, stride), apn_steps_below((int64_t)extent->width - x, stride)}};
}

/* Cuts a braid's pixels wherever one of its sources enters or leaves the padding. */
static void add_runs(run_list *list, const braid_source *sources, int count, int first, int pixels)
{
    ptrdiff_t pixel_bytes = APN_PIXEL_STRIDE(list->layer->channels);
    int stride = list->layer->window.stride[APN_X];

    for (int begin = 0, end; begin < pixels; begin = end) {
        apn_braid_run *run = &list->runs[list->count++];
        bool padded = false;
        end = pixels;
        for (int i = 0; i < count; i++) {
            apn_span inside = sources[i].inside;
            if (begin >= inside.begin && begin < inside.end) {
                run->sources[i] =
                    sources[i].row + (sources[i].origin + begin * stride) * pixel_bytes;
                end = APN_MIN(end, inside.end);
            } else {
                run->sources[i] = list->zero_points;
                end = begin < inside.begin ? APN_MIN(end, inside.begin) : end;
                padded = true;
            }
        }
        for (int i = count; i < APN_MOST_INTERLEAVED; i++) {
            run->sources[i] = run->sources[0];
        }
        run->first = first + begin;
        run->count = end - begin;
        run->full = count == APN_MOST_INTERLEAVED;

        size_t needed = (size_t)run->count * stride * pixel_bytes;
        if (padded && needed > list->filled) {
            memset(list->zero_points, list->layer->input_formats[0].zero_point, needed);
            list->filled = needed;
        }
    }
}

static void list_runs(run_list *list, const apn_braid_plan *plan, const apn_rows *input, int image,
                      int y, apn_span outputs, int braid_pixels)
{
    const apn_window *window = &list->layer->window;
    int top = y * window->stride[APN_Y] - list->geometry->pad_before[APN_Y];
    int left = outputs.begin * window->stride[APN_X] - list->geometry->pad_before[APN_X];

    list->count = 0;
    for (int s = 0; s < plan->braid_count; s++) {
        const apn_braid *own = &plan->braids[s];
        braid_source sources[APN_MOST_INTERLEAVED];
        for (int i = 0; i < own->sources; i++) {
            sources[i] = source_at(
                list, input, image, top + (own->row + !own->across * i) * window->dilation[APN_Y],
                left + (own->column + own->across * i) * window->dilation[APN_X]);
        }
        add_runs(list, sources, own->sources, s * braid_pixels,
                 apn_span_length(outputs) + own->reach);
    }
}

static void run_braids(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                       const apn_band *band)
{
    const apn_layer *layer = prepared->layer;
    const apn_braid_plan *plan = prepared->braid_plan;
    int width = geometry->output.width;
    int stride = APN_PIXEL_STRIDE(layer->channels);
    braid_layout layout = layout_of(prepared, width);
    uint8_t *scratch = band->scratch;

    int sweeps[APN_MOST_SWEEPS];
    for (int i = 0; i < plan->sweep_count; i++) {
        sweeps[i] = plan->sweeps[i].braid * layout.pixels + plan->sweeps[i].shift;
    }
    run_list list = {.layer = layer,
                     .geometry = geometry,
                     .runs = (apn_braid_run *)(scratch + layout.runs),
                     .zero_points = scratch + layout.zero_points};
    apn_byte_depthwise row = {.runs = list.runs,
                              .source_step = (ptrdiff_t)stride * layer->window.stride[APN_X],
                              .sweeps = sweeps,
                              .sweep_count = plan->sweep_count,
                              .zero_point = apn_rounding_format(layer).zero_point,
                              .chunks = plan->chunks +
                                        band->channels.begin / APN_MOST_BYTES * plan->chunk_bytes,
                              .chunk_bytes = plan->chunk_bytes,
                              .range = prepared->range,
                              .stride = stride,
                              .channels = apn_band_lanes(band, layer->channels),
                              .braids = scratch,
                              .results = scratch + layout.results};

    APN_EACH_ROW (band, image, y) {
        uint8_t *output = apn_byte_row(&band->output, image, y);
        for (int x = 0; x < width; x += row.count) {
            row.count = APN_MIN(plan->stretch, width - x);
            list_runs(&list, plan, &band->input[0], image, y, (apn_span){x, x + row.count},
                      layout.pixels);
            row.run_count = list.count;
            row.output = output + (ptrdiff_t)x * stride;
            prepared->braid_plan->kernel->run(&row);
        }
        apn_look_up_row(prepared, band, output, width);
    }
}

/* The scratch is a row of padding. */
static void run_rolling(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                        const apn_band *band)
{
    enum {
        STRETCH_BYTES = 4096,
        LEAST_STRETCH = 28
    }; /* of each row, cached for the next channels */
    const apn_layer *layer = prepared->layer;
    const apn_window *window = &layer->window;
    int width = geometry->output.width;
    apn_byte_rolling row = {.size = geometry->input[0].width,
                            .step = window->stride[APN_X],
                            .input_zero_point = layer->input_formats[0].zero_point,
                            .zero_point = apn_rounding_format(layer).zero_point,
                            .chunks = prepared->braid_plan->chunks,
                            .chunk_bytes = prepared->braid_plan->chunk_bytes,
                            .range = prepared->range,
                            .stride = APN_PIXEL_STRIDE(layer->channels),
                            .channels = apn_band_lanes(band, layer->channels)};
    int stretch = APN_MAX(STRETCH_BYTES / (row.stride * row.step) & ~3, LEAST_STRETCH);
    const uint8_t *padding = NULL;

    APN_EACH_ROW (band, image, y) {
        for (int i = 0; i < 3; i++) {
            int source = y * window->stride[APN_Y] - geometry->pad_before[APN_Y] +
                         i * window->dilation[APN_Y];
            bool inside = source >= 0 && source < geometry->input[0].height;
            if (!inside && !padding) {
                padding =
                    memset(band->scratch, row.input_zero_point, (size_t)row.size * row.stride);
            }
            row.rows[i] = inside ? apn_byte_row(&band->input[0], image, source) : padding;
        }

        uint8_t *output = apn_byte_row(&band->output, image, y);
        for (int x = 0; x < width; x += row.count) {
            row.count = width - x < stretch * 3 / 2 ? width - x : stretch;
            row.origin = x * row.step - geometry->pad_before[APN_X];
            row.output = output + (ptrdiff_t)x * row.stride;
            prepared->braid_plan->kernel->roll(&row);
        }
        apn_look_up_row(prepared, band, output, width);
    }
}

static void run(const apn_cpu_layer *prepared, const apn_geometry *geometry, const apn_band *band)
{
    if (prepared->braid_plan->rolls) {
        run_rolling(prepared, geometry, band);
    } else {
        run_braids(prepared, geometry, band);
    }
}

const apn_method apn_method_byte_depthwise = {apn_prepare_braid_plan, choose, run};
