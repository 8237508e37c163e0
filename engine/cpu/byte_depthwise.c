/* Depthwise convolution from bytes to bytes: cuts the filter into the sheets and passes of
 * kernels/cpu/bytes.h, and tells the kernel where each row's sheets come from. */
#include "cpu/bytes.h"

#include <math.h>
#include <string.h>

enum {
    LARGEST_SIZE = 15, /* of a filter, along each axis */
    LARGEST_STRIDE = 4,
    LONGEST_WINDOW = 256,
    SHEET_BYTES = 16 * 1024, /* of all sheets, which stay in the level-1 cache */
    MOST_SHEETS = (LARGEST_SIZE + 1) / 2 * LARGEST_STRIDE,
    MOST_PASSES = (LARGEST_SIZE + 1) * LARGEST_SIZE
};

/* Its sources are rows of the filter under each other. A row that is left over alone has
 * neighbouring columns for sources instead, so that fewer lanes are wasted. */
typedef struct sheet {
    int row, column; /* in the filter, of the first source at no shift */
    bool across;
    int sources;
    int reach; /* the largest shift */
} sheet;

typedef struct sheet_pass {
    uint8_t sheet, shift, column;
    uint8_t skipped; /* sources that the pass before has taken */
    bool remainder; /* takes what a weight has beyond a byte's range, after its zero point */
} sheet_pass;

typedef struct apn_sheet_plan {
    sheet sheets[MOST_SHEETS];
    sheet_pass passes[MOST_PASSES];
    int sheet_count, pass_count;
    int reach, stretch; /* the most of any sheet, and the outputs of one call */
    bool rolls;
    const char *chunks;
    size_t chunk_bytes;
} apn_sheet_plan;

static int centred_weight(const apn_layer *layer, int channel, int tap)
{
    const apn_byte_weights *weights = &layer->byte_weights;
    return weights->values[channel * apn_taps(layer) + tap] -
           (weights->zero_points ? weights->zero_points[channel] : 0);
}

/* From a channel's sum to the steps of its output. */
static double factor_of(const apn_layer *layer, int channel)
{
    return (double)layer->input_formats[0].scale * layer->byte_weights.scales[channel] /
           apn_rounding_format(layer).scale;
}

static double offset_of(const apn_layer *layer, int channel)
{
    apn_number_format format = apn_rounding_format(layer);
    return (layer->bias ? (double)layer->bias[channel] / format.scale : 0) + format.zero_point;
}

bool apn_byte_depthwise_suits(const apn_layer *layer)
{
    const apn_window *window = &layer->window;
    bool suits = layer->kind == APN_LAYER_CONV && layer->groups == layer->channels &&
                 layer->groups == layer->input_channels[0] && layer->input_count == 1 &&
                 layer->byte_weights.values && layer->format.element == APN_UINT8 &&
                 layer->activation.kind <= APN_ACTIVATION_CLAMP &&
                 APN_MAX(window->size[APN_Y], window->size[APN_X]) <= LARGEST_SIZE &&
                 window->stride[APN_X] <= LARGEST_STRIDE &&
                 apn_window_length(window, APN_X) <= LONGEST_WINDOW;

    double largest_sum = (double)apn_taps(layer) * UINT8_MAX * UINT8_MAX;
    for (int c = 0; suits && c < layer->channels; c++) {
        suits =
            largest_sum * fabs(factor_of(layer, c)) + fabs(offset_of(layer, c)) < APN_MOST_STEPS;
    }
    return suits;
}

