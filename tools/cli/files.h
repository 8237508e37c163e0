/* Reads and writes whole files. Failures give the cause, and the caller adds the name. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* `data` is freed by its owner, also after a failure. A zero byte follows what was read. */
struct bytes {
    uint8_t *data;
    size_t size;
};

bool read_file(const char *path, int limit_mib, struct bytes *bytes);

/* A file that is being written. It takes its name only once it is whole, and an interrupt waits for
 * that, so no half file is left and an older one outlasts a failure. */
struct output {
    FILE *stream;
    char *path;
    char *draft; /* its name meanwhile; NULL for a device or a pipe, which is written directly */
};

bool output_begin(struct output *output, const char *path);

/* Unless `complete`, the file is dropped and the latest failure stands. */
bool output_finish(struct output *output, bool complete);

/* As `mkdir -p`. */
bool make_folders(const char *path);
bool is_folder(const char *path);

/* The caller frees the result. */
char *join_path(const char *folder, const char *name);

static inline uint32_t little_endian(const uint8_t *data, int length)
{
    uint32_t value = 0;

    while (length--) {
        value = value << 8 | data[length];
    }
    return value;
}

static inline uint32_t big_endian(const uint8_t *data, int length)
{
    return __builtin_bswap32(little_endian(data, length)) >> (32 - 8 * length);
}

#endif
