/* Segmentation: a picture in, and a class or a probability for each of its pixels out. */
#include "base/best_first.h"
#include "base/float_mode.h"
#include "base/numbers.h"
#include "maps.h"
#include "tensors.h"

#include <math.h>
#include <string.h>

enum { MOST_CLASSES = 256 };

struct apunn_segmenter {
    apn_viewer viewer;              /* has only its description, if the next is there */
    apunn_object_detector *objects; /* for a model that gives each object a mask */
    apn_enlargement enlargement;
    apn_buffer values, best; /* the output as floats, and the best class at each of its pixels */

    apunn_mask mask; /* its pixels are NULL while there is none */
    apunn_segment_class classes[MOST_CLASSES];
    size_t class_count;
};

static const apunn_segment_options default_options = {.size = sizeof(apunn_segment_options),
                                                      .threshold = -1};

void apunn_segment_defaults(apunn_segment_options *options, size_t size)
{
    apn_struct_write(options, size, &default_options, sizeof default_options);
}

static apunn_status check_class_count(size_t count)
{
    if (count > MOST_CLASSES) {
        return apn_fail(APUNN_ERROR_LIMIT, "the model has %zu classes, and a mask holds %d", count,
                        MOST_CLASSES);
    }
    return APUNN_OK;
}

static apunn_status open_parts(apunn_segmenter *segmenter, apunn_context *context,
                               apunn_model *model, const apunn_overrides *overrides)
{
    APN_TRY(apn_describe(model, APUNN_TASK_SEGMENT, overrides, &segmenter->viewer.description));

    const apunn_description *shown = &segmenter->viewer.description->shown;
    APN_TRY(check_class_count(shown->class_count));
    if (!shown->has_masks) {
        return apn_viewer_open(&segmenter->viewer, context, model);
    }

    apunn_overrides unlabelled = {sizeof unlabelled, shown->width, shown->height, (int)shown->order,
                                  shown->mean,       shown->scale, NULL,          0};
    return apunn_object_detector_open_model(context, model, &unlabelled, &segmenter->objects);
}

static apunn_status open_segmenter(apunn_context *context, apunn_model *model,
                                   const apunn_overrides *overrides, void *handle)
{
    APN_GUARD_FLOAT_MODE;
    if (!context || !handle) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the context or the segmenter is NULL");
    }

    apunn_segmenter *segmenter = apn_alloc(1, sizeof *segmenter);
    apunn_status status =
        segmenter ? open_parts(segmenter, context, model, overrides) : APUNN_ERROR_MEMORY;
    if (status != APUNN_OK) {
        apunn_segmenter_close(segmenter);
        return status;
    }

    *(apunn_segmenter **)handle = segmenter;
    return APUNN_OK;
}

apunn_status apunn_segmenter_open_model(apunn_context *context, apunn_model *model,
                                        const apunn_overrides *overrides,
                                        apunn_segmenter **segmenter)
{
    if (segmenter) {
        *segmenter = NULL;
    }
    return open_segmenter(context, model, overrides, segmenter);
}

apunn_status apunn_segmenter_open(apunn_context *context, const char *model,
                                  const apunn_overrides *overrides, apunn_segmenter **segmenter)
{
    if (segmenter) {
        *segmenter = NULL;
    }
    return apn_open_named(context, model, overrides, open_segmenter, segmenter);
}

void apunn_segmenter_close(apunn_segmenter *segmenter)
{
    if (segmenter) {
        apn_viewer_close(&segmenter->viewer);
        apunn_object_detector_close(segmenter->objects);
        apn_enlargement_free(&segmenter->enlargement);
        apn_buffer_free(&segmenter->values);
        apn_buffer_free(&segmenter->best);
        apn_free(segmenter);
    }
}

static size_t output_of(const apunn_segmenter *segmenter)
{
    return segmenter->viewer.description->outputs[0];
}

/* ---- A model that gives one channel ---------------------------------------------------------- */

