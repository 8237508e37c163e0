/* Expects each launch to take what it took, and a new one to take much longer than planned. */
#include "run/pace.h"

#include "base/numbers.h"

/* A submission is filled to this share of the bound, which leaves room for its times to vary. */
#define FILL 0.7

/* A speed says little about a launch that is this many times larger, since a small one is mostly
 * overhead. */
#define SIZE_RANGE 4.0

/* How much slower than predicted a launch of unknown speed is taken to be. */
#define UNKNOWN_LATENESS 64.0

static const apn_launch *launch_at(const apn_plan *plan, int first)
{
    return apn_link_launch(plan, &plan->links[first]);
}

static apn_speed *speed_of(const apn_pace *pace, const apn_plan *plan, int first)
{
    return &pace->speeds[launch_at(plan, first) - plan->launches];
}

bool apn_pace_is_blind(const apn_pace *pace, const apn_plan *plan, int first)
{
    return !pace->trusts_figures && launch_at(plan, first)->choice.operations >
                                        SIZE_RANGE * speed_of(pace, plan, first)->operations;
}

bool apn_pace_begin(apn_pace *pace, const apn_plan *plan, bool trusts_figures)
{
    pace->trusts_figures = trusts_figures;
    pace->unsubmitted_us = 0;
    if (trusts_figures || pace->bound_us == 0 || !plan->uses_gpu) {
        return false;
    }

    double unsure_us = 0;
    for (int first = 0; first < plan->link_count; first++) {
        if (!apn_link_starts_launch(plan, first)) {
            continue;
        }

        apn_speed *speed = speed_of(pace, plan, first);
        if (speed->unconfirmed || apn_pace_is_blind(pace, plan, first)) {
            unsure_us += apn_pace_expect(pace, plan, first);
        }
        speed->unconfirmed = false;
    }
    return unsure_us > (1 - FILL) * pace->bound_us;
}

double apn_pace_expect(const apn_pace *pace, const apn_plan *plan, int first)
{
    const apn_launch *launch = launch_at(plan, first);
    if (pace->trusts_figures) {
        return launch->us;
    }
    if (apn_pace_is_blind(pace, plan, first)) {
        return launch->us * UNKNOWN_LATENESS;
    }
    return launch->choice.operations * speed_of(pace, plan, first)->us_per_operation;
}

bool apn_pace_allows(const apn_pace *pace, double us)
{
    return pace->bound_us == 0 || us <= FILL * pace->bound_us;
}

void apn_pace_observe(apn_pace *pace, const apn_plan *plan, int first, double share, double us)
{
    double operations = launch_at(plan, first)->choice.operations;
    apn_speed *speed = speed_of(pace, plan, first);
    if (SIZE_RANGE * operations < speed->operations) {
        return;
    }

    double us_per_operation = us / share / operations;
    speed->unconfirmed |= FILL * us_per_operation > speed->us_per_operation;
    speed->us_per_operation = us_per_operation;
    speed->operations = APN_MAX(speed->operations, operations);
}
