/* The bytes of a file or a pipe, read no sooner than they are needed. A reader waits for exactly
 * what it asks for, so a live stream's frame never waits for the one behind it. */
#ifndef CLI_SOURCE_H
#define CLI_SOURCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SOURCE_LIMIT_MIB = 2047 };

struct source {
    int descriptor;
    uint8_t *data; /* what has been read and not dropped; it moves when more is read */
    size_t size, capacity;
    bool ended;
    int error; /* an errno, if that is what ended it */
};

/* "-" is standard input. Close the source after a failure too. */
bool source_open(struct source *source, const char *path);
void source_close(struct source *source);

/* Reads until `size` bytes are held. False if the source ends first. */
bool source_want(struct source *source, size_t size);

/* Whether more bytes, or the end, come within this time. */
bool source_stirs(const struct source *source, int milliseconds);

/* Fails with the cause if an error ended the source. */
bool source_check(const struct source *source);

/* Reads to the end, or fails if that comes to more than `limit_mib` MiB. A zero byte follows. */
bool source_read_rest(struct source *source, int limit_mib);

/* Takes bytes out, from `at` on, reading those that are not held yet. */
void source_drop(struct source *source, size_t at, uint64_t length);

#endif
