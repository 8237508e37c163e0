/* Expects each launch to take what it took, and one that is new to take much longer than planned.
 */
#include "run/pace.h"

#include "base/numbers.h"

/* A submission is filled to this share of the bound, which leaves room for its times to vary. */
#define FILL 0.7

/* A speed says little about a launch that is this many times larger, since a small one is mostly
 * overhead. */
#define SIZE_RANGE 4.0

/* How much slower than predicted a launch of unknown speed is taken to be: before the run has any
 * timing, and from then on as a multiple of the worst that it has seen. */
#define BLIND_LATENESS 64.0
#define SEEN_LATENESS 2.0

/* A launch that is predicted to be shorter is late by its overhead, which says nothing of others.
 */
#define SHORT_LAUNCH_US 50.0

static const apn_launch *launch_at(const apn_plan *plan, int first)
{
    return apn_link_launch(plan, &plan->links[first]);
}

static apn_speed *speed_of(const apn_pace *pace, const apn_plan *plan, int first)
{
    return &pace->speeds[launch_at(plan, first) - plan->launches];
}

static bool is_known(const apn_pace *pace, const apn_plan *plan, int first)
{
    return launch_at(plan, first)->choice.operations <=
           SIZE_RANGE * speed_of(pace, plan, first)->operations;
}

bool apn_pace_begin(apn_pace *pace, const apn_plan *plan, bool trusts_figures)
{
    pace->trusts_figures = trusts_figures;
    pace->unsubmitted_us = 0;
    pace->lateness = 0;
    if (trusts_figures || pace->bound_us == 0 || !plan->uses_gpu) {
        return false;
    }

    double unknown_us = 0;
    for (int first = 0; first < plan->link_count; first++) {
        if (apn_link_starts_launch(plan, first) && !is_known(pace, plan, first)) {
            unknown_us += apn_pace_expect(pace, plan, first);
        }
    }
    return unknown_us > (1 - FILL) * pace->bound_us;
}

double apn_pace_expect(const apn_pace *pace, const apn_plan *plan, int first)
{
    const apn_launch *launch = launch_at(plan, first);
    if (pace->trusts_figures) {
        return launch->us;
    }
    if (is_known(pace, plan, first)) {
        return launch->choice.operations * speed_of(pace, plan, first)->us_per_operation;
    }
    return launch->us * (pace->lateness > 0 ? SEEN_LATENESS * pace->lateness : BLIND_LATENESS);
}

bool apn_pace_is_blind(const apn_pace *pace, const apn_plan *plan, int first)
{
    return !pace->trusts_figures && pace->lateness == 0 && !is_known(pace, plan, first);
}

bool apn_pace_allows(const apn_pace *pace, double us)
{
    return pace->bound_us == 0 || us <= FILL * pace->bound_us;
}

void apn_pace_observe(apn_pace *pace, const apn_plan *plan, int first, double share, double us)
{
    const apn_launch *launch = launch_at(plan, first);
    double operations = launch->choice.operations;
    double whole_us = APN_MAX(us, 1e-3) / share;

    apn_speed *speed = speed_of(pace, plan, first);
    if (SIZE_RANGE * operations >= speed->operations) {
        *speed = (apn_speed){operations, whole_us / operations};
    }

    double lateness = whole_us / APN_MAX(launch->us, SHORT_LAUNCH_US);
    pace->lateness = APN_MAX(pace->lateness, APN_MAX(lateness, 1));
}