/* Columns of the filter share a sheet if a whole number of strides lies between them. */
static void add_pass(apn_sheet_plan *plan, const apn_window *window, sheet wanted, int skipped)
{
    int stride = window->stride[APN_X];
    int index = 0;
    int distance = 0;
    for (; index < plan->sheet_count; index++) {
        distance = (wanted.column - plan->sheets[index].column) * window->dilation[APN_X];
        if (plan->sheets[index].row == wanted.row && distance % stride == 0) {
            break;
        }
    }
    if (index == plan->sheet_count) {
        plan->sheets[plan->sheet_count++] = wanted;
        distance = 0;
    }

    plan->sheets[index].reach = distance / stride;
    plan->reach = APN_MAX(plan->reach, distance / stride);
    plan->passes[plan->pass_count++] =
        (sheet_pass){(uint8_t)index, (uint8_t)(distance / stride), (uint8_t)wanted.column, (uint8_t)skipped, false};
}

static bool weights_fit_bytes(const apn_layer *layer)
{
    for (int c = 0; layer->byte_weights.zero_points && c < layer->channels; c++) {
        for (int tap = 0; tap < (int)apn_taps(layer); tap++) {
            if (centred_weight(layer, c, tap) != (int8_t)centred_weight(layer, c, tap)) {
                return false;
            }
        }
    }
    return true;
}

static void cut_filter(apn_sheet_plan *plan, const apn_layer *layer,
                       const apn_byte_depthwise_kernel *kernel)
{
    const int *size = layer->window.size;
    for (int row = 0; row < size[APN_Y]; row += kernel->depth) {
        bool across = size[APN_Y] - row == 1;
        for (int column = 0; column < size[APN_X]; column += across ? kernel->depth : 1) {
            /* The last pass across a row steps back, to end at the filter's edge. */
            int sources = APN_MIN(across ? size[APN_X] : size[APN_Y] - row, kernel->depth);
            int first = across ? APN_MIN(column, size[APN_X] - sources) : column;
            add_pass(plan, &layer->window,
                     (sheet){row, first, across, sources, 0}, column - first);
        }
    }

    if (kernel->weight_bytes == 1 && !weights_fit_bytes(layer)) {
        for (int i = 0; i < plan->pass_count; i++) {
            plan->passes[plan->pass_count + i] = plan->passes[i];
            plan->passes[plan->pass_count + i].remainder = true;
        }
        plan->pass_count *= 2;
    }
}

static void pack_channel(const apn_cpu_layer *prepared, const apn_sheet_plan *plan, char *chunk,
                         int element, int channel)
{
    const apn_layer *layer = prepared->layer;
    const apn_byte_depthwise_kernel *kernel = prepared->kernels->byte_depthwise;
    const int32_t *zero_points = layer->byte_weights.zero_points;
    const int *size = layer->window.size;
    apn_chunk_finish *finish = (apn_chunk_finish *)chunk;
    void *weights = finish + 1;

    /* Two signed bytes add up to -255, but not to 255. */
    int sign =
        plan->passes[plan->pass_count - 1].remainder && zero_points[channel] == INT8_MIN ? -1 : 1;
    int total = 0;

    for (int p = 0; p < plan->pass_count; p++) {
        const sheet_pass *pass = &plan->passes[p];
        const sheet *own = &plan->sheets[pass->sheet];
        for (int i = pass->skipped; i < own->sources; i++) {
            int tap = own->row * size[APN_X] + pass->column + i * (own->across ? 1 : size[APN_X]);
            int weight = sign * centred_weight(layer, channel, tap);
            int at = (p * APN_MOST_BYTES + element) * kernel->depth + i;
            if (kernel->weight_bytes == 1) {
                int part = APN_CLAMP(weight, INT8_MIN, INT8_MAX);
                weight = pass->remainder ? weight - part : part;
                ((int8_t *)weights)[at] = (int8_t)weight;
            } else {
                ((int16_t *)weights)[at] = (int16_t)weight;
            }
            total += weight;
        }
    }

    finish->starts[element] = total * (kernel->lowered - layer->input_formats[0].zero_point);
    finish->factors[element] = (float)(sign * factor_of(layer, channel));
    finish->offsets[element] = (float)offset_of(layer, channel);
}

