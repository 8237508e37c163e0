/* Lists every option once, for both the parser and the help. */
#include "values.h"

const struct choice backend_choices[] = {
    {"auto", APUNN_BACKEND_AUTO},
    {"cpu", APUNN_BACKEND_CPU},
    {"gpu", APUNN_BACKEND_GPU},
    {"both", APUNN_BACKEND_BOTH},
    {0},
};

const struct choice memory_choices[] = {
    {"auto", APUNN_MEMORY_AUTO},
    {"fine-svm", APUNN_MEMORY_FINE_SVM},
    {"coarse-svm", APUNN_MEMORY_COARSE_SVM},
    {"mapped", APUNN_MEMORY_MAPPED},
    {"copy", APUNN_MEMORY_COPY},
    {0},
};

const struct choice isa_choices[] = {
    {"auto", APUNN_ISA_AUTO}, {"scalar", APUNN_ISA_SCALAR},
    {"sse2", APUNN_ISA_SSE2}, {"avx", APUNN_ISA_AVX},
    {"avx2", APUNN_ISA_AVX2}, {"avx512", APUNN_ISA_AVX512},
    {"neon", APUNN_ISA_NEON}, {0},
};

const struct choice precision_choices[] = {
    {"full", APUNN_PRECISION_FULL}, {"half", APUNN_PRECISION_HALF}, {0}};

static const struct choice gemm_choices[] = {
    {"auto", APUNN_GEMM_AUTO}, {"own", APUNN_GEMM_OWN}, {"clblast", APUNN_GEMM_CLBLAST}, {0}};

static const struct choice log_choices[] = {
    {"off", APUNN_LOG_OFF},   {"error", APUNN_LOG_ERROR}, {"warning", APUNN_LOG_WARNING},
    {"info", APUNN_LOG_INFO}, {"debug", APUNN_LOG_DEBUG}, {0},
};

/* The aliases are ffmpeg's and GStreamer's names. */
static const struct choice format_choices[] = {
    {"rgb", APUNN_FORMAT_RGB},      {"bgr", APUNN_FORMAT_BGR},
    {"rgba", APUNN_FORMAT_RGBA},    {"bgra", APUNN_FORMAT_BGRA},
    {"grey", APUNN_FORMAT_GREY},    {"yuyv", APUNN_FORMAT_YUYV},
    {"uyvy", APUNN_FORMAT_UYVY},    {"nv12", APUNN_FORMAT_NV12},
    {"nv21", APUNN_FORMAT_NV21},    {"i420", APUNN_FORMAT_I420},
    {"i422", APUNN_FORMAT_I422},    {"rgb24", APUNN_FORMAT_RGB},
    {"bgr24", APUNN_FORMAT_BGR},    {"rgb0", APUNN_FORMAT_RGBA},
    {"rgbx", APUNN_FORMAT_RGBA},    {"bgr0", APUNN_FORMAT_BGRA},
    {"bgrx", APUNN_FORMAT_BGRA},    {"gray", APUNN_FORMAT_GREY},
    {"gray8", APUNN_FORMAT_GREY},   {"yuyv422", APUNN_FORMAT_YUYV},
    {"yuy2", APUNN_FORMAT_YUYV},    {"uyvy422", APUNN_FORMAT_UYVY},
    {"yuv420p", APUNN_FORMAT_I420}, {"yuv422p", APUNN_FORMAT_I422},
    {"y42b", APUNN_FORMAT_I422},    {0},
};

static const struct choice range_choices[] = {
    {"limited", APUNN_RANGE_LIMITED}, {"full", APUNN_RANGE_FULL}, {0}};
static const struct choice matrix_choices[] = {
    {"bt601", APUNN_MATRIX_BT601}, {"bt709", APUNN_MATRIX_BT709}, {0}};
static const struct choice rotation_choices[] = {
    {"0", 0}, {"90", 90}, {"180", 180}, {"270", 270}, {0}};
static const struct choice face_rotation_choices[] = {
    {"0", 0}, {"90", 90}, {"180", 180}, {"270", 270}, {"auto", ROTATE_AUTO}, {0}};
