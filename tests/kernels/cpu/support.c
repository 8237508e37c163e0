/* Seeded random numbers, and memory between unreadable pages. */
#include "check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static uint64_t state;

void seed_random(uint32_t seed)
{
    state = (seed + 1) * 0x9e3779b97f4a7c15u;
}

static uint32_t next_random(void)
{
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 40);
}

int random_between(int low, int high)
{
    return low + (int)(next_random() % (uint32_t)(high - low + 1));
}

float random_float(void)
{
    return (float)next_random() / (1 << 23) - 1;
}

/* The slots are mapped once and reused, since mapping is slow under emulation. */
enum { SLOTS = 40, SLOT_BYTES = 16 << 20 };
static char *slots[SLOTS];
static int used;

void *case_memory(size_t bytes, size_t slack)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    if (used == SLOTS || bytes + slack > SLOT_BYTES) {
        fprintf(stderr, "a case is too large for the checker\n");
        exit(2);
    }

    if (!slots[used]) {
        char *mapped = mmap(NULL, SLOT_BYTES + page, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (mapped == MAP_FAILED || mprotect(mapped + SLOT_BYTES, page, PROT_NONE)) {
            perror("mapping guarded memory");
            exit(2);
        }
        slots[used] = mapped;
    }
    return memset(slots[used++] + SLOT_BYTES - slack - bytes, GUARD_BYTE, bytes + slack);
}

int memory_mark(void)
{
    return used;
}

void release_memory(int mark)
{
    used = mark;
}
