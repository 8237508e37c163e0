/* The arena's packing, on random lifetimes. */
#include "base/numbers.h"
#include "plan/arena.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

enum { ALIGNMENT = 64, MOST_BLOCKS = 1500 };

static void check_packing(int count, int longest_life, unsigned seed)
{
    static apn_tenant tenants[MOST_BLOCKS];
    static uint64_t offsets[MOST_BLOCKS];
    for (int i = 0; i < count; i++) {
        uint64_t bytes = 1 + (uint64_t)rand_r(&seed) % (1U << rand_r(&seed) % 20);
        tenants[i] = (apn_tenant){bytes, i, i + rand_r(&seed) % longest_life, &offsets[i], NULL};
    }

    uint64_t size = apn_arena_pack(tenants, count, ALIGNMENT);
    uint64_t most_alive = 0;
    for (const apn_tenant *a = tenants; a < tenants + count; a++) {
        assert_int_equal(*a->offset % ALIGNMENT, 0);
        assert_true(*a->offset + a->bytes <= size);

        uint64_t alive = 0;
        for (const apn_tenant *b = tenants; b < tenants + count; b++) {
            if (b->first <= a->first && a->first <= b->last) {
                alive += b->bytes;
                assert_true(a == b || *a->offset + a->bytes <= *b->offset ||
                            *b->offset + b->bytes <= *a->offset);
            }
        }
        most_alive = APN_MAX(most_alive, alive);
    }
    assert_in_range(size, most_alive, 2 * most_alive);
}

static void live_blocks_never_overlap_and_dead_ones_are_reused(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < 100; seed++) {
        check_packing((int)seed, 6, seed);
    }
}

static void more_blocks_than_are_sorted_pack_as_well(void **state)
{
    (void)state;
    check_packing(MOST_BLOCKS, 6, 1);
}

static void more_live_blocks_than_are_remembered_never_overlap(void **state)
{
    (void)state;
    check_packing(MOST_BLOCKS, 2 * MOST_BLOCKS, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(live_blocks_never_overlap_and_dead_ones_are_reused),
        cmocka_unit_test(more_live_blocks_than_are_remembered_never_overlap),
        cmocka_unit_test(more_blocks_than_are_sorted_pack_as_well),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
