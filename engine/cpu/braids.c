/* Cuts a depthwise filter on bytes into braids and sweeps, and packs its weights. */
#include "cpu/braids.h"

#include "cpu/byte_product.h"

#include <assert.h>
#include <math.h>
#include <string.h>

enum {
    LONGEST_WINDOW = 256,
    BRAID_BYTES = 16 * 1024, /* of all braids, which stay in the level-1 cache */

    /* Words have room for weights so many times as large. A bias then needs no offset. */
    FINENESS = 128
};

static int centred_weight(const apn_layer *layer, int channel, int tap)
{
    const apn_byte_weights *weights = &layer->byte_weights;
    return weights->values[channel * apn_taps(layer) + tap] -
           (weights->zero_points ? weights->zero_points[channel] : 0);
}

static apn_sum_scaling scaling_of(const apn_layer *layer, int channel)
{
    return apn_sum_scaling_of(layer, channel, apn_rounding_format(layer).scale);
}

bool apn_byte_depthwise_suits(const apn_layer *layer)
{
    const apn_window *window = &layer->window;
    bool suits = layer->kind == APN_LAYER_CONV && layer->groups == layer->channels &&
                 layer->groups == layer->input_channels[0] && layer->input_count == 1 &&
                 layer->byte_weights.values && layer->format.element == APN_UINT8 &&
                 layer->activation.kind <= APN_ACTIVATION_CLAMP &&
                 APN_MAX(window->size[APN_Y], window->size[APN_X]) <= APN_LARGEST_SIZE &&
                 window->stride[APN_X] <= APN_LARGEST_STRIDE &&
                 apn_window_length(window, APN_X) <= LONGEST_WINDOW;

    for (int c = 0; suits && c < layer->channels; c++) {
        suits = scaling_of(layer, c).small;
    }
    return suits;
}

