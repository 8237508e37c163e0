/* Faces, objects, masks, classes and embeddings from frames, on top of apunn.h, whose conventions
 * hold here. Each handle is used by one thread at a time, and keeps its context alive.
 */
#ifndef APUNN_VISION_H
#define APUNN_VISION_H

#include "apunn.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Writes the path of a model into `path`. `name` is an existing file or folder, or the name of a
 * downloaded model, which is looked for in $APUNN_MODELS, in the user's data folder and under the
 * installation prefix. NULL means "yunet", or "mtcnn" if only that is there. */
APUNN_API apunn_status apunn_model_find(const char *name, char *path, size_t capacity);

/* ---- What a model is ------------------------------------------------------------------------- */

typedef enum apunn_task {
    APUNN_TASK_AUTO = 0,   /* asked for: what the model shows; in a description: none is known */
    APUNN_TASK_DETECT = 1, /* faces */
    APUNN_TASK_CLASSIFY = 2,
    APUNN_TASK_EMBED = 3, /* faces */
    APUNN_TASK_EMBED_WHOLE = 4,
    APUNN_TASK_OBJECTS = 5,
    APUNN_TASK_SEGMENT = 6
} apunn_task;

/* Where a setting comes from. */
typedef enum apunn_origin {
    APUNN_ORIGIN_DEFAULT = 0, /* nothing says: it may be wrong */
    APUNN_ORIGIN_FAMILY = 1,
    APUNN_ORIGIN_GRAPH = 2,   /* its shapes, types or operators */
    APUNN_ORIGIN_CARRIED = 3, /* in the file's metadata */
    APUNN_ORIGIN_GIVEN = 4    /* as an override */
} apunn_origin;

/* What to use in place of what a model carries or implies. Nothing here is needed after the call.
 */
typedef struct apunn_overrides {
    size_t size;
    int width, height;         /* of the input; 0: none */
    int order;                 /* an apunn_order; default -1: none */
    const float *mean, *scale; /* three each, as in apunn_description; NULL: none */
    const char *const *labels; /* one for each class */
    size_t label_count;        /* 0: none */
} apunn_overrides;

APUNN_API void apunn_overrides_defaults(apunn_overrides *overrides, size_t size);

/* What a model is for, and how it is to be fed. */
typedef struct apunn_description {
    apunn_task task;
    const char *family;        /* such as "yolo"; NULL for none */
    size_t class_count;        /* 0 where the model does not show it */
    const char *const *labels; /* by a class's index */
    size_t label_count;
    int keypoint_count; /* of each object */
    int has_masks;      /* for each object */

    size_t input;      /* the one that takes the picture */
    int width, height; /* 0: they follow the picture's */
    apunn_fit fit;
    int is_top_left;     /* a letterbox has the picture in that corner */
    float fill;          /* around a letterbox */
    float crop_fraction; /* of a centre crop */
    apunn_order order;
    float mean[3], scale[3]; /* as in apunn_feed, but before any quantisation of the input */

    apunn_origin task_origin, labels_origin, size_origin, normalization_origin;
    const char *defaults_taken; /* one line for the user that names them; NULL if there are none */
} apunn_description;

/* Describes a model as `task` would use it, and refuses one that is clearly for another. It does
 * not run the model. `overrides` may be NULL. The description outlasts the model. */
APUNN_API apunn_status apunn_model_describe(const apunn_model *model, apunn_task task,
                                            const apunn_overrides *overrides,
                                            apunn_description **description);
APUNN_API void apunn_description_close(apunn_description *description);

/* Fills in the feed that shows this frame to the model. Set its `size` first. */
APUNN_API apunn_status apunn_description_feed(const apunn_description *description,
                                              const apunn_frame *frame, apunn_feed *feed);

/* Static: a task's command, such as "objects", or "unknown"; and a word such as "carried". */
APUNN_API const char *apunn_task_name(apunn_task task);
APUNN_API const char *apunn_origin_name(apunn_origin origin);

