/* Decides which memory each tensor of a placed plan lives in, and where in it. */
#include "plan/plan.h"

#include "base/numbers.h"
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

/* Inside a chain the CPU has rings, so only the GPU's uses count there. */
static apunn_status note_uses(apn_plan *plan, int position)
{
    const apn_link *link = &plan->links[position];
    const apn_step *step = &plan->steps[link->step];
    unsigned outside = uses_by(step->backend);
    unsigned inside = outside & GPU_USES;

    for (int i = 0; link->layer && i < link->layer->input_count; i++) {
        unsigned uses = link->source[i] >= step->first ? inside : outside;
        plan->homes[link->node->inputs[i]].uses |= uses & (APN_CPU_READS | APN_GPU_READS);
    }

    for (int i = 0; i < link->node->output_count; i++) {
        apn_home *home = planned_output(plan, link, i);
        if (home) {
            unsigned uses = position < step->last ? inside : outside;
            home->uses = uses & (APN_CPU_WRITES | APN_GPU_WRITES);
            APN_TRY(apn_tensor_bytes(&plan->tensors[link->node->outputs[i]], &home->bytes));
        }
    }
    return APUNN_OK;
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
 * runs them in turn. */
static int list_blocks(apn_plan *plan, bool on_device)
{
    int count = 0;
    for (int position = 0; position < plan->link_count; position++) {
        const apn_link *link = &plan->links[position];
        apn_step *step = &plan->steps[link->step];
        if (!on_device && position == step->last && step->workspace_bytes) {
            uint64_t copies = step->division.threads > 1 ? (uint64_t)plan->threads : 1;
            plan->blocks[count++] = (apn_block){copies * step->workspace_bytes, link->step,
                                                link->step, &step->arena_offset, NULL};
        }

        for (int i = 0; i < link->node->output_count; i++) {
            apn_home *home = planned_output(plan, link, i);
            if (home && on_device && home->in_device) {
                plan->blocks[count++] = (apn_block){home->bytes + APN_SLACK, position,
                                                    home->last_read, &home->device_offset, NULL};
            } else if (home && !on_device && home->in_arena) {
                int last = plan->links[home->last_read].step;
                plan->blocks[count++] =
                    (apn_block){home->bytes + APN_SLACK, link->step, last, &home->offset, NULL};
            }
        }
    }
    return count;
}

apunn_status apn_plan_lay_out(apn_plan *plan, const apn_figures *figures)
{
    for (int position = 0; position < plan->link_count; position++) {
        APN_TRY(note_uses(plan, position));
    }

    plan->threads = (int)figures->cpu.threads;
    plan->shared_count = 0;
    plan->shared_bytes = 0;
    plan->result_bytes = 0;
    for (const apn_link *link = plan->links; link < plan->links + plan->link_count; link++) {
        for (int i = 0; i < link->node->output_count; i++) {
            apn_home *home = planned_output(plan, link, i);
            if (home) {
                choose_memory(plan, home, figures->gpu.shared_writes > 0);
            }
        }
    }

    plan->arena_bytes = apn_arena_pack(plan->blocks, list_blocks(plan, false), APN_ALIGNMENT);
    int on_device = plan->uses_gpu ? list_blocks(plan, true) : 0;
    plan->device_bytes = apn_arena_pack(plan->blocks, on_device, DEVICE_ALIGNMENT);
    return APUNN_OK;
}