static const struct choice order_choices[] = {
    {"rgb", APUNN_ORDER_RGB}, {"bgr", APUNN_ORDER_BGR}, {0}};
static const struct choice axes_choices[] = {
    {"auto", APUNN_AXES_AUTO}, {"nchw", APUNN_AXES_NCHW}, {"nhwc", APUNN_AXES_NHWC}, {0}};
static const struct choice scores_choices[] = {
    {"auto", APUNN_SCORES_AUTO},
    {"logits", APUNN_SCORES_LOGITS},
    {"probabilities", APUNN_SCORES_PROBABILITIES},
    {"log-probabilities", APUNN_SCORES_LOG_PROBABILITIES},
    {0}};

#define VALUE(name, placeholder, commands, member, parse, help)                                    \
    {                                                                                              \
        name, placeholder, commands, offsetof(struct options, member), parse, help, NULL           \
    }
#define FLAG(name, commands, member, help) VALUE(name, NULL, commands, member, parse_flag, help)
#define CHOICE(name, placeholder, commands, member, choices, help)                                 \
    {                                                                                              \
        name, placeholder, commands, offsetof(struct options, member), NULL, help, choices         \
    }

const struct option_entry option_table[] = {
    VALUE("model", "MODEL", DETECT | TRACK, model, parse_text,
          "the detector (default: yunet, or mtcnn if only that is there)"),
    VALUE("model", "MODEL", CLASSIFY | EMBED | OBJECTS | SEGMENT, model, parse_text,
          "an ONNX or TFLite file, or a downloaded model's name"),
    VALUE("model", "MODEL", PROBE, model, parse_text,
          "also build this model's kernels into the cache"),
    VALUE("detector", "MODEL", CLASSIFY | EMBED, detector, parse_text,
          "the detector (default: yunet, or mtcnn if only that is there)"),
    FLAG("json", EVERY_COMMAND, json, "print JSON, one line for each result"),

    VALUE("draw", "OUT", FACE_COMMANDS, draw, parse_text,
          "mark the faces in a .png, .jpg or .bmp file; a folder for several pictures; - for Y4M "
          "on standard output"),
    FLAG("native", FACE_COMMANDS, detect.native,
         "one pass at the picture's own size, not a search for every size of face"),
    VALUE("threshold", "T", TRACK, detect.threshold, parse_fraction,
          "least score to arrive with (default: the model's and 0.1, so 0.8 for YuNet)"),
    VALUE("threshold", "T", FACE_COMMANDS & ~TRACK, detect.threshold, parse_fraction,
          "least score (default: the model's, 0.7 for YuNet)"),
    VALUE("nms", "OVERLAP", FACE_COMMANDS, detect.nms, parse_fraction,
          "most overlap between two faces (default: the model's)"),
    VALUE("min-face", "PX", FACE_COMMANDS, detect.min_face, parse_pixels,
          "smallest face to find; larger is faster"),
    VALUE("max-face", "PX", FACE_COMMANDS, detect.max_face, parse_pixels, "largest face to find"),
    VALUE("max-faces", "N", FACE_COMMANDS, detect.max_faces, parse_limit,
          "keep the N best faces (default: 0, which keeps all)"),

    VALUE("draw", "OUT", OBJECTS | SEGMENT, draw, parse_text,
          "mark and label the results in a .png, .jpg or .bmp file; a folder for several pictures; "
          "- for Y4M on standard output"),
    VALUE("mask", "OUT", SEGMENT, mask, parse_text,
          "write a grey .png of each pixel's class, or of its one probability from 0 to 255; a "
          "folder for several pictures"),
    VALUE(
        "mask", "OUT", OBJECTS, mask, parse_text,
        "write a grey .png of the objects' masks, numbered from 1; a folder for several pictures"),
    VALUE("cut-out", "OUT", OBJECTS | SEGMENT, cut_out, parse_text,
          "write a .png with a transparent background; a folder for several pictures"),
    VALUE("threshold", "T", OBJECTS, objects.threshold, parse_fraction,
          "least score (default: 0.25)"),
    VALUE("threshold", "T", SEGMENT, objects.threshold, parse_fraction,
          "least probability that counts towards a share (default: 0.5), or least score of an "
          "object (default: 0.25)"),
    VALUE("nms", "OVERLAP", OBJECTS, objects.nms, parse_fraction,
          "most overlap between two objects of a class (default: 0.7 from YOLOv8 on, 0.45 for "
          "YOLOv5 and YOLOX, and else none)"),
    VALUE("max-objects", "N", OBJECTS, objects.max_objects, parse_limit,
          "keep the N best objects (default: 300; 0 keeps all)"),

    VALUE("patience", "SECONDS", TRACK, track.patience, parse_seconds,
          "out of sight before somebody has left (default: 1)"),

    VALUE("embedder", "MODEL", TRACK, embedder, parse_text, "the face embedder for --known"),
    VALUE("known", "FOLDER", TRACK | EMBED, known, parse_text,
          "name the faces: a folder of photos for each person, or one photo each"),
    VALUE("match-threshold", "T", TRACK | EMBED, gallery.threshold, parse_fraction,
          "least similarity for a name (default: 0.58)"),
    VALUE("match-margin", "M", TRACK | EMBED, gallery.margin, parse_fraction,
          "least lead over the next person (default: 0.05)"),
    VALUE("min-quality", "Q", TRACK | EMBED, gallery.min_quality, parse_fraction,
          "of a view that may be given a name (default: 0.3)"),
    VALUE("template", "KIND", TRACK | EMBED, template, parse_template,
          "where the embedder expects the landmarks: auto, arcface, dlib, or five X,Y"),

    FLAG("whole", EMBED, whole, "embed the whole picture, not each face"),
    FLAG("faces", CLASSIFY, faces, "classify each face, not the whole picture"),
    VALUE("margin", "SHARE", CLASSIFY, margin, parse_share,
          "of a face's size that is added on each side of its box (default: 0.2)"),
    VALUE("labels", "FILE", CLASSIFY | OBJECTS | SEGMENT | INFO, labels, parse_text,
          "the names of the classes: one a line, numbered or not, or JSON or YAML (default: those "
          "that the model carries)"),
    VALUE("top", "K", CLASSIFY, top, parse_count, "classes to print (default: 5)"),
    VALUE("input-size", "WxH", FEEDING_COMMANDS, input_size, parse_size,
          "the model's input (default: as it declares)"),
    VALUE("crop", "SHARE", CLASSIFY, crop, parse_fraction,
          "of the shorter side that the centre crop keeps (default: 0.875)"),
    VALUE("mean", "R,G,B", FEEDING_COMMANDS, mean, parse_triple,
          "subtracted from pixels of 0 to 255"),
    VALUE("scale", "R,G,B", FEEDING_COMMANDS, scale, parse_triple, "multiplies them next"),
    VALUE("std", "R,G,B", FEEDING_COMMANDS, deviation, parse_triple,
          "divides them, in place of --scale"),
    CHOICE("order", "ORDER", FEEDING_COMMANDS, order, order_choices,
           "the model's channels, and the order of the three lists above"),
    CHOICE("layout", "AXES", CLASSIFY, axes, axes_choices, "the model's input"),
    CHOICE("scores", "KIND", CLASSIFY | SEGMENT, scores, scores_choices,
           "what the model gives, where auto reads it from the graph"),

    FLAG("recursive", PICTURE_COMMANDS, recursive, "read folders to any depth"),
    FLAG("allow-damaged", PICTURE_COMMANDS, allow_damaged,
         "read what is left of a damaged picture, with a warning"),
    FLAG("live", PICTURE_COMMANDS, live, "drop the frames that come while one is being looked at"),
    VALUE("fps", "N", PICTURE_COMMANDS, fps, parse_rate,
          "frames a second, where a video does not say (default: 30)"),
    VALUE("size", "WxH", PICTURE_COMMANDS, frame_size, parse_size,
          "the input is raw video with frames of this size"),
    CHOICE("format", "FORMAT", PICTURE_COMMANDS, frame_format, format_choices,
           "the pixels of raw video"),
    VALUE("stride", "BYTES", PICTURE_COMMANDS, stride, parse_count,
          "from row to row in raw video's first plane, if rows are padded"),
    CHOICE("range", "RANGE", PICTURE_COMMANDS, range, range_choices,
           "of YUV video, if not limited or as its header says"),
    CHOICE("matrix", "MATRIX", PICTURE_COMMANDS, matrix, matrix_choices,
           "of YUV video, if not bt601"),
    CHOICE("rotate", "DEGREES", FACE_COMMANDS, rotation, face_rotation_choices,
           "turn each picture clockwise, where auto takes the turn with the best faces"),
    CHOICE("rotate", "DEGREES", OBJECTS | SEGMENT, rotation, rotation_choices,
           "turn each picture clockwise"),
    FLAG("mirror", PICTURE_COMMANDS, mirror, "then flip it left and right"),

    VALUE("input", "[NAME=]FILE", RUN, tensors, parse_word,
          "a .npy file or a photo for an input; those without a name bind in the graph's order"),
    VALUE("output-dir", "DIR", RUN, output_dir, parse_text,
          "where to write 0.npy, 1.npy and so on"),

    VALUE("shape", "SHAPE", BENCH | EXPLAIN, shapes, parse_shapes,
          "such as 1x3x480x640, with commas between inputs (default: as declared)"),
    VALUE("image", "FILE", BENCH, image, parse_text,
          "time a detector's native pass from this picture's pixels to faces"),
    FLAG("all-sizes", BENCH, all_sizes, "with --image, time the search for every size of face"),
    VALUE("runs", "N", BENCH, runs, parse_count,
          "timed runs (default: 100, or fewer after 10 seconds)"),
    VALUE("trace", "FILE", BENCH, trace, parse_text,
          "write a Chrome trace of one more run, with a lane for each processor"),
    VALUE("machine", "FILE", EXPLAIN, machine, parse_text,
          "plan for the machine whose 'apunn probe --json' this is"),
    FLAG("no-store", PROBE, context.cache_read_only, "leave the cache as it is"),

    CHOICE("backend", "BACKEND", EVERY_COMMAND, context.backend, backend_choices,
           "where layers run"),
    VALUE("device", "DEVICE", EVERY_COMMAND, context.device, parse_text,
          "an index from 'apunn probe', or part of a name"),
    CHOICE("memory", "ROUTE", EVERY_COMMAND, context.memory, memory_choices,
           "how tensors reach the GPU"),
    CHOICE("gemm", "GEMM", EVERY_COMMAND, context.gemm, gemm_choices, "the GPU's matrix product"),
    CHOICE("precision", "KIND", EVERY_COMMAND, context.precision, precision_choices,
           "how the GPU stores float tensors, where half keeps three digits"),
    FLAG("wait", EVERY_COMMAND, wait, "finish the GPU's warm-up before the first run"),
    VALUE("threads", "N", EVERY_COMMAND, context.threads, parse_limit,
          "CPU threads (default: 0, the fast cores that the process may use)"),
    CHOICE("isa", "TIER", EVERY_COMMAND, context.isa, isa_choices, "the CPU's kernels"),
    VALUE("pin", "LAYER=BACKEND", EVERY_COMMAND, pins, parse_pins,
          "hold a layer that 'apunn explain' names to a backend; may be repeated"),
    VALUE("cache-dir", "DIR", EVERY_COMMAND, context.cache_dir, parse_text,
          "for figures and kernels (default: apunn in the XDG cache folder)"),
    VALUE("gpu-timeout", "MS", EVERY_COMMAND, context.gpu_timeout_ms, parse_duration,
          "give the GPU up when it is this much later than predicted"),
    VALUE("max-submission", "MS", EVERY_COMMAND, context.max_submission_ms, parse_duration,
          "the longest that one submission may occupy the GPU"),
    VALUE("memory-budget", "BYTES", EVERY_COMMAND, context.memory_budget, parse_bytes,
          "refuse a run whose tensors need more, such as 64M"),
    VALUE("opencl-library", "FILE", EVERY_COMMAND, context.opencl_library, parse_text,
          "a vendor's library, in place of the system's ICD loader"),
    CHOICE("log", "LEVEL", EVERY_COMMAND, context.log_level, log_choices, "the engine's messages"),
    FLAG("help", EVERY_COMMAND, help, "print this help"),
};

const size_t option_count = COUNT(option_table);
