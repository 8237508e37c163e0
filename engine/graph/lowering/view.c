/* The arithmetic of views. */
#include "graph/lowering/view.h"

#include <assert.h>
#include <limits.h>

apn_axis_form apn_form_standard(int rank, bool channels_last)
{
    assert(rank >= 2 && rank <= APN_ROLES);
    int first = channels_last ? 1 : 2;
    return (apn_axis_form){
        .rank = rank,
        .axis[APN_ROLE_BATCH] = 0,
        .axis[APN_ROLE_CHANNELS] = channels_last ? rank - 1 : 1,
        .axis[APN_ROLE_HEIGHT] = rank == 4 ? first : APN_ABSENT,
        .axis[APN_ROLE_WIDTH] = rank >= 3 ? first + rank - 3 : APN_ABSENT,
    };
}

bool apn_form_is_standard(const apn_axis_form *form, bool *channels_last)
{
    *channels_last = form->axis[APN_ROLE_CHANNELS] != 1;
    apn_axis_form standard = apn_form_standard(form->rank, *channels_last);
    for (int role = 0; role < APN_ROLES; role++) {
        if (form->axis[role] != standard.axis[role]) {
            return false;
        }
    }
    return true;
}

static bool append(apn_image_view *view, int role, int axis, int64_t size)
{
    if (view->factor_count == APN_MAX_FACTORS) {
        return false;
    }
    view->factors[view->factor_count++] = (apn_factor){(int)size, (int16_t)role, (int16_t)axis};
    return true;
}

apn_image_view apn_view_make(int image, int channels, unsigned roles, const apn_axis_form *form,
                             const apn_tensor *rehearsal)
{
    apn_image_view view = {.image = image, .channels = channels, .rank = form->rank};
    for (int axis = 0; axis < form->rank; axis++) {
        bool known = rehearsal->rank == form->rank && rehearsal->dims[axis] <= INT_MAX;
        for (int role = 0; role < APN_ROLES; role++) {
            if (form->axis[role] != axis) {
                continue;
            }
            if (role == APN_ROLE_CHANNELS && channels > 1) {
                append(&view, role, axis, channels);
            } else if (role != APN_ROLE_CHANNELS && (roles >> role & 1)) {
                append(&view, role, axis, known ? rehearsal->dims[axis] : 0);
            }
        }
    }
    return view;
}

unsigned apn_view_roles(const apn_image_view *view, unsigned axes)
{
    unsigned roles = 0;
    for (int index = 0; index < view->factor_count; index++) {
        roles |= (axes >> view->factors[index].axis & 1) << view->factors[index].role;
    }
    return roles;
}

bool apn_view_fits(const apn_image_view *view, const apn_axis_form *form)
{
    for (int index = 0; index < view->factor_count; index++) {
        if (form->axis[view->factors[index].role] != view->factors[index].axis) {
            return false;
        }
    }
    return view->rank == form->rank;
}

static bool find_permutation(const apn_image_view *view, apn_axis_form *form)
{
    *form = (apn_axis_form){APN_ROLES, {APN_ABSENT, APN_ABSENT, APN_ABSENT, APN_ABSENT}};
    for (int index = 0; index < view->factor_count; index++) {
        form->axis[view->factors[index].role] = view->factors[index].axis;
    }

    unsigned taken = 0;
    for (int role = 0; role < APN_ROLES; role++) {
        for (int axis = 0; axis < APN_ROLES && form->axis[role] == APN_ABSENT; axis++) {
            if (!(taken >> axis & 1) && apn_view_roles(view, 1U << axis) == 0) {
                form->axis[role] = axis;
            }
        }
        taken |= form->axis[role] == APN_ABSENT ? 0 : 1U << form->axis[role];
    }
    return taken == (1U << APN_ROLES) - 1 && apn_view_fits(view, form);
}

