/* Binding: every shape, every kernel and every layer's predicted time, from the inputs' shapes. */
#include "plan/plan.h"

#include "base/numbers.h"

#include <assert.h>

/* What a plain operator costs is only needed for totals, since it always runs on the CPU. */
#define PLAIN_OPERATIONS_PER_ELEMENT 4.0
#define CALL_US 0.1

static apn_element narrowest_element(const apn_layer *layer, apn_element floats)
{
    bool has_bytes =
        layer->format.element == APN_UINT8 || layer->input_formats[0].element == APN_UINT8;
    return has_bytes ? APN_UINT8 : floats;
}

static apunn_status bind_layer(const apn_call *call, apn_plan *plan, int position,
                               const apn_processors *processors)
{
    apn_link *link = &plan->links[position];
    APN_TRY(apn_layer_bind(call, &plan->values, &link->geometry));

    const struct apn_frames *frames = plan->homes[link->node->inputs[0]].frames;
    assert(!frames || link->sampling);
    link->geometry.frames = frames;
    link->layer = frames ? link->sampling : link->node->layer;
    link->prepared = frames ? processors->cpu_sampling : processors->cpu_layers[position];
    link->row_bytes = (size_t)link->geometry.output.width * apn_link_pixel_bytes(link);
    link->has_gpu = false;
    if (link->geometry.output.images == 0) {
        link->cpu = (apn_choice){.kernel = "none", .row_step = 1};
        return APUNN_OK;
    }

    const apn_sequence alone = apn_lone_layer(link->layer, &link->geometry);
    processors->cpu->choose(link->prepared, &alone, &link->cpu);
    link->cpu.element = narrowest_element(link->layer, APN_FLOAT32);
    link->cpu.row_step = APN_MAX(link->cpu.row_step, 1);
    return APUNN_OK;
}

static double bytes_on_gpu(const apn_plan *plan, const apn_link *link)
{
    const apn_extent *extent = &link->geometry.output;
    apn_element own = link->layer->format.element;
    size_t pixel = apn_pixel_bytes(own == APN_FLOAT32 ? plan->gpu_floats : own, extent->channels);
    return (double)pixel * extent->width * extent->height * extent->images;
}

static void offer_to_gpu(apn_plan *plan, int first, int last, const apn_processors *processors)
{
    int number = apn_sequence_number(first, last);
    apn_launch *launch = &plan->launches[number];
    const apn_link *exit = &plan->links[last];
    const void *prepared = processors->gpu_sequences ? processors->gpu_sequences[number] : NULL;
    const apn_sequence sequence = apn_plan_sequence(plan, first, last);

    /* A launch's band is the same images of all its layers. */
    int images = exit->geometry.output.images;
    launch->offered = (prepared || !processors->gpu_sequences) && images > 0 &&
                      plan->links[first].geometry.output.images == images &&
                      processors->gpu->choose(prepared, &sequence, &launch->choice);
    if (!launch->offered) {
        return;
    }

    int sources[APN_LAYER_INPUTS];
    launch->choice.element = narrowest_element(exit->layer, plan->gpu_floats);
    launch->bytes = (double)launch->choice.weight_bytes + bytes_on_gpu(plan, exit);
    for (int input = apn_sequence_sources(plan, first, last, sources); input-- > 0;) {
        launch->bytes += bytes_on_gpu(plan, &plan->links[sources[input]]);
    }
}

static void offer_sequences(apn_plan *plan, const apn_processors *processors)
{
    plan->gpu_floats = processors->precision == APUNN_PRECISION_HALF ? APN_FLOAT16 : APN_FLOAT32;
    for (int first = 0; first < plan->link_count; first++) {
        apn_link *link = &plan->links[first];
        for (int last = first; last < first + link->longest_sequence; last++) {
            offer_to_gpu(plan, first, last, processors);
        }
        link->has_gpu = link->layer && plan->launches[apn_sequence_number(first, first)].offered;
    }
}

static apunn_status bind_plain(const apn_call *call, apn_link *link)
{
    link->cpu = (apn_choice){.kernel = "plain", .family = APN_FAMILY_ELEMENTWISE};
    if (link->node->phase == APN_PHASE_LATE) {
        return APUNN_OK;
    }

    APN_TRY(apn_node_infer(call));
    const apn_tensor *output = apn_output(call, 0);
    if (link->node->op->flags & APN_OP_ALIAS) {
        link->cpu.kernel = "alias";
    } else if (output) {
        link->cpu.operations = PLAIN_OPERATIONS_PER_ELEMENT * (double)apn_tensor_count(output);
    }
    return APUNN_OK;
}

apunn_status apn_plan_bind(apn_plan *plan, const apn_processors *processors)
{
    const apn_graph *graph = plan->graph;
    apn_call call = {
        .tensors = plan->tensors, .temporary = &plan->temporary, .cancelled = plan->cancelled};
    apn_region_reset(&plan->values);
    plan->state = APN_PLAN_UNBOUND;
    plan->step_count = 0;

    int position = 0;
    for (int i = 0; i < graph->node_count; i++) {
        call.node = &graph->nodes[i];
        apn_region_reset(&plan->temporary);
        if (call.node->phase < APN_PHASE_RUN) {
            APN_TRY(apn_node_evaluate(&call, &plan->values));
            continue;
        }

        apn_link *link = &plan->links[position];
        if (link->layer) {
            APN_TRY(bind_layer(&call, plan, position, processors));
        } else {
            APN_TRY(bind_plain(&call, link));
        }
        position++;
    }

    /* While the GPU takes no part, the warm-up may be writing what is prepared for it. */
    if (processors->gpu) {
        offer_sequences(plan, processors);
    }
    plan->state = APN_PLAN_BOUND;
    return APUNN_OK;
}

double apn_link_cpu_us(const apn_link *link, const apn_figures *figures)
{
    double gflops = apn_rate(figures->cpu.gflops, link->cpu.element, link->cpu.family);
    return CALL_US + 1e-3 * link->cpu.operations / gflops;
}

/* A GPU hides its loads behind other work-items' arithmetic, so only the slower one counts. */
double apn_launch_us(const apn_plan *plan, int first, int last, const apn_figures *figures)
{
    const apn_link *link = &plan->links[first];
    if (!link->has_gpu || last >= first + link->longest_sequence) {
        return -1;
    }

    const apn_launch *launch = &plan->launches[apn_sequence_number(first, last)];
    const apn_choice *choice = &launch->choice;
    double gflops =
        launch->offered ? apn_rate(figures->gpu.gflops, choice->element, choice->family) : 0;
    if (gflops <= 0) {
        return -1;
    }

    double moving_ns =
        figures->gpu.bandwidth_gbs > 0 ? launch->bytes / figures->gpu.bandwidth_gbs : 0;
    return 1e-3 * APN_MAX(choice->operations / gflops, moving_ns);
}

double apn_plan_price(apn_plan *plan, const apn_figures *figures)
{
    double total_us = 0;
    for (int position = 0; position < plan->link_count; position++) {
        apn_link *link = &plan->links[position];
        link->cpu_us = apn_link_cpu_us(link, figures);
        link->gpu_us = apn_launch_us(plan, position, position, figures);
        total_us += link->cpu_us;
    }
    return total_us;
}
