/* The disk cache: versioned, checksummed entries that may vanish or rot at any time. */
#ifndef APN_CACHE_H
#define APN_CACHE_H

#include "base/log.h"

#include <limits.h>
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

/* Whether there is such an entry of exactly `size` bytes; only then is `contents` written. */
bool apn_cache_read_struct(const apn_cache *cache, const char *kind, uint64_t key, void *contents,
                           size_t size);

/* Replaces the entry atomically. A failure is only logged. */
void apn_cache_write(const apn_cache *cache, const char *kind, uint64_t key, const void *bytes,
                     size_t size);
void apn_cache_remove(const apn_cache *cache, const char *kind, uint64_t key);

/* A folder that does not exist yet is taken to be. */
bool apn_cache_is_writable(const apn_cache *cache);

/* ---- For files in the folder that are no entries ---- */

/* FOLDER/KIND-KEY and the suffix; false without a folder. */
bool apn_cache_path(const apn_cache *cache, const char *kind, uint64_t key, const char *suffix,
                    char path[PATH_MAX]);

/* Like mkstemp, and makes the folders on the way. */
int apn_cache_open_draft(char *draft);

#endif
