/* Calls every public function twice: in the default floating-point mode, and then with every trap
 * unmasked and rounding towards minus infinity. No call may trap, change the mode, leave a flag set
 * or give another result.
 *
 *   float_mode DETECTOR MODEL OBJECTS
 *
 * MODEL gives one vector for a picture of 32 by 32, and OBJECTS gives objects with masks.
 * Since even an inexact result traps, this file
 * does no floating-point arithmetic of its own. */
#include "program.h"

#include <fenv.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#if defined(__SSE__)
#include <xmmintrin.h>
#endif

enum { SIDE = 32, WIDTH = 96, HEIGHT = 64, MOST_FIGURES = 256 };

static const char *volatile current_call;
static int rounding, traps;
static unsigned sse_mode;

/* The results of the first round, for the second to compare. */
static struct {
    char bytes[1 << 18];
    size_t used;
    int is_complete;
} results;

static void report_trap(int signal)
{
    (void)signal;
    size_t length = 0;
    while (current_call[length]) {
        length++;
    }
    _exit(write(STDERR_FILENO, current_call, length) < 0 ? 2 : 3);
}

static unsigned read_sse_mode(void)
{
#if defined(__SSE__)
    return _mm_getcsr();
#else
    return 0;
#endif
}

static int read_traps(void)
{
#if defined(__GLIBC__)
    return fegetexcept();
#else
    return 0;
#endif
}

/* Many Arm cores cannot trap, and there only the flags show an exception. */
static void set_mode(int is_hostile)
{
    feclearexcept(FE_ALL_EXCEPT);
    if (is_hostile) {
        fesetround(FE_DOWNWARD);
#if defined(__GLIBC__)
        feenableexcept(FE_ALL_EXCEPT);
#endif
    }

    rounding = fegetround();
    traps = read_traps();
    sse_mode = read_sse_mode();
}

static void check_mode(void)
{
    require(fegetround() == rounding && read_traps() == traps && read_sse_mode() == sse_mode,
            current_call);
    require(!results.is_complete || !fetestexcept(FE_ALL_EXCEPT), current_call);
}

static void same(const void *bytes, size_t size)
{
    require(results.used + size <= sizeof results.bytes, "there are too many results");
    if (!results.is_complete) {
        memcpy(results.bytes + results.used, bytes, size);
    }
    require(memcmp(results.bytes + results.used, bytes, size) == 0, current_call);
    results.used += size;
}

#define CALL(...) (current_call = #__VA_ARGS__, (void)(__VA_ARGS__), check_mode())
#define SUCCEED(...) CALL(check(__VA_ARGS__))
#define SAME(type, ...) CALL(same((type[]){__VA_ARGS__}, sizeof(type)))

static void use_geometry(const apunn_frame *frame)
{
    static const apunn_transform skew = {{0.1, 0.7, 1e-310, -0.3, 0.9, 5}};
    static const apunn_box boxes[] = {{0.1F, 0, 3, 7}, {1, 1, 3, 7}, {0, 0, 1e-30F, 1e-30F}};
    static const float values[] = {0.3F, 1e-30F, 0.7F, 1e-44F};
    apunn_transform inverse;
    size_t kept[3];

    SAME(apunn_transform, apunn_frame_upright(frame));
    SAME(apunn_point, apunn_transform_point(&skew, (apunn_point){0.3F, 1e-44F}));
    SAME(apunn_box, apunn_transform_box(&skew, boxes[0]));
    SUCCEED(apunn_transform_invert(&skew, &inverse));
    same(&inverse, sizeof inverse);

    SAME(float, apunn_box_overlap(boxes[0], boxes[1]));
    SAME(size_t, apunn_nms(boxes, values, 3, 0.3F, kept));
    SAME(float, apunn_cosine_similarity(values, values + 1, 3));
}

static void use_context(apunn_context *context)
{
    static apunn_figure figures[MOST_FIGURES];
    apunn_state state = {.size = sizeof state};
    apunn_device device = {.size = sizeof device};
    size_t count = 0;

    SUCCEED(apunn_context_wait(context));
    SUCCEED(apunn_context_probe(context));
    SUCCEED(apunn_context_state(context, &state));
    CALL(apunn_context_device_count(context));
    CALL(apunn_context_device(context, 0, &device));
    CALL(count = apunn_context_figures(context, -1, figures, MOST_FIGURES));
    SUCCEED(apunn_context_assume(context, figures, count));
}

