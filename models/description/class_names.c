/* Fits a list of labels to the way in which a model counts its classes. */
#include "base/numbers.h"
#include "description.h"

#include <string.h>
#include <strings.h>

/* COCO numbers its 80 classes with gaps. Some models and lists keep those, and others close them.
 */
enum { COCO_CLASSES = 80, COCO_SLOTS = 90 };
static const char coco_gaps[] = {11, 25, 28, 29, 44, 65, 67, 68, 70, 82};

typedef struct name_list {
    const char *const *names;
    size_t count;
} name_list;

const char *apn_label_of(const apunn_description *description, int index)
{
    return index >= 0 && (size_t)index < description->label_count ? description->labels[index]
                                                                  : NULL;
}

static bool names_background(const char *label)
{
    static const char *const names[] = {
        "background", "__background__", "_background_", "unlabeled", "???", "n/a", "0", ""};

    for (size_t i = 0; i < APN_COUNT(names); i++) {
        if (strcasecmp(label, names[i]) == 0) {
            return true;
        }
    }
    return false;
}

static bool has_background(const apn_description *description, name_list list)
{
    size_t classes = description->shown.class_count;

    if (classes > 0) {
        return list.count != classes - 1;
    }
    return list.count != description->scored_classes && names_background(list.names[0]);
}

static bool is_coco(name_list list, size_t length)
{
    return list.count >= length && strcasecmp(list.names[0], "person") == 0 &&
           strcasecmp(list.names[length - 1], "toothbrush") == 0;
}

/* For a detector that does not show its classes, where the other form of COCO's list could not be
 * refused for its length. TensorFlow's and torchvision's models keep the gaps. */
static name_list recount_coco(const apn_description *description, name_list given,
                              const char *recounted[COCO_SLOTS])
{
    size_t skipped = names_background(given.names[0]);
    name_list list = {given.names + skipped, given.count - skipped};
    bool keeps_gaps = description->scored_classes ? description->scored_classes >= COCO_SLOTS
                                                  : description->background != APN_AS_LISTED;
    bool has_gaps = list.count <= COCO_SLOTS + 1 && is_coco(list, COCO_SLOTS);
    bool lacks_gaps = list.count == COCO_CLASSES && is_coco(list, COCO_CLASSES);
    size_t count = 0;

    /* Of the lists of boxes that no family claims, nothing is known. */
    if (!(has_gaps || lacks_gaps) || description->shown.class_count > 0 ||
        !description->object_family || strcmp(description->shown.family, "listed") == 0) {
        return given;
    }

    if (has_gaps == keeps_gaps) {
        return list;
    }

    for (int slot = 0; slot < COCO_SLOTS; slot++) {
        bool is_gap = memchr(coco_gaps, slot, sizeof coco_gaps);

        if (keeps_gaps) {
            recounted[count++] = is_gap ? "n/a" : *list.names++;
        } else if (!is_gap) {
            recounted[count++] = list.names[slot];
        }
    }
    return (name_list){recounted, count};
}

/* Copies a list, with a background put first or taken off where the model calls for that. */
static apunn_status take_labels(apn_description *description, name_list list, apunn_origin origin)
{
    apunn_description *shown = &description->shown;
    bool has_one = has_background(description, list);
    size_t added = description->background == APN_BACKGROUND_IS_ZERO && !has_one;
    size_t dropped = description->background == APN_BACKGROUND_IS_NO_CLASS && has_one;

    const char **copies = apn_region_alloc(&description->region, list.count + 1, sizeof *copies);
    if (!copies) {
        return APUNN_ERROR_MEMORY;
    }

    copies[0] = "background";
    for (size_t i = 0; i < list.count; i++) {
        copies[i + 1] = apn_region_text(&description->region, list.names[i], strlen(list.names[i]));
        if (!copies[i + 1]) {
            return APUNN_ERROR_MEMORY;
        }
    }

    shown->labels = copies + 1 - added + dropped;
    shown->label_count = list.count + added - dropped;
    shown->labels_origin = origin;
    return APUNN_OK;
}

apunn_status apn_settle_labels(const apunn_overrides *overrides, apn_description *description)
{
    static const char *const foreground[] = {"foreground"};
    apunn_description *shown = &description->shown;
    name_list given = {overrides->labels, overrides->label_count};
    const char *recounted[COCO_SLOTS];

    if (given.count > 0) {
        APN_TRY(take_labels(description, recount_coco(description, given, recounted),
                            APUNN_ORIGIN_GIVEN));
    } else if (shown->label_count > 0) {
        APN_TRY(take_labels(description, (name_list){shown->labels, shown->label_count},
                            shown->labels_origin));
    } else if (description->background == APN_BACKGROUND_IS_ZERO && shown->class_count == 2) {
        APN_TRY(take_labels(description, (name_list){foreground, 1}, APUNN_ORIGIN_GRAPH));
    }

    if (shown->class_count == 0 || shown->label_count == shown->class_count) {
        return APUNN_OK;
    }
    if (given.count > 0) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "there are %zu labels, but the model has %zu classes",
                        given.count, shown->class_count);
    }

    /* One line too many or too few would shift every name. */
    shown->labels = NULL;
    shown->label_count = 0;
    shown->labels_origin = APUNN_ORIGIN_DEFAULT;
    return APUNN_OK;
}
