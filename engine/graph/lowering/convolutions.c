/* Lowers convolutions and dense layers whose weights are constant. */
#include "base/numbers.h"
#include "graph/lowering/lowering.h"

enum { MAX_WIDTH = 1 << 28, MAX_WINDOW = 1 << 24, TILE = 32 };

static const apn_window one_pixel = {.size = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}};

/* A product's weights, if they are constant: floats, or the bytes that those would be made of. */
static const apn_tensor *find_weights(const apn_lowering *lowering, const apn_node *node)
{
    const apn_tensor *bytes = apn_weight_bytes(lowering->edit, node);
    return bytes ? bytes : apn_edit_floats(lowering->edit, node->inputs[1]);
}

static size_t weight_size(const apn_lowering *lowering, const apn_node *node)
{
    return apunn_type_size(find_weights(lowering, node)->type);
}

static void *take_weights(apn_lowering *lowering, const apn_node *node)
{
    if (weight_size(lowering, node) == 1) {
        return apn_take_weight_bytes(lowering->edit, node);
    }
    return apn_take_floats(lowering, node->inputs[1]);
}

static void multiply(float *floats, size_t count, float factor)
{
    for (size_t index = 0; floats && factor != 1 && index < count; index++) {
        floats[index] *= factor;
    }
}

/* Gives a layer the weights that were taken, times a factor. */
static void set_weights(apn_lowering *lowering, const apn_node *node, void *weights, float factor,
                        apn_layer *layer)
{
    if (weight_size(lowering, node) == 1) {
        apn_set_byte_weights(lowering->edit, node, weights, factor, layer);
    } else {
        multiply(weights, apn_tensor_count(find_weights(lowering, node)), factor);
        layer->weights = weights;
    }
}

/* Takes the weights over. `original` receives a copy of them, for the caller to free. */
static char *take_to_reorder(apn_lowering *lowering, const apn_node *node, char **original)
{
    size_t bytes = apn_tensor_count(find_weights(lowering, node)) * weight_size(lowering, node);
    char *weights = take_weights(lowering, node);
    *original = weights ? apn_alloc_raw(bytes, 1) : NULL;
    if (!*original) {
        apn_edit_try(lowering->edit, APUNN_ERROR_MEMORY);
        return NULL;
    }
    memcpy(*original, weights, bytes);
    return weights;
}

/* ONNX has a ConvTranspose's weights as [inputs][outputs / groups][taps]. */
static void *take_transposed_filters(apn_lowering *lowering, const apn_node *node,
                                     const apn_layer *layer)
{
    char *original = NULL;
    char *weights = take_to_reorder(lowering, node, &original);
    size_t bytes = apn_taps(layer) * weight_size(lowering, node);
    size_t inputs = (size_t)(layer->input_channels[0] / layer->groups);
    size_t outputs = (size_t)(layer->channels / layer->groups);
    for (size_t output = 0; weights && output < (size_t)layer->channels; output++) {
        for (size_t input = 0; input < inputs; input++) {
            size_t source = (output / outputs * inputs + input) * outputs + output % outputs;
            memcpy(weights + (output * inputs + input) * bytes, original + source * bytes, bytes);
        }
    }
    apn_free(original);
    return weights;
}

/* Fills in the window and the channels. False if the weights contradict the attributes. */
static bool describe(const apn_window_params *params, const apn_tensor *weights, apn_layer *layer)
{
    int dimensions = weights->rank - 2;
    if (dimensions < 1 || dimensions > 2 ||
        (params->dimensions != 0 && params->dimensions != dimensions) ||
        weights->dims[0] % params->groups != 0 || weights->dims[0] > MAX_WIDTH ||
        weights->dims[1] > MAX_WIDTH / params->groups) {
        return false;
    }

    layer->window = params->window;
    const int64_t sizes[2] = {dimensions == 2 ? weights->dims[2] : 1,
                              weights->dims[dimensions + 1]};
    for (int axis = APN_Y; axis <= APN_X; axis++) {
        int stated = params->window.size[axis];
        if (sizes[axis] > MAX_WINDOW || (stated != 0 && stated != sizes[axis])) {
            return false;
        }
        layer->window.size[axis] = (int)sizes[axis];
    }

    layer->groups = params->groups;
    layer->channels = (int)weights->dims[0];
    layer->input_channels[0] = (int)weights->dims[1] * params->groups;
    if (layer->kind == APN_LAYER_CONV_TRANSPOSE) {
        layer->channels = layer->input_channels[0];
        layer->input_channels[0] = (int)weights->dims[0];
        memcpy(layer->spread.output_padding, params->output_padding, sizeof params->output_padding);
        memcpy(layer->spread.output_size, params->output_size, sizeof params->output_size);
    }
    return true;
}

