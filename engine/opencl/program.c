/* Builds programs, once for each device, and keeps their binaries in the disk cache. */
#include "opencl/device.h"

#include "base/clock.h"
#include "base/numbers.h"

#include <string.h>

/* The files of kernels/opencl, as arrays named NAME_text, without their #include lines. */
#include "opencl_sources.h"

#define SOURCE_TEXT(value, name, inputs) name##_text,
static const char *const source_texts[] = {APN_SOURCES(SOURCE_TEXT)};

typedef struct apn_program {
    struct apn_program *next;
    apn_variant variant;
    cl_program program;
} apn_program;

typedef struct build {
    apn_gpu *gpu;
    const apn_variant *variant;
    const char *name;
    const char *texts[5];
    apn_build_options options;
    uint64_t key;
    cl_program program;
} build;

static void discard(build *job)
{
    if (job->program && !job->gpu->hung) {
        job->gpu->cl.ReleaseProgram(job->program);
    }
    job->program = NULL;
}

/* ---- The first launch ---- */

typedef struct empty_launch {
    cl_kernel kernel;
    size_t group[3];
} empty_launch;

static apunn_status enqueue_empty(apn_gpu_queue *queue, const void *payload, cl_event *event)
{
    const empty_launch *order = payload;
    return apn_cl_check(queue->gpu->cl.EnqueueNDRangeKernel(queue->commands, order->kernel, 3, NULL,
                                                            order->group, order->group, 0, NULL,
                                                            event),
                        "clEnqueueNDRangeKernel");
}

static apunn_status launch_empty(build *job, apn_gpu_queue *queue, cl_kernel kernel)
{
    const apn_driver *cl = &job->gpu->cl;
    apn_gpu_buffer *buffer = NULL;
    APN_TRY(apn_gpu_reserve(queue, &buffer, 1, false));

    apn_arguments nothing = {0};
    cl_int code = cl->SetKernelArg(kernel, APN_SLOT_SIZES, sizeof nothing, &nothing);
    cl_uint slots = APN_SLOT_INPUTS + (cl_uint)apn_source_inputs((apn_source)job->variant->source);
    for (cl_uint slot = APN_SLOT_CONSTANTS; slot < slots && code == CL_SUCCESS; slot++) {
        code = cl->SetKernelArg(kernel, slot, sizeof(cl_mem), &buffer->memory);
    }
    APN_TRY(apn_cl_check(code, "clSetKernelArg"));

    const empty_launch order = {kernel, {(size_t)job->variant->local, 1, 1}};
    queue->may_compile = true;
    return apn_queue_run(queue, enqueue_empty, &order, sizeof order);
}

/* Some drivers finish compiling only here. A program has one group size, so once is enough. */
static apunn_status warm_up(build *job)
{
    apn_gpu *gpu = job->gpu;
    APN_TRY(apn_check_stop(&gpu->options));

    cl_int code;
    cl_kernel kernel = gpu->cl.CreateKernel(job->program, job->name, &code);
    APN_TRY(apn_cl_check(code, "clCreateKernel"));

    apn_gpu_queue *queue;
    apunn_status status = apn_gpu_queue_open(gpu, NULL, 0, &queue);
    if (status == APUNN_OK) {
        status = launch_empty(job, queue, kernel);
    }

    apn_gpu_queue_close(queue);
    if (!gpu->hung) {
        gpu->cl.ReleaseKernel(kernel);
    }
    return status;
}

/* ---- The cache ---- */

/* Leaves job->program NULL if there is no binary, or the driver refuses it. */
static void load_binary(build *job)
{
    apn_gpu *gpu = job->gpu;
    size_t size = 0;
    unsigned char *binary = apn_cache_read(gpu->options.cache, "program", job->key, &size);
    if (!binary) {
        return;
    }

    cl_int code;
    const unsigned char *binaries[] = {binary};
    job->program = gpu->cl.CreateProgramWithBinary(gpu->context, 1, &gpu->facts.id, &size, binaries,
                                                   NULL, &code);
    if (code == CL_SUCCESS) {
        code = gpu->cl.BuildProgram(job->program, 1, &gpu->facts.id, job->options.text, NULL, NULL);
    }
    apn_free(binary);

    if (code != CL_SUCCESS) {
        apn_log(gpu->options.logger, APUNN_LOG_INFO,
                "the driver refuses the cached %s program (OpenCL error %d)", job->name, code);
        discard(job);
    }
}

