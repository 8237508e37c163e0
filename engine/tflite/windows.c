/* Rules for convolutions, dense layers, pools and resizing. The graph's operators have their
 * channels first, so each stands between two Transposes, which lowering turns into views. */
#include "tflite/importer.h"

/* The options of all windows start alike. */
enum { PADDING, STRIDE_X, STRIDE_Y, POOL_WIDTH, POOL_HEIGHT, POOL_ACTIVATION };
enum { SAME, VALID };

static const int64_t to_channels_first[] = {0, 3, 1, 2};
static const int64_t to_channels_last[] = {0, 2, 3, 1};

static int read_picture(apn_translation *op, int index)
{
    return apn_emit_transpose(op, apn_real_operand(op, index), to_channels_first, 4);
}

static void write_picture(apn_translation *op, int value)
{
    apn_write_real(op, 0, apn_emit_transpose(op, value, to_channels_last, 4));
}

/* An attribute from two fields of the options, of which the horizontal one comes first. */
static void copy_pair(apn_translation *op, const char *name, int field)
{
    const int64_t pair[] = {apn_flat_int(op->options, field + 1), apn_flat_int(op->options, field)};
    apn_build_ints(&op->build, name, pair, 2);
}

static void copy_window(apn_translation *op)
{
    int padding = apn_flat_byte(op->options, PADDING);
    apn_require(op, padding <= VALID, "its padding is unknown");
    apn_build_text(&op->build, "auto_pad", padding == SAME ? "SAME_UPPER" : "VALID");
    copy_pair(op, "strides", STRIDE_X);
}

/* ---- Weights --------------------------------------------------------------------------------- */

/* Input 1 with its last axis moved forward to `place`, and the axes then put in `order`, where
 * axes of 1 may go anywhere. A constant is moved at once, so that bytes reach their layer as such.
 */
static int read_weights(apn_translation *op, int data, const int64_t *order, int rank, int place)
{
    apn_file_tensor weights = *apn_operand(op, 1);
    const apn_tensor *stored = &weights.declared;
    if (!apn_require(op, stored->rank == rank, "its weights have the wrong number of axes")) {
        return APN_ABSENT;
    }
    if (!weights.contents) {
        return apn_emit_transpose(op, apn_real_operand(op, 1), order, rank);
    }

    /* The first dynamic-range files call their signed bytes unsigned. */
    if (stored->type == APUNN_TYPE_UINT8 && !weights.is_dequantized &&
        apn_operand(op, data)->declared.type == APUNN_TYPE_FLOAT32) {
        weights.declared.type = APUNN_TYPE_INT8;
        weights.zero_points.count = 0;
    }

    apn_tensor shape = {.rank = rank};
    int scaled_axis = 0;
    for (int axis = 0; axis < rank; axis++) {
        shape.dims[axis] = stored->dims[order[axis]];
        scaled_axis = order[axis] == weights.quantized_axis ? axis : scaled_axis;
    }
    int value = apn_transposed_constant(op, &weights, shape, apn_count_between(stored, 0, place),
                                        apn_count_between(stored, place, rank - 1));
    return apn_dequantize_as(op, &weights, value, scaled_axis);
}

/* An integer bias is in units of the data's scale times the weights', whatever it says itself. */
static int read_bias(apn_translation *op, int data, int index)
{
    int bias = apn_real_operand(op, index);
    apn_flat_vector scales = apn_operand(op, 1)->scales;
    apunn_type type = apn_operand(op, index)->declared.type;
    if (type != APUNN_TYPE_INT32 && type != APUNN_TYPE_INT64) {
        return bias;
    }

    apn_tensor units = {.type = APUNN_TYPE_FLOAT32, .rank = 1, .dims = {(int64_t)scales.count}};
    float *floats = apn_build_memory(&op->build, scales.count + 1, sizeof *floats);
    for (size_t i = 0; floats && i < scales.count; i++) {
        floats[i] =
            apn_flat_float_at(apn_operand(op, data)->scales, 0) * apn_flat_float_at(scales, i);
    }
    units.data = floats;
    bias = apn_emit_cast(op, bias, APUNN_TYPE_FLOAT32);
    return apn_emit_pair(op, "Mul", bias, apn_build_constant(&op->build, &units));
}

/* ---- Convolutions and dense layers ----------------------------------------------------------- */

/* A depthwise convolution has its multiplier before this field. The dilations follow it. */
static int activation_field(const apn_translation *op)
{
    return op->rule->variant ? 4 : 3;
}

static int64_t dilation_of(const apn_translation *op, int axis)
{
    return apn_flat_integer(op->options, activation_field(op) + (axis == APN_X ? 1 : 2), 4, 1);
}

