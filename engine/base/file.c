/* Reads a whole file. It is never mapped, so replacing it under a running program is harmless. */
#include "base/file.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static apunn_status read_exactly(int file, char *bytes, size_t size)
{
    while (size > 0) {
        ssize_t count = read(file, bytes, size);
        if (count < 0 && errno == EINTR) {
            continue;
        }
        if (count <= 0) {
            return apn_fail(APUNN_ERROR_FILE, "%s",
                            count ? strerror(errno) : "the file shrank while it was being read");
        }
        bytes += count;
        size -= (size_t)count;
    }
    return APUNN_OK;
}

static apunn_status read_open_file(int file, uint64_t limit, void **bytes, size_t *size)
{
    struct stat facts;
    if (fstat(file, &facts) != 0) {
        return apn_fail(APUNN_ERROR_FILE, "%s", strerror(errno));
    }
    if (!S_ISREG(facts.st_mode)) {
        return apn_fail(APUNN_ERROR_FILE, "%s",
                        S_ISDIR(facts.st_mode) ? "is a folder, not a file" : "not a regular file");
    }
    if ((uint64_t)facts.st_size > limit) {
        return apn_fail(APUNN_ERROR_LIMIT, "the file has %llu bytes, and the limit is %llu MiB",
                        (unsigned long long)facts.st_size, (unsigned long long)(limit >> 20));
    }

    *size = (size_t)facts.st_size;
    *bytes = apn_alloc_raw(*size, 1);
    return *bytes ? read_exactly(file, *bytes, *size) : APUNN_ERROR_MEMORY;
}

apunn_status apn_file_read(const char *path, uint64_t limit, void **bytes, size_t *size)
{
    *bytes = NULL;

    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) {
        return apn_fail(APUNN_ERROR_FILE, "%s", strerror(errno));
    }

    apunn_status status = read_open_file(file, limit, bytes, size);
    close(file);
    if (status != APUNN_OK) {
        apn_free(*bytes);
        *bytes = NULL;
    }
    return status;
}