static void use_runner(apunn_context *context, apunn_model *model, const apunn_frame *frame)
{
    static const int64_t shape[] = {1, 3, SIDE, SIDE};
    static const float input[3 * SIDE * SIDE] = {0.1F, 1e-44F, 1e38F};
    static const apunn_figure figure = {"gpu.pointwise.gflops", 0.3};
    static uint8_t pixels[3 * SIDE * SIDE];
    apunn_counters counters = {.size = sizeof counters};
    apunn_transform to_frame;
    apunn_runner *runner = NULL;
    const apunn_layer *layer = NULL;
    apunn_feed feed;
    void *memory;

    CALL(apunn_feed_defaults(&feed, sizeof feed));
    feed.width = feed.height = SIDE;
    feed.fit = APUNN_FIT_LETTERBOX;
    SUCCEED(apunn_frame_render(frame, &feed, pixels, 0, &to_frame));
    same(pixels, sizeof pixels);
    same(&to_frame, sizeof to_frame);

    SUCCEED(apunn_runner_open(context, model, &runner));
    SUCCEED(apunn_runner_input_memory(runner, 0, shape, 4, &memory));
    SUCCEED(apunn_runner_simulate(runner, &figure, 1));
    SUCCEED(apunn_runner_set_input(runner, 0, shape, 4, input));
    SUCCEED(apunn_runner_run_all(&runner, 1));
    CALL(apunn_runner_profile(runner, 1));
    SUCCEED(apunn_runner_set_frame(runner, 0, 0, frame, &feed, &to_frame));
    SUCCEED(apunn_runner_run(runner));
    CALL(same(apunn_runner_output(runner, 0)->data, sizeof(float)));

    CALL(apunn_runner_layer_count(runner));
    CALL(layer = apunn_runner_layer(runner, 0));
    SUCCEED(apunn_runner_pin(runner, layer->name, APUNN_BACKEND_CPU));
    CALL(apunn_runner_span(runner, 0));
    SUCCEED(apunn_runner_counters(runner, &counters));
    CALL(apunn_runner_cancel(runner));
    CALL(apunn_runner_close(runner));
}

static void use_detector(apunn_context *context, const char *name, const apunn_frame *frame)
{
    char path[4096];
    apunn_detector *detector = NULL;
    apunn_model *model = NULL;
    apunn_detect_options options;
    size_t count;
    int rotation;

    SUCCEED(apunn_model_find(name, path, sizeof path));
    SUCCEED(apunn_model_load(path, &model));
    SUCCEED(apunn_detector_open_models(context, &model, 1, &detector));
    CALL(apunn_model_close(model));
    CALL(apunn_detector_close(detector));

    SUCCEED(apunn_detector_open(context, name, &detector));
    CALL(apunn_detect_defaults(&options, sizeof options));
    options.threshold = 0.01F;
    SUCCEED(apunn_detect(detector, frame, &options, &count));
    SAME(apunn_box, apunn_detector_face(detector, 0)->box);
    SUCCEED(apunn_detect_any_rotation(detector, frame, &options, &rotation, &count));
    SAME(float, apunn_detector_face(detector, 0)->score);

    CALL(apunn_detector_family(detector));
    CALL(apunn_detector_runner(detector, 0));
    CALL(apunn_detector_cancel(detector));
    CALL(apunn_detector_close(detector));
}

static void use_classifier(apunn_context *context, apunn_model *model, const apunn_frame *frame)
{
    apunn_classifier *classifier = NULL;
    apunn_classify_options options;
    size_t count;

    SUCCEED(apunn_classifier_open(context, model, &classifier));
    CALL(apunn_classify_defaults(&options, sizeof options));
    CALL(apunn_classifier_defaults(classifier, &options, sizeof options));
    SUCCEED(apunn_classify(classifier, frame, &options, &count));
    SAME(apunn_class, *apunn_classifier_class(classifier, 0));
    SUCCEED(apunn_classify_box(classifier, frame, (apunn_box){3, 4, 21, 27}, 0.3F, NULL, &count));
    SAME(apunn_class, *apunn_classifier_class(classifier, 0));

    /* Scores this far apart make the softmax underflow. */
    options.scale[0] = 1000;
    SUCCEED(apunn_classify(classifier, frame, &options, &count));
    CALL(apunn_classifier_runner(classifier));
    CALL(apunn_classifier_close(classifier));
}

