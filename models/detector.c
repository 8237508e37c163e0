/* The face detector's handle: recognises a model's family, and hands out what the family finds. */
#include "detector.h"

#include "base/numbers.h"
#include "base/thread.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>

/* Room for faces that is taken at once, so that an arrival allocates nothing. */
enum { USUAL_FACES = 64 };

static const apn_family *const families[] = {&apn_yunet, &apn_ultraface, &apn_mtcnn};

static const apunn_detect_options default_options = {
    .size = sizeof(apunn_detect_options), .threshold = -1, .nms = -1};

void apunn_detect_defaults(apunn_detect_options *options, size_t size)
{
    apn_struct_write(options, size, &default_options, sizeof default_options);
}

static apunn_status recognise(apunn_detector *detector, apunn_model *const *models, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        APN_TRY(apn_check_takes_picture(models[i]));
    }

    for (size_t i = 0; i < APN_COUNT(families); i++) {
        if (families[i]->networks == count && families[i]->recognise(models, detector->outputs)) {
            detector->family = families[i];
            detector->declared =
                apn_declared_picture(apunn_model_input(models[0], 0), APUNN_AXES_AUTO);
            return APUNN_OK;
        }
    }
    return apn_fail(APUNN_ERROR_UNSUPPORTED,
                    "not a known face detector: the outputs are not YuNet's or UltraFace's, and "
                    "MTCNN is a folder with pnet.onnx, rnet.onnx and onet.onnx");
}

static apunn_status open_runners(apunn_detector *detector, apunn_context *context,
                                 apunn_model *const *models)
{
    size_t scanners = detector->family->scanners;

    for (size_t i = 0; i < scanners + detector->family->networks - 1; i++) {
        apunn_model *model = models[i < scanners ? 0 : i - scanners + 1];
        APN_TRY(apunn_runner_open(context, model, &detector->runners[i]));
        detector->runner_count++;
    }
    return APUNN_OK;
}

apunn_status apunn_detector_open_models(apunn_context *context, apunn_model *const *models,
                                        size_t count, apunn_detector **detector)
{
    if (detector) {
        *detector = NULL;
    }
    if (!context || !models || !detector) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the context, the models or the detector is NULL");
    }

    apunn_detector *ours = apn_alloc(1, sizeof *ours);
    if (!ours) {
        return APUNN_ERROR_MEMORY;
    }

    apunn_status status = recognise(ours, models, count);
    if (status == APUNN_OK) {
        status = open_runners(ours, context, models);
    }
    if (status != APUNN_OK) {
        apunn_detector_close(ours);
        return status;
    }

    *detector = ours;
    return APUNN_OK;
}

static apunn_status load_models(const char *path, apunn_model **models, size_t *count)
{
    static const char *const stages[APN_MAX_NETWORKS] = {"pnet", "rnet", "onet"};

    struct stat info;
    if (stat(path, &info) != 0 || !S_ISDIR(info.st_mode)) {
        *count = 1;
        return apunn_model_load(path, &models[0]);
    }

    *count = APN_MAX_NETWORKS;
    for (size_t i = 0; i < APN_MAX_NETWORKS; i++) {
        char file[PATH_MAX + sizeof "/pnet.onnx"];
        snprintf(file, sizeof file, "%s/%s.onnx", path, stages[i]);
        APN_TRY(apunn_model_load(file, &models[i]));
    }
    return APUNN_OK;
}

apunn_status apunn_detector_open(apunn_context *context, const char *model,
                                 apunn_detector **detector)
{
    if (detector) {
        *detector = NULL;
    }

    char path[PATH_MAX];
    APN_TRY(apunn_model_find(model, path, sizeof path));

    apunn_model *models[APN_MAX_NETWORKS] = {NULL};
    size_t count = 0;
    apunn_status status = load_models(path, models, &count);

    if (status == APUNN_OK) {
        status = apunn_detector_open_models(context, models, count, detector);
        if (status != APUNN_OK) {
            status = apn_fail_in(status, path);
        }
    }

    for (size_t i = 0; i < count; i++) {
        apunn_model_close(models[i]);
    }
    return status;
}

void apunn_detector_close(apunn_detector *detector)
{
    if (!detector) {
        return;
    }

    for (size_t i = 0; i < detector->runner_count; i++) {
        apunn_runner_close(detector->runners[i]);
    }
    for (size_t i = 0; i < APN_MAX_OUTPUTS; i++) {
        apn_buffer_free(&detector->converted[i]);
    }

    apn_candidates_free(&detector->found);
    apn_buffer_free(&detector->faces);
    apn_free(detector);
}

