/* Models: loading one, and what it declares. */
#include "base/file.h"
#include "describe/describe.h"
#include "onnx/import.h"
#include "run/context.h"
#include "tflite/import.h"

#include <string.h>

/* Of `values[indices[i]]`, or without indices of `values[i]`. */
static apunn_status declare(apn_graph *graph, const apn_value *values, const int *indices,
                            int count, apunn_tensor **list)
{
    *list = apn_region_alloc(&graph->region, (size_t)count, sizeof **list);
    if (!*list) {
        return APUNN_ERROR_MEMORY;
    }

    for (int i = 0; i < count; i++) {
        const apn_value *value = &values[indices ? indices[i] : i];
        int64_t *shape = apn_region_alloc_raw(&graph->region, 1, sizeof value->tensor.dims);
        if (!shape) {
            return APUNN_ERROR_MEMORY;
        }
        memcpy(shape, value->tensor.dims, sizeof value->tensor.dims);
        (*list)[i] = (apunn_tensor){.name = value->name,
                                    .type = value->tensor.type,
                                    .rank = value->tensor.rank,
                                    .shape = shape};
    }
    return APUNN_OK;
}

static apunn_status describe(apunn_model *model)
{
    apn_graph *graph = &model->graph;
    model->normalizations =
        apn_region_alloc(&graph->region, (size_t)graph->input_count, sizeof(apunn_normalization *));
    model->scores =
        apn_region_alloc(&graph->region, (size_t)graph->output_count, sizeof(apunn_scores));
    if (!model->normalizations || !model->scores) {
        return APUNN_ERROR_MEMORY;
    }

    for (int i = 0; i < graph->input_count; i++) {
        APN_TRY(apn_describe_input(graph, i, &model->inputs[i], &model->normalizations[i]));
    }
    return apn_describe_outputs(graph, model->inputs, model->outputs, model->scores);
}

/* The declarations are taken before the passes, which may put another value in an output's place.
 */
static apunn_status finish_loading(apunn_model *model, const char *name)
{
    apn_graph *graph = &model->graph;
    model->name = apn_region_text(&graph->region, name, strlen(name));
    if (!model->name) {
        return APUNN_ERROR_MEMORY;
    }

    APN_TRY(declare(graph, graph->optional_inputs, NULL, graph->optional_input_count,
                    &model->optional_inputs));
    APN_TRY(declare(graph, graph->values, graph->inputs, graph->input_count, &model->inputs));
    APN_TRY(declare(graph, graph->values, graph->outputs, graph->output_count, &model->outputs));
    APN_TRY(describe(model));

    /* The passes compute on constants, with kernels that a build for other CPUs could not run. */
    APN_TRY(apn_cpu_resolve(&(apunn_isa){APUNN_ISA_AUTO}));
    return apn_graph_optimize(graph);
}

/* Without bytes, `name` is a path. */
static apunn_status import(const char *name, const apunn_model_options *options, apn_graph *graph)
{
    const void *bytes = options->bytes;
    size_t size = options->byte_count;
    const apn_import_options onnx = {bytes ? NULL : name, options->overrides,
                                     options->override_count};
    if (!bytes) {
        APN_TRY(apn_file_read(name, APN_MAX_MODEL_BYTES - 1, &graph->file, &size));
        bytes = graph->file;
    }
    if (size > APN_MAX_MODEL_BYTES) {
        return apn_fail(APUNN_ERROR_LIMIT, "the model is larger than 2 GiB");
    }
    if (!apn_is_tflite(bytes, size)) {
        return apn_onnx_import(bytes, size, &onnx, graph);
    }

    if (options->override_count > 0) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the model has no optional input named \"%.200s\"",
                        options->overrides[0]);
    }
    apunn_status status = apn_tflite_import(bytes, size, graph);
    apn_free(graph->file);
    graph->file = NULL;
    return status;
}

