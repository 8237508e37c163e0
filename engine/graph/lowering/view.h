/* Views: how a tensor of the model relates to the image that holds its elements.
 *
 * Transposing and reshaping move no pixel. They regroup the image's batch, height, width and
 * channels into other axes, and a later layer reads the image itself if those suit it. */
#ifndef APN_VIEW_H
#define APN_VIEW_H

#include "graph/op.h"

/* What an axis of an image is for. */
typedef enum apn_role {
    APN_ROLE_BATCH,
    APN_ROLE_CHANNELS,
    APN_ROLE_HEIGHT,
    APN_ROLE_WIDTH,
    APN_ROLES
} apn_role;

/* Sets of roles have bit n for role n. */
#define APN_CHANNELS (1U << APN_ROLE_CHANNELS)
#define APN_SPACE (1U << APN_ROLE_HEIGHT | 1U << APN_ROLE_WIDTH)

enum { APN_MAX_FACTORS = 8 };

typedef struct apn_factor {
    int size; /* exact for channels; otherwise as in the rehearsal, or 0 if that gave none */
    int16_t role;
    int16_t axis;
} apn_factor;

/* The tensor's elements in row-major order are those of its factors in theirs. A role that is 1 at
 * every size has no factor. Only the channels may have several, which are in the image's order. */
typedef struct apn_image_view {
    int image; /* APN_ABSENT: the tensor is still to be converted */
    int channels;
    int rank;           /* 0: there is no view */
    bool channels_last; /* of the conversion that is still to be made */
    int factor_count;
    apn_factor factors[APN_MAX_FACTORS];
    const struct apn_assumption *assumption; /* the latest that the view rests on, or NULL */
} apn_image_view;

/* An arrangement with one role on each axis: the role's axis, or APN_ABSENT. */
typedef struct apn_axis_form {
    int rank;
    int axis[APN_ROLES];
} apn_axis_form;

/* NC, NCW or NCHW, or the same with the channels last. The rank is 2, 3 or 4. */
apn_axis_form apn_form_standard(int rank, bool channels_last);
bool apn_form_is_standard(const apn_axis_form *form, bool *channels_last);

/* `roles` are those that may exceed 1, channels aside. `rehearsal` has rank -1 if it is unknown. */
apn_image_view apn_view_make(int image, int channels, unsigned roles, const apn_axis_form *form,
                             const apn_tensor *rehearsal);

/* The roles that have a factor on one of the axes, given as bits. */
unsigned apn_view_roles(const apn_image_view *view, unsigned axes);
static inline unsigned apn_view_all_roles(const apn_image_view *view)
{
    return apn_view_roles(view, ~0U);
}

bool apn_view_fits(const apn_image_view *view, const apn_axis_form *form);

/* Finds a form that fits: a standard one if possible, or else any order of four axes. */
bool apn_view_form(const apn_image_view *view, apn_axis_form *form);

/* Regroups the factors into the dimensions that the rehearsal gave. False if they do not divide so.
 */
bool apn_view_reshape(apn_image_view *view, const apn_tensor *rehearsal);

/* Moves the factors of each axis to `targets[axis]`, keeping their order within an axis. If that
 * changes the order of the channels' factors, it returns true, and channel i of the view is then
 * channel apn_view_old_channel(old view, targets, i) of the image. */
bool apn_view_move(apn_image_view *view, int rank, const int targets[APN_MAX_RANK]);
int apn_view_old_channel(const apn_image_view *old, const int targets[APN_MAX_RANK], int channel);

/* Replaces the factors of an axis by one of the channels, or by none for a size of 1. False if
 * there is no room for it. */
bool apn_view_set_axis(apn_image_view *view, int axis, int channels);

/* Removes axes, given as bits, that have no factors. */
void apn_view_squeeze(apn_image_view *view, unsigned axes);

/* The product of the channels' factors on the axes from `first` up to `end`. */
int apn_view_channels_between(const apn_image_view *view, int first, int end);

#endif