/* ---- Boxes ----------------------------------------------------------------------------------- */

/* Intersection over union. */
APUNN_API float apunn_box_overlap(apunn_box a, apunn_box b);

/* Non-maximum suppression. Writes to `kept`, which has room for `count`, the indices of the boxes
 * that overlap no better kept box by more than `overlap`, best first. Returns their number. A
 * box that is not finite, or whose score is not a number, is left out. It allocates only where
 * more than 256 boxes are kept, and cannot fail. */
APUNN_API size_t apunn_nms(const apunn_box *boxes, const float *scores, size_t count, float overlap,
                           size_t *kept);

/* ---- Face detection -------------------------------------------------------------------------- */

typedef struct apunn_detector apunn_detector;

/* Right and left are the person's own: the right eye is on the left of the upright picture. */
typedef enum apunn_landmark {
    APUNN_RIGHT_EYE = 0,
    APUNN_LEFT_EYE = 1,
    APUNN_NOSE = 2,
    APUNN_MOUTH_RIGHT = 3,
    APUNN_MOUTH_LEFT = 4
} apunn_landmark;

/* In degrees, as the upright picture shows the head: turned to the picture's right, raised, and
 * tilted clockwise. A rough estimate from the landmarks. This struct will not grow. */
typedef struct apunn_pose {
    float yaw, pitch, roll;
} apunn_pose;

/* In the frame's stored pixels; apunn_frame_upright maps them upright. The box may overhang. */
typedef struct apunn_face {
    apunn_box box;
    float score;
    int landmark_count; /* 5, or 0 for a model without landmarks */
    const apunn_point *landmarks;
    apunn_pose pose; /* all 0 without landmarks */
    float quality;   /* of the view, from 0 to 1: by its size, score, pose and sharpness */
} apunn_face;

/* A face's size is the longer side of its box, once the frame is stretched to square pixels. */
typedef struct apunn_detect_options {
    size_t size;
    float threshold; /* least score; negative: the model's default */
    float nms;       /* most overlap between two faces; negative: the model's default */
    float min_face;  /* pixels; 0: the model's default, 10 to 20 */
    float max_face;  /* pixels; 0: frame-filling */
    int max_faces;   /* 0: all */
    int native;      /* one pass at the frame's own size; MTCNN always uses its pyramid */
} apunn_detect_options;

APUNN_API void apunn_detect_defaults(apunn_detect_options *options, size_t size);

/* `model` is as for apunn_model_find. YuNet, SCRFD and UltraFace are recognised from their
 * outputs, and MTCNN is a folder with pnet.onnx, rnet.onnx and onet.onnx. */
APUNN_API apunn_status apunn_detector_open(apunn_context *context, const char *model,
                                           apunn_detector **detector);

/* The same from loaded models: one, or MTCNN's three in that order. */
APUNN_API apunn_status apunn_detector_open_models(apunn_context *context,
                                                  apunn_model *const *models, size_t count,
                                                  apunn_detector **detector);
APUNN_API void apunn_detector_close(apunn_detector *detector);

/* "yunet", "scrfd", "mtcnn" or "ultraface"; static. */
APUNN_API const char *apunn_detector_family(const apunn_detector *detector);

/* Finds the faces in a frame. `options` may be NULL, and may differ from frame to frame. After a
 * failure there are none. */
APUNN_API apunn_status apunn_detect(apunn_detector *detector, const apunn_frame *frame,
                                    const apunn_detect_options *options, size_t *count);

/* The same for a frame that may lie on its side or upside down, at four times the cost. Keeps the
 * faces of the quarter turn that has the best, and gives that turn as the value for the frame's
 * `rotation`. Where no turn has a face, that is the frame's own. */
APUNN_API apunn_status apunn_detect_any_rotation(apunn_detector *detector, const apunn_frame *frame,
                                                 const apunn_detect_options *options, int *rotation,
                                                 size_t *count);