static apunn_status load(const char *name, const apunn_model_options *options, apunn_model **model)
{
    APN_GUARD_FLOAT_MODE;
    apunn_model *loaded = apn_alloc(1, sizeof *loaded);
    if (!loaded) {
        return apn_fail_in(APUNN_ERROR_MEMORY, name);
    }
    loaded->references = 1;

    apunn_status status = import(name, options, &loaded->graph);
    if (status == APUNN_OK) {
        status = finish_loading(loaded, name);
    }

    if (status != APUNN_OK) {
        apunn_model_close(loaded);
        return apn_fail_in(status, name);
    }
    *model = loaded;
    return APUNN_OK;
}

void apunn_model_defaults(apunn_model_options *options, size_t size)
{
    const apunn_model_options defaults = {0};
    apn_struct_write(options, size, &defaults, sizeof defaults);
}

apunn_status apunn_model_load_with(const char *path, const apunn_model_options *options,
                                   apunn_model **model)
{
    apunn_model_options own = {0};
    if (model) {
        *model = NULL;
    }
    APN_TRY(apn_struct_read(&own, sizeof own, options, "model options"));
    if (!(path || own.bytes) || !model) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "loading a model takes a path and a place for it");
    }

    for (size_t i = 0; i < own.override_count; i++) {
        if (!own.overrides || !own.overrides[i]) {
            return apn_fail(APUNN_ERROR_ARGUMENT, "the name of override %zu is NULL", i);
        }
    }
    return load(path ? path : "model", &own, model);
}

apunn_status apunn_model_load(const char *path, apunn_model **model)
{
    return apunn_model_load_with(path, NULL, model);
}

apunn_status apunn_model_load_memory(const void *bytes, size_t size, const char *name,
                                     apunn_model **model)
{
    if ((!bytes && size) || !model) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "loading a model takes bytes and a place for it");
    }
    *model = NULL;
    const apunn_model_options options = {.bytes = bytes ? bytes : "", .byte_count = size};
    return load(name ? name : "model", &options, model);
}

void apunn_model_close(apunn_model *model)
{
    if (model && --model->references == 0) {
        apn_graph_free(&model->graph);
        apn_free(model);
    }
}

size_t apunn_model_input_count(const apunn_model *model)
{
    return model ? (size_t)model->graph.input_count : 0;
}

size_t apunn_model_optional_input_count(const apunn_model *model)
{
    return model ? (size_t)model->graph.optional_input_count : 0;
}

size_t apunn_model_output_count(const apunn_model *model)
{
    return model ? (size_t)model->graph.output_count : 0;
}

const apunn_tensor *apunn_model_input(const apunn_model *model, size_t index)
{
    return index < apunn_model_input_count(model) ? &model->inputs[index] : NULL;
}

const apunn_tensor *apunn_model_optional_input(const apunn_model *model, size_t index)
{
    return index < apunn_model_optional_input_count(model) ? &model->optional_inputs[index] : NULL;
}

const apunn_tensor *apunn_model_output(const apunn_model *model, size_t index)
{
    return index < apunn_model_output_count(model) ? &model->outputs[index] : NULL;
}

const char *apunn_model_format(const apunn_model *model)
{
    return model ? model->graph.format : NULL;
}

const apunn_metadata *apunn_model_metadata(const apunn_model *model, size_t index)
{
    bool exists = model && index < (size_t)model->graph.metadata_count;
    return exists ? &model->graph.metadata[index] : NULL;
}

const apunn_operator *apunn_model_operator(const apunn_model *model, size_t index)
{
    bool exists = model && index < (size_t)model->graph.operator_count;
    return exists ? &model->graph.operators[index] : NULL;
}

const apunn_normalization *apunn_model_normalization(const apunn_model *model, size_t index)
{
    return index < apunn_model_input_count(model) ? model->normalizations[index] : NULL;
}

apunn_scores apunn_model_scores(const apunn_model *model, size_t index)
{
    return index < apunn_model_output_count(model) ? model->scores[index] : APUNN_SCORES_AUTO;
}
