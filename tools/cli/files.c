/* Reads and writes whole files. */
#include "files.h"

#include "console.h"
#include "failure.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

bool read_up_to(FILE *stream, size_t size, struct bytes *bytes)
{
    uint8_t *data = realloc(bytes->data, size + 1);

    if (!data) {
        return fail("out of memory");
    }

    bytes->data = data;
    bytes->size += fread(data + bytes->size, 1, size - bytes->size, stream);
    data[bytes->size] = 0;
    return !ferror(stream) || fail("%s", strerror(errno));
}

bool read_rest(FILE *stream, size_t limit_mib, struct bytes *bytes)
{
    uint64_t limit = (uint64_t)limit_mib << 20;
    struct stat status;
    uint64_t expected = fstat(fileno(stream), &status) == 0 ? (uint64_t)status.st_size : 0;

    while (expected <= limit && bytes->size <= limit) {
        uint64_t wanted = expected >= bytes->size ? expected : 2 * (uint64_t)bytes->size;

        if (!read_up_to(stream, (size_t)(wanted < limit ? wanted : limit) + 1, bytes)) {
            return false;
        }
        if (feof(stream)) {
            return true;
        }
    }
    return fail("the file is larger than the limit of %zu MiB", limit_mib);
}

bool read_file(const char *path, size_t limit_mib, struct bytes *bytes)
{
    FILE *stream = fopen(path, "rb");

    if (!stream) {
        return fail("%s", strerror(errno));
    }

    bool ok = read_rest(stream, limit_mib, bytes);
    fclose(stream);
    return ok;
}

FILE *begin_file(const char *path)
{
    hold_interrupts();
    FILE *stream = fopen(path, "wb");

    if (!stream) {
        failure_set("%s", strerror(errno));
        release_interrupts();
    }
    return stream;
}

bool finish_file(FILE *stream)
{
    bool intact = !ferror(stream);
    bool ok = (fclose(stream) == 0 && intact) || fail("%s", strerror(errno));

    release_interrupts();
    return ok;
}

bool is_folder(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool make_folder(const char *path)
{
    int error = mkdir(path, 0777) == 0 ? 0 : errno;

    return is_folder(path) || fail("%s", strerror(error == EEXIST ? ENOTDIR : error));
}

bool make_folders(const char *path)
{
    char *part = format_text("%s", path);
    bool ok = true;

    for (char *slash = part; ok && *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        ok = make_folder(part);
        *slash = '/';
    }

    free(part);
    return ok && make_folder(path);
}

char *join_path(const char *folder, const char *name)
{
    size_t length = strlen(folder);

    return format_text("%s%s%s", folder, length && folder[length - 1] == '/' ? "" : "/", name);
}