static apunn_status read_options(const apn_family *family, const apunn_detect_options *theirs,
                                 apunn_detect_options *options)
{
    *options = default_options;
    APN_TRY(apn_struct_read(options, sizeof *options, theirs, "apunn_detect_options"));

    if (!(options->threshold <= 1 && options->nms <= 1)) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the threshold (%g) and nms (%g) must be at most 1",
                        options->threshold, options->nms);
    }
    if (!(options->min_face >= 0 && options->max_face >= 0) || options->max_faces < 0) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "min_face, max_face and max_faces must be 0 or more");
    }
    if (options->max_face > 0 && options->max_face < options->min_face) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "max_face (%g) is less than min_face (%g)",
                        options->max_face, options->min_face);
    }

    options->threshold = options->threshold < 0 ? family->threshold : options->threshold;
    options->nms = options->nms < 0 ? family->nms : options->nms;
    options->max_face = options->max_face > 0 ? options->max_face : INFINITY;
    options->max_faces = options->max_faces > 0 ? options->max_faces : INT_MAX;
    return APUNN_OK;
}

/* The landmarks stay in the list of candidates, which rests until the next frame. */
static apunn_face stored_face(const apn_search *search, apn_candidate *candidate)
{
    const apunn_transform *to_stored = &search->view.to_stored;
    int landmark_count = search->detector->family->landmark_count;

    for (int i = 0; i < landmark_count; i++) {
        candidate->landmarks[i] = apunn_transform_point(to_stored, candidate->landmarks[i]);
    }
    return (apunn_face){apunn_transform_box(to_stored, candidate->box), candidate->score,
                        landmark_count, landmark_count > 0 ? candidate->landmarks : NULL};
}

static apunn_status publish_faces(const apn_search *search)
{
    apunn_detector *detector = search->detector;
    const apunn_detect_options *options = &search->options;
    size_t most = APN_MIN(detector->found.count, (size_t)options->max_faces);

    APN_TRY(apn_buffer_reserve(&detector->faces, APN_MAX(most, USUAL_FACES), sizeof(apunn_face)));
    apunn_face *faces = detector->faces.data;

    for (size_t i = 0; i < detector->found.count && detector->face_count < most; i++) {
        apn_candidate *candidate = &detector->found.items[i];
        float size = apn_face_size(candidate->box);

        if (size >= options->min_face && size <= options->max_face) {
            faces[detector->face_count++] = stored_face(search, candidate);
        }
    }
    return APUNN_OK;
}

static apunn_status detect(apunn_detector *detector, const apunn_frame *frame,
                           const apunn_detect_options *options)
{
    apn_search search = {.detector = detector};
    APN_TRY(read_options(detector->family, options, &search.options));
    APN_TRY(apn_view_open(frame, &search.view));
    APN_TRY(detector->family->find(&search));
    return publish_faces(&search);
}

apunn_status apunn_detect(apunn_detector *detector, const apunn_frame *frame,
                          const apunn_detect_options *options, size_t *count)
{
    if (!detector || !count) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the detector or the count is NULL");
    }

    detector->face_count = 0;
    detector->found.count = 0;
    atomic_store(&detector->cancelled, false);

    uint64_t float_mode = apn_float_mode_enter();
    apunn_status status = detect(detector, frame, options);
    apn_float_mode_restore(float_mode);

    *count = detector->face_count;
    return status;
}

apunn_status apn_detector_run(apunn_detector *detector, apunn_runner *const *runners, size_t count)
{
    APN_TRY(count == 1 ? apunn_runner_run(runners[0]) : apunn_runner_run_all(runners, count));

    /* A cancellation between two runs reaches no runner. */
    if (atomic_load(&detector->cancelled)) {
        return apn_fail(APUNN_ERROR_CANCELLED, "the detection was cancelled");
    }
    return APUNN_OK;
}

void apunn_detector_cancel(apunn_detector *detector)
{
    if (!detector) {
        return;
    }

    atomic_store(&detector->cancelled, true);
    for (size_t i = 0; i < detector->runner_count; i++) {
        apunn_runner_cancel(detector->runners[i]);
    }
}

const char *apunn_detector_family(const apunn_detector *detector)
{
    return detector ? detector->family->name : NULL;
}

const apunn_face *apunn_detector_face(const apunn_detector *detector, size_t index)
{
    if (!detector || index >= detector->face_count) {
        return NULL;
    }
    return (const apunn_face *)detector->faces.data + index;
}

apunn_runner *apunn_detector_runner(apunn_detector *detector, size_t index)
{
    return detector && index < detector->runner_count ? detector->runners[index] : NULL;
}
