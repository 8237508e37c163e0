/* The OpenCL backend as the rest of the engine sees it. No OpenCL type appears here; a build with
 * OPENCL=0 has the same functions and no devices. A driver's failure is APUNN_ERROR_DEVICE. */
#ifndef APN_GPU_H
#define APN_GPU_H

#include "base/cache.h"
#include "base/thread.h"
#include "plan/backend.h"

#include <stdatomic.h>

enum { APN_MAX_DEVICES = 16 };

/* What a deadline is longer by where a driver may be loading or compiling. */
#define APN_COMPILE_ALLOWANCE_MS 30000.0

extern const apn_backend apn_gpu_backend;

/* ---- The device: owned by a context, and usable from several threads ---- */

typedef struct apn_gpu apn_gpu;

/* All that this points to outlives the device. */
typedef struct apn_gpu_options {
    const char *library; /* NULL: the system's ICD loader */
    apunn_memory memory;
    apunn_gemm gemm;
    apunn_precision precision;
    bool dry_run; /* the device computes nothing: check no answer, and keep no measurement */
    apn_thread_options threads; /* for the queues' own */
    const apn_cache *cache;
    const apn_logger *logger;
    double timeout_ms;       /* for the backend's own waits, compiling aside */
    const atomic_bool *stop; /* once set, long calls return CANCELLED between two driver calls */
    atomic_uint *steps;      /* counts such moments, for a watchdog; both may be NULL */
} apn_gpu_options;

/* Usable devices first, and among them real GPUs, in an order that does not depend on the
 * platforms' order. */
typedef struct apn_gpu_listing {
    int count;
    apunn_device devices[APN_MAX_DEVICES];
    double claims[APN_MAX_DEVICES]; /* compute units times MHz: a crude stand-in for a speed */
    bool is_conclusive;             /* drivers were loaded, and would say the same another time */
} apn_gpu_listing;

/* A hash that changes with the drivers' files, the GPUs' device nodes, the kernel, the variables
 * that drivers read and this library's version, but not from boot to boot. It loads nothing.
 * `library` is the one to be loaded, or NULL for the system's ICD loader. */
uint64_t apn_gpu_installation(const char *library);

/* Loads the drivers, for good. Fails, with the reason, if they have no device. */
apunn_status apn_gpu_list(const apn_gpu_options *options, apn_gpu_listing *listing);

/* Call before each step that may take long: fails once `stop` is set, and counts in `steps`. */
static inline apunn_status apn_check_stop(const apn_gpu_options *options)
{
    if (options->steps) {
        ++*options->steps;
    }
    return options->stop && *options->stop
               ? apn_fail(APUNN_ERROR_CANCELLED, "the GPU's warm-up was stopped")
               : APUNN_OK;
}

typedef enum apn_tuning {
    APN_TUNE_NEVER,     /* use stored tiles, or else the defaults */
    APN_TUNE_IF_NEEDED, /* time the tiles unless a choice is stored */
    APN_TUNE_AFRESH     /* time the tiles and CLBlast, whatever is stored */
} apn_tuning;

/* Opens a listed device, settles its memory route and tiles, and completes `device`. */
apunn_status apn_gpu_open(const apn_gpu_options *options, int index, apn_tuning tuning,
                          apunn_device *device, apn_gpu **gpu);

/* Never blocks on a device that has timed out; what such a device may still use is leaked. */
void apn_gpu_close(apn_gpu *gpu);

/* ---- Sequences of layers: programs and weights, immutable, shared by runners ---- */

typedef struct apn_gpu_sequence apn_gpu_sequence;

/* Builds or loads the programs, uploads the weights and leaves nothing to a first launch, at any
 * size. prepared[n] is NULL where sequences[n] is empty or has no kernel, and everywhere on
 * failure. */
apunn_status apn_gpu_prepare(apn_gpu *gpu, const apn_sequence *sequences, int count,
                             apn_gpu_sequence **prepared);
void apn_gpu_release(apn_gpu_sequence *prepared);

/* ---- Queues: one for each runner, in order, used by one thread at a time ---- */

/* The calls above enter the driver on the caller's thread. Those below never do, so none of them
 * blocks past its deadline, and a driver's failure may be reported only by the next wait. */

typedef struct apn_gpu_queue apn_gpu_queue;