/* This follows the first launch, so that the binary holds whatever that compiled. */
static void store_binary(const build *job)
{
    const apn_gpu *gpu = job->gpu;
    const apn_cache *cache = gpu->options.cache;
    if (!cache->folder || cache->read_only || apn_check_stop(&gpu->options) != APUNN_OK) {
        return;
    }

    size_t size = 0;
    if (gpu->cl.GetProgramInfo(job->program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL) !=
            CL_SUCCESS ||
        size == 0) {
        return;
    }

    unsigned char *binary = apn_alloc(size, 1);
    if (binary && gpu->cl.GetProgramInfo(job->program, CL_PROGRAM_BINARIES, sizeof binary, &binary,
                                         NULL) == CL_SUCCESS) {
        apn_cache_write(cache, "program", job->key, binary, size);
    }
    apn_free(binary);
}

/* ---- Building ---- */

static void log_build_failure(const build *job)
{
    const apn_gpu *gpu = job->gpu;
    size_t size = 0;
    gpu->cl.GetProgramBuildInfo(job->program, gpu->facts.id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);

    char *log = apn_alloc(size + 1, 1);
    if (log && gpu->cl.GetProgramBuildInfo(job->program, gpu->facts.id, CL_PROGRAM_BUILD_LOG, size,
                                           log, NULL) == CL_SUCCESS) {
        apn_log(gpu->options.logger, APUNN_LOG_WARNING, "building %s %s: %s", job->name,
                job->options.text, log);
    }
    apn_free(log);
}

static apunn_status compile(build *job)
{
    apn_gpu *gpu = job->gpu;
    APN_TRY(apn_check_stop(&gpu->options));

    cl_int code;
    job->program = gpu->cl.CreateProgramWithSource(gpu->context, APN_COUNT(job->texts), job->texts,
                                                   NULL, &code);
    APN_TRY(apn_cl_check(code, "clCreateProgramWithSource"));

    code = gpu->cl.BuildProgram(job->program, 1, &gpu->facts.id, job->options.text, NULL, NULL);
    if (code == CL_BUILD_PROGRAM_FAILURE) {
        log_build_failure(job);
        return apn_fail(APUNN_ERROR_DEVICE, "the driver cannot compile the %s kernel", job->name);
    }
    return apn_cl_check(code, "clBuildProgram");
}

static apunn_status load_or_compile(build *job)
{
    APN_TRY(apn_check_stop(&job->gpu->options));
    load_binary(job);

    /* A binary that builds may still fail to launch, which also costs only a rebuild. */
    if (job->program) {
        apunn_status status = warm_up(job);
        if (status != APUNN_ERROR_DEVICE || job->gpu->hung) {
            return status;
        }
        discard(job);
    }

    double start = apn_now_us();
    APN_TRY(compile(job));
    APN_TRY(warm_up(job));
    store_binary(job);

    apn_log(job->gpu->options.logger, APUNN_LOG_DEBUG, "built %s from source in %.0f ms: %s",
            job->name, (apn_now_us() - start) / 1000, job->options.text);
    return APUNN_OK;
}

static apunn_status add_program(apn_gpu *gpu, const apn_variant *variant, cl_program *program)
{
    build job = {
        .gpu = gpu,
        .variant = variant,
        .name = apn_source_name((apn_source)variant->source),
        .texts = {arguments_text, common_text, tile_text, reduce_text,
                  source_texts[variant->source]},
        .options = apn_variant_options(variant),
    };
    job.key = apn_hash_text(gpu->facts.identity, job.options.text);
    for (size_t index = 0; index < APN_COUNT(job.texts); index++) {
        job.key = apn_hash_text(job.key, job.texts[index]);
    }

    apn_program *entry = apn_alloc(1, sizeof *entry);
    apunn_status status = entry ? load_or_compile(&job) : APUNN_ERROR_MEMORY;
    if (status != APUNN_OK) {
        discard(&job);
        apn_free(entry);
        return status;
    }

    *entry = (apn_program){gpu->programs, *variant, job.program};
    gpu->programs = entry;
    *program = job.program;
    return APUNN_OK;
}

apunn_status apn_program_get(apn_gpu *gpu, const apn_variant *variant, cl_program *program)
{
    apunn_status status = APUNN_OK;
    pthread_mutex_lock(&gpu->building);

    const apn_program *entry = gpu->programs;
    while (entry && memcmp(&entry->variant, variant, sizeof *variant) != 0) {
        entry = entry->next;
    }
    if (entry) {
        *program = entry->program;
    } else {
        status = add_program(gpu, variant, program);
    }

    pthread_mutex_unlock(&gpu->building);
    return status;
}

void apn_programs_release(apn_gpu *gpu)
{
    while (gpu->programs) {
        apn_program *entry = gpu->programs;
        gpu->programs = entry->next;
        if (!gpu->hung) {
            gpu->cl.ReleaseProgram(entry->program);
        }
        apn_free(entry);
    }
}
