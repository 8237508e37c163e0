/* Weighs fused launches against separate ones in a split chain, and balances the processors. */
#include "plan/split.h"

#include "base/numbers.h"

#include <assert.h>
#include <math.h>

void apn_launching_extend(apn_launching *launching, const apn_plan *plan, const apn_chain *chain,
                          const apn_figures *figures)
{
    int links = chain->last - chain->first + 1;
    launching->us[links] = launching->us[links - 1];
    launching->launches[links] = launching->launches[links - 1];
    launching->first_length[links] = 1;

    double best_us = INFINITY;
    for (int length = 1; length <= APN_MIN(links, APN_LONGEST_SEQUENCE); length++) {
        double own_us = apn_launch_us(plan, chain->first, chain->first + length - 1, figures);
        double us = own_us + launching->us[links - length];
        int launches = 1 + launching->launches[links - length];
        if (own_us >= 0 && us + launches * figures->gpu.launch_us < best_us) {
            best_us = us + launches * figures->gpu.launch_us;
            launching->us[links] = us;
            launching->launches[links] = launches;
            launching->first_length[links] = length;
        }
    }
    assert(best_us < INFINITY || apn_link_feeds(&chain->links[chain->first]));
}

void apn_launching_settle(const apn_launching *launching, apn_plan *plan, const apn_chain *chain)
{
    for (int first = chain->first; first <= chain->last;) {
        int end = first + launching->first_length[chain->last - first + 1];
        for (int position = first; position < end; position++) {
            plan->links[position].launch_first = first;
            plan->links[position].launch_last = end - 1;
        }
        first = end;
    }
}

double apn_split_us(const apn_chain *chain, const apn_launching *launching,
                    const apn_figures *figures, double whole_cpu_us, double *gpu_share)
{
    const apn_link *exit = &chain->links[chain->last];
    bool by_rows = exit->geometry.output.images == 1;
    int links = chain->last - chain->first + 1;

    double cpu_us = whole_cpu_us * figures->cpu.slowdown;
    double gpu_us = launching->us[links] * figures->gpu.slowdown;
    double cpu_extra_us = by_rows ? cpu_us * chain->sum.cpu_overlap_us / chain->sum.cpu_us / 2 : 0;
    double gpu_extra_us = by_rows ? chain->sum.gpu_overlap_us * figures->gpu.slowdown / 2 : 0;

    double parts = apn_link_parts(exit);
    double even = (cpu_us + cpu_extra_us - gpu_extra_us) / (cpu_us + gpu_us);
    *gpu_share = APN_CLAMP(floor(even * parts + 0.5), 1, parts - 1) / parts;

    /* Neither starts on its own part until the GPU's rows have been fed and queued. */
    const apn_link *first = &chain->links[chain->first];
    double feeding_us = apn_link_feeds(first) ? first->cpu_us : 0;
    return feeding_us * *gpu_share / figures->cpu.threads +
           launching->launches[links] * figures->gpu.launch_us +
           APN_MAX(cpu_us * (1 - *gpu_share) + cpu_extra_us, gpu_us * *gpu_share + gpu_extra_us);
}

void apn_split_step(const apn_plan *plan, const apn_step *step, apn_split *parts)
{
    const apn_extent *exit = &plan->links[step->last].geometry.output;
    apn_part whole = {{0, exit->images}, {0, exit->height}};
    parts->gpu = whole;
    parts->cpu = whole;

    if (step->backend == APUNN_BACKEND_BOTH) {
        apn_span *gpu = exit->images > 1 ? &parts->gpu.images : &parts->gpu.rows;
        apn_span *cpu = exit->images > 1 ? &parts->cpu.images : &parts->cpu.rows;
        int border = (int)(step->gpu_share * gpu->end + 0.5);
        border = APN_CLAMP(border, 1, gpu->end - 1);
        gpu->end = border;
        cpu->begin = border;
    }
    if (step->backend == APUNN_BACKEND_CPU) {
        parts->gpu.rows.end = 0;
    }
    apn_chain_spans(plan, step, apn_layer_rows, parts->gpu.rows, parts->gpu_rows);
}
