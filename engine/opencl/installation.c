/* Hashes the files, device nodes and variables by which an ICD loader finds drivers and they find
 * GPUs. A needless change of the hash costs only a warm-up. */
#include "opencl/gpu.h"

#include "base/cache.h"
#include "base/numbers.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

typedef uint64_t hasher(uint64_t hash, const char *path);

static uint64_t hash_matches(uint64_t hash, hasher *add, const char *folder, const char *name)
{
    char pattern[PATH_MAX];
    glob_t found = {0};
    if (snprintf(pattern, sizeof pattern, "%s/%s", folder, name) < PATH_MAX &&
        glob(pattern, 0, NULL, &found) == 0) {
        for (size_t index = 0; index < found.gl_pathc; index++) {
            hash = add(apn_hash_text(hash, found.gl_pathv[index]), found.gl_pathv[index]);
        }
    }
    globfree(&found);
    return hash;
}

/* Copies the first of the items in *list, which colons divide, and moves past it. */
static bool take_item(const char **list, char item[PATH_MAX])
{
    if (!*list || !**list) {
        return false;
    }

    size_t length = strcspn(*list, ":");
    snprintf(item, PATH_MAX, "%.*s", (int)length, *list);
    *list += length + ((*list)[length] == ':');
    return true;
}

/* The start of a small file, which may be in /sys and have no true size. */
static void read_start(const char *path, char text[PATH_MAX])
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t length = file < 0 ? 0 : read(file, text, PATH_MAX - 1);
    text[APN_MAX(length, 0)] = '\0';
    if (file >= 0) {
        close(file);
    }
}

static uint64_t hash_contents(uint64_t hash, const char *path)
{
    char text[PATH_MAX];
    read_start(path, text);
    return apn_hash_text(hash, text);
}

static uint64_t hash_version(uint64_t hash, const char *path)
{
    struct stat file = {0};
    stat(path, &file);
    const int64_t facts[] = {file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
    return apn_hash(hash, facts, sizeof facts);
}

static uint64_t hash_access(uint64_t hash, const char *path)
{
    return apn_hash_text(hash, access(path, R_OK | W_OK) == 0 ? "open" : "closed");
}

/* A name without a folder stands for every file that dlopen might take it for. */
static uint64_t hash_library(uint64_t hash, const char *name)
{
    hash = apn_hash_text(hash, name);
    if (strchr(name, '/') || !name[0]) {
        return hash_version(hash, name);
    }

    const char *lists[] = {getenv("LD_LIBRARY_PATH"),
                           "/usr/local/lib:/usr/lib*:/usr/lib/*-linux-*"};
    char folder[PATH_MAX];
    for (size_t index = 0; index < APN_COUNT(lists); index++) {
        while (take_item(&lists[index], folder)) {
            hash = hash_matches(hash, hash_version, folder, name);
        }
    }
    return hash;
}

/* Such a file holds the name of a driver's library. */
static uint64_t hash_icd_file(uint64_t hash, const char *path)
{
    char name[PATH_MAX];
    read_start(path, name);
    name[strcspn(name, "\r\n")] = '\0';
    return hash_library(hash, name);
}

static uint64_t hash_drivers(uint64_t hash)
{
    hash = hash_matches(hash, hash_icd_file, "/etc/OpenCL/vendors", "*.icd");

    /* Each loader takes these for folders, ICD files or libraries, in its own way. */
    const char *lists[] = {getenv("OCL_ICD_VENDORS"), getenv("OPENCL_VENDOR_PATH"),
                           getenv("OCL_ICD_FILENAMES"), getenv("OPENCL_LAYERS")};
    char item[PATH_MAX];
    for (size_t index = 0; index < APN_COUNT(lists); index++) {
        while (take_item(&lists[index], item)) {
            hash = hash_matches(hash, hash_icd_file, item, "*.icd");
            hash = hash_library(strstr(item, ".icd") ? hash_icd_file(hash, item) : hash, item);
        }
    }

    /* It is written anew when a package brings a library, such as a driver's compiler. */
    return hash_version(hash, "/etc/ld.so.cache");
}

static uint64_t hash_devices(uint64_t hash)
{
    static const char *const nodes[] = {"dri/renderD*", "mali*",   "kfd", "nvidia*",
                                        "kgsl*",        "galcore", "dxg"};
    for (size_t index = 0; index < APN_COUNT(nodes); index++) {
        hash = hash_matches(hash, hash_access, "/dev", nodes[index]);
    }

    struct utsname system = {0};
    uname(&system);
    hash = apn_hash_text(hash, system.release);
    return hash_matches(hash, hash_contents, "/sys/class/drm", "renderD*/device/uevent");
}

/* A sum, since the order of the variables means nothing. */
static uint64_t hash_variables(void)
{
    static const char *const prefixes[] = {
        "OCL",  "OPENCL_", "RUSTICL_", "MESA_", "GALLIUM_", "DRI_",  "LP_",
        "PAN_", "V3D_",    "AMD",      "GPU_",  "HSA_",     "ROCR_", "NEO",
        "IGC_", "ZE_",     "CL_",      "MALI_", "CUDA_",    "POCL_", "LD_LIBRARY_PATH="};

    uint64_t sum = 0;
    for (char **variable = environ; variable && *variable; variable++) {
        for (size_t index = 0; index < APN_COUNT(prefixes); index++) {
            if (strncmp(*variable, prefixes[index], strlen(prefixes[index])) == 0) {
                sum += apn_hash_text(APN_HASH_START, *variable);
            }
        }
    }
    return sum;
}

uint64_t apn_gpu_installation(const char *library)
{
    uint64_t hash = apn_hash_text(APN_HASH_START, APUNN_VERSION);
    hash = hash_library(hash, library ? library : "libOpenCL.so*");
    return hash_devices(hash_drivers(hash)) + hash_variables();
}
