/* apunn: CNN inference for chips whose CPU and GPU share memory. Usable from C99 and C++.
 *
 * A context holds the threads, the GPU and the probe's figures. A model is an immutable network.
 * A runner executes one model in one context. Contexts and models may be used from any number of
 * threads; a runner from one thread at a time, any thread. A runner keeps its context and model
 * alive, so the three may be closed in any order. Every close function accepts NULL.
 *
 * Structs that the caller allocates start with `size`, which must be sizeof the struct. Structs
 * that the library returns by pointer may gain members at their end, so never copy one into an
 * array. Enumerations may gain values. The library never prints, exits or aborts. */
#ifndef APUNN_H
#define APUNN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define APUNN_VERSION "0.2.0"

#if defined(__GNUC__)
#define APUNN_API __attribute__((visibility("default")))
#else
#define APUNN_API
#endif

/* The version of the library that is running, which may be newer than APUNN_VERSION. */
APUNN_API const char *apunn_version(void);

/* ---- Errors ---------------------------------------------------------------------------------- */

#define APUNN_STATUSES(X)                                                                          \
    X(APUNN_OK, 0, "success")                                                                      \
    X(APUNN_ERROR_ARGUMENT, 1, "invalid argument")                                                 \
    X(APUNN_ERROR_MEMORY, 2, "out of memory")                                                      \
    X(APUNN_ERROR_FILE, 3, "file cannot be read or written")                                       \
    X(APUNN_ERROR_FORMAT, 4, "malformed data")                                                     \
    X(APUNN_ERROR_UNSUPPORTED, 5, "not supported")                                                 \
    X(APUNN_ERROR_SHAPE, 6, "shapes do not fit")                                                   \
    X(APUNN_ERROR_LIMIT, 7, "limit exceeded")                                                      \
    X(APUNN_ERROR_DEVICE, 8, "GPU unavailable")                                                    \
    X(APUNN_ERROR_CANCELLED, 9, "cancelled")                                                       \
    X(APUNN_ERROR_SYSTEM, 10, "refused by the operating system")

#define APUNN_STATUS_VALUE(name, value, text) name = (value),
typedef enum apunn_status { APUNN_STATUSES(APUNN_STATUS_VALUE) } apunn_status;
#undef APUNN_STATUS_VALUE

/* A static phrase for a status. */
APUNN_API const char *apunn_status_text(apunn_status status);

/* One line that names the cause of this thread's latest failed call. It lasts until the thread's
 * next call into the library. */
APUNN_API const char *apunn_last_error(void);

/* ---- Contexts -------------------------------------------------------------------------------- */

typedef struct apunn_context apunn_context;

typedef enum apunn_backend {
    APUNN_BACKEND_AUTO = 0, /* per layer, by measurement */
    APUNN_BACKEND_CPU = 1,  /* as a context's backend: OpenCL is never loaded */
    APUNN_BACKEND_GPU = 2,  /* every layer that has a GPU kernel */
    APUNN_BACKEND_BOTH = 3  /* such layers are split between the two processors */
} apunn_backend;

typedef enum apunn_memory {
    APUNN_MEMORY_AUTO = 0,
    APUNN_MEMORY_FINE_SVM = 1,
    APUNN_MEMORY_COARSE_SVM = 2,
    APUNN_MEMORY_MAPPED = 3,
    APUNN_MEMORY_COPY = 4
} apunn_memory;

typedef enum apunn_gemm {
    APUNN_GEMM_AUTO = 0,
    APUNN_GEMM_OWN = 1,
    APUNN_GEMM_CLBLAST = 2
} apunn_gemm;

/* How the GPU stores the float tensors that only it uses. It always sums in float32. */
typedef enum apunn_precision {
    APUNN_PRECISION_FULL = 0,
    APUNN_PRECISION_HALF = 1 /* float16: three digits, and nothing beyond 65504 */
} apunn_precision;

typedef enum apunn_isa {
    APUNN_ISA_AUTO = 0,
    APUNN_ISA_SCALAR = 1,
    APUNN_ISA_SSE2 = 2,
    APUNN_ISA_AVX = 3,
    APUNN_ISA_AVX2 = 4,
    APUNN_ISA_AVX512 = 5,
    APUNN_ISA_NEON = 6
} apunn_isa;

