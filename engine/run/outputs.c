/* Describes the results of a run. */
#include "run/outputs.h"

apunn_status apn_outputs_open(apn_outputs *outputs, apn_plan *plan, const apunn_tensor *declared)
{
    size_t count = (size_t)plan->graph->output_count;
    outputs->list = apn_region_alloc(&plan->memory, count, sizeof *outputs->list);
    outputs->copies = apn_region_alloc(&plan->memory, count, sizeof *outputs->copies);
    if (!outputs->list || !outputs->copies) {
        return APUNN_ERROR_MEMORY;
    }

    for (size_t i = 0; i < count; i++) {
        outputs->list[i] = declared[i];
    }
    return APUNN_OK;
}

void apn_outputs_publish(apn_outputs *outputs, const apn_plan *plan)
{
    outputs->count = (size_t)plan->graph->output_count;
    for (size_t i = 0; i < outputs->count; i++) {
        apn_tensor *tensor = &outputs->copies[i];
        *tensor = plan->tensors[plan->graph->outputs[i]];

        apunn_tensor *shown = &outputs->list[i];
        shown->type = tensor->type;
        shown->rank = tensor->rank;
        shown->shape = tensor->dims;
        shown->data = tensor->data;
        shown->count = apn_tensor_count(tensor);
    }
}

bool apn_outputs_hold(const apn_outputs *outputs, const void *address)
{
    for (const apunn_tensor *output = outputs->list; output < outputs->list + outputs->count;
         output++) {
        if ((uintptr_t)address - (uintptr_t)output->data <
            output->count * apunn_type_size(output->type)) {
            return true;
        }
    }
    return false;
}
