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

/* Appends from a stream until `bytes` holds `size` or the stream ends. */
bool read_up_to(FILE *stream, size_t size, struct bytes *bytes);

/* Appends the rest of a stream, or fails if that comes to more than `limit_mib` MiB. */
bool read_rest(FILE *stream, size_t limit_mib, struct bytes *bytes);
bool read_file(const char *path, size_t limit_mib, struct bytes *bytes);

/* Between these two an interrupt waits, so that no file is left half written. */
FILE *begin_file(const char *path);
bool finish_file(FILE *stream);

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

#endif