static bool can_roll(const apn_sheet_plan *plan, const apn_layer *layer,
                     const apn_byte_depthwise_kernel *kernel)
{
    const apn_window *window = &layer->window;
    return kernel->roll && APN_PIXEL_STRIDE(layer->channels) >= kernel->rolled_channels &&
           window->size[APN_Y] == 3 && window->size[APN_X] == 3 && window->stride[APN_X] <= 2 &&
           window->dilation[APN_X] == 1 && !plan->passes[plan->pass_count - 1].remainder;
}

static apunn_status prepare(apn_cpu_layer *prepared)
{
    const apn_layer *layer = prepared->layer;
    const apn_byte_depthwise_kernel *kernel = prepared->kernels->byte_depthwise;
    int stride = APN_PIXEL_STRIDE(layer->channels);
    apn_sheet_plan *plan = apn_cpu_alloc(prepared, 1, sizeof *plan);
    if (!plan) {
        return APUNN_ERROR_MEMORY;
    }

    *plan = (apn_sheet_plan){0};
    cut_filter(plan, layer, kernel);
    plan->rolls = can_roll(plan, layer, kernel);
    int pixel_bytes = plan->sheet_count * apn_chunk_width(stride, stride) * 4;
    plan->stretch = APN_ROUND_UP(APN_MAX(SHEET_BYTES / pixel_bytes, 4 * plan->reach + 1), 16);
    plan->chunk_bytes = sizeof(apn_chunk_finish) + (size_t)plan->pass_count * APN_MOST_BYTES *
                                                       kernel->depth * kernel->weight_bytes;

    size_t most_chunks = (size_t)stride / APN_MOST_BYTES + 2;
    char *chunk = apn_cpu_alloc(prepared, most_chunks, plan->chunk_bytes);
    if (!chunk) {
        return APUNN_ERROR_MEMORY;
    }
    plan->chunks = memset(chunk, 0, most_chunks * plan->chunk_bytes);

    for (int first = 0, width; first < stride; first += width, chunk += plan->chunk_bytes) {
        width = plan->rolls ? APN_MOST_BYTES : apn_chunk_width(stride - first, stride);
        for (int element = 0; element < APN_MOST_BYTES; element++) {
            if (first + element % width < layer->channels) {
                pack_channel(prepared, plan, chunk, element, first + element % width);
            }
        }
    }
    prepared->sheet_plan = plan;
    prepared->weight_bytes = (size_t)(chunk - plan->chunks);
    return APUNN_OK;
}

/* Offsets in the scratch, which starts with the sheets. */
typedef struct sheet_layout {
    int pixels; /* of each sheet */
    size_t results, runs, zero_points, bytes;
} sheet_layout;

static sheet_layout layout_of(const apn_cpu_layer *prepared, int width)
{
    enum { MOST_RUNS = 2 * APN_MOST_INTERLEAVED + 1 };
    const apn_sheet_plan *plan = prepared->sheet_plan;
    size_t stride = APN_PIXEL_STRIDE(prepared->layer->channels);
    sheet_layout layout = {.pixels = APN_MIN(plan->stretch, width) + plan->reach};
    size_t elements = (size_t)layout.pixels * apn_chunk_width((int)stride, (int)stride);
    elements = APN_ROUND_UP(elements, APN_MOST_BYTES);

    layout.results = 4 * (plan->sheet_count * elements + APN_MOST_BYTES);
    layout.runs = layout.results + elements + APN_MOST_BYTES;
    layout.zero_points =
        layout.runs +
        APN_ROUND_UP((size_t)plan->sheet_count * MOST_RUNS * sizeof(apn_sheet_run), APN_ALIGNMENT);
    layout.bytes =
        layout.zero_points + layout.pixels * stride * prepared->layer->window.stride[APN_X];
    return layout;
}

