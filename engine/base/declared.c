/* Finds the sides and the channels in an input's declared shape. */
#include "base/declared.h"

#include <limits.h>

static bool is_channels(int64_t dimension)
{
    return dimension == 1 || dimension == 3;
}

static int side_of(int64_t dimension)
{
    return dimension > 0 && dimension <= INT_MAX ? (int)dimension : 0;
}

apn_declared apn_declared_picture(const apunn_tensor *input, apunn_axes axes)
{
    static const int64_t open_shape[4] = {-1, -1, -1, -1};
    const int64_t *shape = input->rank == 4 ? input->shape : open_shape;
    bool channels_last = axes == APUNN_AXES_AUTO ? !is_channels(shape[1]) && is_channels(shape[3])
                                                 : axes == APUNN_AXES_NHWC;
    const int64_t *sides = shape + (channels_last ? 1 : 2);
    int channels = side_of(shape[channels_last ? 3 : 1]);
    return (apn_declared){side_of(sides[1]), side_of(sides[0]), channels ? channels : 3,
                          channels_last, input->type};
}
