/* Lowers FakeQuantize: to an image of bytes, or to a table where its input is a function of other
 * bytes. The model's own operators compute that function, on all 256 of them. */
#include "graph/lowering/lowering.h"
#include "graph/ops/family.h"

enum { BYTES = 256, MOST_OPERANDS = 3 };

typedef struct apn_byte_function {
    int source; /* a value that bytes hold exactly */
    int rank;   /* the highest of its constants', which must not add axes */
    float results[BYTES];
} function;

/* A value as a function of bytes, which may be its own. `room` is for that case. */
static const function *function_of(const apn_lowering *lowering, int value, function *room)
{
    apn_number_format format = lowering->exact_formats[value];
    if (lowering->facts[value].function || format.element != APN_UINT8) {
        return lowering->facts[value].function;
    }

    room->source = value;
    room->rank = 0;
    for (int byte = 0; byte < BYTES; byte++) {
        room->results[byte] = (float)(byte - format.zero_point) * format.scale;
    }
    return room;
}

static bool is_elementwise(const apn_node *node)
{
    static const char *const names[] = {"Add", "Sub", "Mul",   "Div",  "Sum",          "Min",
                                        "Max", "Pow", "PRelu", "Clip", "FakeQuantize", NULL};
    return node->input_count <= MOST_OPERANDS && node->output_count == 1 &&
           node->outputs[0] != APN_ABSENT &&
           (node->op->run == apn_unary_ops[0].run || apn_node_among(node, names));
}

/* False unless each operand is one constant number, or a function of the same bytes. */
static bool gather_operands(const apn_lowering *lowering, const apn_node *node, function *rooms,
                            apn_tensor *operands, function *result)
{
    result->source = APN_ABSENT;
    result->rank = 0;
    for (int index = 0; index < node->input_count; index++) {
        int value = node->inputs[index];
        if (value == APN_ABSENT) {
            continue;
        }

        const apn_tensor *constant = apn_edit_constant(lowering->edit, value);
        const function *known = constant ? NULL : function_of(lowering, value, &rooms[index]);
        if (constant && apn_tensor_count(constant) == 1) {
            operands[index] = (apn_tensor){.type = constant->type, .data = constant->data};
            result->rank = APN_MAX(result->rank, constant->rank);
        } else if (known && (result->source == APN_ABSENT || result->source == known->source)) {
            operands[index] = (apn_tensor){.type = APUNN_TYPE_FLOAT32,
                                           .rank = 1,
                                           .dims = {BYTES},
                                           .data = (void *)known->results};
            result->source = known->source;
            result->rank = APN_MAX(result->rank, known->rank);
        } else {
            return false;
        }
    }
    return result->source != APN_ABSENT;
}

/* Bytes that several nodes read will exist in any case, so later tables start from those. */
void apn_trace_function(apn_lowering *lowering, const apn_node *node)
{
    apn_edit *edit = lowering->edit;
    function rooms[MOST_OPERANDS];
    function result;
    apn_tensor tensors[MOST_OPERANDS + 1] = {0};
    if (!is_elementwise(node) || !gather_operands(lowering, node, rooms, tensors, &result) ||
        (node->op == &apn_fake_quantize_op && edit->uses[node->outputs[0]].readers > 1)) {
        return;
    }

    int numbers[MOST_OPERANDS + 1] = {[MOST_OPERANDS] = MOST_OPERANDS};
    for (int index = 0; index < node->input_count; index++) {
        numbers[index] = node->inputs[index] == APN_ABSENT ? APN_ABSENT : index;
    }
    apn_node copy = *node;
    copy.inputs = numbers;
    copy.outputs = &numbers[MOST_OPERANDS];

    apn_call call = {.node = &copy, .tensors = tensors, .temporary = &edit->scratch};
    apn_tensor *output = &tensors[MOST_OPERANDS];
    if (apn_node_infer(&call) != APUNN_OK || output->type != APUNN_TYPE_FLOAT32 ||
        apn_tensor_count(output) != BYTES) {
        return;
    }

    function *kept = apn_edit_scratch(edit, 1, sizeof *kept);
    if (kept) {
        kept->source = result.source;
        kept->rank = result.rank;
        output->data = kept->results;
        apn_edit_try(edit, apn_node_run(&call));
        lowering->facts[node->outputs[0]].function = kept;
    }
}

static int add_conversion(apn_edit *edit, const char *name, apn_number_format from,
                          apn_number_format to, int channels, int image)
{
    apn_layer layer = apn_conversion(from, to, channels);
    return apn_edit_add_layer(edit, name, &layer, &image, APN_ABSENT);
}

int apn_add_bytes(apn_edit *edit, const char *name, apn_number_format format, int channels,
                  int image)
{
    const apn_number_format floats = {0};
    int bytes = add_conversion(edit, name, floats, format, channels, image);
    return add_conversion(edit, name, format, floats, channels, bytes);
}

static int add_table(apn_lowering *lowering, const apn_node *node, const function *known,
                     apn_image_view *view)
{
    apn_edit *edit = lowering->edit;
    const apn_number_format floats = {0};
    apn_number_format to = *(const apn_number_format *)node->params;
    apn_byte_table *table = apn_edit_alloc(edit, 1, sizeof *table);
    if (!table) {
        return APN_ABSENT;
    }

    table->format = lowering->exact_formats[known->source];
    apn_fill_table(table, known->results, to);

    apn_layer lookup = apn_lookup(table, to, view->channels);
    int image = apn_read_image(lowering, known->source, view);
    image = add_conversion(edit, node->name, floats, table->format, view->channels, image);
    image = apn_edit_add_layer(edit, node->name, &lookup, &image, APN_ABSENT);
    return add_conversion(edit, node->name, to, floats, view->channels, image);
}

bool apn_lower_fake_quantize(apn_lowering *lowering, const apn_node *node, int variant)
{
    (void)variant;
    function room;
    const function *known = function_of(lowering, node->inputs[0], &room);
    apn_image_view view;
    apn_axis_form form;
    int image = APN_ABSENT;
    if (known && apn_find_form(lowering, known->source, &view, &form) && known->rank <= view.rank) {
        image = add_table(lowering, node, known, &view);
    } else if (apn_find_form(lowering, node->inputs[0], &view, &form)) {
        image = apn_read_image(lowering, node->inputs[0], &view);
        image = apn_add_bytes(lowering->edit, node->name, *(const apn_number_format *)node->params,
                              view.channels, image);
    } else {
        return false;
    }
    return apn_write_image(lowering, node, image, view.channels, apn_view_all_roles(&view), &form);
}
