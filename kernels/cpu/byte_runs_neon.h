/* How NEON adds a run of inputs to a tile of the product of bytes. Its small cores run in order, so
 * operands are loaded a step ahead, as soon as their registers are free, and the arithmetic is
 * volatile assembly, which GCC does not move. The last step loads operands that are not used. */
#ifndef APN_BYTE_RUNS_NEON_H
#define APN_BYTE_RUNS_NEON_H

#include "kernels/cpu/byte_product.h"

/* Where a run has got to. */
typedef struct run_position {
    const uint8_t *weights, *ahead;
    ptrdiff_t offset, ahead_step;
    ptrdiff_t left; /* bytes of input */
} run_position;

/* Counting comes early in a step, so that neither its loads nor its branch wait for it. */
APN_INLINE void advance(run_position *at, int pixels, int vectors)
{
    if (pixels > 2 && vectors > PRODUCT_VECTORS / 2) {
        __builtin_prefetch(at->ahead, 0, 2);
        at->ahead += at->ahead_step;
    }
    at->weights += vectors * VECTOR_BYTES;
    at->left -= 4;
    __asm__ volatile("" : "+r"(at->weights), "+r"(at->left), "+r"(at->ahead));
}

/* Cortex-A55 is slow to load registers in pairs, as GCC would. */
APN_INLINE ivec load_weights(const run_position *at, int v)
{
#ifdef __aarch64__
    ivec weights;
    __asm__ volatile("ldr %q0, %1" : "=w"(weights) : "m"(((const ivec *)at->weights)[v]));
    return weights;
#else
    return ivec_load(at->weights + v * VECTOR_BYTES);
#endif
}

#if HAS_DOT

APN_INLINE ivec load_inputs(const uint8_t *from)
{
    ivec inputs;
    __asm__ volatile("ldr %s0, %1" : "=w"(inputs) : "m"(*(const int32_t *)from));
    return inputs;
}

APN_INLINE void add_steps(ivec *sums, int pixels, int vectors, const uint8_t *const *from,
                          run_position *at)
{
    ivec row[APN_TILE_VECTORS];
    ivec inputs[APN_TILE_PIXELS];
    UNROLLED (v, vectors) {
        row[v] = load_weights(at, v);
    }
    UNROLLED (p, pixels) {
        inputs[p] = load_inputs(from[p] + at->offset);
    }

    /* With half the pixels at a time, no operand is needed just after its last use. */
    const int count = APN_DIVIDE_UP(pixels, 2);
    do {
        at->offset += 4;
        __asm__ volatile("" : "+r"(at->offset));
        advance(at, pixels, vectors);
        UNROLLED (i, pixels * vectors) {
            int v = i / count % vectors;
            int p = i / (count * vectors) * count + i % count;
            __asm__ volatile("sdot %0.4s, %1.16b, %2.4b[0]"
                             : "+w"(sums[p * vectors + v])
                             : "w"(row[v]), "w"(inputs[p]));
            if (v == vectors - 1) {
                inputs[p] = load_inputs(from[p] + at->offset);
            }
            if (p == pixels - 1) {
                row[v] = load_weights(at, v);
            }
        }
    } while (at->left);
}

#else

/* A batch of pixels goes through each of the three instructions together, to cover its latency. One
 * instruction loads both pairs of a pixel's inputs, but only into neighbouring registers. */
#ifdef __aarch64__
enum { BATCH = 2 };
#define INPUT_PAIR(name, number) register ivec name __asm__("v" #number) = {0}
#define LOAD_PAIRS "ld2r {%0.8h, %1.8h}, %2"
#define MULTIPLY_LOW "smull %0.8h, %1.8b, %2.8b"
#define SUBTRACT_HIGH "smlsl2 %0.8h, %1.16b, %2.16b"
#define ADD_PAIRS "sadalp %0.4s, %1.8h"
#else
enum { BATCH = 1 };
#define INPUT_PAIR(name, number) register int16x4_t name __asm__("d" #number) = {0}
#define LOAD_PAIRS "vld2.16 {%P0[], %P1[]}, %2"
#define MULTIPLY_LOW "vmull.s8 %q0, %e1, %P2"
#define SUBTRACT_HIGH "vmlsl.s8 %q0, %f1, %P2"
#define ADD_PAIRS "vpadal.s16 %q0, %q1"
#endif

#define LOAD_PIXEL(low, high, from)                                                                \
    __asm__ volatile(LOAD_PAIRS : "=w"(low), "=w"(high) : "Q"(*(const int32_t *)(from)));          \
    (from) += 4;                                                                                   \
    __asm__ volatile("" : "+r"(from))

#define FOR_EACH_VECTOR(instruction, access, products, pair)                                       \
    UNROLLED (v, vectors) {                                                                        \
        __asm__ volatile(instruction : access((products)[v]) : "w"(row[v]), "w"(pair));            \
    }

/* The operands are APN_OPERANDS_ALTERNATING. */
APN_INLINE void add_steps(ivec *sums, int pixels, int vectors, const uint8_t *const *starts,
                          run_position *at)
{
    const int count = APN_MIN(pixels, BATCH);
    const uint8_t *from[APN_TILE_PIXELS];
    ivec row[APN_TILE_VECTORS];
    INPUT_PAIR(first_low, 0);
    INPUT_PAIR(first_high, 1);
    INPUT_PAIR(second_low, 2);
    INPUT_PAIR(second_high, 3);

    UNROLLED (p, pixels) {
        from[p] = starts[p] + at->offset;
    }
    UNROLLED (v, vectors) {
        row[v] = load_weights(at, v);
    }
    LOAD_PIXEL(first_low, first_high, from[0]);
    if (count == 2) {
        LOAD_PIXEL(second_low, second_high, from[1]);
    }

    int batches = pixels / count;
    do {
        UNROLLED (batch, batches) {
            ivec products[2][APN_TILE_VECTORS];
            FOR_EACH_VECTOR(MULTIPLY_LOW, "=&w", products[0], first_low)
            if (count == 2) {
                FOR_EACH_VECTOR(MULTIPLY_LOW, "=&w", products[1], second_low)
            }
            FOR_EACH_VECTOR(SUBTRACT_HIGH, "+w", products[0], first_high)
            if (count == 2) {
                FOR_EACH_VECTOR(SUBTRACT_HIGH, "+w", products[1], second_high)
            }

            int next = (batch + 1) * count % pixels;
            LOAD_PIXEL(first_low, first_high, from[next]);
            if (count == 2) {
                LOAD_PIXEL(second_low, second_high, from[next + 1]);
            }
            if (batch == 0) {
                advance(at, pixels, vectors);
            }
            UNROLLED (v, vectors * (next == 0)) {
                row[v] = load_weights(at, v);
            }
            UNROLLED (i, count * vectors) {
                __asm__ volatile(ADD_PAIRS
                                 : "+w"(sums[batch * count * vectors + i])
                                 : "w"(products[i / vectors][i % vectors]));
            }
        }
    } while (at->left);
}

#endif

APN_INLINE void add_run(apn_operands operands, ivec *sums, int pixels, int vectors,
                        const uint8_t *const *from, const apn_byte_panel *panel,
                        const apn_input_run *run, const uint8_t **ahead)
{
    run_position at = {.weights = panel->weights + run->four * vectors * VECTOR_BYTES,
                       .ahead = *ahead,
                       .offset = panel->input_offset + run->offset,
                       .ahead_step = panel->ahead_step,
                       .left = panel->run_bytes};
    (void)operands;
    add_steps(sums, pixels, vectors, from, &at);
    *ahead = at.ahead;
}

#endif
