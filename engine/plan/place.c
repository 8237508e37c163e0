/* Placement: one dynamic programme over the order of the links cuts the chains and gives each to
 * the CPU, the GPU or both, hand-offs included. */
#include "plan/plan.h"

#include "base/numbers.h"
#include "plan/cut.h"
#include "plan/split.h"
#include "plan/strip.h"

#include <assert.h>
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
        return apn_link_parts(link) > 1 ? ON_BOTH : ON_BOTH | ON_GPU;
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

/* On the GPU alone a step is one launch, since going from one to the next costs nothing. */
static void offer_launches_ending_at(const search *s, int last)
{
    for (int first = last; first >= 0 && last - first < APN_LONGEST_SEQUENCE &&
                           (allowed_places(s, &s->plan->links[first]) & ON_GPU);
         first--) {
        double us = apn_launch_us(s->plan, first, last, s->figures);
        if (us >= 0) {
            offer(s, first, last, APN_ENDS_ON_GPU, us + s->figures->gpu.launch_us);
        }
    }
}

/* Where a chain may go once it has taken in another link. */
static unsigned places_with_first(const search *s, const apn_chain *chain)
{
    const apn_link *link = &chain->links[chain->first];
    if (apn_link_feeds(link + 1)) {
        return allowed_places(s, link) & ON_CPU;
    }
    return apn_link_feeds(link) ? ON_CPU | ON_BOTH : allowed_places(s, link);
}

static void offer_chains_ending_at(const search *s, int last)
{
    const apn_link *exit = &s->plan->links[last];
    unsigned places =
        allowed_places(s, exit) & (apn_link_parts(exit) > 1 ? ON_CPU | ON_BOTH : ON_CPU);

    apn_chain chain;
    apn_launching launching;
    launching.us[0] = launching.launches[0] = 0;
    apn_chain_start(&chain, s->plan, last);
    while (places) {
        double cpu_us = apn_chain_divide(&chain, s->figures).us;
        if (places & ON_CPU) {
            offer_on_cpu(s, chain.first, last, cpu_us);
        }
        if (places & ON_BOTH) {
            double share;
            apn_launching_extend(&launching, s->plan, &chain, s->figures);
            double us = apn_split_us(&chain, &launching, s->figures, cpu_us, &share);
            offer(s, chain.first, last, APN_ENDS_ON_BOTH, us);
        }
        places &= apn_chain_extend(&chain) ? places_with_first(s, &chain) : 0;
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

static void settle_split(const search *s, apn_step *step)
{
    apn_chain chain;
    apn_launching launching = {0};
    apn_chain_start(&chain, s->plan, step->last);
    do {
        apn_launching_extend(&launching, s->plan, &chain, s->figures);
    } while (chain.first > step->first && apn_chain_extend(&chain));

    apn_launching_settle(&launching, s->plan, &chain);
    apn_chain_arrange(s->plan, &chain, s->figures, step);
    apn_split_us(&chain, &launching, s->figures, step->division.us, &step->gpu_share);
}

static void settle_step(const search *s, apn_step *step)
{
    apn_plan *plan = s->plan;
    step->gpu_share = step->backend == APUNN_BACKEND_GPU;
    plan->uses_gpu |= step->backend != APUNN_BACKEND_CPU;
    for (apn_link *link = &plan->links[step->first]; link <= &plan->links[step->last]; link++) {
        link->step = (int)(step - plan->steps);
        link->launch_first = step->first;
        link->launch_last = step->last;
    }

    if (step->backend == APUNN_BACKEND_BOTH) {
        settle_split(s, step);
    } else if (step->backend == APUNN_BACKEND_CPU && has_work(&plan->links[step->last])) {
        apn_chain chain;
        apn_chain_start(&chain, plan, step->last);
        while (chain.first > step->first) {
            apn_chain_extend(&chain);
        }
        apn_chain_arrange(plan, &chain, s->figures, step);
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
    for (int first = 0; plan->uses_gpu && first < plan->link_count; first++) {
        const apn_link *link = &plan->links[first];
        if (apn_link_starts_launch(plan, first)) {
            apn_link_launch(plan, link)->us =
                apn_launch_us(plan, first, link->launch_last, s->figures);
        }
    }
}

void apn_plan_place(apn_plan *plan, const apn_figures *figures, apunn_backend backend)
{
    const search s = {plan, figures, backend};
    assert(plan->state >= APN_PLAN_BOUND);
    plan->state = APN_PLAN_BOUND;
    apn_plan_price(plan, figures);

    plan->cuts[0] = (apn_cut){.us = {0, INFINITY, INFINITY, 0}};
    for (int last = 0; last < plan->link_count; last++) {
        apn_link *link = &plan->links[last];
        plan->cuts[last + 1] = (apn_cut){.us = {INFINITY, INFINITY, INFINITY, INFINITY}};
        link->call_rows = 0;
        if (!has_work(link)) {
            offer_on_cpu(&s, last, last, link->cpu_us);
            continue;
        }

        link->call_rows = apn_chain_call_rows(link);
        apn_strip_survey(link);
        offer_launches_ending_at(&s, last);
        offer_chains_ending_at(&s, last);
    }

    int ending = best_ending(&s);
    plan->predicted_us = plan->cuts[plan->link_count].us[ending];
    assert(plan->predicted_us < INFINITY);
    trace_back(&s, ending);
}
