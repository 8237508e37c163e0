/* Counts the users of each context, and passes its messages to GStreamer's log. */
#include "contexts.h"

struct shared_context {
    apunn_backend backend;
    int threads;
    int users;
    apunn_context *context;
};

static GMutex lock;
static GSList *open_contexts;

static void log_message(void *user, apunn_log_level level, const char *message)
{
    static const GstDebugLevel levels[] = {GST_LEVEL_NONE, GST_LEVEL_ERROR, GST_LEVEL_WARNING,
                                           GST_LEVEL_INFO, GST_LEVEL_DEBUG};
    (void)user;
    GST_CAT_LEVEL_LOG(apunn_debug, levels[MIN(level, APUNN_LOG_DEBUG)], NULL, "%s", message);
}

static apunn_status find_or_open(apunn_backend backend, int threads, apunn_context **context)
{
    for (GSList *link = open_contexts; link; link = link->next) {
        struct shared_context *shared = link->data;
        if (shared->backend == backend && shared->threads == threads) {
            shared->users++;
            *context = shared->context;
            return APUNN_OK;
        }
    }

    apunn_context_options options;
    apunn_context_defaults(&options, sizeof options);
    options.backend = backend == APUNN_BACKEND_AUTO ? options.backend : backend;
    options.threads = threads;
    options.log = log_message;
    options.log_level = APUNN_LOG_DEBUG;

    apunn_status status = apunn_context_open(&options, context);
    if (status == APUNN_OK) {
        struct shared_context *shared = g_new(struct shared_context, 1);
        *shared = (struct shared_context){backend, threads, 1, *context};
        open_contexts = g_slist_prepend(open_contexts, shared);
    }
    return status;
}

apunn_status context_acquire(apunn_backend backend, int threads, apunn_context **context)
{
    g_mutex_lock(&lock);
    apunn_status status = find_or_open(backend, threads, context);
    g_mutex_unlock(&lock);
    return status;
}

void context_release(apunn_context *context)
{
    struct shared_context *unused = NULL;

    g_mutex_lock(&lock);
    for (GSList *link = open_contexts; link; link = link->next) {
        struct shared_context *shared = link->data;
        if (shared->context == context && --shared->users == 0) {
            unused = shared;
        }
    }
    open_contexts = g_slist_remove(open_contexts, unused);
    g_mutex_unlock(&lock);

    if (unused) {
        apunn_context_close(context);
        g_free(unused);
    }
}
