/* What the cache keeps of earlier warm-ups: each device's figures, and a verdict against them all.
 */
#ifndef APN_RECORDS_H
#define APN_RECORDS_H

#include "run/context.h"

typedef struct apn_probe_record {
    int64_t taken; /* in seconds since 1970 */
    apn_figures figures;
} apn_probe_record;

/* False, with the record unchanged, if none is stored or it is too old. */
bool apn_probe_recall(const apunn_context *context, const apunn_device *device,
                      apn_probe_record *record);
void apn_probe_store(const apunn_context *context, const apunn_device *device,
                     const apn_probe_record *record);

/* The `taken` of a verdict that rests on no measurement, and so does not expire. */
#define APN_UNMEASURED INT64_MIN

/* Fails, with the reason, if these drivers are known to have no GPU worth using. */
apunn_status apn_verdict_check(apunn_context *context);
void apn_verdict_store(const apunn_context *context, int64_t taken, const char *reason);
void apn_verdict_forget(const apunn_context *context);

#endif