static void choose(const apn_cpu_layer *prepared, const apn_geometry *geometry, apn_choice *choice)
{
    /* Instructions for each vector of outputs, beside the passes' own. */
    enum { SHEET_COST = 3, FINISH_COST = 5 };
    const apn_sheet_plan *plan = prepared->sheet_plan;
    const apn_kernels *kernels = prepared->kernels;
    int pass_cost = kernels->byte_depthwise->depth == 4 ? 1 : 2;

    choice->kernel = "byte depthwise";
    choice->family = APN_FAMILY_DEPTHWISE;
    choice->operations =
        2 * apn_extent_elements(&geometry->output) *
        (pass_cost * plan->pass_count + SHEET_COST * plan->sheet_count + FINISH_COST);
    choice->channel_step = APN_MOST_BYTES;
    choice->scratch_bytes = layout_of(prepared, geometry->output.width).bytes;

    if (plan->rolls) {
        bool whole = APN_PIXEL_STRIDE(prepared->layer->channels) % kernels->byte_depthwise->rolled_channels == 0;
        choice->operations *= 0.75;
        choice->channel_step = whole ? APN_MOST_BYTES : 0;
        choice->scratch_bytes = (size_t)apn_row_elements(&geometry->input[0]);
    }
}

/* What stays the same while a band's runs are listed. */
typedef struct run_list {
    const apn_layer *layer;
    const apn_geometry *geometry;
    apn_sheet_run *runs;
    int count;
    uint8_t *zero_points;
    size_t filled; /* so many of those */
} run_list;

/* One source of a sheet: pixel p is column `origin + p * stride`, for p in `inside`. */
typedef struct sheet_source {
    const uint8_t *row;
    int origin;
    apn_span inside;
} sheet_source;

static sheet_source source_at(const run_list *list, const apn_rows *input, int image, int y, int x)
{
    const apn_extent *extent = &list->geometry->input[0];
    int stride = list->layer->window.stride[APN_X];
    if (y < 0 || y >= extent->height) {
        return (sheet_source){0};
    }
    return (sheet_source){
        apn_byte_row(input, image, y),
        x,
        {apn_steps_below(-x, stride), apn_steps_below((int64_t)extent->width - x, stride)}};
}