/* Creates the runner's own kernel objects for `prepared`, which outlives it. */
apunn_status apn_gpu_queue_open(apn_gpu *gpu, apn_gpu_sequence *const *prepared, int count,
                                apn_gpu_queue **queue);

/* Also frees the queue's buffers. After a failure it does not block, and leaks whatever the device
 * may still write. */
void apn_gpu_queue_close(apn_gpu_queue *queue);

typedef struct apn_gpu_buffer apn_gpu_buffer;

/* Makes *buffer, which starts as NULL, hold at least `bytes` plus APN_SLACK, growing geometrically
 * and losing the contents if it grows. Only a `shared` buffer can be reached by the CPU. The queue
 * must be idle. */
apunn_status apn_gpu_reserve(apn_gpu_queue *queue, apn_gpu_buffer **buffer, size_t bytes,
                             bool shared);

/* Queues the zeroing of the first `bytes`, a multiple of 4, of a buffer that is not shared. */
apunn_status apn_gpu_clear(apn_gpu_queue *queue, apn_gpu_buffer *buffer, size_t bytes);

/* Who may use a shared buffer. By the fine-grain SVM route both always may, on disjoint parts. */
typedef enum apn_access {
    APN_ACCESS_DEVICE,   /* kernels read and write; the CPU keeps out. A new buffer's state */
    APN_ACCESS_READ,     /* both read */
    APN_ACCESS_UPDATE,   /* the CPU reads and writes; kernels keep out */
    APN_ACCESS_OVERWRITE /* the same, and the former contents are not needed */
} apn_access;

/* Queues whatever the route needs to change the access to the first `bytes`, without blocking; it
 * is free if nothing changes. The CPU may use apn_gpu_address after the next apn_gpu_wait, until
 * the access changes again. */
apunn_status apn_gpu_hand_over(apn_gpu_queue *queue, apn_gpu_buffer *buffer, size_t bytes,
                               apn_access access);
void *apn_gpu_address(const apn_gpu_buffer *buffer);

/* A whole image tensor, its rows and images following each other without gaps. Its format is the
 * one that its layers name, with two exceptions, which change from plan to plan: at half precision
 * any float32 tensor may be float16 instead, and see apn_choice's `reads_any_format`. */
typedef struct apn_gpu_tensor {
    apn_gpu_buffer *buffer;
    size_t offset; /* in bytes, a multiple of 256 */
    apn_number_format format;
} apn_gpu_tensor;

/* The same output rows of some images. Other output rows are not written. Input rows beyond those
 * that apn_layer_rows gives, through all of the sequence's layers, may hold anything or be in the
 * CPU's hands, and are not read. */
typedef struct apn_gpu_band {
    apn_span images, rows;
    apn_gpu_tensor input[APN_LAYER_INPUTS]; /* the sequence's own */
    apn_gpu_tensor output;                  /* may be another part of an input's buffer */
    int tag;                                /* for apn_gpu_timings; negative: none */
} apn_gpu_band;

/* Queues sequence `index` of those that the queue was opened with. A steady frame allocates no
 * memory. */
apunn_status apn_gpu_launch(apn_gpu_queue *queue, int index, const apn_sequence *sequence,
                            const apn_choice *choice, const apn_gpu_band *band);

/* Submits what is queued, without waiting for the device. */
apunn_status apn_gpu_flush(apn_gpu_queue *queue);

/* Waits for all that is queued, which is free if nothing is. It fails if any command did, or once
 * the process has run for `timeout_ms`. It sleeps, as the device may need the core. */
apunn_status apn_gpu_wait(apn_gpu_queue *queue, double timeout_ms);

/* Whether the driver times the coming launches, as it does a new queue's. Some drivers submit each
 * timed command on its own, and wait for it. The queue must be idle. */
void apn_gpu_set_timed(apn_gpu_queue *queue, bool timed);

typedef struct apn_gpu_timing {
    int tag;
    double start_us, end_us; /* the device's own record, moved onto apn_now_us's clock */
} apn_gpu_timing;

/* The tagged launches that were waited for since the last call, in order, valid until the next
 * launch or hand-over. On an untimed queue, and where the driver keeps no times, a submission's
 * tagged launches share its time evenly. */
const apn_gpu_timing *apn_gpu_timings(apn_gpu_queue *queue, int *count);

#endif