bool apn_view_form(const apn_image_view *view, apn_axis_form *form)
{
    if (view->rank < 2 || view->rank > APN_ROLES) {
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
    apn_image_view view;
} filling;

static void next_axis(filling *state)
{
    state->left = state->shape->dims[++state->axis];
}

static bool can_advance(const filling *state)
{
    return state->left == 1 && state->axis + 1 < state->shape->rank;
}

/* Sizes cannot tell where a role of 1 belongs. It takes an axis of 1 if one is next, and otherwise
 * the batch leads the next axis and the rest join the batch's neighbour. Binding checks the guess.
 */
static bool place_unit(filling *state, int role)
{
    int count = state->view.factor_count;
    const apn_factor *last = count > 0 ? &state->view.factors[count - 1] : NULL;
    if (last && last->axis == state->axis && can_advance(state) &&
        (state->shape->dims[state->axis + 1] == 1 || last->role == APN_ROLE_BATCH ||
         role == APN_ROLE_BATCH)) {
        next_axis(state);
    }
    return append(&state->view, role, state->axis, 1);
}

static bool place(filling *state, int role, int64_t size)
{
    while (size > 1) {
        while (can_advance(state)) {
            next_axis(state);
        }

        int64_t piece = role == APN_ROLE_CHANNELS && size > state->left ? state->left : size;
        if (piece < 2 || size % piece != 0 || state->left % piece != 0 ||
            !append(&state->view, role, state->axis, piece)) {
            return false;
        }
        state->left /= piece;
        size /= piece;
    }
    return true;
}

bool apn_view_reshape(apn_image_view *view, const apn_tensor *rehearsal)
{
    if (rehearsal->rank < 1) {
        return false;
    }

    filling state = {.shape = rehearsal, .left = rehearsal->dims[0], .view = *view};
    state.view.rank = rehearsal->rank;
    state.view.factor_count = 0;
    for (int index = 0; index < view->factor_count; index++) {
        int role = view->factors[index].role;
        int64_t size = view->factors[index].size;
        while (index + 1 < view->factor_count && view->factors[index + 1].role == role) {
            size *= view->factors[++index].size;
        }
        if (size == 0 || !(size == 1 ? place_unit(&state, role) : place(&state, role, size))) {
            return false;
        }
    }

    *view = state.view;
    return true;
}

/* The indices of the factors, in the order that they have after a move. */
static void order_after(const apn_image_view *view, const int *targets, int order[APN_MAX_FACTORS])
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

bool apn_view_move(apn_image_view *view, int rank, const int targets[APN_MAX_RANK])
{
    assert(rank <= APN_MAX_RANK);
    const apn_image_view old = *view;
    int order[APN_MAX_FACTORS];
    order_after(&old, targets, order);

    bool shuffles = false;
    int latest = 0;
    for (int index = 0; index < old.factor_count; index++) {
        apn_factor factor = old.factors[order[index]];
        factor.axis = (int16_t)targets[factor.axis];
        view->factors[index] = factor;
        if (factor.role == APN_ROLE_CHANNELS) {
            shuffles |= order[index] < latest;
            latest = order[index];
        }
    }
    view->rank = rank;
    return shuffles;
}

int apn_view_old_channel(const apn_image_view *old, const int targets[APN_MAX_RANK], int channel)
{
    int order[APN_MAX_FACTORS];
    int digits[APN_MAX_FACTORS] = {0};
    order_after(old, targets, order);
    for (int index = old->factor_count - 1; index >= 0; index--) {
        const apn_factor *factor = &old->factors[order[index]];
        if (factor->role == APN_ROLE_CHANNELS) {
            digits[order[index]] = channel % factor->size;
            channel /= factor->size;
        }
    }

    int result = 0;
    for (int index = 0; index < old->factor_count; index++) {
        if (old->factors[index].role == APN_ROLE_CHANNELS) {
            result = result * old->factors[index].size + digits[index];
        }
    }
    return result;
}

bool apn_view_set_axis(apn_image_view *view, int axis, int channels)
{
    const apn_image_view old = *view;
    bool fits = true;
    int index = 0;
    while (index < old.factor_count && old.factors[index].axis < axis) {
        index++;
    }

    view->factor_count = index;
    if (channels > 1) {
        fits = append(view, APN_ROLE_CHANNELS, axis, channels);
    }
    for (; index < old.factor_count; index++) {
        const apn_factor *factor = &old.factors[index];
        if (factor->axis != axis) {
            fits &= append(view, factor->role, factor->axis, factor->size);
        }
    }
    view->channels = apn_view_channels_between(view, 0, view->rank);
    return fits;
}

void apn_view_squeeze(apn_image_view *view, unsigned axes)
{
    int targets[APN_MAX_RANK] = {0};
    int rank = 0;
    for (int axis = 0; axis < view->rank; axis++) {
        targets[axis] = rank;
        rank += !(axes >> axis & 1);
    }
    apn_view_move(view, rank, targets);
}

int apn_view_channels_between(const apn_image_view *view, int first, int end)
{
    int product = 1;
    for (int index = 0; index < view->factor_count; index++) {
        const apn_factor *factor = &view->factors[index];
        if (factor->role == APN_ROLE_CHANNELS && factor->axis >= first && factor->axis < end) {
            product *= factor->size;
        }
    }
    return product;
}
