/* The table of pixel formats, and the functions that describe and check a frame. */
#include "frame/format.h"

#include "base/float_mode.h"
#include "base/numbers.h"

static const apn_pixel_format formats[] = {
    [APUNN_FORMAT_RGB] = {"RGB", 1, false, 0, {{0, 0, 3}, {0, 1, 3}, {0, 2, 3}}},
    [APUNN_FORMAT_BGR] = {"BGR", 1, false, 0, {{0, 2, 3}, {0, 1, 3}, {0, 0, 3}}},
    [APUNN_FORMAT_RGBA] = {"RGBA", 1, false, 0, {{0, 0, 4}, {0, 1, 4}, {0, 2, 4}}},
    [APUNN_FORMAT_BGRA] = {"BGRA", 1, false, 0, {{0, 2, 4}, {0, 1, 4}, {0, 0, 4}}},
    [APUNN_FORMAT_GREY] = {"grey", 1, false, 0, {{0, 0, 1}, {0, 0, 1}, {0, 0, 1}}},
    [APUNN_FORMAT_YUYV] = {"YUYV", 1, true, 0, {{0, 0, 2}, {0, 1, 4}, {0, 3, 4}}},
    [APUNN_FORMAT_UYVY] = {"UYVY", 1, true, 0, {{0, 1, 2}, {0, 0, 4}, {0, 2, 4}}},
    [APUNN_FORMAT_NV12] = {"NV12", 2, true, 1, {{0, 0, 1}, {1, 0, 2}, {1, 1, 2}}},
    [APUNN_FORMAT_NV21] = {"NV21", 2, true, 1, {{0, 0, 1}, {1, 1, 2}, {1, 0, 2}}},
    [APUNN_FORMAT_I420] = {"I420", 3, true, 1, {{0, 0, 1}, {1, 0, 1}, {2, 0, 1}}},
    [APUNN_FORMAT_I422] = {"I422", 3, true, 0, {{0, 0, 1}, {1, 0, 1}, {2, 0, 1}}},
};

const apn_pixel_format *apn_pixel_format_of(apunn_format format)
{
    return (size_t)format < APN_COUNT(formats) && formats[format].name ? &formats[format] : NULL;
}

size_t apn_format_row_bytes(const apn_pixel_format *format, int plane, int width)
{
    if (format->yuv && (plane > 0 || format->planes == 1)) {
        return ((size_t)width + 1) / 2 * (size_t)format->component[1].step;
    }
    return (size_t)width * (size_t)format->component[0].step;
}

static int plane_rows(const apn_pixel_format *format, int plane, int height)
{
    return plane > 0 ? (height + format->chroma_shift) >> format->chroma_shift : height;
}

static bool is_too_large(int width, int height)
{
    return APN_MAX(width, height) > APN_MAX_FRAME_SIDE ||
           (int64_t)width * height > APN_MAX_FRAME_PIXELS;
}

apunn_status apn_check_picture_size(const char *what, double width, double height, int multiple)
{
    int most_pixels = multiple * APN_MAX_FRAME_PIXELS;
    int longest_side = multiple * APN_MAX_FRAME_SIDE;

    if (width * height > most_pixels) {
        return apn_fail(APUNN_ERROR_LIMIT, "%s of %.0fx%.0f is past the limit of %d megapixels",
                        what, width, height, most_pixels / 1000000);
    }
    if (width > longest_side || height > longest_side) {
        return apn_fail(APUNN_ERROR_LIMIT, "%s of %.0fx%.0f is past the limit of %d pixels a side",
                        what, width, height, longest_side);
    }
    return APUNN_OK;
}

size_t apunn_frame_bytes(apunn_format format, int width, int height)
{
    const apn_pixel_format *layout = apn_pixel_format_of(format);
    if (!layout || width < 1 || height < 1 || is_too_large(width, height)) {
        return 0;
    }

    size_t bytes = 0;
    for (int plane = 0; plane < layout->planes; plane++) {
        bytes += apn_format_row_bytes(layout, plane, width) * plane_rows(layout, plane, height);
    }
    return bytes;
}

