/* Multiply-adds in registers at the widest vector of the building machine: the core's peak rate. */

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif

/* Enough independent chains to hide the latency of two pipes, and few enough for 16 registers. */
#define CHAINS 12

typedef float widest __attribute__((vector_size(LANES * sizeof(float))));

static volatile float factor = 0.5F;
static volatile float sink;

/* Returns the number of operations done. */
double apn_peak_work(int steps);

double apn_peak_work(int steps)
{
    widest scale = factor + (widest){0};
    widest offset = factor + (widest){0};
    widest chains[CHAINS];

    for (int chain = 0; chain < CHAINS; chain++) {
        chains[chain] = scale * (float)chain;
    }

    for (int step = 0; step < steps; step++) {
#pragma GCC unroll 12
        for (int chain = 0; chain < CHAINS; chain++) {
            chains[chain] = chains[chain] * scale + offset;
        }
    }

    for (int chain = 0; chain < CHAINS; chain++) {
        for (int lane = 0; lane < LANES; lane++) {
            sink = chains[chain][lane];
        }
    }

    return 2.0 * LANES * CHAINS * steps;
}
