/* Loads a library and looks its functions up, once. It then stays for the life of the process. */
#include "late_library.h"

#include "failure.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static bool look_up(const char *file, const struct late_function *functions)
{
    void *library = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
    void *address = library;

    for (; address && functions->name; functions++) {
        address = dlsym(library, functions->name);
        memcpy(functions->pointer, &address, sizeof address);
    }
    return address != NULL;
}

bool late_library_load(const char *file, const struct late_function *functions, bool *loaded,
                       const char *purpose)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&lock);
    bool ok = *loaded || look_up(file, functions);
    *loaded = ok;
    pthread_mutex_unlock(&lock);

    return ok || fail("to read %s, install %s (%s)", purpose, file, dlerror());
}