/* Columns of the filter share a braid if a whole number of strides lies between them. */
static void add_sweep(apn_braid_plan *plan, const apn_window *window, apn_braid wanted, int skipped)
{
    int stride = window->stride[APN_X];
    int index = 0;
    int distance = 0;
    for (; index < plan->braid_count; index++) {
        distance = (wanted.column - plan->braids[index].column) * window->dilation[APN_X];
        if (plan->braids[index].row == wanted.row && distance % stride == 0) {
            break;
        }
    }
    if (index == plan->braid_count) {
        plan->braids[plan->braid_count++] = wanted;
        distance = 0;
    }

    plan->braids[index].reach = distance / stride;
    plan->reach = APN_MAX(plan->reach, distance / stride);
    plan->sweeps[plan->sweep_count++] =
        (apn_braid_sweep){(uint8_t)index, (uint8_t)(distance / stride), (uint8_t)wanted.column,
                          (uint8_t)skipped, false};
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

static void cut_filter(apn_braid_plan *plan, const apn_layer *layer,
                       const apn_byte_depthwise_kernel *kernel)
{
    const int *size = layer->window.size;
    for (int row = 0; row < size[APN_Y]; row += kernel->depth) {
        bool across = size[APN_Y] - row == 1;
        for (int column = 0; column < size[APN_X]; column += across ? kernel->depth : 1) {
            /* The last sweep across a row steps back, to end at the filter's edge. */
            int sources = APN_MIN(across ? size[APN_X] : size[APN_Y] - row, kernel->depth);
            int first = across ? APN_MIN(column, size[APN_X] - sources) : column;
            add_sweep(plan, &layer->window, (apn_braid){row, first, across, sources, 0},
                      column - first);
        }
    }

    if (kernel->weight_bytes == 1 && !weights_fit_bytes(layer)) {
        for (int i = 0; i < plan->sweep_count; i++) {
            plan->sweeps[plan->sweep_count + i] = plan->sweeps[i];
            plan->sweeps[plan->sweep_count + i].remainder = true;
        }
        plan->sweep_count *= 2;
    }
}

static void pack_channel(const apn_cpu_layer *prepared, const apn_braid_plan *plan, char *chunk,
                         int element, int channel)
{
    const apn_layer *layer = prepared->layer;
    const apn_byte_depthwise_kernel *kernel = plan->kernel;
    const int32_t *zero_points = layer->byte_weights.zero_points;
    const int *size = layer->window.size;
    apn_chunk_finish *finish = (apn_chunk_finish *)chunk;
    void *weights = finish + 1;

    /* Two signed bytes add up to -255, but not to 255. */
    int sign =
        plan->sweeps[plan->sweep_count - 1].remainder && zero_points[channel] == INT8_MIN ? -1 : 1;
    int fineness = plan->rolls && kernel->weight_bytes == 2 ? FINENESS : 1;
    int total = 0;

    for (int p = 0; p < plan->sweep_count; p++) {
        const apn_braid_sweep *sweep = &plan->sweeps[p];
        const apn_braid *own = &plan->braids[sweep->braid];
        for (int i = sweep->skipped; i < own->sources; i++) {
            int tap = own->row * size[APN_X] + sweep->column + i * (own->across ? 1 : size[APN_X]);
            int weight = sign * fineness * centred_weight(layer, channel, tap);
            int at = (p * APN_MOST_BYTES + element) * kernel->depth + i;
            if (kernel->weight_bytes == 1) {
                int part = APN_CLAMP(weight, INT8_MIN, INT8_MAX);
                weight = sweep->remainder ? weight - part : part;
                ((int8_t *)weights)[at] = (int8_t)weight;
            } else {
                ((int16_t *)weights)[at] = (int16_t)weight;
            }
            total += weight;
        }
    }

    apn_sum_scaling scaling = scaling_of(layer, channel);
    int32_t start = sign * fineness * scaling.bias;
    if (fineness > 1 && scaling.offset != 0) {
        start += (int32_t)lrintf(scaling.offset / scaling.scale * fineness);
        scaling.offset = 0;
    }
    finish->starts[element] =
        start + total * (kernel->lowered - layer->input_formats[0].zero_point);
    finish->factors[element] = scaling.scale / (float)(sign * fineness);
    finish->offsets[element] = (float)scaling.offset;
}

/* Whether every bias fits in finer units, and is within 1/512 of a step there. */
static bool needs_no_offsets(const apn_layer *layer)
{
    for (int c = 0; c < layer->channels; c++) {
        apn_sum_scaling scaling = scaling_of(layer, c);
        float size = fabsf(scaling.scale);
        if (fabs((double)scaling.bias) * FINENESS > APN_MOST_STEPS ||
            (scaling.offset != 0 && (fabsf(scaling.offset) > size || size > FINENESS / 256.0f))) {
            return false;
        }
    }
    return true;
}

static bool can_roll(const apn_braid_plan *plan, const apn_layer *layer,
                     const apn_byte_depthwise_kernel *kernel)
{
    const apn_window *window = &layer->window;
    return kernel->roll && APN_PIXEL_STRIDE(layer->channels) >= kernel->rolled_channels &&
           window->size[APN_Y] == 3 && window->size[APN_X] == 3 && window->stride[APN_X] <= 2 &&
           window->dilation[APN_X] == 1 && !plan->sweeps[plan->sweep_count - 1].remainder &&
           (kernel->weight_bytes == 1 || needs_no_offsets(layer));
}

static void plan_for(apn_braid_plan *plan, const apn_layer *layer,
                     const apn_byte_depthwise_kernel *kernel)
{
    *plan = (apn_braid_plan){.kernel = kernel};
    cut_filter(plan, layer, kernel);
    plan->rolls = can_roll(plan, layer, kernel);
}

/* Rolling with weights of two bytes is quicker than sweeping twice with dot products. */
static void pick_kernel(apn_braid_plan *plan, const apn_layer *layer,
                        const apn_byte_depthwise_kernel *best)
{
    if (!weights_fit_bytes(layer)) {
        plan_for(plan, layer, best->without_dot);
        if (plan->rolls) {
            return;
        }
    }
    plan_for(plan, layer, best);
}

apunn_status apn_prepare_braid_plan(apn_cpu_layer *prepared)
{
    const apn_layer *layer = prepared->layer;
    int stride = APN_PIXEL_STRIDE(layer->channels);
    apn_braid_plan *plan = apn_cpu_alloc(prepared, 1, sizeof *plan);
    if (!plan) {
        return APUNN_ERROR_MEMORY;
    }

    pick_kernel(plan, layer, prepared->kernels->byte_depthwise);
    const apn_byte_depthwise_kernel *kernel = plan->kernel;
    int pixel_bytes = plan->braid_count * apn_chunk_width(stride, stride) * 4;
    assert(pixel_bytes > 0);
    plan->stretch = APN_ROUND_UP(APN_MAX(BRAID_BYTES / pixel_bytes, 4 * plan->reach + 1), 16);
    plan->chunk_bytes = sizeof(apn_chunk_finish) + (size_t)plan->sweep_count * APN_MOST_BYTES *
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
    prepared->braid_plan = plan;
    prepared->weight_bytes = (size_t)(chunk - plan->chunks);
    return APUNN_OK;
}