/* The index of the first value that is no class; `count` if all are. */
static size_t first_other_than_class(const float *values, size_t count)
{
    size_t i = 0;
    while (i < count && values[i] >= 0 && values[i] < MOST_CLASSES &&
           values[i] == (float)(int)values[i]) {
        i++;
    }
    return i;
}

static void stretch_classes(const apn_enlargement *enlargement, const float *classes,
                            const apunn_mask *mask)
{
    uint8_t *pixel = enlargement->pixels.data;

    for (int y = 0; y < mask->height; y++) {
        apn_neighbours row = enlargement->rows[y];
        const float *line = classes + (row.weight < 0.5F ? row.first : row.second);

        for (int x = 0; x < mask->width; x++) {
            apn_neighbours column = enlargement->columns[x];
            *pixel++ = (uint8_t)line[column.weight < 0.5F ? column.first : column.second];
        }
    }
}

static void make_probabilities(float *values, size_t count, apunn_scores kind)
{
    for (size_t i = 0; kind == APUNN_SCORES_AUTO && i < count; i++) {
        kind = values[i] < -0.01F || values[i] > 1.01F ? APUNN_SCORES_LOGITS : kind;
    }

    for (size_t i = 0; i < count; i++) {
        float value = kind == APUNN_SCORES_LOGITS              ? 1 / (1 + expf(-values[i]))
                      : kind == APUNN_SCORES_LOG_PROBABILITIES ? expf(values[i])
                                                               : values[i];
        values[i] = value > 0 ? APN_MIN(value, 1) : 0;
    }
}

static void stretch_probabilities(const apn_enlargement *enlargement, const float *probabilities,
                                  const apunn_mask *mask)
{
    uint8_t *pixel = enlargement->pixels.data;

    for (int y = 0; y < mask->height; y++) {
        apn_neighbours row = enlargement->rows[y];
        for (int x = 0; x < mask->width; x++) {
            *pixel++ =
                (uint8_t)(apn_between(probabilities, 1, enlargement->columns[x], row) * 255 + 0.5F);
        }
    }
}

static apunn_status mask_from_channel(apunn_segmenter *segmenter, const apn_map *map,
                                      apunn_scores kind, apunn_mask *mask)
{
    const apunn_model *model = segmenter->viewer.model;
    const apunn_tensor *output =
        apunn_runner_output(segmenter->viewer.runner, output_of(segmenter));

    APN_TRY(apn_buffer_reserve(&segmenter->values, output->count, sizeof(float)));
    float *values = segmenter->values.data;
    apn_read_numbers(output, 0, 1, output->count, values);

    if (apn_may_be_classes(model, output, map)) {
        size_t other = first_other_than_class(values, output->count);
        if (other == output->count) {
            stretch_classes(&segmenter->enlargement, values, mask);
            return APUNN_OK;
        }
        if (apn_holds_classes(output)) {
            return apn_fail(APUNN_ERROR_LIMIT, "the model gives class %g, and a mask holds 0 to %d",
                            values[other], MOST_CLASSES - 1);
        }
    }

    /* A matte may end in a convolution, but a whole map of logits never stays from 0 to 1. */
    apunn_scores shown = apunn_model_scores(model, output_of(segmenter));
    kind = kind || shown == APUNN_SCORES_LOGITS ? kind : shown;
    make_probabilities(values, output->count, kind);
    stretch_probabilities(&segmenter->enlargement, values, mask);
    mask->is_probability = 1;
    return APUNN_OK;
}

/* ---- A model that gives a score for each class ----------------------------------------------- */

typedef struct class_scores {
    const float *values;
    size_t pixel_step, class_step;
    int classes;
} class_scores;

static uint8_t best_between(const class_scores *scores, apn_neighbours column, apn_neighbours row)
{
    float most = -INFINITY;
    int best = 0;

    for (int i = 0; i < scores->classes; i++) {
        float score = apn_between(scores->values + (size_t)i * scores->class_step,
                                  scores->pixel_step, column, row);
        best = score > most ? i : best;
        most = score > most ? score : most;
    }
    return (uint8_t)best;
}