/* Filters are [outputs][height][width][inputs], or if depthwise [1][height][width][outputs]. */
int apn_emit_convolution(apn_translation *op, int value, const int64_t dilations[2])
{
    static const int64_t from_depthwise[] = {3, 0, 1, 2};
    bool is_depthwise = op->rule->variant;
    const int64_t *filter = apn_operand(op, 1)->declared.dims;
    int64_t channels = apn_fixed_size(apn_operand(op, 0), 3);
    int64_t groups = filter[3] ? channels / filter[3] : 0;
    if (is_depthwise) {
        int multiplier = apn_flat_int(op->options, 3);
        groups = channels ? channels : filter[3] / APN_MAX(multiplier, 1);
        apn_require(op, filter[0] == 1, "its weights' first axis is not 1 long");
    }

    int picture = apn_emit_transpose(op, value, to_channels_first, 4);
    int weights = read_weights(op, 0, is_depthwise ? from_depthwise : to_channels_first, 4, 1);
    value = apn_emit_triple(op, "Conv", picture, weights, read_bias(op, 0, 2));
    copy_window(op);
    apn_build_ints(&op->build, "dilations", dilations, 2);
    apn_build_int(&op->build, "group", APN_MAX(groups, 1));
    value = apn_activate(op, value, activation_field(op));
    return apn_emit_transpose(op, value, to_channels_last, 4);
}

static void convolution(apn_translation *op)
{
    const int64_t dilations[] = {dilation_of(op, APN_Y), dilation_of(op, APN_X)};
    apn_write_real(op, 0, apn_emit_convolution(op, apn_real_operand(op, 0), dilations));
}

bool apn_is_plain_convolution(const apn_translation *op)
{
    return op->rule && op->rule->translate == convolution &&
           apn_flat_byte(op->options, PADDING) == VALID &&
           apn_flat_int(op->options, STRIDE_X) == 1 && apn_flat_int(op->options, STRIDE_Y) == 1 &&
           dilation_of(op, APN_X) == 1 && dilation_of(op, APN_Y) == 1;
}

/* The pads are those of the convolution that would lead from the output back to the input. An
 * output whose size is not known yet is taken to be the usual one. */
static int spread(apn_translation *op, int data, int bias, bool is_same, const int64_t strides[2],
                  const int64_t sizes[2])
{
    static const int64_t inputs_first[] = {3, 0, 1, 2};
    int picture = read_picture(op, data);
    int weights = read_weights(op, data, inputs_first, 4, 0);
    int value = apn_emit_triple(op, "ConvTranspose", picture, weights, read_bias(op, data, bias));
    if (!apn_require(op, strides[0] > 0 && strides[1] > 0, "a stride is not positive")) {
        return APN_ABSENT;
    }

    int64_t pads[4], extra[2];
    for (int axis = 0; axis < 2; axis++) {
        int64_t stride = strides[axis];
        int64_t taps = apn_operand(op, 1)->declared.dims[1 + axis];
        int64_t input = apn_fixed_size(apn_operand(op, data), 1 + axis);
        int64_t output = input ? sizes[axis] : 0;
        int64_t overhang = taps - (output > 0 ? (output - 1) % stride + 1 : stride);
        int64_t excess = output > 0 ? (input - 1) * stride + taps - output
                         : is_same  ? overhang
                                    : APN_MIN(overhang, 0);

        pads[axis] = is_same ? APN_MAX(overhang, 0) / 2 : 0;
        pads[2 + axis] = APN_MAX(excess - pads[axis], 0);
        extra[axis] = APN_MAX(pads[axis] - excess, 0);
    }
    apn_build_ints(&op->build, "strides", strides, 2);
    apn_build_ints(&op->build, "pads", pads, 4);
    apn_build_ints(&op->build, "output_padding", extra, 2);
    return value;
}

/* Its inputs are the output's shape, the weights, the data and the bias. */
static void transposed_convolution(apn_translation *op)
{
    const int64_t strides[] = {apn_flat_int(op->options, STRIDE_Y),
                               apn_flat_int(op->options, STRIDE_X)};
    int64_t shape[APN_MAX_INTEGERS];
    bool is_constant = apn_operand_integers(op, 0, shape) == 4;
    for (int axis = 1; !is_constant && axis <= 2; axis++) {
        shape[axis] = apn_fixed_size(apn_outcome(op, 0), axis);
    }

    int value = spread(op, 2, 3, apn_flat_byte(op->options, PADDING) == SAME, strides, shape + 1);
    value = apn_emit_transpose(op, apn_activate(op, value, 3), to_channels_last, 4);

    /* This changes nothing, and fails if the computed shape is not the one taken. */
    if (!is_constant && !(shape[1] && shape[2])) {
        value = apn_emit_pair(op, "Reshape", value, apn_stored_operand(op, 0));
    }
    apn_write_real(op, 0, value);
}

