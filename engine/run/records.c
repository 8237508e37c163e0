/* The keys, contents and lifetimes of the probe's and the verdict's cache entries. */
#include "run/records.h"

#include <stdio.h>
#include <time.h>

/* A measurement is taken again after this long, in case it met a busy machine. */
enum { LIFETIME_S = 7 * 24 * 3600 };

typedef struct verdict_record {
    int64_t taken;
    uint64_t settings; /* under which it was measured */
    char reason[192];
} verdict_record;

static uint64_t hash_settings(const apunn_context *context)
{
    const apunn_context_options *options = &context->options;
    const int settings[] = {options->isa, options->threads, options->gemm, options->precision};
    return apn_hash(APN_HASH_START, settings, sizeof settings);
}

/* Where a new measurement could not be stored, an old one is better than one at every start. */
static bool has_expired(const apunn_context *context, int64_t taken)
{
    return taken < (int64_t)time(NULL) - LIFETIME_S && apn_cache_is_writable(&context->cache);
}

static uint64_t probe_key(const apunn_context *context, const apunn_device *device)
{
    const int traits[] = {device->memory, device->compute_units};
    uint64_t key = apn_hash(hash_settings(context), traits, sizeof traits);
    key = apn_hash_text(key, device->name);
    key = apn_hash_text(key, device->driver);
    return apn_hash_text(key, device->tiles);
}

bool apn_probe_recall(const apunn_context *context, const apunn_device *device,
                      apn_probe_record *record)
{
    apn_probe_record stored;
    if (!apn_cache_read_struct(&context->cache, "probe", probe_key(context, device), &stored,
                               sizeof stored) ||
        !apn_figures_valid(&stored.figures) || has_expired(context, stored.taken)) {
        return false;
    }
    *record = stored;
    return true;
}

void apn_probe_store(const apunn_context *context, const apunn_device *device,
                     const apn_probe_record *record)
{
    apn_cache_write(&context->cache, "probe", probe_key(context, device), record, sizeof *record);
}

static uint64_t verdict_settings(const apunn_context *context)
{
    const apunn_memory *memory = &context->options.memory;
    return apn_hash(hash_settings(context), memory, sizeof *memory);
}

apunn_status apn_verdict_check(apunn_context *context)
{
    verdict_record stored;
    if (!apn_cache_read_struct(&context->cache, "verdict", context->installation, &stored,
                               sizeof stored)) {
        return APUNN_OK;
    }

    pthread_mutex_lock(&context->lock);
    bool assumed = context->assumed;
    pthread_mutex_unlock(&context->lock);

    if (stored.taken != APN_UNMEASURED && (assumed || has_expired(context, stored.taken) ||
                                           stored.settings != verdict_settings(context))) {
        return APUNN_OK;
    }
    return apn_fail(APUNN_ERROR_DEVICE, "%.*s (as found earlier; `apunn probe` looks again)",
                    (int)sizeof stored.reason, stored.reason);
}

void apn_verdict_store(const apunn_context *context, int64_t taken, const char *reason)
{
    verdict_record record = {taken, verdict_settings(context), ""};
    snprintf(record.reason, sizeof record.reason, "%s", reason);
    apn_cache_write(&context->cache, "verdict", context->installation, &record, sizeof record);
}

void apn_verdict_forget(const apunn_context *context)
{
    apn_cache_remove(&context->cache, "verdict", context->installation);
}
