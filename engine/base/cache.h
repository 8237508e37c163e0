/* The disk cache: versioned, checksummed entries that may vanish or rot at any time. */
#ifndef APN_CACHE_H
#define APN_CACHE_H

#include "base/log.h"

#include <stdbool.h>

typedef struct apn_cache {
    const char *folder; /* NULL: there is no cache */
    bool read_only;
    const apn_logger *logger;
} apn_cache;

/* A 64-bit FNV-1a hash; start with APN_HASH_START and chain the calls. */
#define APN_HASH_START UINT64_C(0xcbf29ce484222325)
uint64_t apn_hash(uint64_t hash, const void *bytes, size_t size);
uint64_t apn_hash_text(uint64_t hash, const char *text);

/* The entry, for apn_free, or NULL if it is missing, damaged or from another library version.
 * `kind` is a word for the file's name; `key` hashes all that the entry depends on. */
void *apn_cache_read(const apn_cache *cache, const char *kind, uint64_t key, size_t *size);

/* Replaces the entry atomically. A failure is only logged. */
void apn_cache_write(const apn_cache *cache, const char *kind, uint64_t key, const void *bytes,
                     size_t size);

#endif