/* A face of the latest frame, best first, valid until the next; NULL past the last. */
APUNN_API const apunn_face *apunn_detector_face(const apunn_detector *detector, size_t index);

/* From any thread: makes the detection in progress, if any, return APUNN_ERROR_CANCELLED soon. */
APUNN_API void apunn_detector_cancel(apunn_detector *detector);

/* The detector's own runners, for their plans, pins and counters; NULL past the last. */
APUNN_API apunn_runner *apunn_detector_runner(apunn_detector *detector, size_t index);

/* ---- Objects --------------------------------------------------------------------------------- */

typedef struct apunn_object_detector apunn_object_detector;

/* This struct will not grow. */
typedef struct apunn_keypoint {
    float x, y, score;
} apunn_keypoint;

/* In the frame's stored pixels, and inside its region. */
typedef struct apunn_object {
    apunn_box box;
    float score;
    int index;         /* of its class, as the model counts */
    const char *label; /* NULL if the class has none; it lasts as long as the detector */
    int keypoint_count;
    const apunn_keypoint *keypoints;
} apunn_object;

/* One byte for each stored pixel in a part of the frame, in rows without padding. */
typedef struct apunn_mask {
    int x, y, width, height;
    const uint8_t *pixels;
    int is_probability; /* a byte is one, from 0 to 255, and not a class's index */
} apunn_mask;

typedef struct apunn_object_options {
    size_t size;
    float threshold; /* least score; negative: 0.25 */
    float nms;       /* most overlap between two objects of a class; negative: the family's */
    int max_objects; /* default 300; 0: all */
} apunn_object_options;

APUNN_API void apunn_object_defaults(apunn_object_options *options, size_t size);

/* `model` is as for apunn_model_find. `overrides` may be NULL. */
APUNN_API apunn_status apunn_object_detector_open(apunn_context *context, const char *model,
                                                  const apunn_overrides *overrides,
                                                  apunn_object_detector **detector);
APUNN_API apunn_status apunn_object_detector_open_model(apunn_context *context, apunn_model *model,
                                                        const apunn_overrides *overrides,
                                                        apunn_object_detector **detector);
APUNN_API void apunn_object_detector_close(apunn_object_detector *detector);

/* Finds the objects in a frame. `options` may be NULL. After a failure there are none. */
APUNN_API apunn_status apunn_detect_objects(apunn_object_detector *detector,
                                            const apunn_frame *frame,
                                            const apunn_object_options *options, size_t *count);

/* An object of the latest frame, best first, valid until the next; NULL past the last. */
APUNN_API const apunn_object *apunn_object_detector_object(const apunn_object_detector *detector,
                                                           size_t index);

/* Works out that object's mask, if the description has masks. It covers the box, which may be
 * empty, with 0 and 255, and lasts until the next mask or frame. */
APUNN_API apunn_status apunn_object_detector_mask(apunn_object_detector *detector, size_t index,
                                                  const apunn_mask **mask);

/* Both are the detector's own: do not close them. */
APUNN_API const apunn_description *
apunn_object_detector_description(const apunn_object_detector *detector);
APUNN_API apunn_runner *apunn_object_detector_runner(apunn_object_detector *detector);

/* ---- Segmentation ---------------------------------------------------------------------------- */

/* A model that gives one probability has the classes 0 and 1. One that gives objects with masks has
 * 0 for the background, and each of its own classes one higher. */
typedef struct apunn_segmenter apunn_segmenter;

typedef struct apunn_segment_class {
    int index;
    float share;       /* of the picture */
    const char *label; /* NULL if the class has none; it lasts as long as the segmenter */
} apunn_segment_class;

typedef struct apunn_segment_options {
    size_t size;
    float threshold;     /* least probability of class 1, or score of an object; negative: usual */
    apunn_scores scores; /* what a model with one channel gives */
} apunn_segment_options;

APUNN_API void apunn_segment_defaults(apunn_segment_options *options, size_t size);

