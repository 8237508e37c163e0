/* Keeps each thread's latest failure, and allocates what the command cannot do without. */
#include "failure.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static _Thread_local char message[PATH_MAX + 2048];

void failure_set(const char *format, ...)
{
    char text[sizeof message];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    memcpy(message, text, strlen(text) + 1);
}

const char *failure_text(void)
{
    return message;
}

void failure_prefix(const char *name)
{
    size_t length = strlen(name);

    if (strncmp(message, name, length) != 0 || message[length] != ':') {
        failure_set("%s: %s", name, message);
    }
}

static void *or_exit(void *memory)
{
    if (!memory) {
        fputs("apunn: out of memory\n", stderr);
        _exit(EXIT_FAILURE);
    }
    return memory;
}

void *allocate(size_t count, size_t size)
{
    return or_exit(calloc(count ? count : 1, size));
}

char *format_text(const char *format, ...)
{
    char *text;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);

    return or_exit(length < 0 ? NULL : text);
}

void *grow(void *array, size_t count, size_t size)
{
    bool full = (count & (count - 1)) == 0;

    return full ? or_exit(realloc(array, (count ? 2 * count : 1) * size)) : array;
}
