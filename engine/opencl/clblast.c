/* CLBlast, loaded at run time, as a matrix product on the engine's own buffers. */
#include "opencl/device.h"

#include <dlfcn.h>

/* From CLBlast's C interface, so that building needs none of its files. */
enum { ROW_MAJOR = 101, NOT_TRANSPOSED = 111 };

typedef int multiply_call(int layout, int a_transpose, int b_transpose, size_t m, size_t n,
                          size_t k, float alpha, cl_mem a, size_t a_offset, size_t a_stride,
                          cl_mem b, size_t b_offset, size_t b_stride, float beta, cl_mem c,
                          size_t c_offset, size_t c_stride, cl_command_queue *queue,
                          cl_event *event, cl_mem scratch);
typedef int scratch_call(int layout, int a_transpose, int b_transpose, size_t m, size_t n, size_t k,
                         size_t a_offset, size_t a_stride, size_t b_offset, size_t b_stride,
                         size_t c_offset, size_t c_stride, cl_command_queue *queue, size_t *bytes);
typedef int clear_call(void);

struct apn_clblast {
    multiply_call *multiply;
    scratch_call *scratch_bytes;
    clear_call *clear_cache;
};

/* CLBlast keeps the programs of every context in one cache, which can only be cleared whole. */
static atomic_int users;

typedef struct matrix {
    apn_gpu_buffer *buffer; /* NULL for weights, which have their memory at once */
    cl_mem memory;
    size_t offset, stride;
} matrix;

/* c = a b, or c += a b if it `adds`, where a is rows by depth and b is depth by columns. */
typedef struct product {
    apn_clblast library;
    size_t rows, columns, depth;
    matrix a, b, c;
    bool adds;
} product;

/* CLBlast takes only cl_mem objects. One made over an SVM allocation is that same memory. */
static apunn_status find_memory(apn_gpu *gpu, matrix *operand)
{
    apn_gpu_buffer *buffer = operand->buffer;
    if (buffer && !buffer->memory) {
        APN_TRY(apn_buffer_create(gpu, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, buffer->capacity,
                                  buffer->svm, &buffer->memory));
    }
    operand->memory = buffer ? buffer->memory : operand->memory;
    return APUNN_OK;
}

/* Without this buffer, each large product would allocate its own. */
static apunn_status reserve_scratch(apn_gpu_queue *queue, const product *p, cl_mem *scratch)
{
    size_t bytes = 0;
    APN_TRY(apn_cl_check(
        p->library.scratch_bytes(ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED, p->rows, p->columns,
                                 p->depth, p->a.offset, p->a.stride, p->b.offset, p->b.stride,
                                 p->c.offset, p->c.stride, &queue->commands, &bytes),
        "CLBlastSGemmTempBufferSize"));

    /* The driver keeps a released buffer for as long as a command uses it. */
    if (bytes > queue->gemm_scratch_bytes) {
        if (queue->gemm_scratch) {
            queue->gpu->cl.ReleaseMemObject(queue->gemm_scratch);
        }
        queue->gemm_scratch_bytes = bytes + bytes / 2;
        APN_TRY(apn_buffer_create(queue->gpu, CL_MEM_READ_WRITE, queue->gemm_scratch_bytes, NULL,
                                  &queue->gemm_scratch));
    }
    *scratch = bytes > 0 ? queue->gemm_scratch : NULL;
    return APUNN_OK;
}

static apunn_status enqueue_product(apn_gpu_queue *queue, const void *payload, cl_event *event)
{
    product p = *(const product *)payload;
    cl_mem scratch;
    APN_TRY(find_memory(queue->gpu, &p.a));
    APN_TRY(find_memory(queue->gpu, &p.b));
    APN_TRY(find_memory(queue->gpu, &p.c));
    APN_TRY(reserve_scratch(queue, &p, &scratch));

    return apn_cl_check(p.library.multiply(ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED, p.rows,
                                           p.columns, p.depth, 1, p.a.memory, p.a.offset,
                                           p.a.stride, p.b.memory, p.b.offset, p.b.stride,
                                           p.adds ? 1 : 0, p.c.memory, p.c.offset, p.c.stride,
                                           &queue->commands, event, scratch),
                        "CLBlastSgemm");
}

static apunn_status multiply(apn_gpu_queue *queue, const product *p, int tag)
{
    /* A larger product than any before may take kernels that have not been launched yet. */
    double size = (double)p->rows * (double)p->columns * (double)p->depth;
    if (size > queue->largest_product) {
        queue->largest_product = size;
        queue->may_compile = true;
    }
    return apn_queue_post(queue, enqueue_product, p, sizeof *p, tag, true);
}

/* ---- Loading ---- */

static apunn_status load(apn_clblast *library)
{
    void *handle = dlopen("libclblast.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!handle) {
        return apn_fail(APUNN_ERROR_DEVICE, "CLBlast is not installed: %s", dlerror());
    }

    library->multiply = (multiply_call *)dlsym(handle, "CLBlastSgemmWithTempBuffer");
    library->scratch_bytes = (scratch_call *)dlsym(handle, "CLBlastSGemmTempBufferSize");
    library->clear_cache = (clear_call *)dlsym(handle, "CLBlastClearCache");
    if (!library->multiply || !library->scratch_bytes || !library->clear_cache) {
        return apn_fail(APUNN_ERROR_DEVICE, "the installed CLBlast is older than version 1.4");
    }
    return APUNN_OK;
}