/* The roles of the output that may exceed 1. */
static unsigned roles_after(const apn_layer *layer, unsigned roles)
{
    for (int axis = APN_Y; axis <= APN_X; axis++) {
        apn_window_fit fit;
        apunn_status status =
            layer->kind == APN_LAYER_CONV
                ? apn_window_slide(&layer->window, axis, 1, &fit)
                : apn_window_spread(&layer->window, axis, 1, layer->spread.output_padding[axis],
                                    layer->spread.output_size[axis], &fit);
        if (status != APUNN_OK || fit.output != 1 || fit.pad_before || fit.pad_after) {
            roles |= 1U << (APN_ROLE_HEIGHT + axis);
        }
    }
    return roles;
}

static bool declares_one_pixel(const apn_lowering *lowering, const apn_node *node, int channels)
{
    const apn_tensor *output = &lowering->rehearsal[node->outputs[0]];
    return output->rank > 0 && apn_tensor_count(output) == (size_t)channels;
}

bool apn_lower_conv(apn_lowering *lowering, const apn_node *node, int variant)
{
    const apn_tensor *weights = find_weights(lowering, node);
    apn_layer layer = {.kind = (apn_layer_kind)variant};
    if (!weights || !describe(node->params, weights, &layer)) {
        return false;
    }

    int bias = apn_node_input(node, 2);
    const apn_tensor *biases = apn_edit_floats(lowering->edit, bias);
    apn_axis_form form = apn_form_standard(weights->rank, false);
    apn_image_view view;
    if ((bias != APN_ABSENT && (!biases || apn_tensor_count(biases) != (size_t)layer.channels)) ||
        !apn_demand_view(lowering, node->inputs[0], &form, layer.input_channels[0], &view)) {
        return false;
    }

    unsigned roles = roles_after(&layer, apn_view_all_roles(&view));
    layer.whole_input = variant == APN_LAYER_CONV && layer.groups == 1 && !(roles & APN_SPACE);
    layer.one_image = declares_one_pixel(lowering, node, layer.channels);
    layer.window = layer.whole_input ? one_pixel : layer.window;
    layer.bias = biases ? apn_take_floats(lowering, bias) : NULL;
    void *taken = variant == APN_LAYER_CONV ? take_weights(lowering, node)
                                            : take_transposed_filters(lowering, node, &layer);
    set_weights(lowering, node, taken, 1, &layer);
    int image = apn_add_unary_layer(lowering, node, &layer, node->inputs[0], &view);
    return apn_write_image(lowering, node, image, layer.channels, roles, &form);
}

/* A matrix of weights, and how the layer's input meets it. */
typedef struct dense {
    int depth, outputs;
    bool output_major; /* stored as [outputs][depth], as a layer wants it */
    apn_image_view view;
    apn_axis_form form;
    int sizes[APN_ROLES]; /* of the window, for the height and width */
} dense;

static bool read_matrix(const apn_lowering *lowering, const apn_node *node, bool transposed,
                        dense *product)
{
    const apn_tensor *matrix = find_weights(lowering, node);
    if (!matrix || matrix->rank != 2 || APN_MAX(matrix->dims[0], matrix->dims[1]) > MAX_WIDTH) {
        return false;
    }
    *product = (dense){.depth = (int)matrix->dims[transposed],
                       .outputs = (int)matrix->dims[!transposed],
                       .output_major = transposed,
                       .sizes = {1, 1, 1, 1}};
    return true;
}

/* Whether each row of the input is one whole image, in any order of its elements. */
static bool covers_image(const apn_image_view *view, dense *product)
{
    int sizes[APN_ROLES] = {1, view->channels, 1, 1};
    for (int index = 0; index < view->factor_count; index++) {
        const apn_factor *factor = &view->factors[index];
        if ((factor->role == APN_ROLE_BATCH) != (factor->axis == 0)) {
            return false;
        }
        if (APN_SPACE >> factor->role & 1) {
            sizes[factor->role] = factor->size;
        }
    }

    double depth = (double)view->channels * sizes[APN_ROLE_HEIGHT] * sizes[APN_ROLE_WIDTH];
    if (view->rank != 2 || depth != product->depth) {
        return false;
    }
    memcpy(product->sizes, sizes, sizeof sizes);
    product->view = *view;
    return true;
}

static bool find_input(const apn_lowering *lowering, int value, int rank, dense *product)
{
    const apn_image_view *view = &lowering->facts[value].view;
    product->form = apn_form_standard(rank, true);
    return (rank == 2 && covers_image(view, product)) ||
           apn_demand_view(lowering, value, &product->form, product->depth, &product->view);
}

