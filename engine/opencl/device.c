/* Opens and closes a device, and keeps what was measured on it. */
#include "opencl/device.h"

/* Raised when a stored measurement changes its meaning, as when the lists of tiles do. */
enum { SETTINGS_VERSION = 3 };

static uint64_t settings_key(const apn_gpu *gpu)
{
    const apn_device_facts *facts = &gpu->facts;
    int traits[] = {SETTINGS_VERSION, facts->report.compute_units, facts->fine_svm,
                    facts->coarse_svm, facts->serial};
    return apn_hash(facts->identity, traits, sizeof traits);
}

bool apn_settings_read(const apn_gpu *gpu, const char *kind, void *settings, size_t size)
{
    return !gpu->options.dry_run &&
           apn_cache_read_struct(gpu->options.cache, kind, settings_key(gpu), settings, size);
}

void apn_settings_write(const apn_gpu *gpu, const char *kind, const void *settings, size_t size)
{
    if (!gpu->options.dry_run) {
        apn_cache_write(gpu->options.cache, kind, settings_key(gpu), settings, size);
    }
}

static apunn_status start(apn_gpu *gpu, int index, apn_tuning tuning, apunn_device *device)
{
    APN_TRY(apn_driver_find(&gpu->options, index, &gpu->cl, &gpu->facts));
    *device = gpu->facts.report;
    if (!device->usable) {
        return apn_fail(APUNN_ERROR_DEVICE, "%s cannot be used: %s", device->name, device->verdict);
    }

    gpu->style = apn_device_style(gpu);

    APN_TRY(apn_check_stop(&gpu->options));
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                          (cl_context_properties)gpu->facts.platform, 0};
    cl_int code;
    gpu->context = gpu->cl.CreateContext(properties, 1, &gpu->facts.id, NULL, NULL, &code);
    APN_TRY(apn_cl_check(code, "clCreateContext"));

    APN_TRY(apn_route_settle(gpu, tuning, device));
    return apn_tiles_settle(gpu, tuning, device);
}

apunn_status apn_gpu_open(const apn_gpu_options *options, int index, apn_tuning tuning,
                          apunn_device *device, apn_gpu **gpu)
{
    *gpu = apn_alloc(1, sizeof **gpu);
    if (!*gpu) {
        return APUNN_ERROR_MEMORY;
    }
    (*gpu)->options = *options;
    pthread_mutex_init(&(*gpu)->building, NULL);

    apunn_status status = start(*gpu, index, tuning, device);
    if (status != APUNN_OK) {
        apn_gpu_close(*gpu);
        *gpu = NULL;
    }
    return status;
}

void apn_gpu_close(apn_gpu *gpu)
{
    if (!gpu || gpu->hung) {
        return;
    }

    apn_clblast_close(gpu);
    apn_programs_release(gpu);
    if (gpu->context) {
        gpu->cl.ReleaseContext(gpu->context);
    }

    pthread_mutex_destroy(&gpu->building);
    apn_free(gpu);
}
