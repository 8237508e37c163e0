/* Decodes WebP with libwebp: a still picture, or the first frame of an animation. */
#include "decoders.h"

#include <webp/demux.h>

static bool decode_first_frame(const WebPDemuxer *demuxer, struct image *image)
{
    size_t stride = (size_t)image->frame.stride[0];
    size_t size = stride * (size_t)image->frame.height;
    WebPIterator frame;
    bool ok = WebPDemuxGetFrame(demuxer, 1, &frame);

    if (ok) {
        size_t offset = (size_t)frame.y_offset * stride + 3 * (size_t)frame.x_offset;

        ok = offset < size && WebPDecodeRGBInto(frame.fragment.bytes, frame.fragment.size,
                                                image->pixels + offset, size - offset, (int)stride);
        WebPDemuxReleaseIterator(&frame);
    }
    return ok || fail("this WebP's pixel data is damaged");
}

bool decode_webp(const struct encoded *file, struct image *image)
{
    if (little_endian(file->data + 4, 4) > file->size - 8) {
        return fail(TRUNCATED);
    }

    WebPDemuxer *demuxer = WebPDemux(&(WebPData){file->data, file->size});
    if (!demuxer) {
        return fail("this WebP's header is damaged");
    }

    int width = (int)WebPDemuxGetI(demuxer, WEBP_FF_CANVAS_WIDTH);
    int height = (int)WebPDemuxGetI(demuxer, WEBP_FF_CANVAS_HEIGHT);
    bool ok = image_check_size(width, height) && image_allocate(image, width, height, 3) &&
              decode_first_frame(demuxer, image);

    WebPChunkIterator exif;
    if (ok && WebPDemuxGetChunk(demuxer, "EXIF", 1, &exif)) {
        image_apply_exif(image, exif.chunk.bytes, exif.chunk.size);
        WebPDemuxReleaseChunkIterator(&exif);
    }

    WebPDemuxDelete(demuxer);
    return ok;
}