/* As for an object detector. */
APUNN_API apunn_status apunn_segmenter_open(apunn_context *context, const char *model,
                                            const apunn_overrides *overrides,
                                            apunn_segmenter **segmenter);
APUNN_API apunn_status apunn_segmenter_open_model(apunn_context *context, apunn_model *model,
                                                  const apunn_overrides *overrides,
                                                  apunn_segmenter **segmenter);
APUNN_API void apunn_segmenter_close(apunn_segmenter *segmenter);

/* Gives each pixel of the frame's region a class, of at most 256, and counts the classes that it
 * finds. `options` may be NULL. After a failure there are no classes and no mask. */
APUNN_API apunn_status apunn_segment(apunn_segmenter *segmenter, const apunn_frame *frame,
                                     const apunn_segment_options *options, size_t *count);

/* Of the latest frame, valid until the next. Classes come largest first; NULL past the last. */
APUNN_API const apunn_mask *apunn_segmenter_mask(const apunn_segmenter *segmenter);
APUNN_API const apunn_segment_class *apunn_segmenter_class(const apunn_segmenter *segmenter,
                                                           size_t index);
APUNN_API const apunn_description *apunn_segmenter_description(const apunn_segmenter *segmenter);
APUNN_API apunn_runner *apunn_segmenter_runner(apunn_segmenter *segmenter);

/* ---- Classification -------------------------------------------------------------------------- */

typedef struct apunn_classifier apunn_classifier;

typedef struct apunn_class {
    int index;
    float score;       /* a probability */
    const char *label; /* as the model carries it, or NULL; it lasts as long as the classifier */
} apunn_class;

typedef struct apunn_classify_options {
    size_t size;
    int top;             /* classes to return; default 5 */
    int width, height;   /* of the input; 0: as the model declares, or else 224 */
    float crop_fraction; /* of the shorter side that the centre crop keeps; default 0.875 */
    apunn_order order;
    apunn_axes axes;

    /* As in apunn_feed. The defaults are ImageNet's, and stand for apunn_classifier_defaults' while
     * these and `order` are unchanged. A TFLite model's input is quantised after them; any other
     * uint8 input gets the pixels as they are. */
    float mean[3];
    float scale[3];
    apunn_scores scores; /* what the model gives */
    int as_given;        /* ImageNet's mean and scale, and the default crop, stand for no others */
} apunn_classify_options;

APUNN_API void apunn_classify_defaults(apunn_classify_options *options, size_t size);
APUNN_API apunn_status apunn_classifier_open(apunn_context *context, apunn_model *model,
                                             apunn_classifier **classifier);
APUNN_API void apunn_classifier_close(apunn_classifier *classifier);

/* The defaults as they apply to this model, with its size, its scores, and the preprocessing that
 * it carries or its graph shows. Start from these to change only some. */
APUNN_API void apunn_classifier_defaults(const apunn_classifier *classifier,
                                         apunn_classify_options *options, size_t size);
APUNN_API apunn_status apunn_classify(apunn_classifier *classifier, const apunn_frame *frame,
                                      const apunn_classify_options *options, size_t *count);

/* The same for a part of the frame, such as a face's box. The model sees the box with `margin`
 * times its size added on each side, widened to the input's proportions; crop_fraction is unused.
 */
APUNN_API apunn_status apunn_classify_box(apunn_classifier *classifier, const apunn_frame *frame,
                                          apunn_box box, float margin,
                                          const apunn_classify_options *options, size_t *count);

/* A class of the latest frame, best first, valid until the next; NULL past the last. */
APUNN_API const apunn_class *apunn_classifier_class(const apunn_classifier *classifier,
                                                    size_t index);
APUNN_API apunn_runner *apunn_classifier_runner(apunn_classifier *classifier);

/* ---- Face embedding -------------------------------------------------------------------------- */

typedef struct apunn_embedder apunn_embedder;

/* Where a model was trained to find a face's landmarks. Each template is scaled to the crop's
 * height and centred across it. */
