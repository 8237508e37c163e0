/* The OpenCL backend's own types, and the calls between its files. */
#ifndef APN_DEVICE_H
#define APN_DEVICE_H

#include "opencl/orders.h"
#include "opencl/recipe.h"

/* How the CPU reaches a buffer. The mapped route has two forms, as no flag is zero-copy on every
 * driver. In order of preference, where costs are equal. */
typedef enum apn_route {
    APN_ROUTE_FINE_SVM,
    APN_ROUTE_MAPPED_DRIVER, /* CL_MEM_ALLOC_HOST_PTR */
    APN_ROUTE_MAPPED_HOST,   /* CL_MEM_USE_HOST_PTR */
    APN_ROUTE_COARSE_SVM,
    APN_ROUTE_COPY,
    APN_ROUTE_COUNT
} apn_route;

/* A kernel's arguments are these, then its inputs and perhaps an extra buffer. */
enum { APN_SLOT_SIZES, APN_SLOT_CONSTANTS, APN_SLOT_OUTPUT, APN_SLOT_INPUTS };

typedef struct apn_clblast apn_clblast;

struct apn_gpu {
    apn_gpu_options options;
    apn_driver cl;
    apn_device_facts facts;
    cl_context context;

    /* Settled before apn_gpu_open returns. */
    apn_route route;
    apn_style style;

    /* After a missed deadline even a release may block, and a thread may be left in the driver. So
     * nothing more is asked of it, and neither the device nor a prepared sequence is freed. */
    atomic_bool hung;
    atomic_int spins; /* waits in which the driver kept a core busy */

    pthread_mutex_t building; /* guards the rest */
    struct apn_program *programs;
    apn_clblast *clblast;
};

/* A layer's packed constants on the device, shared by the sequences that have the layer. */
typedef struct apn_upload {
    struct apn_upload *earlier; /* of those prepared together, and only while they are */
    apn_packing packing;
    cl_mem memory;
    int users;
} apn_upload;

struct apn_gpu_sequence {
    apn_recipe recipe; /* first, for the backend table */
    apn_gpu *gpu;
    cl_program programs[APN_FORM_COUNT]; /* the device's */
    apn_upload *uploads[2];              /* for the recipe's packings */
};

struct apn_gpu_buffer {
    apn_gpu_buffer *next;
    uint64_t serial; /* changes with the allocation, whose handle a driver may give out again */
    size_t capacity;
    bool shared;

    /* The submitter's. */
    cl_mem memory; /* over SVM, only for CLBlast */
    void *svm;
    void *_Atomic address;

    void *host; /* the library's own block, for CL_MEM_USE_HOST_PTR or for copies */
    apn_access access;
    size_t handed; /* bytes that the CPU has, unless the access is the device's */
};

struct apn_gpu_queue {
    apn_gpu *gpu;
    apn_orders orders;
    apn_gpu_queue *next_abandoned;

    /* Whether a driver times commands is fixed for each of its queues. */
    cl_command_queue timed_commands, untimed_commands;
    cl_command_queue commands; /* the one in use */
    bool timed;

    struct apn_launcher *launchers;
    int launcher_count;

    apn_gpu_buffer *buffers;
    uint64_t serials;
    cl_mem gemm_scratch; /* the submitter's, as is its size */
    size_t gemm_scratch_bytes;
    double largest_product; /* in multiply-adds, of those given to CLBlast */
    bool may_compile;       /* a posted command may be a kernel's first launch */
};

static inline apunn_status apn_check_alive(const apn_gpu *gpu)
{
    return gpu->hung ? apn_fail(APUNN_ERROR_DEVICE, "the GPU has stopped answering") : APUNN_OK;
}

/* ---- program.c ---- */

/* The device's program for a variant, which has been launched once. */
apunn_status apn_program_get(apn_gpu *gpu, const apn_variant *variant, cl_program *program);
void apn_programs_release(apn_gpu *gpu);

/* Builds programs on the device to learn their footprints. Its `user` is the device. */
apn_examiner apn_examiner_of(apn_gpu *gpu, bool main_only);

/* ---- launch.c: both are called by the queue's submitter ---- */

apunn_status apn_launchers_open(apn_gpu_queue *queue, apn_gpu_sequence *const *prepared);
void apn_launchers_close(apn_gpu_queue *queue);

/* ---- buffer.c ---- */

apunn_status apn_buffer_create(apn_gpu *gpu, cl_mem_flags flags, size_t bytes, void *host,
                               cl_mem *memory);

/* Called by the queue's submitter. */
void apn_buffers_release(apn_gpu_queue *queue);

/* ---- sequence.c ---- */

/* As apn_gpu_prepare, on the examiner's device, and starting from any style. */
apunn_status apn_sequences_prepare(const apn_examiner *examiner, const apn_style *style,
                                   const apn_sequence *sequences, int count,
                                   apn_gpu_sequence **prepared);

/* ---- clblast.c ---- */

/* Loads CLBlast and has it build its kernels, unless that is done. */
apunn_status apn_clblast_open(apn_gpu *gpu);
void apn_clblast_close(apn_gpu *gpu);

/* Queues the band's product, without bias, residual or activation. */
apunn_status apn_clblast_multiply(apn_gpu_queue *queue, const apn_gpu_sequence *prepared,
                                  const apn_geometry *geometry, const apn_gpu_band *band);

/* ---- routes.c and tune.c ---- */

bool apn_route_offered(const apn_gpu *gpu, apn_route route);
apunn_status apn_route_settle(apn_gpu *gpu, apn_tuning tuning, apunn_device *device);
apn_style apn_device_style(const apn_gpu *gpu);
apunn_status apn_tiles_settle(apn_gpu *gpu, apn_tuning tuning, apunn_device *device);

/* Whether the cache holds an entry of exactly `size` bytes for this device. */
bool apn_settings_read(const apn_gpu *gpu, const char *kind, void *settings, size_t size);
void apn_settings_write(const apn_gpu *gpu, const char *kind, const void *settings, size_t size);

#endif