/* CLBlast builds its kernels in its first product, and none for later sizes. */
static apunn_status multiply_once(apn_gpu_queue *queue, const apn_clblast *library)
{
    const size_t side = 8;
    apn_gpu_buffer *buffer = NULL;
    APN_TRY(apn_gpu_reserve(queue, &buffer, 2 * side * side * sizeof(float), false));

    matrix factor = {buffer, NULL, 0, side};
    matrix result = {buffer, NULL, side * side, side};
    product sample = {*library, side, side, side, factor, factor, result, false};
    APN_TRY(multiply(queue, &sample, APN_UNTAGGED));
    return apn_gpu_wait(queue, queue->gpu->options.timeout_ms);
}

static apunn_status start(apn_gpu *gpu, apn_clblast *library)
{
    APN_TRY(load(library));
    APN_TRY(apn_check_stop(&gpu->options));

    apn_gpu_queue *queue;
    APN_TRY(apn_gpu_queue_open(gpu, NULL, 0, &queue));
    apunn_status status = multiply_once(queue, library);
    apn_gpu_queue_close(queue);
    return status;
}

apunn_status apn_clblast_open(apn_gpu *gpu)
{
    apunn_status status = APUNN_OK;
    pthread_mutex_lock(&gpu->building);

    if (!gpu->clblast) {
        apn_clblast *library = apn_alloc(1, sizeof *library);
        status = library ? start(gpu, library) : APUNN_ERROR_MEMORY;
        if (status == APUNN_OK) {
            gpu->clblast = library;
            users++;
        } else {
            apn_free(library);
        }
    }

    pthread_mutex_unlock(&gpu->building);
    return status;
}

void apn_clblast_close(apn_gpu *gpu)
{
    /* A hung device stays counted, as releasing its programs might block. */
    if (gpu->clblast && !gpu->hung && --users == 0) {
        gpu->clblast->clear_cache();
    }
    apn_free(gpu->clblast);
}

/* ---- Bands ---- */

/* Padding lanes may hold NaN, so a window over several padded pixels takes a product for each. */
static apunn_status multiply_taps(apn_gpu_queue *queue, product part, size_t taps, int tag)
{
    size_t pixel = APN_PIXEL_STRIDE(part.depth);
    if (pixel == part.depth) {
        part.depth *= taps;
        taps = 1;
    }

    for (size_t tap = 0; tap < taps; tap++) {
        APN_TRY(multiply(queue, &part, tag));
        part.a.offset += pixel;
        part.b.offset += part.depth * part.b.stride;
        part.adds = true;
    }
    return APUNN_OK;
}

/* A product's event is that of its last kernel, so a timed band starts with a marker. */
static apunn_status mark_start(apn_gpu_queue *queue, const void *payload, cl_event *event)
{
    (void)payload;
    return apn_cl_check(queue->gpu->cl.EnqueueMarkerWithWaitList(queue->commands, 0, NULL, event),
                        "clEnqueueMarkerWithWaitList");
}

apunn_status apn_clblast_multiply(apn_gpu_queue *queue, const apn_gpu_sequence *prepared,
                                  const apn_geometry *geometry, const apn_gpu_band *band)
{
    const apn_arguments *fixed = &prepared->recipe.arguments;
    const apn_extent *output = &geometry->output;
    size_t taps = (size_t)fixed->window.size.y * (size_t)fixed->window.size.x;

    product whole = {.library = *queue->gpu->clblast,
                     .columns = (size_t)output->channels,
                     .depth = (size_t)fixed->depth};
    whole.a = (matrix){band->input[0].buffer, NULL, band->input[0].offset / sizeof(float),
                       taps * APN_PIXEL_STRIDE(whole.depth)};
    whole.c = (matrix){band->output.buffer, NULL, band->output.offset / sizeof(float),
                       APN_PIXEL_STRIDE(whole.columns)};
    whole.b = (matrix){NULL, prepared->uploads[0]->memory,
                       (size_t)fixed->constants.filter_at + whole.c.stride, whole.columns};

    if (band->tag >= 0) {
        APN_TRY(apn_queue_post(queue, mark_start, NULL, 0, band->tag, false));
    }

    /* Whole images follow each other, and make one matrix. */
    int rows = band->rows.end - band->rows.begin;
    int together = rows == output->height ? band->images.end - band->images.begin : 1;

    for (int image = band->images.begin; image < band->images.end; image += together) {
        size_t first = (size_t)(image * output->height + band->rows.begin) * (size_t)output->width;
        product part = whole;
        part.rows = (size_t)together * (size_t)rows * (size_t)output->width;
        part.a.offset += first * part.a.stride;
        part.c.offset += first * part.c.stride;
        APN_TRY(multiply_taps(queue, part, taps, band->tag));
    }
    return APUNN_OK;
}