static void use_embedder(apunn_context *context, apunn_model *model, const apunn_frame *frame)
{
    static const apunn_point landmarks[5] = {{20, 20}, {40, 22}, {30, 30}, {22, 40}, {38, 41}};
    static uint8_t pixels[3 * SIDE * SIDE];
    apunn_embedder *embedder = NULL;
    apunn_embed_options options;
    const float *vector = NULL;
    size_t length = 0;

    SUCCEED(apunn_face_align(frame, landmarks, SIDE, pixels, 0));
    same(pixels, sizeof pixels);

    SUCCEED(apunn_embedder_open(context, model, &embedder));
    CALL(apunn_embed_defaults(&options, sizeof options));
    CALL(apunn_embedder_defaults(embedder, &options, sizeof options));
    SUCCEED(apunn_embedder_check(embedder, &options));
    SUCCEED(apunn_embed(embedder, frame, landmarks, &options, &vector, &length));
    same(vector, length * sizeof *vector);
    SUCCEED(apunn_embed_whole(embedder, frame, NULL, &vector, &length));
    same(vector, length * sizeof *vector);
    options.height = SIDE - 1;
    SUCCEED(apunn_face_align_as(frame, landmarks, &options, pixels, 0));
    same(pixels, sizeof pixels);
    CALL(apunn_embedder_runner(embedder));
    CALL(apunn_embedder_close(embedder));
}

static void use_description(const apunn_model *model, const apunn_frame *frame)
{
    apunn_overrides overrides;
    apunn_description *description = NULL;
    apunn_feed feed = {.size = sizeof feed};

    CALL(apunn_overrides_defaults(&overrides, sizeof overrides));
    SUCCEED(apunn_model_describe(model, APUNN_TASK_AUTO, &overrides, &description));
    CALL(apunn_task_name(description->task), apunn_origin_name(description->task_origin));
    SUCCEED(apunn_description_feed(description, frame, &feed));
    SAME(apunn_box, feed.crop);
    CALL(apunn_description_close(description));
}

static void same_mask(const apunn_mask *mask)
{
    same(mask->pixels, (size_t)mask->width * (size_t)mask->height);
}

static void use_object_detector(apunn_context *context, const char *name, apunn_model *other,
                                const apunn_frame *frame)
{
    apunn_object_detector *detector = NULL;
    apunn_object_options options;
    const apunn_mask *mask = NULL;
    size_t count;

    CALL(apunn_object_detector_open_model(context, other, NULL, &detector));
    SUCCEED(apunn_object_detector_open(context, name, NULL, &detector));
    CALL(apunn_object_defaults(&options, sizeof options));
    SUCCEED(apunn_detect_objects(detector, frame, &options, &count));
    SAME(apunn_box, apunn_object_detector_object(detector, 0)->box);
    SUCCEED(apunn_object_detector_mask(detector, 0, &mask));
    same_mask(mask);
    CALL(apunn_object_detector_description(detector), apunn_object_detector_runner(detector));
    CALL(apunn_object_detector_close(detector));
}

static void use_segmenter(apunn_context *context, const char *name, apunn_model *other,
                          const apunn_frame *frame)
{
    apunn_segmenter *segmenter = NULL;
    apunn_segment_options options;
    size_t count;

    CALL(apunn_segmenter_open_model(context, other, NULL, &segmenter));
    SUCCEED(apunn_segmenter_open(context, name, NULL, &segmenter));
    CALL(apunn_segment_defaults(&options, sizeof options));
    SUCCEED(apunn_segment(segmenter, frame, &options, &count));
    CALL(same_mask(apunn_segmenter_mask(segmenter)));
    SAME(float, apunn_segmenter_class(segmenter, 0)->share);
    CALL(apunn_segmenter_description(segmenter), apunn_segmenter_runner(segmenter));
    CALL(apunn_segmenter_close(segmenter));
}