static void find_best_classes(const class_scores *scores, size_t area, uint8_t *best)
{
    for (size_t pixel = 0; pixel < area; pixel++) {
        const float *values = scores->values + pixel * scores->pixel_step;
        float most = values[0];

        best[pixel] = 0;
        for (int i = 1; i < scores->classes; i++) {
            if (values[(size_t)i * scores->class_step] > most) {
                most = values[(size_t)i * scores->class_step];
                best[pixel] = (uint8_t)i;
            }
        }
    }
}

/* The scores are stretched before the best is taken, which keeps borders smooth. A class that is
 * best at all four neighbours is best between them, so only borders cost anything. */
static apunn_status mask_from_scores(apunn_segmenter *segmenter, const apn_map *map,
                                     const apunn_mask *mask)
{
    size_t area = (size_t)map->width * (size_t)map->height;
    size_t classes = (size_t)map->channels;
    class_scores scores = {NULL, map->channels_last ? classes : 1, map->channels_last ? 1 : area,
                           map->channels};

    APN_TRY(check_class_count(classes));
    APN_TRY(apn_output_floats(segmenter->viewer.runner, output_of(segmenter), area * classes,
                              &segmenter->values, &scores.values));
    APN_TRY(apn_buffer_reserve(&segmenter->best, area, 1));

    uint8_t *best = segmenter->best.data;
    uint8_t *pixel = segmenter->enlargement.pixels.data;
    find_best_classes(&scores, area, best);

    for (int y = 0; y < mask->height; y++) {
        apn_neighbours row = segmenter->enlargement.rows[y];

        for (int x = 0; x < mask->width; x++) {
            apn_neighbours column = segmenter->enlargement.columns[x];
            uint8_t one = best[row.first + column.first];
            bool is_inside = one == best[row.first + column.second] &&
                             one == best[row.second + column.first] &&
                             one == best[row.second + column.second];

            *pixel++ = is_inside ? one : best_between(&scores, column, row);
        }
    }
    return APUNN_OK;
}

static apunn_status mask_from_map(apunn_segmenter *segmenter, const apunn_frame *frame,
                                  const apunn_segment_options *options, apunn_mask *mask)
{
    apn_map map;
    APN_TRY(apn_viewer_look(&segmenter->viewer, frame));
    APN_TRY(apn_map_of_output(&segmenter->viewer, output_of(segmenter), &map));
    APN_TRY(apn_enlargement_open(&segmenter->enlargement, &segmenter->viewer, &map, mask));

    return map.channels == 1 ? mask_from_channel(segmenter, &map, options->scores, mask)
                             : mask_from_scores(segmenter, &map, mask);
}

/* ---- A model that gives each object a mask --------------------------------------------------- */

static void paint_object(const apunn_mask *object, uint8_t index, const apunn_mask *mask,
                         uint8_t *pixels)
{
    const uint8_t *inside = object->pixels;

    for (int y = object->y - mask->y; y < object->y - mask->y + object->height; y++) {
        uint8_t *row = pixels + (size_t)y * (size_t)mask->width + (object->x - mask->x);
        for (int x = 0; x < object->width; x++) {
            row[x] = *inside++ ? index : row[x];
        }
    }
}

static apunn_status mask_from_objects(apunn_segmenter *segmenter, const apunn_frame *frame,
                                      const apunn_segment_options *options, apunn_mask *mask)
{
    apunn_object_options finding;
    size_t count;
    apunn_object_defaults(&finding, sizeof finding);
    finding.threshold = options->threshold;
    APN_TRY(apunn_detect_objects(segmenter->objects, frame, &finding, &count));

    apn_buffer *pixels = &segmenter->enlargement.pixels;
    APN_TRY(apn_buffer_reserve(pixels, (size_t)mask->width, (size_t)mask->height));
    mask->pixels = memset(pixels->data, 0, (size_t)mask->width * (size_t)mask->height);

    /* The best is painted last. */
    while (count-- > 0) {
        const apunn_mask *object;
        size_t index = (size_t)apunn_object_detector_object(segmenter->objects, count)->index + 1;

        APN_TRY(check_class_count(index + 1));
        APN_TRY(apunn_object_detector_mask(segmenter->objects, count, &object));
        paint_object(object, (uint8_t)index, mask, pixels->data);
    }
    return APUNN_OK;
}