/* Where in a filter of [channels][height][width] each element of a row belongs. Returns whether
 * that is the same order. */
static bool find_places(const dense *product, int *places)
{
    const apn_image_view *view = &product->view;
    bool in_order = true;
    for (int element = 0; element < product->depth; element++) {
        int width = product->sizes[APN_ROLE_WIDTH];
        int strides[APN_ROLES] = {0, product->sizes[APN_ROLE_HEIGHT] * width, width, 1};
        int rest = element;
        for (int index = view->factor_count - 1; index >= 0; index--) {
            const apn_factor *factor = &view->factors[index];
            if (factor->axis == view->rank - 1) {
                places[element] += rest % factor->size * strides[factor->role];
                strides[factor->role] *= factor->size;
                rest /= factor->size;
            }
        }
        in_order &= places[element] == element;
    }
    return in_order;
}

static void reorder(const dense *product, const int *places, size_t size, const void *original,
                    void *weights)
{
    size_t depth = (size_t)product->depth;
    size_t outputs = (size_t)product->outputs;
    size_t output_step = product->output_major ? depth : 1;
    size_t element_step = product->output_major ? 1 : outputs;

    /* Tiles keep both sides of a transposition in the cache. */
    for (size_t first = 0; first < depth; first += TILE) {
        size_t end = APN_MIN(first + TILE, depth);
        for (size_t output = 0; output < outputs; output++) {
            for (size_t element = first; element < end; element++) {
                size_t to = output * depth + (size_t)places[element];
                size_t from = output * output_step + element * element_step;
                if (size == 1) {
                    ((int8_t *)weights)[to] = ((const int8_t *)original)[from];
                } else {
                    ((float *)weights)[to] = ((const float *)original)[from];
                }
            }
        }
    }
}

static void *take_matrix(apn_lowering *lowering, const apn_node *node, const dense *product)
{
    int *places = apn_edit_scratch(lowering->edit, (size_t)product->depth, sizeof *places);
    if (!places) {
        return NULL;
    }
    if (find_places(product, places) && product->output_major) {
        return take_weights(lowering, node);
    }

    char *original = NULL;
    char *weights = take_to_reorder(lowering, node, &original);
    if (weights) {
        reorder(product, places, weight_size(lowering, node), original, weights);
    }
    apn_free(original);
    return weights;
}

static bool add_dense(apn_lowering *lowering, const apn_node *node, dense *product, float factor,
                      const float *bias)
{
    unsigned roles = apn_view_all_roles(&product->view);
    roles &= product->form.rank == 2 ? ~APN_SPACE : ~0U;
    apn_layer layer = {.kind = APN_LAYER_CONV,
                       .channels = product->outputs,
                       .window = one_pixel,
                       .groups = 1,
                       .whole_input = !(roles & APN_SPACE),
                       .one_image = declares_one_pixel(lowering, node, product->outputs),
                       .bias = bias};
    layer.window.size[APN_Y] = product->sizes[APN_ROLE_HEIGHT];
    layer.window.size[APN_X] = product->sizes[APN_ROLE_WIDTH];
    set_weights(lowering, node, take_matrix(lowering, node, product), factor, &layer);
    int image = apn_add_unary_layer(lowering, node, &layer, node->inputs[0], &product->view);
    return apn_write_image(lowering, node, image, layer.channels, roles, &product->form);
}

bool apn_lower_gemm(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    const apn_gemm_params *params = node->params;
    dense product;

    /* From opset 29 on, the left operand may have any rank. */
    bool is_matrix = node->opset < 29 || lowering->rehearsal[node->inputs[0]].rank == 2;
    if (!is_matrix || params->transpose_a ||
        !read_matrix(lowering, node, params->transpose_b, &product) ||
        !find_input(lowering, node->inputs[0], 2, &product)) {
        return false;
    }

    /* A beta of 0 means that the addend is not read, whatever it holds. */
    float *bias = NULL;
    if (apn_node_input(node, 2) != APN_ABSENT && params->beta != 0) {
        bias =
            apn_per_channel(lowering, node->inputs[2], &product.form, product.outputs, APN_ABSENT);
        if (!bias) {
            return false;
        }
    }

    multiply(bias, (size_t)product.outputs, params->beta);
    return add_dense(lowering, node, &product, params->alpha, bias);
}

bool apn_lower_matmul(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    int input = node->inputs[0];
    int rank = lowering->facts[input].view.rank;
    rank = rank > 0 || lowering->facts[input].open_rank ? rank : lowering->rehearsal[input].rank;

    dense product;
    return rank >= 2 && rank <= 4 && read_matrix(lowering, node, false, &product) &&
           find_input(lowering, input, rank, &product) &&
           add_dense(lowering, node, &product, 1, NULL);
}