/* Chroma rows are padded in proportion to the luma's, as Video4Linux lays them out. */
static void place_planes(apunn_frame *frame, const apn_pixel_format *format)
{
    if (frame->stride[0] == 0) {
        frame->stride[0] = (ptrdiff_t)apn_format_row_bytes(format, 0, frame->width);
    }

    for (int plane = 1; plane < format->planes && frame->stride[0] > 0; plane++) {
        ptrdiff_t least = (ptrdiff_t)apn_format_row_bytes(format, plane, frame->width);
        ptrdiff_t stride = format->planes == 2 ? frame->stride[0] : (frame->stride[0] + 1) / 2;
        int rows = plane_rows(format, plane - 1, frame->height);

        frame->plane[plane] = frame->plane[plane - 1] + frame->stride[plane - 1] * rows;
        frame->stride[plane] = APN_MAX(stride, least);
    }
}

void apunn_frame_init(apunn_frame *frame, size_t size, apunn_format format, int width, int height,
                      const void *pixels, ptrdiff_t stride)
{
    apunn_frame ours = {
        .format = format, .width = width, .height = height, .plane = {pixels}, .stride = {stride}};

    if (pixels && apunn_frame_bytes(format, width, height) > 0) {
        place_planes(&ours, apn_pixel_format_of(format));
    }
    apn_struct_write(frame, size, &ours, sizeof ours);
}

static apunn_status check_planes(const apunn_frame *frame)
{
    const apn_pixel_format *format = apn_pixel_format_of(frame->format);
    if (!format) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the frame's format, %d, is unknown", frame->format);
    }

    for (int plane = 0; plane < format->planes; plane++) {
        ptrdiff_t least = (ptrdiff_t)apn_format_row_bytes(format, plane, frame->width);

        if (!frame->plane[plane]) {
            return apn_fail(APUNN_ERROR_ARGUMENT, "plane %d of the %s frame is NULL", plane,
                            format->name);
        }
        if (frame->stride[plane] < least && frame->stride[plane] > -least) {
            return apn_fail(APUNN_ERROR_ARGUMENT,
                            "plane %d of the %s frame has a stride of %td, but rows of %td bytes",
                            plane, format->name, frame->stride[plane], least);
        }
    }
    return APUNN_OK;
}

static apunn_status check_settings(const apunn_frame *frame)
{
    if (frame->rotation < 0 || frame->rotation > 270 || frame->rotation % 90 != 0) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the frame's rotation is %d, not 0, 90, 180 or 270",
                        frame->rotation);
    }
    if ((unsigned)frame->range > APUNN_RANGE_FULL) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the frame's range, %d, is unknown", frame->range);
    }
    if ((unsigned)frame->matrix > APUNN_MATRIX_BT709) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the frame's matrix, %d, is unknown", frame->matrix);
    }
    if (!(frame->pixel_aspect >= 0.01 && frame->pixel_aspect <= 100)) {
        return apn_fail(APUNN_ERROR_ARGUMENT,
                        "the frame's pixel aspect is %g, not from 0.01 to 100",
                        frame->pixel_aspect);
    }
    return APUNN_OK;
}

static apunn_status settle_region(apunn_frame *frame)
{
    int x = frame->region.x;
    int y = frame->region.y;
    int width = frame->region.width;
    int height = frame->region.height;

    if (x == 0 && y == 0 && width == 0 && height == 0) {
        frame->region.width = frame->width;
        frame->region.height = frame->height;
    } else if (x < 0 || y < 0 || width < 1 || height < 1 || width > frame->width - x ||
               height > frame->height - y) {
        return apn_fail(APUNN_ERROR_ARGUMENT,
                        "the region %dx%d at %d,%d is empty or not inside the %dx%d frame", width,
                        height, x, y, frame->width, frame->height);
    }
    return APUNN_OK;
}

apunn_status apn_frame_read(const apunn_frame *theirs, apunn_frame *frame)
{
    if (!theirs) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the frame is NULL");
    }

    *frame = (apunn_frame){.size = sizeof *frame};
    APN_TRY(apn_struct_read(frame, sizeof *frame, theirs, "apunn_frame"));

    if (frame->width < 1 || frame->height < 1) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "a frame of %dx%d has no pixels", frame->width,
                        frame->height);
    }
    APN_TRY(apn_check_picture_size("a frame", frame->width, frame->height, 1));

    if (frame->pixel_aspect == 0) {
        frame->pixel_aspect = 1;
    }

    APN_TRY(check_planes(frame));
    APN_TRY(check_settings(frame));
    return settle_region(frame);
}

apunn_status apunn_frame_check(const apunn_frame *frame)
{
    APN_GUARD_FLOAT_MODE;
    apunn_frame ours;
    return apn_frame_read(frame, &ours);
}
