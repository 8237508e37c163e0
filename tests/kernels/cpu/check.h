/* The kernel checker: a plain program, so that it also runs where there is no test library. */
#ifndef CHECK_H
#define CHECK_H

#include "cpu/method.h"
#include "reference.h"

/* A layer at one size, with its inputs as dense [image][y][x][channel]. They are floats that the
 * layer's input formats hold exactly. */
typedef struct test_case {
    apn_layer layer;
    apn_geometry geometry;
    const float *inputs[APN_LAYER_INPUTS];
} test_case;

/* Each family makes a case from its number: first a sweep around the tiles, then random ones. */
typedef struct case_family {
    const char *name;
    void (*make)(test_case *made, int number);
    int swept, random;
    int in_bytes; /* how many more random ones to run through put_in_bytes */
} case_family;

extern const case_family case_families[];
extern const int case_family_count;

/* Gives a case's tensors and weights byte formats, and sometimes a table. A third of the cases have
 * inputs and weights only at their extremes. */
void put_in_bytes(test_case *made);

void seed_random(uint32_t seed);
int random_between(int low, int high); /* both included */
float random_float(void);              /* in [-1, 1) */

#define PICK(...)                                                                                  \
    ((const int[]){                                                                                \
        __VA_ARGS__}[random_between(0, sizeof((const int[]){__VA_ARGS__}) / sizeof(int) - 1)])

static inline bool one_in(int count)
{
    return random_between(1, count) == 1;
}

/* Memory that is filled with GUARD_BYTE, which makes NaNs. An
 * unreadable page follows it after `slack` bytes. */
enum { GUARD_BYTE = 0xff };
void *case_memory(size_t bytes, size_t slack);
int memory_mark(void);
void release_memory(int mark); /* all that was taken since the mark */

static inline size_t extent_count(const apn_extent *extent)
{
    return (size_t)extent->images * extent->height * extent->width * extent->channels;
}

/* Runs one of a prepared layer's methods in random bands. Returns what is wrong, or NULL. */
const char *check_method(const test_case *tested, const double *expected,
                         const apn_cpu_layer *prepared, const apn_choice *choice);

/* The same for one case of each of a tier's plain loops. */
const char *check_plain_loops(apunn_isa isa, int number);

#endif
