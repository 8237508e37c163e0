/* Preloaded into an unpacked Mesa. That opens its library of built-in functions by an absolute
 * path, and would get the system's, which belongs to another release. */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char built_ins[] = "/usr/lib/clc/";

int open64(const char *file, int oflag, ...)
{
    va_list rest;
    va_start(rest, oflag);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);

    char moved[PATH_MAX];
    const char *root = getenv("RIG_ROOT");
    if (root && strncmp(file, built_ins, strlen(built_ins)) == 0) {
        snprintf(moved, sizeof moved, "%s%s", root, file);
        file = moved;
    }

    __typeof__(open64) *next = dlsym(RTLD_NEXT, "open64");
    return next(file, oflag, mode);
}