typedef enum apunn_log_level {
    APUNN_LOG_OFF = 0,
    APUNN_LOG_ERROR = 1,
    APUNN_LOG_WARNING = 2,
    APUNN_LOG_INFO = 3,
    APUNN_LOG_DEBUG = 4
} apunn_log_level;

/* Called on the thread of a running call or on the warm-up thread, possibly on both at once. The
 * message lasts until the callback returns. It must not call into the library. */
typedef void (*apunn_log_callback)(void *user, apunn_log_level level, const char *message);

/* Strings are copied by apunn_context_open. */
typedef struct apunn_context_options {
    size_t size;
    apunn_backend backend; /* default: $APUNN_BACKEND, or auto */
    apunn_memory memory;
    apunn_gemm gemm;
    apunn_isa isa;
    int threads;                /* the caller's included; 0: the fast cores, within any quota */
    int niceness;               /* added to that of the context's own threads */
    uint64_t cpu_mask[4];       /* bit n allows the context's own threads CPU n; all 0: any */
    const char *device;         /* an index or part of a name; NULL: the best real GPU */
    const char *opencl_library; /* NULL: $APUNN_OPENCL_LIBRARY, or the system's ICD loader */
    const char *cache_dir;      /* NULL: "apunn" under the XDG cache folder; "": no cache */
    int cache_read_only;        /* use the cache but store nothing */
    apunn_log_level log_level;  /* default: $APUNN_LOG, or warnings */
    apunn_log_callback log;
    void *log_user;
    uint64_t memory_budget;   /* bytes of tensors and scratch for each runner; 0: no limit */
    double warm_up_after_ms;  /* auto loads OpenCL once runs have taken this long in total */
    double gpu_timeout_ms;    /* a wait this much longer than predicted gives the GPU up */
    double max_submission_ms; /* longest time of one GPU submission; 0: no bound */
    apunn_precision precision;
} apunn_context_options;

APUNN_API void apunn_context_defaults(apunn_context_options *options, size_t size);

/* `options` may be NULL. Under APUNN_BACKEND_AUTO this returns at once and the GPU warms up in the
 * background; under GPU and BOTH it opens the device, and fails if there is none. A driver that
 * crashed an earlier process is no failure: it is left alone, and the CPU does the work. */
APUNN_API apunn_status apunn_context_open(const apunn_context_options *options,
                                          apunn_context **context);

/* Stops a warm-up between two driver calls and joins the threads, once no runner is left. A thread
 * that a driver holds for gpu_timeout_ms is left behind, and never calls `log` again. */
APUNN_API void apunn_context_close(apunn_context *context);

/* Starts the warm-up if it has not started, and waits until it is over for every open runner. A
 * GPU that turns out to be missing or useless is no error: see apunn_context_state. */
APUNN_API apunn_status apunn_context_wait(apunn_context *context);

/* Measures the machine afresh, on every device, and stores the result in the cache. It also tries
 * drivers that earlier starts found useless, or that crashed them. */
APUNN_API apunn_status apunn_context_probe(apunn_context *context);

typedef enum apunn_gpu_state {
    APUNN_GPU_OFF = 0,     /* not asked for, missing, or rejected by the probe */
    APUNN_GPU_WAITING = 1, /* too little work so far to repay a warm-up */
    APUNN_GPU_WARMING = 2,
    APUNN_GPU_READY = 3,
    APUNN_GPU_FAILED = 4 /* given up after an error or a timeout */
} apunn_gpu_state;

typedef struct apunn_state {
    size_t size;
    apunn_isa isa;
    int threads;
    apunn_gpu_state gpu;
    int device; /* index of the device in use, or -1 */
    char reason[256];
} apunn_state;

APUNN_API apunn_status apunn_context_state(apunn_context *context, apunn_state *state);

typedef struct apunn_device {
    size_t size;
    int usable;
    int is_cpu; /* an OpenCL device that is really the CPU */
    int compute_units;
    int zero_copy; /* 1 or 0 as measured for `memory`; -1: not measured */
    apunn_memory memory;
    double hand_off_us[5]; /* of 4 MB, there and back, by apunn_memory; negative: unknown */
    char name[128];
    char platform[128];
    char driver[128];
    char tiles[256];   /* the tile chosen for each kernel family */
    char verdict[256]; /* what the device is good for, or why it cannot be used */
} apunn_device;