typedef enum apunn_alignment {
    APUNN_ALIGNMENT_AUTO = 0,    /* dlib's for a crop of 150 by 150, and otherwise ArcFace's */
    APUNN_ALIGNMENT_ARCFACE = 1, /* also SFace's, and at 96 by 112 SphereFace's and CosFace's */
    APUNN_ALIGNMENT_DLIB = 2
} apunn_alignment;

typedef struct apunn_embed_options {
    size_t size;
    int side;      /* the aligned crop's width; 0: as the model declares, or else 112 */
    int automatic; /* default 1: order, mean and scale are apunn_embedder_defaults', not these */
    apunn_order order;
    float mean[3];
    float scale[3];
    const apunn_point *points; /* a template of your own: five, in the crop's pixels; or NULL */
    apunn_alignment alignment; /* the template where `points` is NULL */
    int height;                /* of the crop; 0: `side` if that is given, or else the model's */
} apunn_embed_options;

APUNN_API void apunn_embed_defaults(apunn_embed_options *options, size_t size);
APUNN_API apunn_status apunn_embedder_open(apunn_context *context, apunn_model *model,
                                           apunn_embedder **embedder);
APUNN_API void apunn_embedder_close(apunn_embedder *embedder);

/* The side, order, mean and scale that are chosen for this model, with `automatic` 0. A graph that
 * normalises its input gets the range that it expects, and any other (pixel - 127.5) / 128. */
APUNN_API void apunn_embedder_defaults(const apunn_embedder *embedder, apunn_embed_options *options,
                                       size_t size);

/* Refuses options under which the model gives different faces one vector. It runs the model three
 * to nine times, unless these options were the last to pass. */
APUNN_API apunn_status apunn_embedder_check(apunn_embedder *embedder,
                                            const apunn_embed_options *options);

/* Aligns a face by its five landmarks and gives its unit vector, valid until the next call. It
 * does apunn_embedder_check first. */
APUNN_API apunn_status apunn_embed(apunn_embedder *embedder, const apunn_frame *frame,
                                   const apunn_point landmarks[5],
                                   const apunn_embed_options *options, const float **embedding,
                                   size_t *length);

/* The unit vector of the whole picture, stretched over the input. Automatic options are those of
 * APUNN_TASK_EMBED_WHOLE, the template is unused, and there is no check. */
APUNN_API apunn_status apunn_embed_whole(apunn_embedder *embedder, const apunn_frame *frame,
                                         const apunn_embed_options *options,
                                         const float **embedding, size_t *length);
APUNN_API apunn_runner *apunn_embedder_runner(apunn_embedder *embedder);

/* Writes the aligned face as `side` rows of `side` RGB pixels. `stride` may be 0 for no padding. */
APUNN_API apunn_status apunn_face_align(const apunn_frame *frame, const apunn_point landmarks[5],
                                        int side, uint8_t *pixels, ptrdiff_t stride);

/* The same with the size and template of `options`, where a size of 0 is 112. */
APUNN_API apunn_status apunn_face_align_as(const apunn_frame *frame, const apunn_point landmarks[5],
                                           const apunn_embed_options *options, uint8_t *pixels,
                                           ptrdiff_t stride);

/* From -1 to 1; 0 if either vector is zero. */
APUNN_API float apunn_cosine_similarity(const float *a, const float *b, size_t length);

/* ---- Knowing people -------------------------------------------------------------------------- */

/* The application's embeddings of the people it knows, any number for each, read in place. */
typedef struct apunn_gallery {
    size_t size;
    const float *vectors; /* `count` of them, one after another, each of `length` values */
    const int *people;    /* whose each is: a number of the application's, from 0 */
    size_t count, length;
    float threshold;   /* least cosine similarity, which depends on the model; default 0.58 */
    float margin;      /* least lead over the next person; default 0.05 */
    float min_quality; /* of a view that may be given a name; default 0.3 */
} apunn_gallery;

