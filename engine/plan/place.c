/* Placement: one dynamic programme over the order of the links cuts the chains and gives each to
 * the CPU, the GPU or both, hand-offs included. */
#include "plan/plan.h"

#include "base/numbers.h"
#include "plan/chain.h"
#include "plan/cut.h"
#include "plan/strip.h"

#include <math.h>

/* A plan with the GPU must be predicted to take no more than this share of the CPU's time. */
#define CLEAR_GAIN 0.93

enum { ON_CPU = 1, ON_GPU = 2, ON_BOTH = 4 };

typedef struct search {
    apn_plan *plan;
    const apn_figures *figures;
    apunn_backend backend;
} search;

static bool has_work(const apn_link *link)
{
    return link->layer && link->geometry.output.images > 0;
}

/* The images, or else rows, that the two processors can share between them. */
static int shareable_parts(const apn_link *link)
{
    const apn_extent *output = &link->geometry.output;
    return output->images > 1 ? output->images : output->height;
}

static unsigned allowed_places(const search *s, const apn_link *link)
{
    if (link->gpu_us < 0) {
        return ON_CPU;
    }

    switch (link->pin != APUNN_BACKEND_AUTO ? link->pin : s->backend) {
    case APUNN_BACKEND_CPU:
        return ON_CPU;
    case APUNN_BACKEND_GPU:
        return ON_GPU;
    case APUNN_BACKEND_BOTH:
        return shareable_parts(link) > 1 ? ON_BOTH : ON_BOTH | ON_GPU;
    default:
        return ON_CPU | ON_GPU | ON_BOTH;
    }
}

/* The cost of going from one kind of step to the next, at the tensor that link `last` writes. */
static double hand_off_us(const search *s, int last, int from, int to)
{
    if (from == to && to != APN_ENDS_ON_BOTH) {
        return 0;
    }

    const apn_link *link = &s->plan->links[APN_MAX(last, 0)];
    const apn_extent *output = &link->geometry.output;
    double bytes = (double)link->row_bytes * output->height * output->images;
    const apn_figures *figures = s->figures;
    double us = figures->gpu.hand_off_us + bytes * 1e-6 * figures->gpu.hand_off_us_per_mb;

    /* A round trip is charged where the GPU's work ends. */
    if (from != APN_ENDS_ON_CPU) {
        us += figures->gpu.wait_us;
    }
    if (figures->gpu.shared_writes > 0) {
        return us;
    }

    /* The CPU must also wait for a map before it writes, and for another before both read. A
     * split step's seams are taken to cost as much. */
    if (from == APN_ENDS_ON_CPU) {
        us += figures->gpu.wait_us;
    }
    if (to == APN_ENDS_ON_BOTH && from != APN_ENDS_ON_GPU) {
        us += figures->gpu.wait_us + figures->gpu.hand_off_us;
    }

    /* The seam that the GPU is given is then the CPU's whole segment. */
    if (from == APN_ENDS_ON_BOTH && to == APN_ENDS_ON_GPU) {
        us += bytes / (1e3 * figures->cpu.bandwidth_gbs);
    }
    return us;
}

/* The time of a chain that both processors work on, and the GPU's share that gives it. */
static double split_us(const apn_chain *chain, const apn_figures *figures, double whole_cpu_us,
                       double *gpu_share)
{
    const apn_link *exit = &chain->links[chain->last];
    bool by_rows = exit->geometry.output.images == 1;
    double launches_us = (chain->last - chain->first + 1) * figures->gpu.launch_us;

    double cpu_us = whole_cpu_us * figures->cpu.slowdown;
    double gpu_us = chain->sum.gpu_us * figures->gpu.slowdown;
    double cpu_extra_us = by_rows ? cpu_us * chain->sum.cpu_overlap_us / chain->sum.cpu_us / 2 : 0;
    double gpu_extra_us = by_rows ? chain->sum.gpu_overlap_us * figures->gpu.slowdown / 2 : 0;

    double parts = shareable_parts(exit);
    double even = (cpu_us + cpu_extra_us - gpu_extra_us) / (cpu_us + gpu_us);
    *gpu_share = APN_CLAMP(floor(even * parts + 0.5), 1, parts - 1) / parts;
    return launches_us +
           APN_MAX(cpu_us * (1 - *gpu_share) + cpu_extra_us, gpu_us * *gpu_share + gpu_extra_us);
}

/* Records the step from `first` to `last` wherever it improves on the best plan so far. */
static void offer(const search *s, int first, int last, int ending, double us)
{
    const apn_cut *start = &s->plan->cuts[first];
    apn_cut *end = &s->plan->cuts[last + 1];
    bool alone = ending == APN_CPU_ALONE;

    for (int before = alone ? APN_CPU_ALONE : 0; before < (alone ? APN_ENDINGS : APN_CPU_ALONE);
         before++) {
        double total = start->us[before] + us;
        if (total < end->us[ending]) {
            total += hand_off_us(s, first - 1, before, ending);
        }
        if (total < end->us[ending]) {
            end->us[ending] = total;
            end->first[ending] = first;
            end->before[ending] = before;
        }
    }
}

