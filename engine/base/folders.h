/* The user's folders, by the XDG Base Directory Specification. */
#ifndef APN_FOLDERS_H
#define APN_FOLDERS_H

#include <limits.h>
#include <stdbool.h>

/* Writes the path of "apunn" in the folder that `variable` names, such as XDG_CACHE_HOME. If that
 * is unset, empty or relative, `under_home` stands in: a folder of $HOME such as ".cache", or NULL
 * for none. Without a folder, or if its path does not fit, gives false and an empty path. */
bool apn_user_folder(const char *variable, const char *under_home, char path[PATH_MAX]);

#endif