APUNN_API void apunn_gallery_defaults(apunn_gallery *gallery, size_t size);

/* Gives the person whose face has this embedding and quality, or -1 for a stranger, a close call or
 * a poor view. `similarity`, unless NULL, receives that of the closest vector in either case. */
APUNN_API apunn_status apunn_gallery_match(const apunn_gallery *gallery, const float *embedding,
                                           size_t length, float quality, int *person,
                                           float *similarity);

/* ---- Tracking -------------------------------------------------------------------------------- */

/* Follows the faces in one camera's frames, and looks only where it must. */
typedef struct apunn_tracker apunn_tracker;

typedef struct apunn_tracked_face {
    uint64_t id;            /* from 1, and never used again by this tracker */
    const apunn_face *face; /* smoothed */
    int arrived;            /* this is the first frame to have this id */
    int best_view;          /* its quality is clearly the best so far: the time to embed it */

    /* Filled in by apunn_tracker_identify: */
    int person;       /* the gallery's; -1 for a stranger, a poor view, or not checked yet */
    float similarity; /* of the closest vector at the latest check; 0 before the first */
    int recognized;   /* this is the first frame to give it this person: the time to greet */
} apunn_tracked_face;

/* As apunn_detect_options, but the limits are on who arrives. A face that has arrived stays down to
 * 5/8 of the threshold, and until it is a factor of 1.25 past a limit on size. */
typedef struct apunn_track_options {
    size_t size;
    float threshold; /* negative: 0.1 more than the model's default */
    float nms;
    float min_face, max_face;
    int max_faces;  /* 0: all; otherwise a newcomer waits until somebody has left */
    int native;     /* for full scans */
    float patience; /* seconds out of sight before a face has left; default 1 */
} apunn_track_options;

APUNN_API void apunn_track_defaults(apunn_track_options *options, size_t size);

/* As for a detector. Open one for each camera; they may share a context. */
APUNN_API apunn_status apunn_tracker_open(apunn_context *context, const char *model,
                                          apunn_tracker **tracker);
APUNN_API apunn_status apunn_tracker_open_models(apunn_context *context, apunn_model *const *models,
                                                 size_t count, apunn_tracker **tracker);
APUNN_API void apunn_tracker_close(apunn_tracker *tracker);

/* Takes the camera's next frame, and counts the faces in view. `seconds` is the frame's time on any
 * clock; one that stands still, jumps or is NaN counts as a usual step. `options` may be NULL, and
 * may differ from frame to frame. A frame of another size, region or orientation resets the tracker
 * first. After a failure there are no results, and no arrival or departure is lost. */
APUNN_API apunn_status apunn_track(apunn_tracker *tracker, const apunn_frame *frame, double seconds,
                                   const apunn_track_options *options, size_t *count);

/* A face in view in the latest frame, valid until the next; NULL past the last. One that is hidden
 * for a moment is left out, and comes back with its id. */
APUNN_API const apunn_tracked_face *apunn_tracker_face(const apunn_tracker *tracker, size_t index);

/* The id of a face that has left with the latest frame; 0 past the last. */
APUNN_API uint64_t apunn_tracker_left(const apunn_tracker *tracker, size_t index);

/* Names the faces in view. Call it after each apunn_track, with the same frame. It embeds one face
 * at most: a new one, or one whose name is due to be checked again. `options` may be NULL. */
APUNN_API apunn_status apunn_tracker_identify(apunn_tracker *tracker, const apunn_frame *frame,
                                              apunn_embedder *embedder,
                                              const apunn_embed_options *options,
                                              const apunn_gallery *gallery);

/* For a cut or a seek: everybody leaves with the next frame. */
APUNN_API void apunn_tracker_reset(apunn_tracker *tracker);

/* The tracker's own detector, for its family, its runners and cancelling. Do not close it. */
APUNN_API apunn_detector *apunn_tracker_detector(apunn_tracker *tracker);

#ifdef __cplusplus
}
#endif

#endif
