/* Builds programs, once for each device, asks what they need, and keeps their binaries in the disk
 * cache. */
#include "opencl/device.h"

#include "base/clock.h"
#include "base/numbers.h"

#include <stdio.h>
#include <string.h>

/* The files of kernels/opencl, as arrays named NAME_text, without their #include lines. */
#include "opencl_sources.h"

#define SOURCE_TEXT(value, name, inputs, extra) name##_text,
static const char *const source_texts[] = {APN_SOURCES(SOURCE_TEXT)};

/* From cl_intel_required_subgroup_size. */
enum { KERNEL_SPILL_MEM_SIZE_INTEL = 0x4109 };

/* What the driver reports of a program's kernel. */
typedef struct kernel_facts {
    size_t largest_group, lanes;
    cl_ulong private_bytes, spilled_bytes;
} kernel_facts;

typedef struct apn_program {
    struct apn_program *next;
    apn_variant variant;
    cl_program program;
    kernel_facts facts;
} apn_program;

typedef struct build {
    apn_gpu *gpu;
    const apn_variant *variant;
    const char *name;
    const char *texts[7];
    apn_build_options options;
    uint64_t key;
    cl_program program;
    kernel_facts facts;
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
    const apn_signature *signature = apn_variant_signature(job->variant);
    cl_uint slots = APN_SLOT_INPUTS + (cl_uint)signature->inputs + signature->has_extra;
    for (cl_uint slot = APN_SLOT_CONSTANTS; slot < slots && code == CL_SUCCESS; slot++) {
        code = cl->SetKernelArg(kernel, slot, sizeof(cl_mem), &buffer->memory);
    }
    APN_TRY(apn_cl_check(code, "clSetKernelArg"));

    const empty_launch order = {kernel, {(size_t)job->variant->local, 1, 1}};
    queue->may_compile = true;
    return apn_queue_run(queue, enqueue_empty, &order, sizeof order);
}

static apunn_status ask_kernel(const apn_gpu *gpu, cl_kernel kernel, cl_kernel_work_group_info name,
                               void *value, size_t size)
{
    return apn_cl_check(
        gpu->cl.GetKernelWorkGroupInfo(kernel, gpu->facts.id, name, size, value, NULL),
        "clGetKernelWorkGroupInfo");
}

static apunn_status learn_facts(const apn_gpu *gpu, cl_kernel kernel, kernel_facts *facts)
{
    APN_TRY(ask_kernel(gpu, kernel, CL_KERNEL_WORK_GROUP_SIZE, &facts->largest_group,
                       sizeof facts->largest_group));
    APN_TRY(ask_kernel(gpu, kernel, CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, &facts->lanes,
                       sizeof facts->lanes));
    APN_TRY(ask_kernel(gpu, kernel, CL_KERNEL_PRIVATE_MEM_SIZE, &facts->private_bytes,
                       sizeof facts->private_bytes));

    /* Old drivers of Intel's do not know the question, and then nothing is known to spill. */
    if (gpu->facts.intel_gpu) {
        gpu->cl.GetKernelWorkGroupInfo(kernel, gpu->facts.id, KERNEL_SPILL_MEM_SIZE_INTEL,
                                       sizeof facts->spilled_bytes, &facts->spilled_bytes, NULL);
    }
    return facts->largest_group > 0
               ? APUNN_OK
               : apn_fail(APUNN_ERROR_DEVICE, "the driver allows a kernel no work-items");
}

static apunn_status launch_once(build *job, cl_kernel kernel)
{
    apn_gpu_queue *queue;
    APN_TRY(apn_gpu_queue_open(job->gpu, NULL, 0, &queue));
    apunn_status status = launch_empty(job, queue, kernel);
    apn_gpu_queue_close(queue);
    return status;
}

/* Some drivers finish compiling only here. A program has one group size, so once is enough. One
 * whose group is too large is kept only for its facts. */
static apunn_status warm_up(build *job)
{
    apn_gpu *gpu = job->gpu;
    APN_TRY(apn_check_stop(&gpu->options));

    cl_int code;
    cl_kernel kernel = gpu->cl.CreateKernel(job->program, job->name, &code);
    APN_TRY(apn_cl_check(code, "clCreateKernel"));

    apunn_status status = learn_facts(gpu, kernel, &job->facts);
    if (status == APUNN_OK && job->facts.largest_group >= (size_t)job->variant->local) {
        status = launch_once(job, kernel);
    }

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

static apunn_status add_program(apn_gpu *gpu, const apn_variant *variant)
{
    build job = {
        .gpu = gpu,
        .variant = variant,
        .name = apn_variant_signature(variant)->name,
        .texts = {arguments_text, common_text, vector_text, activation_text, tile_text, reduce_text,
                  source_texts[variant->source]},
        .options = apn_variant_options(variant),
    };

    /* Oclgrind cannot interpret what its compiler makes of functions that it is not told to inline.
     */
    if (strstr(gpu->facts.report.name, "Oclgrind")) {
        size_t length = strlen(job.options.text);
        snprintf(job.options.text + length, sizeof job.options.text - length, " -DOCLGRIND");
    }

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

    *entry = (apn_program){gpu->programs, *variant, job.program, job.facts};
    gpu->programs = entry;
    return APUNN_OK;
}

/* The caller holds the lock. */
static apunn_status find_program(apn_gpu *gpu, const apn_variant *variant,
                                 const apn_program **found)
{
    for (*found = gpu->programs; *found; *found = (*found)->next) {
        if (memcmp(&(*found)->variant, variant, sizeof *variant) == 0) {
            return APUNN_OK;
        }
    }

    APN_TRY(add_program(gpu, variant));
    *found = gpu->programs;
    return APUNN_OK;
}

apunn_status apn_program_get(apn_gpu *gpu, const apn_variant *variant, cl_program *program)
{
    const apn_program *entry;
    pthread_mutex_lock(&gpu->building);
    apunn_status status = find_program(gpu, variant, &entry);
    pthread_mutex_unlock(&gpu->building);

    *program = status == APUNN_OK ? entry->program : NULL;
    return status;
}

/* Some drivers report private memory for any kernel, so only what passes the plainest program's
 * counts. On a CPU it is merely the stack. */
static apunn_status find_footprint(apn_gpu *gpu, const apn_variant *variant,
                                   apn_footprint *footprint)
{
    const apn_program *entry;
    APN_TRY(find_program(gpu, variant, &entry));
    const kernel_facts *facts = &entry->facts;
    *footprint = (apn_footprint){facts->largest_group, facts->lanes, facts->spilled_bytes};
    if (facts->private_bytes == 0 || gpu->facts.report.is_cpu) {
        return APUNN_OK;
    }

    const apn_variant plainest = {.source = APN_SOURCE_ELEMENTWISE,
                                  .local = gpu->style.local,
                                  .pixels = 1,
                                  .channels = 4,
                                  .serial = variant->serial,
                                  .narrow = gpu->style.half};
    APN_TRY(find_program(gpu, &plainest, &entry));
    footprint->spilled_bytes +=
        facts->private_bytes - APN_MIN(entry->facts.private_bytes, facts->private_bytes);
    return APUNN_OK;
}

static apunn_status examine(void *user, const apn_variant *variant, apn_footprint *footprint)
{
    apn_gpu *gpu = user;
    pthread_mutex_lock(&gpu->building);
    apunn_status status = find_footprint(gpu, variant, footprint);
    pthread_mutex_unlock(&gpu->building);
    return status;
}

apn_examiner apn_examiner_of(apn_gpu *gpu, bool main_only)
{
    return (apn_examiner){examine, gpu, main_only};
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