/* ---- Results --------------------------------------------------------------------------------- */

static void publish_classes(apunn_segmenter *segmenter, float threshold)
{
    const apunn_mask *mask = &segmenter->mask;
    size_t area = (size_t)mask->width * (size_t)mask->height;
    size_t counts[MOST_CLASSES] = {0}, order[MOST_CLASSES], found = 0;
    float shares[MOST_CLASSES] = {0};

    for (size_t i = 0; i < area; i++) {
        counts[mask->pixels[i]]++;
    }
    for (size_t value = 0; value < MOST_CLASSES; value++) {
        size_t index = mask->is_probability ? (float)value >= threshold * 255 : value;
        shares[index] += (float)((double)counts[value] / (double)area);
    }

    for (size_t index = 0; index < MOST_CLASSES; index++) {
        order[found] = index;
        found += shares[index] > 0;
    }
    apn_sort_best_first(shares, order, found);

    for (size_t i = 0; i < found; i++) {
        int index = (int)order[i];
        segmenter->classes[i] =
            (apunn_segment_class){index, APN_MIN(shares[index], 1),
                                  apn_label_of(&segmenter->viewer.description->shown, index)};
    }
    segmenter->class_count = found;
}

apunn_status apunn_segment(apunn_segmenter *segmenter, const apunn_frame *frame,
                           const apunn_segment_options *options, size_t *count)
{
    APN_GUARD_FLOAT_MODE;
    if (!segmenter || !count) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the segmenter or the count is NULL");
    }

    *count = segmenter->class_count = 0;
    segmenter->mask.pixels = NULL;

    apunn_segment_options ours = default_options;
    APN_TRY(apn_struct_read(&ours, sizeof ours, options, "apunn_segment_options"));
    if (!(ours.threshold <= 1) || (unsigned)ours.scores > APUNN_SCORES_LOG_PROBABILITIES) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the threshold (%g) is over 1, or scores is unknown",
                        ours.threshold);
    }

    apn_picture picture;
    APN_TRY(apn_picture_open(frame, &picture));

    const apunn_frame *stored = &picture.frame;
    apunn_mask mask = {
        stored->region.x, stored->region.y, stored->region.width, stored->region.height, NULL, 0};
    APN_TRY(segmenter->objects ? mask_from_objects(segmenter, frame, &ours, &mask)
                               : mask_from_map(segmenter, frame, &ours, &mask));

    segmenter->mask = mask;
    publish_classes(segmenter, ours.threshold < 0 ? 0.5F : ours.threshold);
    *count = segmenter->class_count;
    return APUNN_OK;
}

const apunn_mask *apunn_segmenter_mask(const apunn_segmenter *segmenter)
{
    return segmenter && segmenter->mask.pixels ? &segmenter->mask : NULL;
}

const apunn_segment_class *apunn_segmenter_class(const apunn_segmenter *segmenter, size_t index)
{
    return segmenter && index < segmenter->class_count ? &segmenter->classes[index] : NULL;
}

const apunn_description *apunn_segmenter_description(const apunn_segmenter *segmenter)
{
    return segmenter ? &segmenter->viewer.description->shown : NULL;
}

apunn_runner *apunn_segmenter_runner(apunn_segmenter *segmenter)
{
    if (!segmenter) {
        return NULL;
    }
    return segmenter->objects ? apunn_object_detector_runner(segmenter->objects)
                              : segmenter->viewer.runner;
}