static void use_tracker(apunn_context *context, const char *name, apunn_model *model,
                        const apunn_frame *frame)
{
    static const float vectors[] = {0.1F, 0.7F, 0.3F, 0.2F};
    static const int people[] = {0, 1};
    apunn_tracker *tracker = NULL;
    apunn_embedder *embedder = NULL;
    apunn_track_options options;
    apunn_gallery gallery;
    size_t count;
    int person;
    float similarity;

    CALL(apunn_tracker_open_models(context, &model, 1, &tracker));
    SUCCEED(apunn_tracker_open(context, name, &tracker));
    SUCCEED(apunn_embedder_open(context, model, &embedder));
    CALL(apunn_track_defaults(&options, sizeof options));
    CALL(apunn_gallery_defaults(&gallery, sizeof gallery));
    options.threshold = 0.01F;
    gallery.min_quality = 0;

    for (int i = 0; i < 4; i++) {
        SUCCEED(apunn_track(tracker, frame, i, &options, &count));
        SUCCEED(apunn_tracker_identify(tracker, frame, embedder, NULL, &gallery));
    }
    SAME(apunn_box, apunn_tracker_face(tracker, 0)->face->box);
    CALL(apunn_tracker_left(tracker, 0), apunn_tracker_detector(tracker));
    CALL(apunn_tracker_reset(tracker));
    CALL(apunn_tracker_close(tracker));
    CALL(apunn_embedder_close(embedder));

    gallery.vectors = vectors;
    gallery.people = people;
    gallery.count = gallery.length = 2;
    SUCCEED(apunn_gallery_match(&gallery, vectors + 1, 2, 1, &person, &similarity));
    same(&similarity, sizeof similarity);
}

static apunn_model *load_model(const char *path)
{
    static char bytes[1 << 16];
    FILE *file = fopen(path, "rb");
    require(file != NULL, "cannot open the model");
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);

    apunn_model *model = NULL;
    apunn_model_options options;
    CALL(apunn_model_defaults(&options, sizeof options));
    options.bytes = bytes;
    options.byte_count = size;
    SUCCEED(apunn_model_load_with(NULL, &options, &model));
    CALL(apunn_model_optional_input_count(model), apunn_model_optional_input(model, 0));
    CALL(apunn_model_close(model));

    SUCCEED(apunn_model_load_memory(bytes, size, NULL, &model));
    CALL(apunn_model_input_count(model), apunn_model_input(model, 0));
    CALL(apunn_model_output_count(model), apunn_model_output(model, 0));
    CALL(apunn_model_format(model), apunn_model_metadata(model, 0), apunn_model_operator(model, 0));
    SAME(apunn_normalization, *apunn_model_normalization(model, 0));
    SAME(apunn_scores, apunn_model_scores(model, 0));
    return model;
}

static void use_everything(const char *detector, const char *path, const char *objects)
{
    static uint8_t pixels[WIDTH * HEIGHT * 3 / 2];
    for (size_t i = 0; i < sizeof pixels; i++) {
        pixels[i] = (uint8_t)(i * i / 7);
    }

    CALL(apunn_version(), apunn_status_text(APUNN_OK), apunn_last_error());
    CALL(apunn_type_size(APUNN_TYPE_FLOAT32), apunn_type_name(APUNN_TYPE_FLOAT32));
    CALL(apunn_frame_bytes(APUNN_FORMAT_NV12, WIDTH, HEIGHT));

    apunn_frame frame;
    CALL(apunn_frame_init(&frame, sizeof frame, APUNN_FORMAT_NV12, WIDTH, HEIGHT, pixels, 0));
    frame.rotation = 90;
    frame.mirror = 1;
    frame.pixel_aspect = 1.1;
    SUCCEED(apunn_frame_check(&frame));
    use_geometry(&frame);

    apunn_context_options options;
    apunn_context *context = NULL;
    CALL(apunn_context_defaults(&options, sizeof options));
    options.backend = APUNN_BACKEND_CPU;
    options.threads = 2;
    SUCCEED(apunn_context_open(&options, &context));

    /* The probe comes last, since what it measures may change the order of a sum. */
    apunn_model *model = load_model(path);
    use_runner(context, model, &frame);
    use_detector(context, detector, &frame);
    use_classifier(context, model, &frame);
    use_embedder(context, model, &frame);
    use_description(model, &frame);
    use_object_detector(context, objects, model, &frame);
    use_segmenter(context, objects, model, &frame);
    use_tracker(context, detector, model, &frame);
    use_context(context);
    CALL(apunn_model_close(model));
    CALL(apunn_context_close(context));
}

int main(int argc, char **argv)
{
    require(argc == 4, "usage: float_mode DETECTOR MODEL OBJECTS");
    signal(SIGFPE, report_trap);

    for (int is_hostile = 0; is_hostile <= 1; is_hostile++) {
        set_mode(is_hostile);
        use_everything(argv[1], argv[2], argv[3]);
        results.is_complete = 1;
        results.used = 0;
    }
    return 0;
}
