/* How the command reports trouble: a function returns false and leaves one line for its caller. */
#ifndef CLI_FAILURE_H
#define CLI_FAILURE_H

#include "apunn.h"

#include <stdbool.h>
#include <stddef.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

enum { EXIT_USAGE = 2 };

/* Records this thread's failure. The arguments may include failure_text(). */
void failure_set(const char *format, ...) PRINTF_LIKE(1);
const char *failure_text(void);

/* For `return fail("...")`. */
#define fail(...) (failure_set(__VA_ARGS__), false)

/* Puts "name: " before the failure, unless it starts so already. */
void failure_prefix(const char *name);
#define fail_about(name) (failure_prefix(name), false)

/* Whether a library call succeeded; if not, its message becomes the failure. */
static inline bool check(apunn_status status)
{
    return status == APUNN_OK || fail("%s", apunn_last_error());
}

/* For bookkeeping, whose size no input decides: these end the process if memory runs out. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));
char *format_text(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

/* Makes room for one more element in an array that holds `count` and was only grown by this. */
void *grow(void *array, size_t count, size_t size) __attribute__((returns_nonnull));

#endif
