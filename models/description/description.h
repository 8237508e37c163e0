/* What a model is for and how it is fed: the public description, and what the tasks note with it.
 */
#ifndef APN_DESCRIPTION_H
#define APN_DESCRIPTION_H

#include "apunn_vision.h"
#include "base/declared.h"
#include "base/memory.h"
#include "preprocessing.h"

enum { APN_MOST_ROLES = 3 };

/* Lists of labels disagree on whether the background has a line, and so do models. */
typedef enum apn_background {
    APN_AS_LISTED,
    APN_BACKGROUND_IS_ZERO,    /* a list without it gets it */
    APN_BACKGROUND_IS_NO_CLASS /* a list with it loses it */
} apn_background;

typedef struct apn_description {
    apunn_description shown;
    apn_region region; /* holds the texts */
    apunn_task asked;

    apn_declared declared; /* of the picture's input, and so are the next two */
    float input_scale;     /* 0 unless it is quantised */
    int input_zero_point;
    apunn_filter filter;
    int longest_side; /* of an input that follows the picture's size; 0: any */

    const struct apn_object_family *object_family;
    size_t outputs[APN_MOST_ROLES]; /* by the family's roles; other tasks read the first alone */
    unsigned variant;               /* only the family understands it */
    size_t carried_classes;         /* that the file names */
    size_t scored_classes;          /* that an SSD has room for, which may be more than it knows */
    int keypoint_values;            /* 2, or 3 with a score */
    apn_background background;
} apn_description;

/* As apunn_model_describe. */
apunn_status apn_describe(const apunn_model *model, apunn_task task,
                          const apunn_overrides *overrides, apn_description **description);
void apn_description_close(apn_description *description);

/* Settles the task and its family, or says which other task the model is for. */
apunn_status apn_identify(const apunn_model *model, apn_description *description);

/* Refuses a model whose task is known, and is another. */
apunn_status apn_check_task(const apunn_description *description, apunn_task asked);

/* Follows apn_identify. Refuses given labels that do not fit, and drops such carried ones. */
apunn_status apn_settle_labels(const apunn_overrides *overrides, apn_description *description);

/* NULL for a class without a name. */
const char *apn_label_of(const apunn_description *description, int index);

void apn_describe_preprocessing(apunn_description *description,
                                const apn_preprocessing *preprocessing, apunn_origin origin);

/* Makes a feed's mean and scale give the elements of a quantised input. */
void apn_quantize_feed(const apn_description *description, apunn_feed *feed);

#endif
