/* The face detector: a finder of one of the families of face models, behind the public options. */
#include "detector.h"

#include "base/float_mode.h"
#include "description/description.h"
#include "face.h"
#include "quality.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>

/* Room for faces that is taken at once, so that an arrival allocates nothing. */
enum { USUAL_FACES = 64 };

/* Each is defined by a file in families/. */
#define FAMILIES(X) X(apn_yunet) X(apn_scrfd) X(apn_scrfd_boxes) X(apn_ultraface) X(apn_mtcnn)

#define DECLARE(family) extern const apn_model_family family;
#define ADDRESS(family) &(family),
FAMILIES(DECLARE)
static const apn_model_family *const families[] = {FAMILIES(ADDRESS) NULL};

static const char refusal[] = "not a known face detector: the outputs are not YuNet's, SCRFD's or "
                              "UltraFace's, and MTCNN is a "
                              "folder with pnet.onnx, rnet.onnx and onet.onnx";

struct apunn_detector {
    apn_finder finder;
    apn_candidates best_turn; /* while other turns of the frame are tried */
    apn_buffer faces;         /* their landmarks stay in the candidates */
    size_t face_count;
};

static const apunn_detect_options default_options = {
    .size = sizeof(apunn_detect_options), .threshold = -1, .nms = -1};

void apunn_detect_defaults(apunn_detect_options *options, size_t size)
{
    apn_struct_write(options, size, &default_options, sizeof default_options);
}

const apn_model_family *apn_face_family_of(const apunn_model *model)
{
    size_t outputs[APN_MAX_OUTPUTS];
    apunn_model *read_only = (apunn_model *)model;
    return apn_recognise(&read_only, 1, families, outputs);
}

/* Names the task of a model that is for another. */
static apunn_status check_task(const apunn_model *model)
{
    APN_GUARD_FLOAT_MODE;
    apn_description *description;
    if (!model || apn_face_family_of(model)) {
        return APUNN_OK;
    }

    APN_TRY(apn_describe(model, APUNN_TASK_AUTO, NULL, &description));
    apunn_status status = apn_check_task(&description->shown, APUNN_TASK_DETECT);
    apn_description_close(description);
    return status;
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

    APN_TRY(count == 1 ? check_task(models[0]) : APUNN_OK);

    apunn_detector *ours = apn_alloc(1, sizeof *ours);
    if (!ours) {
        return APUNN_ERROR_MEMORY;
    }

    apunn_status status = apn_finder_open(&ours->finder, context, models, count, families, refusal);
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
    if (detector) {
        apn_finder_close(&detector->finder);
        apn_candidates_free(&detector->best_turn);
        apn_buffer_free(&detector->faces);
        apn_free(detector);
    }
}

apunn_status apn_check_detect_options(const apunn_detect_options *options)
{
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
    return APUNN_OK;
}

apn_finder *apn_detector_finder(apunn_detector *detector)
{
    return &detector->finder;
}

apn_search apn_search_for_faces(apn_finder *finder, const apunn_detect_options *options)
{
    return (apn_search){.finder = finder,
                        .threshold =
                            options->threshold < 0 ? finder->family->threshold : options->threshold,
                        .nms = options->nms < 0 ? finder->family->nms : options->nms,
                        .smallest = options->min_face,
                        .largest = options->max_face > 0 ? options->max_face : INFINITY,
                        .native = options->native != 0};
}

static apunn_status find_faces(apn_finder *finder, const apunn_frame *frame,
                               const apunn_detect_options *options)
{
    apn_search search = apn_search_for_faces(finder, options);
    APN_TRY(apn_picture_open(frame, &search.picture));
    return apn_finder_search(&search);
}

static void judge(const apn_picture *picture, apunn_face *face)
{
    apunn_point landmarks[APN_LANDMARKS];
    apunn_face upright = *face;
    upright.box = apunn_transform_box(&picture->from_stored, face->box);
    upright.landmarks = landmarks;
    for (int i = 0; i < face->landmark_count; i++) {
        landmarks[i] = apunn_transform_point(&picture->from_stored, face->landmarks[i]);
    }

    apn_appearance appearance;
    apn_appearance_of(picture, upright.box, &appearance);
    apn_face_judge(picture, appearance.sharpness, &upright);
    face->pose = upright.pose;
    face->quality = upright.quality;
}

