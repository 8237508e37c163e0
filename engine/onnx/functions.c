/* A model's own functions. Each call is spelled out where it stands, in a scope of its own. */
#include "onnx/importer.h"

#include <stdlib.h>

enum {
    MODEL_FUNCTION = 25,

    FUNCTION_NAME = 1,
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT = 5,
    FUNCTION_OPSET = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULT = 11,
    FUNCTION_OVERLOAD = 13,

    ATTRIBUTE_REFERENCE = 21
};

/* What spelling functions out may read, beyond as much as the whole file. */
enum { EXPANSION_MIB = 64 };

/* An attribute that a call gives its function, or a default. */
typedef struct apn_argument {
    apn_wire name, message;
} apn_argument;

static apn_wire spelled_domain(apn_wire domain)
{
    return apn_is_standard_domain(domain) ? (apn_wire){0} : domain;
}

static int compare_functions(const void *first, const void *second)
{
    const apn_function *a = first, *b = second;
    int order = 0;
    for (size_t i = 0; order == 0 && i < APN_COUNT(a->key); i++) {
        order = apn_wire_compare(a->key[i], b->key[i]);
    }
    return order;
}

apunn_status apn_import_functions(apn_importer *importer, apn_wire model)
{
    size_t count = apn_wire_count(model, MODEL_FUNCTION);
    if (count > APN_MAX_NODES) {
        return apn_fail(APUNN_ERROR_LIMIT, "the model has more than %d functions", APN_MAX_NODES);
    }

    importer->functions = apn_region_alloc(&importer->scratch, count, sizeof(apn_function));
    if (!importer->functions) {
        return APUNN_ERROR_MEMORY;
    }
    for (apn_field field; apn_wire_next_of(&model, MODEL_FUNCTION, &field);) {
        importer->functions[importer->function_count++] = (apn_function){
            .key = {apn_wire_find(field.bytes, FUNCTION_NAME).bytes,
                    spelled_domain(apn_wire_find(field.bytes, FUNCTION_DOMAIN).bytes),
                    apn_wire_find(field.bytes, FUNCTION_OVERLOAD).bytes},
            .message = field.bytes};
    }
    qsort(importer->functions, importer->function_count, sizeof(apn_function), compare_functions);
    return APUNN_OK;
}

apn_function *apn_import_find_function(const apn_importer *importer, const apn_node_fields *node)
{
    const apn_function wanted = {.key = {node->last[APN_NODE_OPERATOR],
                                         spelled_domain(node->last[APN_NODE_DOMAIN]),
                                         node->last[APN_NODE_OVERLOAD]}};
    return bsearch(&wanted, importer->functions, importer->function_count, sizeof wanted,
                   compare_functions);
}

apunn_status apn_import_expand(apn_importer *importer, apn_wire message)
{
    importer->expanded += apn_wire_size(message);
    if (importer->expanded > importer->file_size + ((uint64_t)EXPANSION_MIB << 20)) {
        return apn_fail(APUNN_ERROR_LIMIT, "spelling out its functions adds more than %d MiB",
                        EXPANSION_MIB);
    }
    return APUNN_OK;
}

bool apn_import_follow_reference(const apn_importer *importer, apn_wire *attribute)
{
    apn_wire name = apn_wire_find(*attribute, ATTRIBUTE_REFERENCE).bytes;
    const apn_scope *scope = &importer->scope;
    for (size_t i = 0; apn_wire_size(name) > 0 && i < scope->argument_count; i++) {
        if (apn_wire_compare(scope->arguments[i].name, name) == 0) {
            *attribute = scope->arguments[i].message;
            return true;
        }
    }
    return apn_wire_size(name) == 0;
}

/* Appends the attributes in a message's fields of that number, and returns how many there are now.
 */
static size_t add_arguments(const apn_importer *importer, apn_wire message, uint32_t number,
                            apn_argument *arguments, size_t count)
{
    for (apn_field field; apn_wire_next_of(&message, number, &field);) {
        arguments[count] =
            (apn_argument){apn_wire_find(field.bytes, APN_ATTRIBUTE_NAME).bytes, field.bytes};
        count += apn_import_follow_reference(importer, &arguments[count].message);
    }
    return count;
}

/* An input that the call leaves out is absent wherever the function names it. */
static apunn_status spell_out(apn_importer *importer, apn_wire function, const apn_node *call)
{
    if ((size_t)call->input_count > apn_wire_count(function, FUNCTION_INPUT) ||
        (size_t)call->output_count > apn_wire_count(function, FUNCTION_OUTPUT)) {
        return apn_fail(APUNN_ERROR_FORMAT, "it has more inputs or outputs than its function");
    }

    apn_field field;
    apn_wire rest = function;
    for (int i = 0; apn_wire_next_of(&rest, FUNCTION_INPUT, &field); i++) {
        APN_TRY(apn_import_alias(importer, field.bytes, apn_node_input(call, i)));
    }
    apn_import_opset(importer, function, FUNCTION_OPSET);
    APN_TRY(apn_import_nodes(importer, function, APN_FUNCTION_NODE));

    apn_builder build = {.graph = importer->graph, .name = call->name};
    for (int i = 0; i < call->output_count && apn_wire_next_of(&function, FUNCTION_OUTPUT, &field);
         i++) {
        int result;
        APN_TRY(apn_import_name(importer, field.bytes, &result));
        if (call->outputs[i] != APN_ABSENT) {
            apn_build_node(&build, "Identity", APN_INPUTS(result));
            apn_build_result(&build, call->outputs[i]);
        }
    }
    return build.status;
}

apunn_status apn_import_call(apn_importer *importer, const apn_node_fields *source,
                             const apn_node *call)
{
    apn_wire function = apn_import_find_function(importer, source)->message;
    size_t count = source->count[APN_NODE_ATTRIBUTE] + apn_wire_count(function, FUNCTION_DEFAULT);
    if (count > (size_t)2 * APN_MAX_ATTRIBUTES) {
        return apn_fail(APUNN_ERROR_LIMIT, "there are more than %d attributes", APN_MAX_ATTRIBUTES);
    }
    APN_TRY(apn_import_expand(importer, function));

    apn_argument *arguments = apn_alloc_raw(count, sizeof *arguments);
    if (!arguments) {
        return APUNN_ERROR_MEMORY;
    }
    count = add_arguments(importer, source->message, APN_NODE_ATTRIBUTE, arguments, 0);
    count = add_arguments(importer, function, FUNCTION_DEFAULT, arguments, count);

    apn_scope outer = importer->scope;
    importer->scope.caller = call->name;
    importer->scope.arguments = arguments;
    importer->scope.argument_count = count;
    apunn_status status = apn_import_enter_scope(importer);
    status = status == APUNN_OK ? spell_out(importer, function, call) : status;
    importer->scope = outer;
    apn_free(arguments);
    return status;
}
