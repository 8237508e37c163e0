/* The arithmetic of views. */
#include "graph/lowering/view.h"

#include <limits.h>

apn_form apn_form_standard(int rank, bool channels_last)
{
    int first = channels_last ? 1 : 2;
    return (apn_form){
        .rank = rank,
        .axis[APN_PART_BATCH] = 0,
        .axis[APN_PART_CHANNELS] = channels_last ? rank - 1 : 1,
        .axis[APN_PART_HEIGHT] = rank == 4 ? first : APN_ABSENT,
        .axis[APN_PART_WIDTH] = rank >= 3 ? first + rank - 3 : APN_ABSENT,
    };
}

bool apn_form_is_standard(const apn_form *form, bool *channels_last)
{
    *channels_last = form->axis[APN_PART_CHANNELS] != 1;
    apn_form standard = apn_form_standard(form->rank, *channels_last);
    for (int part = 0; part < APN_PARTS; part++) {
        if (form->axis[part] != standard.axis[part]) {
            return false;
        }
    }
    return true;
}

static bool append(apn_view *view, int part, int axis, int64_t size)
{
    if (view->factor_count == APN_MAX_FACTORS) {
        return false;
    }
    view->factors[view->factor_count++] = (apn_factor){(int)size, (int16_t)part, (int16_t)axis};
    return true;
}

apn_view apn_view_make(int image, int channels, unsigned parts, const apn_form *form,
                       const apn_tensor *trial)
{
    apn_view view = {.image = image, .channels = channels, .rank = form->rank};
    for (int axis = 0; axis < form->rank; axis++) {
        bool known = trial->rank == form->rank && trial->dims[axis] <= INT_MAX;
        for (int part = 0; part < APN_PARTS; part++) {
            if (form->axis[part] != axis) {
                continue;
            }
            if (part == APN_PART_CHANNELS && channels > 1) {
                append(&view, part, axis, channels);
            } else if (part != APN_PART_CHANNELS && (parts >> part & 1)) {
                append(&view, part, axis, known ? trial->dims[axis] : 0);
            }
        }
    }
    return view;
}

unsigned apn_view_parts(const apn_view *view, unsigned axes)
{
    unsigned parts = 0;
    for (int index = 0; index < view->factor_count; index++) {
        parts |= (axes >> view->factors[index].axis & 1) << view->factors[index].part;
    }
    return parts;
}

bool apn_view_fits(const apn_view *view, const apn_form *form)
{
    for (int index = 0; index < view->factor_count; index++) {
        if (form->axis[view->factors[index].part] != view->factors[index].axis) {
            return false;
        }
    }
    return view->rank == form->rank;
}

static bool find_permutation(const apn_view *view, apn_form *form)
{
    *form = (apn_form){APN_PARTS, {APN_ABSENT, APN_ABSENT, APN_ABSENT, APN_ABSENT}};
    for (int index = 0; index < view->factor_count; index++) {
        form->axis[view->factors[index].part] = view->factors[index].axis;
    }

    unsigned taken = 0;
    for (int part = 0; part < APN_PARTS; part++) {
        for (int axis = 0; axis < APN_PARTS && form->axis[part] == APN_ABSENT; axis++) {
            if (!(taken >> axis & 1) && apn_view_parts(view, 1U << axis) == 0) {
                form->axis[part] = axis;
            }
        }
        taken |= form->axis[part] == APN_ABSENT ? 0 : 1U << form->axis[part];
    }
    return taken == (1U << APN_PARTS) - 1 && apn_view_fits(view, form);
}

bool apn_view_form(const apn_view *view, apn_form *form)
{
    if (view->rank < 2 || view->rank > APN_PARTS) {
        return false;
    }

    for (int channels_last = 0; channels_last <= 1; channels_last++) {
        *form = apn_form_standard(view->rank, channels_last);
        if (apn_view_fits(view, form)) {
            return true;
        }
    }
    return find_permutation(view, form);
}

/* Where a reshape has got to in its output. */
typedef struct filling {
    const apn_tensor *shape;
    int axis;
    int64_t left; /* what the factors so far leave of this axis */
    apn_view view;
} filling;

static void next_axis(filling *state)
{
    state->left = state->shape->dims[++state->axis];
}

static bool can_advance(const filling *state)
{
    return state->left == 1 && state->axis + 1 < state->shape->rank;
}

/* Sizes cannot tell where a part of 1 belongs. It takes an axis of 1 if one is next, and otherwise
 * the batch leads the next axis and the rest join the batch's neighbour. Binding checks the guess.
 */