static apunn_status publish_faces(apunn_detector *detector, const apunn_frame *frame,
                                  const apn_candidates *found, int max_faces, size_t *published)
{
    apn_picture picture;
    size_t count = max_faces > 0 ? APN_MIN(found->count, (size_t)max_faces) : found->count;
    APN_TRY(apn_picture_open(frame, &picture));
    APN_TRY(apn_buffer_reserve(&detector->faces, APN_MAX(count, USUAL_FACES), sizeof(apunn_face)));

    apunn_face *faces = detector->faces.data;
    for (size_t i = 0; i < count; i++) {
        APN_TRY(apn_finder_go_on(&detector->finder));

        const apn_candidate *face = apn_candidate_at(found, i);
        faces[i] = (apunn_face){.box = face->box,
                                .score = face->score,
                                .landmark_count = found->point_count,
                                .landmarks = found->point_count > 0 ? face->points : NULL};
        judge(&picture, &faces[i]);
    }
    *published = detector->face_count = count;
    return APUNN_OK;
}

static apunn_status begin(apunn_detector *detector, const apunn_detect_options *theirs,
                          apunn_detect_options *options, size_t *count)
{
    if (!detector || !count) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the detector or the count is NULL");
    }

    *count = detector->face_count = 0;
    atomic_store(&detector->finder.cancelled, false);

    *options = default_options;
    APN_TRY(apn_struct_read(options, sizeof *options, theirs, "apunn_detect_options"));
    return apn_check_detect_options(options);
}

apunn_status apunn_detect(apunn_detector *detector, const apunn_frame *frame,
                          const apunn_detect_options *options, size_t *count)
{
    APN_GUARD_FLOAT_MODE;
    apunn_detect_options ours;
    APN_TRY(begin(detector, options, &ours, count));
    APN_TRY(find_faces(&detector->finder, frame, &ours));
    return publish_faces(detector, frame, &detector->finder.found, ours.max_faces, count);
}

/* The sum of the faces' odds, so that one sure face outweighs several doubtful ones. */
static double merit_of(const apn_candidates *faces)
{
    double merit = 0;
    for (size_t i = 0; i < faces->count; i++) {
        double score = APN_MIN(apn_candidate_at(faces, i)->score, 1);
        merit += score / (1.0001 - score);
    }
    return merit;
}

apunn_status apunn_detect_any_rotation(apunn_detector *detector, const apunn_frame *frame,
                                       const apunn_detect_options *options, int *rotation,
                                       size_t *count)
{
    APN_GUARD_FLOAT_MODE;
    apunn_detect_options ours;
    apn_picture picture;
    APN_TRY(begin(detector, options, &ours, count));
    APN_TRY(apn_picture_open(frame, &picture));
    if (!rotation) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the rotation is NULL");
    }

    apunn_frame turned = picture.frame;
    double best = -1;

    for (int turn = 0; turn < 360; turn += 90) {
        turned.rotation = (picture.frame.rotation + turn) % 360;
        APN_TRY(find_faces(&detector->finder, &turned, &ours));

        double merit = merit_of(&detector->finder.found);
        if (merit > best) {
            best = merit;
            *rotation = turned.rotation;
            APN_TRY(apn_candidates_copy(&detector->best_turn, &detector->finder.found));
        }
    }

    turned.rotation = *rotation;
    return publish_faces(detector, &turned, &detector->best_turn, ours.max_faces, count);
}

void apunn_detector_cancel(apunn_detector *detector)
{
    if (detector) {
        apn_finder_cancel(&detector->finder);
    }
}

const char *apunn_detector_family(const apunn_detector *detector)
{
    return detector ? detector->finder.family->name : NULL;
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
    return detector && index < detector->finder.runner_count ? detector->finder.runners[index]
                                                             : NULL;
}
