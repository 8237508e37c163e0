/* Reads a file or a pipe into a buffer that grows with the data, not with what a header claims. */
#include "source.h"

#include "failure.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_AHEAD = 64 << 10, LIMIT = SOURCE_LIMIT_MIB << 20 };

static bool end_with(struct source *source, int error)
{
    source->ended = true;
    source->error = error;
    return false;
}

bool source_open(struct source *source, const char *path)
{
    bool piped = strcmp(path, "-") == 0;

    *source = (struct source){.descriptor =
                                  piped ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
                                        : open(path, O_RDONLY | O_CLOEXEC)};
    if (source->descriptor < 0) {
        end_with(source, errno);
    }
    return source_check(source);
}

void source_close(struct source *source)
{
    if (source->descriptor >= 0) {
        close(source->descriptor);
    }
    free(source->data);
    *source = (struct source){.descriptor = -1, .ended = true};
}

static bool resize(struct source *source, size_t capacity)
{
    uint8_t *data = realloc(source->data, capacity);

    if (!data) {
        return end_with(source, ENOMEM);
    }

    source->data = data;
    source->capacity = capacity;
    return true;
}

bool source_want(struct source *source, size_t size)
{
    while (source->size < size && !source->ended) {
        if (source->size > LIMIT) {
            return end_with(source, EFBIG);
        }
        if (source->size == source->capacity &&
            !resize(source, MIN(source->size ? 2 * source->size : READ_AHEAD, LIMIT + 1))) {
            return false;
        }

        size_t room = source->capacity - source->size;
        ssize_t count = read(source->descriptor, source->data + source->size,
                             MIN(room, MAX(size - source->size, READ_AHEAD)));
        if (count <= 0) {
            return end_with(source, count < 0 ? errno : 0);
        }
        source->size += (size_t)count;
    }
    return source->size >= size;
}

bool source_stirs(const struct source *source, int milliseconds)
{
    struct pollfd watched = {.fd = source->descriptor, .events = POLLIN};

    return source->ended || poll(&watched, 1, milliseconds) != 0;
}

static bool fail_too_large(int limit_mib)
{
    return fail("the file is larger than the limit of %d MiB", limit_mib);
}

bool source_check(const struct source *source)
{
    if (source->error == EFBIG) {
        return fail_too_large(SOURCE_LIMIT_MIB);
    }
    return !source->error ||
           fail("%s", source->error == ENOMEM ? "out of memory" : strerror(source->error));
}

bool source_read_rest(struct source *source, int limit_mib)
{
    size_t limit = (size_t)limit_mib << 20;
    struct stat status;

    assert(limit_mib <= SOURCE_LIMIT_MIB);
    if ((!source->ended && !fstat(source->descriptor, &status) && status.st_size > (off_t)limit) ||
        source_want(source, limit + 1)) {
        return fail_too_large(limit_mib);
    }

    if (!source->error && resize(source, source->size + 1)) {
        source->data[source->size] = 0;
    }
    return source_check(source);
}

void source_drop(struct source *source, size_t at, uint64_t length)
{
    assert(at <= source->size);

    while (length && source_want(source, at + 1)) {
        size_t part = (size_t)MIN(length, source->size - at);

        source->size -= part;
        memmove(source->data + at, source->data + at + part, source->size - at);
        length -= part;
    }
}
