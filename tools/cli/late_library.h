/* Loads a library when a file first needs it, so that other runs do not pay for its start-up.
 *
 * A file lists the functions that it calls as FUNCTIONS(X), which is X(one) X(other)...
 * LATE_LIBRARY(name, file, FUNCTIONS) then defines `name`, a struct of pointers to them, and
 * `load_name(purpose)`, which fills it. */
#ifndef CLI_LATE_LIBRARY_H
#define CLI_LATE_LIBRARY_H

#include <stdbool.h>

struct late_function {
    const char *name;
    void *pointer; /* where its address goes */
};

/* From any thread. `functions` ends with a NULL name. A failure says what `purpose` needs. */
bool late_library_load(const char *file, const struct late_function *functions, bool *loaded,
                       const char *purpose);

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names that are being declared. */
#define LATE_POINTER(function) __typeof__(function) *function;
#define LATE_FUNCTION(function) {#function, &pointers->function},

#define LATE_LIBRARY(name, file, FUNCTIONS)                                                        \
    static struct {                                                                                \
        FUNCTIONS(LATE_POINTER)                                                                    \
    } name;                                                                                        \
                                                                                                   \
    static bool load_##name(const char *purpose)                                                   \
    {                                                                                              \
        static bool loaded;                                                                        \
        __typeof__(name) *pointers = &name;                                                        \
        const struct late_function functions[] = {FUNCTIONS(LATE_FUNCTION){0}};                    \
                                                                                                   \
        return late_library_load(file, functions, &loaded, purpose);                               \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