/* The OpenCL devices seen so far: none until a warm-up or probe has loaded the drivers. */
APUNN_API size_t apunn_context_device_count(apunn_context *context);
APUNN_API apunn_status apunn_context_device(apunn_context *context, size_t index,
                                            apunn_device *device);

/* One of the numbers that placement works from, such as "gpu.pointwise.gflops". This struct will
 * not grow. Names that the library gives are static; names that it does not know are ignored. */
typedef struct apunn_figure {
    const char *name;
    double value;
} apunn_figure;

/* Writes up to `capacity` figures and returns how many there are. `device` is an index, or -1 for
 * the device in use. The CPU's figures are always included. */
APUNN_API size_t apunn_context_figures(apunn_context *context, int device, apunn_figure *figures,
                                       size_t capacity);

/* Makes placement use these figures in place of measured ones, and stop learning from runs. */
APUNN_API apunn_status apunn_context_assume(apunn_context *context, const apunn_figure *figures,
                                            size_t count);

/* ---- Models ---------------------------------------------------------------------------------- */

typedef struct apunn_model apunn_model;

/* The values are ONNX's. */
typedef enum apunn_type {
    APUNN_TYPE_NONE = 0,
    APUNN_TYPE_FLOAT32 = 1,
    APUNN_TYPE_UINT8 = 2,
    APUNN_TYPE_INT8 = 3,
    APUNN_TYPE_UINT16 = 4,
    APUNN_TYPE_INT16 = 5,
    APUNN_TYPE_INT32 = 6,
    APUNN_TYPE_INT64 = 7,
    APUNN_TYPE_BOOL = 9,
    APUNN_TYPE_FLOAT16 = 10,
    APUNN_TYPE_FLOAT64 = 11,
    APUNN_TYPE_UINT32 = 12,
    APUNN_TYPE_UINT64 = 13
} apunn_type;

/* Bytes per element, and a static name such as "float32". An unknown type gives 0 and "unknown". */
APUNN_API size_t apunn_type_size(apunn_type type);
APUNN_API const char *apunn_type_name(apunn_type type);

/* A tensor in the model's own row-major layout. */
typedef struct apunn_tensor {
    const char *name;
    apunn_type type;
    int rank;             /* -1 where a model does not declare it */
    const int64_t *shape; /* -1 for a dimension that a model leaves open */
    const void *data;     /* NULL in a model's declarations */
    size_t count;         /* elements in `data` */

    /* An input or output that is quantised with one scale stands for
     * (element - zero_point) * scale. Any other tensor has a scale of 0. */
    float scale;
    int zero_point;
} apunn_tensor;

/* Reads an ONNX or TFLite file, whatever its name. External data must lie inside the file's folder
 * or, if the file is a link, inside that of its target. */
APUNN_API apunn_status apunn_model_load(const char *path, apunn_model **model);

/* The same from memory, which is not needed after the call. `name` is for messages, or NULL. */
APUNN_API apunn_status apunn_model_load_memory(const void *bytes, size_t size, const char *name,
                                               apunn_model **model);

typedef struct apunn_model_options {
    size_t size;
    const void *bytes; /* unless NULL, the model is read from here, and `path` only names it */
    size_t byte_count;

    /* Names of optional inputs for which the caller will give values. They follow the model's other
     * inputs in this order, and like those must be set for every run. */
    const char *const *overrides;
    size_t override_count;
} apunn_model_options;

APUNN_API void apunn_model_defaults(apunn_model_options *options, size_t size);

/* Either of the above, with options, which may be NULL and are not needed after the call. */
APUNN_API apunn_status apunn_model_load_with(const char *path, const apunn_model_options *options,
                                             apunn_model **model);
APUNN_API void apunn_model_close(apunn_model *model);

/* Declarations last as long as the model; an index out of range gives NULL. A declared height,
 * width or batch is only a default: any size that the layers accept will run. */
APUNN_API size_t apunn_model_input_count(const apunn_model *model);
APUNN_API size_t apunn_model_output_count(const apunn_model *model);
APUNN_API const apunn_tensor *apunn_model_input(const apunn_model *model, size_t index);
APUNN_API const apunn_tensor *apunn_model_output(const apunn_model *model, size_t index);

/* An optional input has a default in the file: an initializer of the same name. It is a constant,
 * and is not among the inputs above, unless the model was loaded with it in `overrides`. */
