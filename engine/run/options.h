/* Reading a caller's context options. */
#ifndef APN_OPTIONS_H
#define APN_OPTIONS_H

#include "base/memory.h"

#include <stdbool.h>

/* Checks the options, which may be NULL, copies their strings into `texts`, and replaces each
 * "automatic" that can be settled now: the tier, the threads, the library and the cache folder,
 * which becomes NULL where there is to be none. */
apunn_status apn_options_settle(const apunn_context_options *given, apn_region *texts,
                                apunn_context_options *options);

/* Whether APUNN_DRY_RUN=1 is set. */
bool apn_dry_run_wanted(void);

#endif
