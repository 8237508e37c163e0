/* Finds a model's file or folder from its name. */
#include "apunn_vision.h"
#include "base/status.h"

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef APN_DATA_DIR
#define APN_DATA_DIR "/usr/local/share"
#endif

static bool is_set(const char *text)
{
    return text && text[0];
}

static bool look_in(const char *root, const char *folder, const char *name, char found[PATH_MAX])
{
    static const char *const endings[] = {".onnx", ""};

    for (int i = 0; i < 2 && is_set(root); i++) {
        int length = snprintf(found, PATH_MAX, "%s%s/%s%s", root, folder, name, endings[i]);
        if (length > 0 && length < PATH_MAX && access(found, F_OK) == 0) {
            return true;
        }
    }
    return false;
}

static bool look_up(const char *name, char found[PATH_MAX])
{
    const char *data_home = getenv("XDG_DATA_HOME");
    const char *user_root = is_set(data_home) ? data_home : getenv("HOME");
    const char *user_folder = is_set(data_home) ? "/apunn/models" : "/.local/share/apunn/models";

    return look_in(getenv("APUNN_MODELS"), "", name, found) ||
           look_in(user_root, user_folder, name, found) ||
           look_in(APN_DATA_DIR, "/apunn/models", name, found);
}

static apunn_status copy_path(const char *found, char *path, size_t capacity)
{
    size_t bytes = strlen(found) + 1;
    if (bytes > capacity) {
        return apn_fail(APUNN_ERROR_LIMIT, "%s: the path does not fit in %zu bytes", found,
                        capacity);
    }

    memmove(path, found, bytes);
    return APUNN_OK;
}

apunn_status apunn_model_find(const char *name, char *path, size_t capacity)
{
    char found[PATH_MAX];

    if (!path || (name && !name[0])) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the model's name is empty, or its path is NULL");
    }
    if (!name) {
        if (look_up("yunet", found) || look_up("mtcnn", found)) {
            return copy_path(found, path, capacity);
        }
        return apn_fail(
            APUNN_ERROR_FILE,
            "no face model is installed: run `apunn-fetch yunet` or `apunn-fetch mtcnn`");
    }

    if (access(name, F_OK) == 0) {
        return copy_path(name, path, capacity);
    }

    int cause = errno;
    if (!strchr(name, '/') && look_up(name, found)) {
        return copy_path(found, path, capacity);
    }
    if (strpbrk(name, "/.")) {
        return apn_fail(APUNN_ERROR_FILE, "%s: %s", name, strerror(cause));
    }
    return apn_fail(APUNN_ERROR_FILE, "%s: no such file or installed model: run `apunn-fetch %s`",
                    name, name);
}