static void offer_on_cpu(const search *s, int first, int last, double us)
{
    offer(s, first, last, APN_ENDS_ON_CPU, us);
    offer(s, first, last, APN_CPU_ALONE, us);
}

static void offer_steps_ending_at(const search *s, int last)
{
    const apn_link *links = s->plan->links;
    if (!has_work(&links[last])) {
        offer_on_cpu(s, last, last, links[last].cpu_us);
        return;
    }

    unsigned places = allowed_places(s, &links[last]);
    if (places & ON_GPU) {
        offer(s, last, last, APN_ENDS_ON_GPU, links[last].gpu_us + s->figures->gpu.launch_us);
    }
    places &= shareable_parts(&links[last]) > 1 ? ON_CPU | ON_BOTH : ON_CPU;

    apn_chain chain;
    apn_chain_start(&chain, s->plan, last);
    while (places) {
        double cpu_us = apn_chain_divide(&chain, s->figures).us;
        if (places & ON_CPU) {
            offer_on_cpu(s, chain.first, last, cpu_us);
        }
        if (places & ON_BOTH) {
            double share;
            double us = split_us(&chain, s->figures, cpu_us, &share);
            offer(s, chain.first, last, APN_ENDS_ON_BOTH, us);
        }
        places &= apn_chain_extend(&chain) ? allowed_places(s, &links[chain.first]) : 0;
    }
}

static int best_ending(const search *s)
{
    int count = s->plan->link_count;
    const apn_cut *end = &s->plan->cuts[count];
    int best = APN_CPU_ALONE;
    double best_us = end->us[APN_CPU_ALONE] * CLEAR_GAIN;
    for (int ending = 0; ending < APN_CPU_ALONE; ending++) {
        if (end->us[ending] < best_us) {
            best = ending;
            best_us = end->us[ending];
        }
    }
    return best;
}

static void settle_step(const search *s, apn_step *step)
{
    apn_plan *plan = s->plan;
    step->gpu_share = step->backend == APUNN_BACKEND_GPU;
    plan->uses_gpu |= step->backend != APUNN_BACKEND_CPU;
    for (int position = step->first; position <= step->last; position++) {
        plan->links[position].step = (int)(step - plan->steps);
    }
    if (step->backend == APUNN_BACKEND_GPU || !has_work(&plan->links[step->last])) {
        return;
    }

    apn_chain chain;
    apn_chain_start(&chain, plan, step->last);
    while (chain.first > step->first) {
        apn_chain_extend(&chain);
    }
    apn_chain_arrange(plan, &chain, s->figures, step);
    if (step->backend == APUNN_BACKEND_BOTH) {
        split_us(&chain, s->figures, step->division.us, &step->gpu_share);
    }
}

static void trace_back(const search *s, int last_ending)
{
    static const apunn_backend backends[APN_ENDINGS] = {APUNN_BACKEND_CPU, APUNN_BACKEND_GPU,
                                                        APUNN_BACKEND_BOTH, APUNN_BACKEND_CPU};
    apn_plan *plan = s->plan;
    plan->step_count = 0;
    for (int end = plan->link_count, ending = last_ending; end > 0;) {
        const apn_cut *cut = &plan->cuts[end];
        plan->steps[plan->step_count++] = (apn_step){.first = cut->first[ending],
                                                     .last = end - 1,
                                                     .backend = backends[ending],
                                                     .division = {.threads = 1}};
        end = cut->first[ending];
        ending = cut->before[ending];
    }

    for (int low = 0, high = plan->step_count - 1; low < high; low++, high--) {
        apn_step step = plan->steps[low];
        plan->steps[low] = plan->steps[high];
        plan->steps[high] = step;
    }

    plan->uses_gpu = false;
    for (int i = 0; i < plan->step_count; i++) {
        settle_step(s, &plan->steps[i]);
    }
}

void apn_plan_place(apn_plan *plan, const apn_figures *figures, apunn_backend backend)
{
    const search s = {plan, figures, backend};
    apn_plan_price(plan, figures);

    plan->cuts[0] = (apn_cut){.us = {0, INFINITY, INFINITY, 0}};
    for (int last = 0; last < plan->link_count; last++) {
        apn_link *link = &plan->links[last];
        link->call_rows = 0;
        if (has_work(link)) {
            link->call_rows = apn_chain_call_rows(link);
            apn_strip_survey(link);
        }
        plan->cuts[last + 1] = (apn_cut){.us = {INFINITY, INFINITY, INFINITY, INFINITY}};
        offer_steps_ending_at(&s, last);
    }

    int ending = best_ending(&s);
    plan->predicted_us = plan->cuts[plan->link_count].us[ending];
    trace_back(&s, ending);
}
