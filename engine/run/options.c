/* Context options: defaults, the environment, and checks. */
#include "run/options.h"

#include "base/folders.h"
#include "base/numbers.h"
#include "base/quota.h"
#include "base/thread.h"
#include "cpu/cpu.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_THREADS = 1024 };

/* The index of the variable's value among the names, or `otherwise`. */
static int from_environment(const char *variable, const char *const *names, int otherwise)
{
    const char *value = getenv(variable);
    for (int index = 0; value && names[index]; index++) {
        if (strcasecmp(value, names[index]) == 0) {
            return index;
        }
    }
    return otherwise;
}

/* A privileged program does not let its user turn the checks off. */
bool apn_dry_run_wanted(void)
{
    const char *value = secure_getenv("APUNN_DRY_RUN");
    return value && strcmp(value, "1") == 0;
}

void apunn_context_defaults(apunn_context_options *options, size_t size)
{
    static const char *const backends[] = {"auto", "cpu", "gpu", "both", NULL};
    static const char *const levels[] = {"off", "error", "warning", "info", "debug", NULL};

    apunn_context_options defaults = {
        .backend = (apunn_backend)from_environment("APUNN_BACKEND", backends, APUNN_BACKEND_AUTO),
        .log_level = (apunn_log_level)from_environment("APUNN_LOG", levels, APUNN_LOG_WARNING),
        .warm_up_after_ms = 500,
        .gpu_timeout_ms = 10000,
        .max_submission_ms = 50, /* a kiosk's GPU also draws its screen */
    };
    apn_struct_write(options, size, &defaults, sizeof defaults);
}

static apunn_status check_range(const char *name, double value, double least, double most)
{
    if (!(value >= least && value <= most)) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the option %s is %g, outside %g to %g", name, value,
                        least, most);
    }
    return APUNN_OK;
}

static apunn_status check(const apunn_context_options *options)
{
    APN_TRY(check_range("backend", options->backend, 0, APUNN_BACKEND_BOTH));
    APN_TRY(check_range("memory", options->memory, 0, APUNN_MEMORY_COPY));
    APN_TRY(check_range("gemm", options->gemm, 0, APUNN_GEMM_CLBLAST));
    APN_TRY(check_range("precision", options->precision, 0, APUNN_PRECISION_HALF));
    APN_TRY(check_range("isa", options->isa, 0, APUNN_ISA_NEON));
    APN_TRY(check_range("threads", options->threads, 0, MOST_THREADS));
    APN_TRY(check_range("niceness", options->niceness, -39, 39));
    APN_TRY(check_range("warm_up_after_ms", options->warm_up_after_ms, 0, __builtin_inf()));
    APN_TRY(check_range("gpu_timeout_ms", options->gpu_timeout_ms, 0, 1e9));
    return check_range("max_submission_ms", options->max_submission_ms, 0, __builtin_inf());
}

/* An empty string becomes NULL. */
static apunn_status keep_text(apn_region *texts, const char **text)
{
    if (!*text || !**text) {
        *text = NULL;
        return APUNN_OK;
    }
    *text = apn_region_text(texts, *text, strlen(*text));
    return *text ? APUNN_OK : APUNN_ERROR_MEMORY;
}

static apunn_status keep_cache_dir(apn_region *texts, const char **folder)
{
    if (*folder) {
        return keep_text(texts, folder);
    }

    char path[PATH_MAX];
    apn_user_folder("XDG_CACHE_HOME", ".cache", path);

    const char *found = path;
    APN_TRY(keep_text(texts, &found));
    *folder = found;
    return APUNN_OK;
}

static apunn_status count_threads(apunn_context_options *options)
{
    apn_thread_options where = {0};
    memcpy(where.cpu_mask, options->cpu_mask, sizeof where.cpu_mask);

    int cores = apn_fast_cores(&where);
    if (cores == 0) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the option cpu_mask names no CPU of this machine");
    }

    /* Threads beyond a quota use it up early, and then all of them stand still. */
    if (options->threads == 0) {
        int quota = apn_cpu_quota("");
        options->threads = APN_MIN(cores, quota);
    }
    return APUNN_OK;
}

apunn_status apn_options_settle(const apunn_context_options *given, apn_region *texts,
                                apunn_context_options *options)
{
    apunn_context_defaults(options, sizeof *options);
    APN_TRY(apn_struct_read(options, sizeof *options, given, "options"));
    APN_TRY(check(options));
    APN_TRY(apn_cpu_resolve(&options->isa));
    APN_TRY(count_threads(options));

    /* A privileged program does not load a library that its user names. */
    if (!options->opencl_library) {
        options->opencl_library = secure_getenv("APUNN_OPENCL_LIBRARY");
    }
    APN_TRY(keep_text(texts, &options->opencl_library));
    APN_TRY(keep_text(texts, &options->device));
    return keep_cache_dir(texts, &options->cache_dir);
}
