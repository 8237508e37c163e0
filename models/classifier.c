/* Image classification: a centre crop in, the most probable classes out. */
#include "apunn_vision.h"
#include "base/best_first.h"
#include "base/float_mode.h"
#include "base/numbers.h"
#include "encoder.h"
#include "picture.h"

#include <math.h>
#include <string.h>

struct apunn_classifier {
    apn_encoder encoder; /* its vector holds the scores */
    apn_buffer order, classes;
    size_t class_count;
};

static const apunn_classify_options default_options = {
    .size = sizeof(apunn_classify_options),
    .top = 5,
    .crop_fraction = 0.875F,
    .mean = {0.485F * 255, 0.456F * 255, 0.406F * 255},
    .scale = {1 / (0.229F * 255), 1 / (0.224F * 255), 1 / (0.225F * 255)}};

void apunn_classify_defaults(apunn_classify_options *options, size_t size)
{
    apn_struct_write(options, size, &default_options, sizeof default_options);
}

apunn_status apunn_classifier_open(apunn_context *context, apunn_model *model,
                                   apunn_classifier **classifier)
{
    APN_GUARD_FLOAT_MODE;
    if (!classifier) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the classifier is NULL");
    }

    apn_encoder *encoder = NULL;
    apunn_status status =
        apn_encoder_open(context, model, APUNN_TASK_CLASSIFY, sizeof **classifier, &encoder);
    *classifier = (apunn_classifier *)encoder;
    return status;
}

void apunn_classifier_close(apunn_classifier *classifier)
{
    if (classifier) {
        apn_buffer_free(&classifier->order);
        apn_buffer_free(&classifier->classes);
        apn_encoder_close(&classifier->encoder);
    }
}

static apn_preprocessing preprocessing_in(const apunn_classify_options *options)
{
    return apn_preprocessing_from(options->order, options->mean, options->scale);
}

/* Bytes of unknown scale are taken for 255ths of a probability. */
static apunn_scores scores_of(const apunn_model *model)
{
    const apunn_tensor *output = apunn_model_output(model, 0);
    bool is_bytes = output && output->type == APUNN_TYPE_UINT8 && output->scale == 0;
    return is_bytes ? APUNN_SCORES_PROBABILITIES : apunn_model_scores(model, 0);
}

/* Fills in what the options leave to the model. */
static void complete(const apn_encoder *encoder, apunn_classify_options *options)
{
    const apunn_description *shown = &encoder->description->shown;
    apn_declared declared =
        apn_declared_picture(apunn_model_input(encoder->model, 0), options->axes);

    options->width = options->width   ? options->width
                     : declared.width ? declared.width
                                      : shown->width;
    options->height = options->height   ? options->height
                      : declared.height ? declared.height
                                        : shown->height;
    options->scores = options->scores ? options->scores : scores_of(encoder->model);

    apn_preprocessing chosen = preprocessing_in(options);
    if (!options->as_given && apn_is_same_preprocessing(&chosen, &apn_imagenet_pixels)) {
        chosen = apn_preprocessing_from(shown->order, shown->mean, shown->scale);
    } else if (declared.type == APUNN_TYPE_UINT8 && encoder->description->input_scale == 0) {
        chosen = apn_plain_pixels;
        chosen.order = options->order;
    }
    apn_preprocessing_write(&chosen, &options->order, options->mean, options->scale);

    if (!options->as_given && options->crop_fraction == default_options.crop_fraction) {
        options->crop_fraction = shown->crop_fraction;
    }
}

void apunn_classifier_defaults(const apunn_classifier *classifier, apunn_classify_options *options,
                               size_t size)
{
    APN_GUARD_FLOAT_MODE;
    apunn_classify_options ours = default_options;
    if (classifier) {
        complete(&classifier->encoder, &ours);
        ours.as_given = 1;
    }
    apn_struct_write(options, size, &ours, sizeof ours);
}

static apunn_status read_options(const apunn_classify_options *theirs,
                                 apunn_classify_options *options)
{
    *options = default_options;
    APN_TRY(apn_struct_read(options, sizeof *options, theirs, "apunn_classify_options"));

    if ((unsigned)options->scores > APUNN_SCORES_LOG_PROBABILITIES) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "scores is %d, which is no apunn_scores",
                        (int)options->scores);
    }
    if (options->top < 1) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "top is %d, and must be at least 1", options->top);
    }
    if (!(options->crop_fraction > 0 && options->crop_fraction <= 1)) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "crop_fraction is %g, not above 0 and at most 1",
                        options->crop_fraction);
    }
    return APUNN_OK;
}

static apunn_box around(apunn_box box, float margin, const apunn_classify_options *options)
{
    float scale =
        (1 + 2 * margin) * fmaxf(box.width / options->width, box.height / options->height);
    float width = scale * options->width;
    float height = scale * options->height;
    return (apunn_box){box.x + (box.width - width) / 2, box.y + (box.height - height) / 2, width,
                       height};
}

