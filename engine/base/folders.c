/* Finds the user's folders from the environment. */
#include "base/folders.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

bool apn_user_folder(const char *variable, const char *under_home, char path[PATH_MAX])
{
    assert(!under_home || under_home[0] != '/');

    const char *chosen = getenv(variable);
    const char *home = getenv("HOME");
    int length = 0;

    if (chosen && chosen[0] == '/') {
        length = snprintf(path, PATH_MAX, "%s/apunn", chosen);
    } else if (under_home && home && home[0]) {
        length = snprintf(path, PATH_MAX, "%s/%s/apunn", home, under_home);
    }

    if (length <= 0 || length >= PATH_MAX) {
        path[0] = '\0';
        return false;
    }
    return true;
}
