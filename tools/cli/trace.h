/* Records profiled runs in Chrome's trace format, which Perfetto also reads. */
#ifndef CLI_TRACE_H
#define CLI_TRACE_H

#include "engine.h"
#include "json.h"

cJSON *trace_create(void);

/* Runs once more with profiling on, and adds that run under `title`. */
bool trace_record(cJSON *trace, struct engine *engine, const char *title);
bool trace_write(const cJSON *trace, const char *path);

#endif