static apunn_feed feed_for(const apn_picture *picture, apunn_box crop,
                           const apunn_classify_options *options)
{
    apunn_feed feed;
    apunn_feed_defaults(&feed, sizeof feed);
    feed.width = options->width;
    feed.height = options->height;
    feed.axes = options->axes;
    feed.order = options->order;
    feed.fit = APUNN_FIT_CENTER_CROP;
    feed.crop = apunn_transform_box(&picture->to_stored, crop);
    memcpy(feed.mean, options->mean, sizeof feed.mean);
    memcpy(feed.scale, options->scale, sizeof feed.scale);
    return feed;
}

static bool look_like_probabilities(const float *scores, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        if (!(scores[i] >= -1e-3F && scores[i] <= 1 + 1e-3F)) {
            return false;
        }
        sum += scores[i];
    }
    return count == 1 || fabs(sum - 1) < 0.02;
}

/* A lone logit stands against an implied one of zero, which makes this the sigmoid. */
static void softmax(float *scores, size_t count, float largest)
{
    double sum = count == 1 ? exp(-(double)largest) : 0;
    for (size_t i = 0; i < count; i++) {
        scores[i] = expf(scores[i] - largest);
        sum += scores[i];
    }

    for (size_t i = 0; i < count; i++) {
        scores[i] = (float)(scores[i] / sum);
    }
}

static apunn_status find_classes(apunn_classifier *classifier, size_t count, size_t top,
                                 apunn_scores kind)
{
    APN_TRY(apn_buffer_reserve(&classifier->order, count, sizeof(size_t)));

    top = APN_MIN(top, count);
    APN_TRY(apn_buffer_reserve(&classifier->classes, top, sizeof(apunn_class)));

    float *scores = classifier->encoder.vector.data;
    size_t *order = classifier->order.data;
    for (size_t i = 0; i < count; i++) {
        order[i] = i;
    }

    apn_sort_best_first(scores, order, count);
    if (!isfinite(scores[order[0]])) {
        return apn_fail(APUNN_ERROR_FORMAT, "the model's scores are not all numbers");
    }

    if (kind == APUNN_SCORES_LOGITS ||
        (kind == APUNN_SCORES_AUTO && !look_like_probabilities(scores, count))) {
        softmax(scores, count, scores[order[0]]);
    }

    apunn_class *classes = classifier->classes.data;
    for (size_t i = 0; i < top; i++) {
        float score = scores[order[i]];
        classes[i] = (apunn_class){
            (int)order[i], kind == APUNN_SCORES_LOG_PROBABILITIES ? expf(score) : score,
            apn_label_of(&classifier->encoder.description->shown, (int)order[i])};
    }
    classifier->class_count = top;
    return APUNN_OK;
}

/* `box` is NULL for the centre crop. */
static apunn_status classify(apunn_classifier *classifier, const apunn_frame *frame,
                             const apunn_box *box, float margin,
                             const apunn_classify_options *options, size_t *count)
{
    if (!classifier || !count) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the classifier or the count is NULL");
    }

    *count = 0;
    classifier->class_count = 0;

    apunn_classify_options ours;
    apn_picture picture;
    APN_TRY(read_options(options, &ours));
    APN_TRY(apn_picture_open(frame, &picture));

    if (box && !(box->width > 0 && box->height > 0 && margin > -0.5F)) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "a box of %gx%g with a margin of %g is empty",
                        box->width, box->height, margin);
    }

    complete(&classifier->encoder, &ours);
    apunn_box crop = box ? around(apunn_transform_box(&picture.from_stored, *box), margin, &ours)
                         : apn_picture_centre(&picture, ours.crop_fraction);
    size_t length = 0;
    APN_TRY(
        apn_encoder_run(&classifier->encoder, frame, feed_for(&picture, crop, &ours), 0, &length));
    APN_TRY(find_classes(classifier, length, (size_t)ours.top, ours.scores));

    *count = classifier->class_count;
    return APUNN_OK;
}

apunn_status apunn_classify(apunn_classifier *classifier, const apunn_frame *frame,
                            const apunn_classify_options *options, size_t *count)
{
    APN_GUARD_FLOAT_MODE;
    return classify(classifier, frame, NULL, 0, options, count);
}

apunn_status apunn_classify_box(apunn_classifier *classifier, const apunn_frame *frame,
                                apunn_box box, float margin, const apunn_classify_options *options,
                                size_t *count)
{
    APN_GUARD_FLOAT_MODE;
    return classify(classifier, frame, &box, margin, options, count);
}

const apunn_class *apunn_classifier_class(const apunn_classifier *classifier, size_t index)
{
    if (!classifier || index >= classifier->class_count) {
        return NULL;
    }
    return (const apunn_class *)classifier->classes.data + index;
}

apunn_runner *apunn_classifier_runner(apunn_classifier *classifier)
{
    return classifier ? classifier->encoder.runner : NULL;
}
