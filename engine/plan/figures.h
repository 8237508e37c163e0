/* What is known about a machine: all that the cost model works from. */
#ifndef APN_FIGURES_H
#define APN_FIGURES_H

#include "plan/backend.h"

/* In GFLOPS. Where a rate for narrower elements is 0, float32's stands in. */
typedef double apn_rates[APN_ELEMENT_COUNT][APN_FAMILY_COUNT];

static inline double apn_rate(const apn_rates rates, apn_element element, apn_family family)
{
    return rates[element][family] > 0 ? rates[element][family] : rates[APN_FLOAT32][family];
}

/* Only doubles, so that each has a name and can be stored, printed and replaced. */
typedef struct apn_figures {
    struct {
        apn_rates gflops; /* of one thread */
        double threads;
        double cache_kb;      /* for each thread */
        double bandwidth_gbs; /* of one thread, beyond that cache */
        double sync_us;       /* sharing a step out among the threads and collecting it */
        double slowdown;      /* of its work while the GPU is busy; at least 1 */
    } cpu;
    struct {
        apn_rates gflops;          /* 0: that family is not used; all 0: there is no GPU */
        double bandwidth_gbs;      /* which no launch can outrun; 0: unknown */
        double launch_us;          /* one more launch in a queue */
        double wait_us;            /* from a first launch until the CPU knows it is done */
        double hand_off_us;        /* a buffer changing hands, the wait aside */
        double hand_off_us_per_mb; /* 0 on a zero-copy route */
        double shared_writes;      /* 1 if both may write one buffer at once, else 0 */
        double slowdown;
    } gpu;
} apn_figures;

/* A guess at a CPU from its tier alone, with no GPU. It only has to rank ways of cutting chains. */
apn_figures apn_figures_guess(apunn_isa isa, int threads, size_t cache_bytes);

/* Adds a guess at a GPU, for one that is used without having been measured. */
void apn_figures_guess_gpu(apn_figures *figures);

bool apn_figures_have_gpu(const apn_figures *figures);
bool apn_figures_equal(const apn_figures *a, const apn_figures *b);

/* Whether every figure is within the range that the cost model can work with. */
bool apn_figures_valid(const apn_figures *figures);

/* Writes up to `capacity` named figures, and returns how many there are. */
size_t apn_figures_list(const apn_figures *figures, apunn_figure *list, size_t capacity);

/* Replaces the named figures, or changes nothing if one is out of range. Those that may be left
 * out become unknown unless they are named, so that they never contradict the list. */
apunn_status apn_figures_assign(apn_figures *figures, const apunn_figure *list, size_t count);

#endif
