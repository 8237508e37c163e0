/* Finds a model's file or folder from its name. */
#include "apunn_vision.h"
#include "base/folders.h"
#include "base/numbers.h"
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

/* `root` is `root_length` characters long, and none means no folder. */
static bool look_in(const char *root, size_t root_length, const char *folder, const char *name,
                    char found[PATH_MAX])
{
    static const char *const endings[] = {".onnx", ".tflite", ""};

    for (size_t i = 0; i < APN_COUNT(endings) && root_length > 0; i++) {
        int length = snprintf(found, PATH_MAX, "%.*s%s/%s%s", (int)root_length, root, folder, name,
                              endings[i]);
        if (length > 0 && length < PATH_MAX && access(found, F_OK) == 0) {
            return true;
        }
    }
    return false;
}

/* Colons separate the folders. The XDG specification has relative ones ignored. */
static bool look_in_data_folders(const char *list, const char *name, char found[PATH_MAX])
{
    while (*list) {
        size_t length = strcspn(list, ":");
        if (list[0] == '/' && look_in(list, length, "/apunn/models", name, found)) {
            return true;
        }
        list += length + (list[length] == ':');
    }
    return false;
}

static const char *variable_text(const char *variable)
{
    const char *text = getenv(variable);
    return text ? text : "";
}

static bool look_up(const char *name, char found[PATH_MAX])
{
    const char *chosen = variable_text("APUNN_MODELS");
    const char *system = variable_text("XDG_DATA_DIRS");
    char user[PATH_MAX];
    apn_user_folder("XDG_DATA_HOME", ".local/share", user);

    return look_in(chosen, strlen(chosen), "", name, found) ||
           look_in(user, strlen(user), "/models", name, found) ||
           look_in_data_folders(system, name, found) ||
           look_in(APN_DATA_DIR, strlen(APN_DATA_DIR), "/apunn/models", name, found) ||
           (!system[0] && look_in_data_folders("/usr/local/share:/usr/share", name, found));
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
