/* Affine transforms of points and boxes. */
#include "base/float_mode.h"
#include "base/status.h"

#include <math.h>

apunn_transform apunn_frame_upright(const apunn_frame *frame)
{
    APN_GUARD_FLOAT_MODE;
    double width = frame->width;
    double height = frame->height;
    apunn_transform turn = {{1, 0, 0, 0, 1, 0}};

    if (frame->rotation == 90) {
        turn = (apunn_transform){{0, -1, height, 1, 0, 0}};
    } else if (frame->rotation == 180) {
        turn = (apunn_transform){{-1, 0, width, 0, -1, height}};
    } else if (frame->rotation == 270) {
        turn = (apunn_transform){{0, 1, 0, -1, 0, width}};
    }

    if (frame->mirror) {
        turn.m[0] = -turn.m[0];
        turn.m[1] = -turn.m[1];
        turn.m[2] = (frame->rotation % 180 == 0 ? width : height) - turn.m[2];
    }

    volatile apunn_transform result = turn;
    return result;
}

apunn_point apunn_transform_point(const apunn_transform *transform, apunn_point point)
{
    APN_GUARD_FLOAT_MODE;
    const double *m = transform->m;
    volatile apunn_point result = {(float)(m[0] * point.x + m[1] * point.y + m[2]),
                                   (float)(m[3] * point.x + m[4] * point.y + m[5])};
    return result;
}

/* One side of a transformed box, from that axis's row of the matrix. */
static void transform_extent(const double *row, apunn_box box, volatile float *start,
                             volatile float *length)
{
    double across = row[0] * box.width;
    double down = row[1] * box.height;
    double corner = row[0] * box.x + row[1] * box.y + row[2];

    *start = (float)(corner + (across < 0 ? across : 0) + (down < 0 ? down : 0));
    *length = (float)(fabs(across) + fabs(down));
}

apunn_box apunn_transform_box(const apunn_transform *transform, apunn_box box)
{
    APN_GUARD_FLOAT_MODE;
    volatile apunn_box result;
    transform_extent(transform->m, box, &result.x, &result.width);
    transform_extent(transform->m + 3, box, &result.y, &result.height);
    return result;
}

apunn_status apunn_transform_invert(const apunn_transform *transform, apunn_transform *inverse)
{
    APN_GUARD_FLOAT_MODE;
    if (!transform || !inverse) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the transform or its inverse is NULL");
    }

    const double *m = transform->m;
    double determinant = m[0] * m[4] - m[1] * m[3];
    if (!isnormal(determinant) || !isfinite(m[2]) || !isfinite(m[5])) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the transform has no inverse");
    }

    apunn_transform result = {
        {m[4], -m[1], m[1] * m[5] - m[2] * m[4], -m[3], m[0], m[2] * m[3] - m[0] * m[5]}};
    for (int i = 0; i < 6; i++) {
        inverse->m[i] = result.m[i] / determinant;
    }
    return APUNN_OK;
}
