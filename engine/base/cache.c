/* Cache entries on disk: a header, then the contents, in a file named KIND-KEY.bin. */
#include "base/cache.h"

#include "base/file.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1, LARGEST_ENTRY = 64 << 20 };

typedef struct header {
    char magic[8];
    uint64_t format, library, key, size, checksum;
} header;

uint64_t apn_hash(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
    }
    return hash;
}

uint64_t apn_hash_text(uint64_t hash, const char *text)
{
    return apn_hash(hash, text, strlen(text) + 1);
}

static header header_of(uint64_t key, const void *bytes, size_t size)
{
    return (header){
        .magic = "apunn\n",
        .format = FORMAT_VERSION,
        .library = apn_hash_text(APN_HASH_START, APUNN_VERSION),
        .key = key,
        .size = size,
        .checksum = apn_hash(APN_HASH_START, bytes, size),
    };
}

bool apn_cache_path(const apn_cache *cache, const char *kind, uint64_t key, const char *suffix,
                    char path[PATH_MAX])
{
    return cache && cache->folder &&
           snprintf(path, PATH_MAX, "%s/%s-%016" PRIx64 "%s", cache->folder, kind, key, suffix) <
               PATH_MAX;
}

void *apn_cache_read(const apn_cache *cache, const char *kind, uint64_t key, size_t *size)
{
    char path[PATH_MAX];
    void *file;
    size_t file_size;
    if (!apn_cache_path(cache, kind, key, ".bin", path) ||
        apn_file_read(path, LARGEST_ENTRY, &file, &file_size) != APUNN_OK) {
        return NULL;
    }

    if (file_size >= sizeof(header)) {
        const char *contents = (const char *)file + sizeof(header);
        *size = file_size - sizeof(header);
        header expected = header_of(key, contents, *size);
        if (memcmp(file, &expected, sizeof expected) == 0) {
            return memmove(file, contents, *size);
        }
    }

    apn_log(cache->logger, APUNN_LOG_INFO, "%s is stale or damaged, and is ignored", path);
    apn_free(file);
    return NULL;
}

bool apn_cache_read_struct(const apn_cache *cache, const char *kind, uint64_t key, void *contents,
                           size_t size)
{
    size_t stored_size = 0;
    void *stored = apn_cache_read(cache, kind, key, &stored_size);
    bool found = stored && stored_size == size;

    if (found) {
        memcpy(contents, stored, size);
    }
    apn_free(stored);
    return found;
}

bool apn_cache_is_writable(const apn_cache *cache)
{
    return cache->folder && !cache->read_only &&
           (access(cache->folder, W_OK) == 0 || errno == ENOENT);
}

/* Whatever goes wrong here shows when the file is created. */
static void make_parents(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
}

int apn_cache_open_draft(char *draft)
{
    make_parents(draft);
    int file = mkostemp(draft, O_CLOEXEC);

    /* Readable by all: a firmware image's cache is made by one user and read by another. */
    if (file >= 0) {
        fchmod(file, 0644);
    }
    return file;
}

static bool replace_file(char *draft, const char *path, struct iovec parts[2])
{
    int file = apn_cache_open_draft(draft);
    if (file < 0) {
        return false;
    }

    bool written = writev(file, parts, 2) == (ssize_t)(parts[0].iov_len + parts[1].iov_len);
    if (close(file) == 0 && written && rename(draft, path) == 0) {
        return true;
    }

    int cause = errno;
    unlink(draft);
    errno = cause;
    return false;
}

void apn_cache_write(const apn_cache *cache, const char *kind, uint64_t key, const void *bytes,
                     size_t size)
{
    char path[PATH_MAX];
    char draft[PATH_MAX];
    if (!apn_cache_path(cache, kind, key, ".bin", path) ||
        !apn_cache_path(cache, kind, key, ".XXXXXX", draft) || cache->read_only) {
        return;
    }

    header head = header_of(key, bytes, size);
    struct iovec parts[2] = {{&head, sizeof head}, {(void *)bytes, size}};
    if (!replace_file(draft, path, parts)) {
        apn_log(cache->logger, APUNN_LOG_INFO, "%s is not stored: %s", path, strerror(errno));
    }
}

void apn_cache_remove(const apn_cache *cache, const char *kind, uint64_t key)
{
    char path[PATH_MAX];
    if (apn_cache_path(cache, kind, key, ".bin", path) && !cache->read_only) {
        unlink(path);
    }
}