APUNN_API size_t apunn_model_optional_input_count(const apunn_model *model);
APUNN_API const apunn_tensor *apunn_model_optional_input(const apunn_model *model, size_t index);

/* "onnx" or "tflite". */
APUNN_API const char *apunn_model_format(const apunn_model *model);

/* What the file says about itself, in its own order. The text need not be valid UTF-8. */
typedef struct apunn_metadata {
    const char *key; /* no two are equal */
    const char *value;
} apunn_metadata;

/* An operator as the file spells it, and how many nodes use it, in the order of first use. */
typedef struct apunn_operator {
    const char *name;
    size_t count;
} apunn_operator;

/* Both last as long as the model, and are NULL past the last. */
APUNN_API const apunn_metadata *apunn_model_metadata(const apunn_model *model, size_t index);
APUNN_API const apunn_operator *apunn_model_operator(const apunn_model *model, size_t index);

/* The first thing that a graph does to a picture: (value - mean) * scale, for each of the input's
 * channels in turn. A grey picture's one channel is given three times. */
typedef struct apunn_normalization {
    float mean[3];
    float scale[3];
} apunn_normalization;

/* How the graph normalises an input before its first layer. NULL if it does not, or if that input
 * is no picture or not among the first eight. It lasts as long as the model. */
APUNN_API const apunn_normalization *apunn_model_normalization(const apunn_model *model,
                                                               size_t index);

typedef enum apunn_scores {
    APUNN_SCORES_AUTO = 0,          /* as an option: what the graph shows */
    APUNN_SCORES_LOGITS = 1,        /* any numbers; a softmax makes probabilities of them */
    APUNN_SCORES_PROBABILITIES = 2, /* from 0 to 1, as after a softmax or a sigmoid */
    APUNN_SCORES_LOG_PROBABILITIES = 3
} apunn_scores;

/* What the graph shows an output to be, if it is read as scores. AUTO if it does not show
 * that, or for an index out of range. */
APUNN_API apunn_scores apunn_model_scores(const apunn_model *model, size_t index);

/* ---- Frames ---------------------------------------------------------------------------------- */

typedef enum apunn_format {
    APUNN_FORMAT_RGB = 1,
    APUNN_FORMAT_BGR = 2,
    APUNN_FORMAT_RGBA = 3,
    APUNN_FORMAT_BGRA = 4,
    APUNN_FORMAT_GREY = 5,
    APUNN_FORMAT_YUYV = 6,
    APUNN_FORMAT_UYVY = 7,
    APUNN_FORMAT_NV12 = 8,
    APUNN_FORMAT_NV21 = 9,
    APUNN_FORMAT_I420 = 10,
    APUNN_FORMAT_I422 = 11
} apunn_format;

typedef enum apunn_range { APUNN_RANGE_LIMITED = 0, APUNN_RANGE_FULL = 1 } apunn_range;
typedef enum apunn_matrix { APUNN_MATRIX_BT601 = 0, APUNN_MATRIX_BT709 = 1 } apunn_matrix;

/* Pixel (x, y) covers [x, x + 1) by [y, y + 1). These three structs will not grow. */
typedef struct apunn_point {
    float x, y;
} apunn_point;

typedef struct apunn_box {
    float x, y, width, height;
} apunn_box;

/* Maps (x, y) to (m[0] x + m[1] y + m[2], m[3] x + m[4] y + m[5]). */
typedef struct apunn_transform {
    double m[6];
} apunn_transform;

/* The caller's pixels, read in place. Zero is the default for everything after `stride`. */
typedef struct apunn_frame {
    size_t size;
    apunn_format format;
    int width, height; /* as stored; at most 256 megapixels */
    const uint8_t *plane[3];
    ptrdiff_t stride[3]; /* bytes from a row to the next; may be negative */
    apunn_range range;   /* for the YUV formats */
    apunn_matrix matrix;
    int rotation; /* degrees clockwise that turn the stored pixels upright: 0, 90, 180 or 270 */
    int mirror;   /* then flip left and right */
    struct {
        int x, y, width, height;
    } region; /* the part to look at, in stored pixels; all 0: the whole frame */

    /* A stored pixel's width over its height, from 0.01 to 100; 0 means 1. Fits and default sizes
     * keep the picture's true proportions, and coordinates stay those of the stored pixels. */
    double pixel_aspect;
} apunn_frame;

