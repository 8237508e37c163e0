/* Cast and CastLike. */
#include "graph/ops/family.h"
#include "kernels/cpu/kernels.h"

apunn_status apn_as_floats(const apn_call *call, const apn_tensor *tensor, bool convert,
                           apn_tensor *floats)
{
    *floats = *tensor;
    if (tensor->type == APUNN_TYPE_FLOAT32) {
        return APUNN_OK;
    }

    size_t count = apn_tensor_count(tensor);
    floats->type = APUNN_TYPE_FLOAT32;
    floats->data = apn_region_alloc_raw(call->temporary, count, sizeof(float));
    if (!floats->data) {
        return APUNN_ERROR_MEMORY;
    }

    apn_read_floats(tensor, 0, convert ? count : 0, floats->data);
    return APUNN_OK;
}

static apunn_status parse_cast(apn_graph *graph, apn_node *node)
{
    apn_cast_params params;
    APN_TRY(apn_type_from_onnx(apn_attribute_int(node, "to", 0), &params.type));
    if (params.type == APUNN_TYPE_FLOAT16) {
        params.type = APUNN_TYPE_FLOAT32;
    }
    return apn_keep_params(graph, node, &params, sizeof params);
}

static apunn_status infer_cast(const apn_call *call)
{
    const apn_cast_params *params = call->node->params;
    apn_set_output(call, 0, params ? params->type : apn_input(call, 1)->type, apn_input(call, 0));
    return APUNN_OK;
}

/* Converts whole quads between float16 and float32, and returns where it has got to. */
static size_t cast_halves(const apn_call *call, size_t begin, size_t end)
{
    const apn_tensor *input = apn_input(call, 0);
    const apn_tensor *output = apn_output(call, 0);
    apunn_isa isa = call->isa;
    const apn_kernels *kernels = apn_kernels_for(&isa);
    apn_number_format halves = {.element = APN_FLOAT16};
    size_t count = (end - begin) / 4 * 4;

    if (input->type == APUNN_TYPE_FLOAT16 && output->type == APUNN_TYPE_FLOAT32) {
        kernels->from_halves((float *)output->data + begin, (const uint16_t *)input->data + begin,
                             (ptrdiff_t)count, halves);
    } else if (input->type == APUNN_TYPE_FLOAT32 && output->type == APUNN_TYPE_FLOAT16) {
        kernels->to_halves((uint16_t *)output->data + begin, (const float *)input->data + begin,
                           (ptrdiff_t)count, halves);
    } else {
        return begin;
    }
    return begin + count;
}

static void cast_range(const void *job, size_t begin, size_t end)
{
    const apn_tensor *input = apn_input(job, 0);
    const apn_tensor *output = apn_output(job, 0);
    size_t width = apn_width(input);

    begin = cast_halves(job, begin, end);
    if (input->type == output->type) {
        memcpy((char *)output->data + begin * width, (const char *)input->data + begin * width,
               (end - begin) * width);
    } else if (output->type == APUNN_TYPE_FLOAT32) {
        apn_read_floats(input, begin, end - begin, (float *)output->data + begin);
    } else if (input->type == APUNN_TYPE_FLOAT32) {
        apn_write_floats(output, begin, end - begin, (const float *)input->data + begin);
    } else {
        for (size_t i = begin; i < end; i++) {
            apn_store_converted(output, i, input, i);
        }
    }
}

static apunn_status run_cast(const apn_call *call)
{
    apn_parallel(call, apn_tensor_count(apn_input(call, 0)), 2, cast_range, call);
    return APUNN_OK;
}

const apn_op apn_cast_ops[] = {
    {"Cast", 1, 1, 1, 0, 0, 0, parse_cast, infer_cast, run_cast},
    {"CastLike", 2, 2, 1, 0, 0, 0, NULL, infer_cast, run_cast},
    {0},
};
