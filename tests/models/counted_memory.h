/* Counts the library's allocations, and fails the one numbered `failing`. For one file of a program
 * that is linked with --wrap for these two functions. */
#ifndef TESTS_COUNTED_MEMORY_H
#define TESTS_COUNTED_MEMORY_H

#include "program.h"

#include <errno.h>

static long allocations, live, failing = -1;

/* The linker's --wrap dictates these names. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
int __real_posix_memalign(void **memory, size_t alignment, size_t size);
int __wrap_posix_memalign(void **memory, size_t alignment, size_t size);
void __real_free(void *memory);
void __wrap_free(void *memory);

int __wrap_posix_memalign(void **memory, size_t alignment, size_t size)
{
    if (allocations++ == failing) {
        return ENOMEM;
    }
    live++;
    return __real_posix_memalign(memory, alignment, size);
}

void __wrap_free(void *memory)
{
    live -= memory != NULL;
    __real_free(memory);
}
/* NOLINTEND(bugprone-reserved-identifier) */

#endif