/* Describes pixels whose planes follow each other in one buffer. `stride` is that of the first
 * plane, or 0 for rows without padding; only a format of one plane may have it negative here. */
APUNN_API void apunn_frame_init(apunn_frame *frame, size_t size, apunn_format format, int width,
                                int height, const void *pixels, ptrdiff_t stride);

/* The length of such a buffer without padding; 0 for an unknown format or a size out of range. */
APUNN_API size_t apunn_frame_bytes(apunn_format format, int width, int height);

/* Says whether a frame's description is complete and consistent. Every use of a frame does so. */
APUNN_API apunn_status apunn_frame_check(const apunn_frame *frame);

/* From stored pixels to those of the whole frame turned upright. */
APUNN_API apunn_transform apunn_frame_upright(const apunn_frame *frame);

APUNN_API apunn_point apunn_transform_point(const apunn_transform *transform, apunn_point point);

/* The smallest box that holds the four transformed corners. */
APUNN_API apunn_box apunn_transform_box(const apunn_transform *transform, apunn_box box);
APUNN_API apunn_status apunn_transform_invert(const apunn_transform *transform,
                                              apunn_transform *inverse);

typedef enum apunn_fit {
    APUNN_FIT_STRETCH = 0,
    APUNN_FIT_LETTERBOX = 1,   /* all of the picture, centred, with `fill` around it */
    APUNN_FIT_CENTER_CROP = 2, /* the largest centred part that has the input's proportions */
    APUNN_FIT_WARP = 3         /* through `warp`; `crop` is ignored */
} apunn_fit;

typedef enum apunn_filter {
    APUNN_FILTER_AUTO = 0,   /* linear, widened when shrinking so that nothing aliases */
    APUNN_FILTER_LINEAR = 1, /* two by two samples at any scale, as OpenCV's INTER_LINEAR */
    APUNN_FILTER_AREA = 2    /* the mean of every pixel touched, as PyTorch's "area" */
} apunn_filter;

typedef enum apunn_order { APUNN_ORDER_RGB = 0, APUNN_ORDER_BGR = 1 } apunn_order;

typedef enum apunn_axes {
    APUNN_AXES_AUTO = 0, /* from the model's declared shape */
    APUNN_AXES_NCHW = 1,
    APUNN_AXES_NHWC = 2
} apunn_axes;

/* How a frame becomes a model's input. The picture is turned upright, and each value is
 * (pixel - mean) * scale, with pixels from 0 to 255 and both arrays in the order of `order`. An
 * input of one channel gets the luma. */
typedef struct apunn_feed {
    size_t size;
    int width, height; /* of the input; 0: as the model declares, or else the picture's own */
    int batch;         /* slots in the input; default 1 */
    apunn_axes axes;
    apunn_fit fit;
    apunn_filter filter;
    apunn_order order;
    apunn_box crop;       /* in stored pixels, and may overhang; all 0: the frame's region */
    apunn_transform warp; /* from the input's pixels to stored pixels */
    float mean[3];
    float scale[3];
    float fill[3]; /* the pixel wherever the frame's region has none */
} apunn_feed;

APUNN_API void apunn_feed_defaults(apunn_feed *feed, size_t size);

/* Writes what a model would see, before mean and scale, as feed->height rows of feed->width
 * pixels of three bytes. `stride` may be 0 for rows without padding, and `to_frame` NULL. */
APUNN_API apunn_status apunn_frame_render(const apunn_frame *frame, const apunn_feed *feed,
                                          uint8_t *pixels, ptrdiff_t stride,
                                          apunn_transform *to_frame);

/* ---- Runners --------------------------------------------------------------------------------- */

typedef struct apunn_runner apunn_runner;

/* Runners of one model and context share its packed weights. */
APUNN_API apunn_status apunn_runner_open(apunn_context *context, apunn_model *model,
                                         apunn_runner **runner);
APUNN_API void apunn_runner_close(apunn_runner *runner);

/* Every input is given anew before each run, in one of three ways. What is lent to the runner
 * must stay readable and unchanged until that run returns, and is never touched afterwards. */

/* Lends elements of the input's declared type. */
APUNN_API apunn_status apunn_runner_set_input(apunn_runner *runner, size_t index,
                                              const int64_t *shape, int rank, const void *data);

