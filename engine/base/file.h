/* Reading a whole file. */
#ifndef APN_FILE_H
#define APN_FILE_H

#include "base/status.h"

/* Gives the bytes of a regular file, for apn_free. A file longer than `limit` is refused before
 * anything is allocated. The message gives the cause, without the path. */
apunn_status apn_file_read(const char *path, uint64_t limit, void **bytes, size_t *size);

#endif