/* MediaPipe's operators have ints for options, in the order of the builtin ones' fields. */
static int64_t custom_option(const apn_translation *op, int field)
{
    apn_flat_vector options = op->custom_options;
    options.count /= 4;
    options.width = 4;
    return apn_flat_integer_at(options, (size_t)field);
}

/* MediaPipe's, whose padding is 1 for SAME. */
static void transposed_with_bias(apn_translation *op)
{
    const int64_t strides[] = {custom_option(op, STRIDE_Y), custom_option(op, STRIDE_X)};
    const int64_t sizes[] = {apn_fixed_size(apn_outcome(op, 0), 1),
                             apn_fixed_size(apn_outcome(op, 0), 2)};
    write_picture(op, spread(op, 0, 2, custom_option(op, PADDING) == 1, strides, sizes));
}

static void fully_connected(apn_translation *op)
{
    enum { ACTIVATION, WEIGHTS_FORMAT, KEEPS_AXES };
    static const int64_t kept[] = {0, 1}, swapped[] = {1, 0};
    const apn_file_tensor *data = apn_operand(op, 0);
    int64_t depth = apn_operand(op, 1)->declared.dims[1];
    apn_require(op, !apn_flat_byte(op->options, WEIGHTS_FORMAT), "its weights are shuffled");

    int value = apn_real_operand(op, 0);
    int bias = read_bias(op, 0, 2);
    if (apn_flat_byte(op->options, KEEPS_AXES) && data->declared.rank != 2) {
        value = apn_emit_pair(op, "MatMul", value, read_weights(op, 0, swapped, 2, 0));
        value = bias == APN_ABSENT ? value : apn_emit_pair(op, "Add", value, bias);
    } else {
        if (data->declared.rank != 2 || data->declared.dims[1] != depth) {
            value = apn_emit_reshape(op, value, (const int64_t[]){-1, depth}, 2);
        }
        value = apn_emit_triple(op, "Gemm", value, read_weights(op, 0, kept, 2, 1), bias);
        apn_build_int(&op->build, "transB", 1);
    }
    apn_write_real(op, 0, apn_activate(op, value, ACTIVATION));
}

/* The first two options say whether each side's last two axes are swapped. */
static int read_matrices(apn_translation *op, int index)
{
    int value = apn_real_operand(op, index);
    int rank = apn_operand(op, index)->declared.rank;
    if (!apn_flat_byte(op->options, index) || !apn_require(op, rank >= 2, "it needs matrices")) {
        return value;
    }

    int64_t order[APN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    }
    return apn_emit_transpose(op, value, order, rank);
}

static void matrix_product(apn_translation *op)
{
    int left = read_matrices(op, 0);
    apn_write_real(op, 0, apn_emit_pair(op, "MatMul", left, read_matrices(op, 1)));
}

/* ---- The others ------------------------------------------------------------------------------ */

/* The variant takes the root of the mean square. */
static void pool(apn_translation *op)
{
    int value = read_picture(op, 0);
    value = op->rule->variant ? apn_emit_pair(op, "Mul", value, value) : value;
    value = apn_emit(op, op->rule->op, value);
    copy_window(op);
    copy_pair(op, "kernel_shape", POOL_WIDTH);
    value = op->rule->variant ? apn_emit(op, "Sqrt", value) : value;
    write_picture(op, apn_activate(op, value, POOL_ACTIVATION));
}

/* The side of the squares that MediaPipe's two operators below tile a picture with. */
enum { MAX_SQUARE = 4 };

static int read_square(apn_translation *op)
{
    int64_t side = custom_option(op, STRIDE_X);
    bool tiles = side >= 1 && side <= MAX_SQUARE && custom_option(op, STRIDE_Y) == side &&
                 custom_option(op, POOL_WIDTH) == side && custom_option(op, POOL_HEIGHT) == side;
    apn_require(op, custom_option(op, POOL_ACTIVATION) == 0, "it has a fused activation");
    return apn_require(op, tiles, "its windows are not small squares that tile") ? (int)side : 1;
}

