/* A placed plan of one layer that both processors share, for tests that need no model. */
#ifndef ONE_LAUNCH_H
#define ONE_LAUNCH_H

#include "plan/plan.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* It takes 10 ms at 10 GFLOPS. */
#define OPERATIONS 1e8

typedef struct one_launch {
    apn_layer layer;
    apn_link link;
    apn_launch launches[APN_LONGEST_SEQUENCE];
    apn_step step;
    apn_plan plan;
} one_launch;

static inline void one_launch_make(one_launch *made)
{
    const apn_choice choice = {.family = APN_FAMILY_POINTWISE, .operations = OPERATIONS};
    *made = (one_launch){
        .link = {.layer = &made->layer,
                 .geometry.output = {1, 100, 100, 8},
                 .cpu = choice,
                 .has_gpu = true},
        .launches = {{.offered = true, .choice = choice, .bytes = 1e6, .us = 10000}},
        .step = {.backend = APUNN_BACKEND_BOTH, .gpu_share = 0.5},
        .plan = {.links = &made->link,
                 .launches = made->launches,
                 .steps = &made->step,
                 .link_count = 1,
                 .step_count = 1,
                 .uses_gpu = true},
    };
}

#endif
