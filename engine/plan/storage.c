/* Decides which memory each tensor of a placed plan lives in, and where in it. */
#include "plan/plan.h"

#include "base/numbers.h"
#include "frame/sampler.h"
#include "plan/arena.h"

enum { DEVICE_ALIGNMENT = 256 };
enum { CPU_USES = APN_CPU_READS | APN_CPU_WRITES, GPU_USES = APN_GPU_READS | APN_GPU_WRITES };

static unsigned uses_by(apunn_backend backend)
{
    return (backend != APUNN_BACKEND_GPU ? CPU_USES : 0) |
           (backend != APUNN_BACKEND_CPU ? GPU_USES : 0);
}

/* The home of an output that needs planned memory, or NULL. */
static apn_home *planned_output(const apn_plan *plan, const apn_link *link, int index)
{
    int value = link->node->outputs[index];
    bool planned = value != APN_ABSENT && link->node->phase == APN_PHASE_RUN &&
                   plan->homes[value].root == value;
    return planned ? &plan->homes[value] : NULL;
}

/* Inside a chain the CPU has rings, and inside a launch the GPU has local memory. */
static unsigned writers_of(const apn_plan *plan, int position)
{
    const apn_link *link = &plan->links[position];
    const apn_step *step = &plan->steps[link->step];
    unsigned writers = uses_by(step->backend) & (APN_CPU_WRITES | APN_GPU_WRITES);
    if (position == step->last) {
        return writers;
    }
    if (apn_link_feeds(link)) {
        return step->backend == APUNN_BACKEND_BOTH ? APN_CPU_WRITES : 0;
    }
    return position == link->launch_last ? writers & APN_GPU_WRITES : 0;
}

static void note_uses(apn_plan *plan, int position)
{
    const apn_link *link = &plan->links[position];
    const apn_step *step = &plan->steps[link->step];
    for (int i = 0; link->layer && i < link->layer->input_count; i++) {
        unsigned readers =
            (link->source[i] < step->first ? APN_CPU_READS : 0) |
            (link->source[i] < link->launch_first && !apn_link_feeds(link) ? APN_GPU_READS : 0);
        plan->homes[link->node->inputs[i]].uses |= readers & uses_by(step->backend);
    }

    for (int i = 0; i < link->node->output_count; i++) {
        apn_home *home = planned_output(plan, link, i);
        if (home) {
            home->uses = writers_of(plan, position);
        }
    }
}

/* Whether each launch that reads a link's output takes it in any format. */
static bool is_read_in_any_format(const apn_plan *plan, int position)
{
    for (int later = position + 1; later <= plan->links[position].last_read; later++) {
        const apn_link *link = &plan->links[later];
        for (int input = 0; link->layer && input < link->layer->input_count; input++) {
            if (link->source[input] != position) {
                continue;
            }

            if (input > 0 || later > link->launch_first ||
                !apn_link_launch(plan, link)->choice.reads_any_format) {
                return false;
            }
        }
    }
    return true;
}

/* Floats that only the GPU reads are narrowed, where their writer can store that. */
static apn_number_format format_of(const apn_plan *plan, int position, unsigned uses)
{
    const apn_link *link = &plan->links[position];
    bool sampled = link->layer->kind == APN_LAYER_SAMPLE;
    if (link->layer->format.element != APN_FLOAT32 || !(uses & APN_GPU_READS) ||
        (uses & (sampled ? APN_CPU_READS : CPU_USES))) {
        return link->layer->format;
    }

    if (sampled && link->geometry.frames->exact.element != APN_FLOAT32 &&
        is_read_in_any_format(plan, position)) {
        return link->geometry.frames->exact;
    }
    return (apn_number_format){.element = plan->gpu_floats};
}

static apunn_status measure(apn_plan *plan, int position, int value)
{
    apn_home *home = &plan->homes[value];
    apn_tensor *tensor = &plan->tensors[value];
    if (plan->links[position].layer) {
        tensor->format = format_of(plan, position, home->uses);
    }
    return apn_tensor_bytes(tensor, &home->bytes);
}

static void choose_memory(apn_plan *plan, apn_home *home, bool shared_writes)
{
    bool crosses = (home->uses & CPU_USES) && (home->uses & GPU_USES);
    bool both_write = (home->uses & APN_CPU_WRITES) && (home->uses & APN_GPU_WRITES);
    bool on_host = crosses ? both_write && !shared_writes : (home->uses & CPU_USES) != 0;

    home->in_results = on_host && home->last_read == plan->link_count;
    home->in_arena = on_host && !home->in_results;
    home->in_device = !crosses && (home->uses & GPU_USES);
    home->shared = crosses ? plan->shared_count++ : APN_ABSENT;
    plan->shared_bytes += crosses ? home->bytes : 0;

    if (home->in_results) {
        home->offset = plan->result_bytes;
        plan->result_bytes += APN_ROUND_UP((uint64_t)home->bytes + APN_SLACK, APN_ALIGNMENT);
    }
}

/* The CPU runs a chain's layers at the same time, so for it lifetimes are whole steps. The GPU
 * runs its launches in turn. */
static int list_tenants(apn_plan *plan, bool on_device)
{
    int count = 0;
    for (int position = 0; position < plan->link_count; position++) {
        const apn_link *link = &plan->links[position];
        apn_step *step = &plan->steps[link->step];
        if (!on_device && position == step->last && step->workspace_bytes) {
            uint64_t copies = step->division.threads > 1 ? (uint64_t)plan->threads : 1;
            plan->tenants[count++] = (apn_tenant){copies * step->workspace_bytes, link->step,
                                                  link->step, &step->arena_offset, NULL};
        }

        for (int i = 0; i < link->node->output_count; i++) {
            apn_home *home = planned_output(plan, link, i);
            if (home && on_device && home->in_device) {
                plan->tenants[count++] = (apn_tenant){home->bytes + APN_SLACK, link->launch_first,
                                                      home->last_read, &home->device_offset, NULL};
            } else if (home && !on_device && home->in_arena) {
                int last = plan->links[home->last_read].step;
                plan->tenants[count++] =
                    (apn_tenant){home->bytes + APN_SLACK, link->step, last, &home->offset, NULL};
            }
        }
    }
    return count;
}

apunn_status apn_plan_lay_out(apn_plan *plan, const apn_figures *figures)
{
    for (int position = 0; position < plan->link_count; position++) {
        note_uses(plan, position);
    }

    plan->threads = (int)figures->cpu.threads;
    plan->shared_count = 0;
    plan->shared_bytes = 0;
    plan->result_bytes = 0;
    for (const apn_link *link = plan->links; link < plan->links + plan->link_count; link++) {
        for (int i = 0; i < link->node->output_count; i++) {
            apn_home *home = planned_output(plan, link, i);
            if (home) {
                APN_TRY(measure(plan, (int)(link - plan->links), link->node->outputs[i]));
                choose_memory(plan, home, figures->gpu.shared_writes > 0);
            }
        }
    }

    plan->arena_bytes = apn_arena_pack(plan->tenants, list_tenants(plan, false), APN_ALIGNMENT);
    int on_device = plan->uses_gpu ? list_tenants(plan, true) : 0;
    plan->device_bytes = apn_arena_pack(plan->tenants, on_device, DEVICE_ALIGNMENT);
    plan->state = APN_PLAN_PLACED;
    return APUNN_OK;
}