/* Its second result is each maximum's place in its square, as a float. */
static void pool_with_places(apn_translation *op)
{
    int64_t side = read_square(op);
    const int64_t window[] = {side, side};
    int value = apn_emit(op, "MaxPool", read_picture(op, 0));
    apn_build_ints(&op->build, "kernel_shape", window, 2);
    apn_build_ints(&op->build, "strides", window, 2);
    write_picture(op, value);

    value = apn_emit_blocks(op, "SpaceToDepth", apn_real_operand(op, 0), (int)side);
    value = apn_emit_reshape(op, value, (const int64_t[]){0, 0, 0, side * side, -1}, 5);
    value = apn_emit(op, "ArgMax", value);
    apn_build_int(&op->build, "axis", 3);
    apn_build_int(&op->build, "keepdims", 0);
    apn_write_real(op, 1, apn_emit_cast(op, value, APUNN_TYPE_FLOAT32));
}

static void unpool(apn_translation *op)
{
    int side = read_square(op);
    int value = apn_real_operand(op, 0);
    int places = apn_real_operand(op, 1);
    int parts[MAX_SQUARE * MAX_SQUARE];
    for (int place = 0; place < side * side; place++) {
        int is_here = apn_emit_pair(op, "Equal", places, apn_number_like(op, 1, place));
        parts[place] = apn_emit_triple(op, "Where", is_here, value, apn_number_like(op, 0, 0));
    }
    value = apn_emit_concat(op, parts, side * side, 3);
    apn_write_real(op, 0, apn_emit_blocks(op, "DepthToSpace", value, side));
}

/* The variant is the field of align_corners, which half_pixel_centers follows. */
static void resize(apn_translation *op)
{
    static const int64_t axes[] = {2, 3};
    bool is_linear = op->rule->variant != 0;
    bool aligns = apn_flat_byte(op->options, op->rule->variant);
    bool centres = apn_flat_byte(op->options, op->rule->variant + 1);
    apn_require(op, !(aligns && centres), "it has both align_corners and half_pixel_centers");

    apn_builder *build = &op->build;
    int picture = read_picture(op, 0);
    int sizes = apn_emit_cast(op, apn_stored_operand(op, 1), APUNN_TYPE_INT64);
    int value = apn_build_node(build, "Resize", APN_INPUTS(picture, APN_ABSENT, APN_ABSENT, sizes));
    apn_build_ints(build, "axes", axes, 2);
    apn_build_text(build, "mode", is_linear ? "linear" : "nearest");
    apn_build_text(build, "nearest_mode", aligns ? "round_prefer_ceil" : "floor");
    apn_build_int(build, "by_step", !is_linear);
    apn_build_text(build, "coordinate_transformation_mode",
                   aligns      ? "align_corners"
                   : !centres  ? "asymmetric"
                   : is_linear ? "half_pixel"
                               : "tf_half_pixel_for_nn");
    write_picture(op, value);
}

/* Its alpha is not divided by the size, as the graph's is. */
static void local_response(apn_translation *op)
{
    enum { RADIUS, BIAS, ALPHA, BETA };
    int64_t size = 2 * (int64_t)apn_flat_int(op->options, RADIUS) + 1;
    int value = apn_emit(op, "LRN", read_picture(op, 0));
    apn_build_int(&op->build, "size", size);
    apn_build_float(&op->build, "bias", apn_flat_float(op->options, BIAS));
    apn_build_float(&op->build, "alpha", apn_flat_float(op->options, ALPHA) * (float)size);
    apn_build_float(&op->build, "beta", apn_flat_float(op->options, BETA));
    write_picture(op, value);
}

const apn_tflite_rule apn_tflite_windows[] = {
    {"CONV_2D", convolution, NULL, 2, false},
    {"DEPTHWISE_CONV_2D", convolution, NULL, 2, true},
    {"TRANSPOSE_CONV", transposed_convolution, NULL, 3, 0},
    {"Convolution2DTransposeBias", transposed_with_bias, NULL, 3, 0},
    {"FULLY_CONNECTED", fully_connected, NULL, 2, 0},
    {"BATCH_MATMUL", matrix_product, NULL, 2, 0},
    {"MAX_POOL_2D", pool, "MaxPool", 1, false},
    {"AVERAGE_POOL_2D", pool, "AveragePool", 1, false},
    {"L2_POOL_2D", pool, "AveragePool", 1, true},
    {"MaxPoolingWithArgmax2D", pool_with_places, NULL, 1, 0},
    {"MaxUnpooling2D", unpool, NULL, 2, 0},
    {"RESIZE_NEAREST_NEIGHBOR", resize, NULL, 2, 0},
    {"RESIZE_BILINEAR", resize, NULL, 2, 2},
    {"LOCAL_RESPONSE_NORMALIZATION", local_response, NULL, 1, 0},
    {0},
};