/* Cuts a sheet's pixels wherever one of its sources enters or leaves the padding. */
static void add_runs(run_list *list, const sheet_source *sources, int count, int first, int pixels)
{
    ptrdiff_t pixel_bytes = APN_PIXEL_STRIDE(list->layer->channels);
    int stride = list->layer->window.stride[APN_X];

    for (int begin = 0, end; begin < pixels; begin = end) {
        apn_sheet_run *run = &list->runs[list->count++];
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

static void list_runs(run_list *list, const apn_sheet_plan *plan, const apn_rows *input, int image,
                      int y, apn_span outputs, int sheet_pixels)
{
    const apn_window *window = &list->layer->window;
    int top = y * window->stride[APN_Y] - list->geometry->pad_before[APN_Y];
    int left = outputs.begin * window->stride[APN_X] - list->geometry->pad_before[APN_X];

    list->count = 0;
    for (int s = 0; s < plan->sheet_count; s++) {
        const sheet *own = &plan->sheets[s];
        sheet_source sources[APN_MOST_INTERLEAVED];
        for (int i = 0; i < own->sources; i++) {
            sources[i] = source_at(
                list, input, image, top + (own->row + !own->across * i) * window->dilation[APN_Y],
                left + (own->column + own->across * i) * window->dilation[APN_X]);
        }
        add_runs(list, sources, own->sources, s * sheet_pixels,
                 apn_span_length(outputs) + own->reach);
    }
}

static void run_sheets(const apn_cpu_layer *prepared, const apn_geometry *geometry, const apn_band *band)
{
    const apn_layer *layer = prepared->layer;
    const apn_sheet_plan *plan = prepared->sheet_plan;
    int width = geometry->output.width;
    int stride = APN_PIXEL_STRIDE(layer->channels);
    sheet_layout layout = layout_of(prepared, width);
    uint8_t *scratch = band->scratch;

    int passes[MOST_PASSES];
    for (int i = 0; i < plan->pass_count; i++) {
        passes[i] = plan->passes[i].sheet * layout.pixels + plan->passes[i].shift;
    }
    run_list list = {.layer = layer,
                     .geometry = geometry,
                     .runs = (apn_sheet_run *)(scratch + layout.runs),
                     .zero_points = scratch + layout.zero_points};
    apn_byte_depthwise row = {.runs = list.runs,
                              .source_step = (ptrdiff_t)stride * layer->window.stride[APN_X],
                              .passes = passes,
                              .pass_count = plan->pass_count,
                              .chunks = plan->chunks +
                                        band->channels.begin / APN_MOST_BYTES * plan->chunk_bytes,
                              .chunk_bytes = plan->chunk_bytes,
                              .range = prepared->range,
                              .stride = stride,
                              .channels = apn_band_lanes(band, layer->channels),
                              .sheets = scratch,
                              .results = scratch + layout.results};

    APN_EACH_ROW (band, image, y) {
        uint8_t *output = apn_byte_row(&band->output, image, y);
        for (int x = 0; x < width; x += row.count) {
            row.count = APN_MIN(plan->stretch, width - x);
            list_runs(&list, plan, &band->input[0], image, y, (apn_span){x, x + row.count},
                      layout.pixels);
            row.run_count = list.count;
            row.output = output + (ptrdiff_t)x * stride;
            prepared->kernels->byte_depthwise->run(&row);
        }
        apn_look_up_row(prepared, band, output, width);
    }
}

/* The scratch is a row of padding. */
static void run_rolling(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                        const apn_band *band)
{
    enum { STRETCH_BYTES = 4096, LEAST_STRETCH = 28 }; /* of each row, cached from unit to unit */
    const apn_layer *layer = prepared->layer;
    const apn_window *window = &layer->window;
    int width = geometry->output.width;
    apn_byte_rolling row = {.size = geometry->input[0].width,
                            .step = window->stride[APN_X],
                            .zero_point = layer->input_formats[0].zero_point,
                            .chunks = prepared->sheet_plan->chunks,
                            .chunk_bytes = prepared->sheet_plan->chunk_bytes,
                            .range = prepared->range,
                            .stride = APN_PIXEL_STRIDE(layer->channels),
                            .channels = apn_band_lanes(band, layer->channels)};
    int stretch = APN_MAX(STRETCH_BYTES / (row.stride * row.step) & ~3, LEAST_STRETCH);
    const uint8_t *padding = NULL;

    APN_EACH_ROW (band, image, y) {
        for (int i = 0; i < 3; i++) {
            int source = y * window->stride[APN_Y] - geometry->pad_before[APN_Y] + i * window->dilation[APN_Y];
            bool inside = source >= 0 && source < geometry->input[0].height;
            if (!inside && !padding) {
                padding = memset(band->scratch, row.zero_point, (size_t)row.size * row.stride);
            }
            row.rows[i] = inside ? apn_byte_row(&band->input[0], image, source) : padding;
        }

        uint8_t *output = apn_byte_row(&band->output, image, y);
        for (int x = 0; x < width; x += row.count) {
            row.count = width - x < stretch * 3 / 2 ? width - x : stretch;
            row.origin = x * row.step - geometry->pad_before[APN_X];
            row.output = output + (ptrdiff_t)x * row.stride;
            prepared->kernels->byte_depthwise->roll(&row);
        }
        apn_look_up_row(prepared, band, output, width);
    }
}

static void run(const apn_cpu_layer *prepared, const apn_geometry *geometry, const apn_band *band)
{
    if (prepared->sheet_plan->rolls) {
        run_rolling(prepared, geometry, band);
    } else {
        run_sheets(prepared, geometry, band);
    }
}

const apn_method apn_method_byte_depthwise = {prepare, choose, run};
