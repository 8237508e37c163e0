/* Elements with the same settings share a context, so that several cameras share its threads. */
#ifndef GSTAPUNN_CONTEXTS_H
#define GSTAPUNN_CONTEXTS_H

#include "apunn.h"

#include <gst/gst.h>

GST_DEBUG_CATEGORY_EXTERN(apunn_debug);
#define GST_CAT_DEFAULT apunn_debug

apunn_status context_acquire(apunn_backend backend, int threads, apunn_context **context);

/* Accepts NULL. */
void context_release(apunn_context *context);

#endif