/* Gives memory of the runner's to fill in place. The pointer expires with the run. */
APUNN_API apunn_status apunn_runner_input_memory(apunn_runner *runner, size_t index,
                                                 const int64_t *shape, int rank, void **data);

/* Lends a frame's pixels to one batch slot; the two structs are copied. Every slot must be set,
 * in any order, each with the same size and batch; a failure leaves the slot empty. `to_frame`,
 * unless NULL, receives the transform from the input's pixels to the frame's stored pixels. */
APUNN_API apunn_status apunn_runner_set_frame(apunn_runner *runner, size_t index, int slot,
                                              const apunn_frame *frame, const apunn_feed *feed,
                                              apunn_transform *to_frame);

/* Computes the outputs. If the GPU fails, the same call finishes on the CPU. */
APUNN_API apunn_status apunn_runner_run(apunn_runner *runner);

/* Runs distinct runners of one context, such as the levels of a pyramid, sharing whole runs out
 * among the threads and the GPU where that beats dividing each. Returns the first failure. */
APUNN_API apunn_status apunn_runner_run_all(apunn_runner *const *runners, size_t count);

/* From any thread: makes the run in progress, if any, return APUNN_ERROR_CANCELLED soon. */
APUNN_API void apunn_runner_cancel(apunn_runner *runner);

/* An output of the latest run, valid until the next one; NULL if there is none. */
APUNN_API const apunn_tensor *apunn_runner_output(const apunn_runner *runner, size_t index);

/* ---- Plans and counters ---------------------------------------------------------------------- */

typedef struct apunn_layer {
    const char *name;
    const char *op;
    const char *kernel;
    const char *reason; /* why it runs where it does */
    apunn_backend backend;
    int chain; /* layers with one number are streamed or queued together */
    int rank;
    const int64_t *shape;
    double cpu_us, gpu_us; /* predicted for the whole layer; negative: it cannot run there */
    double gpu_share;      /* of its work, from 0 to 1 */
    double predicted_us;   /* as placed */
    double measured_us;    /* in the latest profiled run; negative: none */
} apunn_layer;

/* The plan of the latest run. A layer lasts until the next call on the runner. */
APUNN_API size_t apunn_runner_layer_count(const apunn_runner *runner);
APUNN_API const apunn_layer *apunn_runner_layer(apunn_runner *runner, size_t index);

/* Holds the layer of that name to a backend, as far as it has a kernel there; AUTO releases it. */
APUNN_API apunn_status apunn_runner_pin(apunn_runner *runner, const char *layer,
                                        apunn_backend backend);

/* In place of a run, plans the inputs that were set for a machine with these figures. */
APUNN_API apunn_status apunn_runner_simulate(apunn_runner *runner, const apunn_figure *figures,
                                             size_t count);

/* While on, runs time each layer, which slows them a little. */
APUNN_API void apunn_runner_profile(apunn_runner *runner, int on);

/* A stretch of work by one processor in the latest profiled run. */
typedef struct apunn_span {
    const char *name;
    int lane; /* a CPU thread from 0, or -1 for the GPU */
    double start_us, duration_us;
} apunn_span;

/* NULL past the last. A span lasts until the next run. */
APUNN_API const apunn_span *apunn_runner_span(const apunn_runner *runner, size_t index);

typedef struct apunn_counters {
    size_t size;
    uint64_t runs;
    uint64_t gpu_runs;  /* runs in which the GPU took part */
    uint64_t binds;     /* plans made */
    uint64_t fallbacks; /* runs that the CPU finished after the GPU failed */
    uint64_t drops;     /* times that a plan with the GPU lost to the CPU alone */
    double bind_us, cpu_us, gpu_wait_us, total_us; /* summed over all runs */

    /* Of the current plan: */
    double plan_us;       /* binding and placing it, arena growth aside */
    uint64_t arena_bytes; /* all but inputs and outputs */
    double recomputed;    /* work done twice where bands overlap, as a share of the whole */
    double imbalance;     /* the busiest thread's predicted share over an even one, less 1 */
    int settled;          /* placement has nothing left to try at this shape */
} apunn_counters;

APUNN_API apunn_status apunn_runner_counters(const apunn_runner *runner, apunn_counters *counters);

#ifdef __cplusplus
}
#endif

#endif