static bool place_unit(filling *state, int part)
{
    int count = state->view.factor_count;
    const apn_factor *last = count > 0 ? &state->view.factors[count - 1] : NULL;
    if (last && last->axis == state->axis && can_advance(state) &&
        (state->shape->dims[state->axis + 1] == 1 || last->part == APN_PART_BATCH ||
         part == APN_PART_BATCH)) {
        next_axis(state);
    }
    return append(&state->view, part, state->axis, 1);
}

static bool place(filling *state, int part, int64_t size)
{
    while (size > 1) {
        while (can_advance(state)) {
            next_axis(state);
        }

        int64_t piece = part == APN_PART_CHANNELS && size > state->left ? state->left : size;
        if (piece < 2 || size % piece != 0 || state->left % piece != 0 ||
            !append(&state->view, part, state->axis, piece)) {
            return false;
        }
        state->left /= piece;
        size /= piece;
    }
    return true;
}

bool apn_view_reshape(apn_view *view, const apn_tensor *trial)
{
    if (trial->rank < 1) {
        return false;
    }

    filling state = {.shape = trial, .left = trial->dims[0], .view = *view};
    state.view.rank = trial->rank;
    state.view.factor_count = 0;
    for (int index = 0; index < view->factor_count; index++) {
        int part = view->factors[index].part;
        int64_t size = view->factors[index].size;
        while (index + 1 < view->factor_count && view->factors[index + 1].part == part) {
            size *= view->factors[++index].size;
        }
        if (size == 0 || !(size == 1 ? place_unit(&state, part) : place(&state, part, size))) {
            return false;
        }
    }

    *view = state.view;
    return true;
}

/* The indices of the factors, in the order that they have after a move. */
static void order_after(const apn_view *view, const int *targets, int order[APN_MAX_FACTORS])
{
    for (int index = 0; index < view->factor_count; index++) {
        int target = targets[view->factors[index].axis];
        int at = index;
        for (; at > 0 && targets[view->factors[order[at - 1]].axis] > target; at--) {
            order[at] = order[at - 1];
        }
        order[at] = index;
    }
}

bool apn_view_move(apn_view *view, int rank, const int targets[APN_MAX_RANK])
{
    const apn_view old = *view;
    int order[APN_MAX_FACTORS];
    order_after(&old, targets, order);

    bool shuffles = false;
    int latest = 0;
    for (int index = 0; index < old.factor_count; index++) {
        apn_factor factor = old.factors[order[index]];
        factor.axis = (int16_t)targets[factor.axis];
        view->factors[index] = factor;
        if (factor.part == APN_PART_CHANNELS) {
            shuffles |= order[index] < latest;
            latest = order[index];
        }
    }
    view->rank = rank;
    return shuffles;
}

int apn_view_old_channel(const apn_view *old, const int targets[APN_MAX_RANK], int channel)
{
    int order[APN_MAX_FACTORS];
    int digits[APN_MAX_FACTORS] = {0};
    order_after(old, targets, order);
    for (int index = old->factor_count - 1; index >= 0; index--) {
        const apn_factor *factor = &old->factors[order[index]];
        if (factor->part == APN_PART_CHANNELS) {
            digits[order[index]] = channel % factor->size;
            channel /= factor->size;
        }
    }

    int result = 0;
    for (int index = 0; index < old->factor_count; index++) {
        if (old->factors[index].part == APN_PART_CHANNELS) {
            result = result * old->factors[index].size + digits[index];
        }
    }
    return result;
}

bool apn_view_set_axis(apn_view *view, int axis, int channels)
{
    const apn_view old = *view;
    bool fits = true;
    int index = 0;
    while (index < old.factor_count && old.factors[index].axis < axis) {
        index++;
    }

    view->factor_count = index;
    if (channels > 1) {
        fits = append(view, APN_PART_CHANNELS, axis, channels);
    }
    for (; index < old.factor_count; index++) {
        const apn_factor *factor = &old.factors[index];
        if (factor->axis != axis) {
            fits &= append(view, factor->part, factor->axis, factor->size);
        }
    }
    view->channels = apn_view_channels_between(view, 0, view->rank);
    return fits;
}

void apn_view_squeeze(apn_view *view, unsigned axes)
{
    int targets[APN_MAX_RANK] = {0};
    int rank = 0;
    for (int axis = 0; axis < view->rank; axis++) {
        targets[axis] = rank;
        rank += !(axes >> axis & 1);
    }
    apn_view_move(view, rank, targets);
}

int apn_view_channels_between(const apn_view *view, int first, int end)
{
    int product = 1;
    for (int index = 0; index < view->factor_count; index++) {
        const apn_factor *factor = &view->factors[index];
        if (factor->part == APN_PART_CHANNELS && factor->axis >= first && factor->axis < end) {
            product *= factor->size;
        }
    }
    return product;
}
