/* Views: how a tensor of the model relates to the image that holds its elements.
 *
 * Transposing and reshaping move no pixel. They regroup the image's batch, height, width and
 * channels into other axes, and a later layer reads the image itself if those suit it. */
#ifndef APN_VIEW_H
#define APN_VIEW_H

#include "graph/op.h"

typedef enum apn_part {
    APN_PART_BATCH,
    APN_PART_CHANNELS,
    APN_PART_HEIGHT,
    APN_PART_WIDTH,
    APN_PARTS
} apn_part;

/* Sets of parts have bit n for part n. */
#define APN_CHANNELS (1U << APN_PART_CHANNELS)
#define APN_SPACE (1U << APN_PART_HEIGHT | 1U << APN_PART_WIDTH)

enum { APN_MAX_FACTORS = 8 };

typedef struct apn_factor {
    int size; /* exact for channels; otherwise as in the trial, or 0 if that gave none */
    int16_t part;
    int16_t axis;
} apn_factor;

/* The tensor's elements in row-major order are those of its factors in theirs. A part that is 1 at
 * every size has no factor. Only the channels may have several, which are in the image's order. */
typedef struct apn_view {
    int image; /* APN_ABSENT: the tensor is still to be converted */
    int channels;
    int rank;           /* 0: there is no view */
    bool channels_last; /* of the conversion that is still to be made */
    int factor_count;
    apn_factor factors[APN_MAX_FACTORS];
    const struct apn_assumption *assumption; /* the latest that the view rests on, or NULL */
} apn_view;

/* An arrangement with one part on each axis: the part's axis, or APN_ABSENT. */
typedef struct apn_form {
    int rank;
    int axis[APN_PARTS];
} apn_form;

/* NC, NCW or NCHW, or the same with the channels last. The rank is 2, 3 or 4. */
apn_form apn_form_standard(int rank, bool channels_last);
bool apn_form_is_standard(const apn_form *form, bool *channels_last);

/* `parts` are those that may exceed 1, channels aside. `trial` has rank -1 if it is unknown. */
apn_view apn_view_make(int image, int channels, unsigned parts, const apn_form *form,
                       const apn_tensor *trial);

/* The parts that have a factor on one of the axes, given as bits. */
unsigned apn_view_parts(const apn_view *view, unsigned axes);
static inline unsigned apn_view_all_parts(const apn_view *view)
{
    return apn_view_parts(view, ~0U);
}

bool apn_view_fits(const apn_view *view, const apn_form *form);

/* Finds a form that fits: a standard one if possible, or else any order of four axes. */
bool apn_view_form(const apn_view *view, apn_form *form);

/* Regroups the factors into the dimensions that the trial gave. False if they do not divide so. */
bool apn_view_reshape(apn_view *view, const apn_tensor *trial);

/* Moves the factors of each axis to `targets[axis]`, keeping their order within an axis. If that
 * changes the order of the channels' factors, it returns true, and channel i of the view is then
 * channel apn_view_old_channel(old view, targets, i) of the image. */
bool apn_view_move(apn_view *view, int rank, const int targets[APN_MAX_RANK]);
int apn_view_old_channel(const apn_view *old, const int targets[APN_MAX_RANK], int channel);

/* Replaces the factors of an axis by one of the channels, or by none for a size of 1. False if
 * there is no room for it. */
bool apn_view_set_axis(apn_view *view, int axis, int channels);

/* Removes axes, given as bits, that have no factors. */
void apn_view_squeeze(apn_view *view, unsigned axes);

/* The product of the channels' factors on the axes from `first` up to `end`. */
int apn_view_channels_between(const apn_view *view, int first, int end);

#endif
