/* Decodes WebP with libwebp: a still picture, or the first frame of an animation. */
#include "decoders.h"
#include "exif.h"

#include <webp/decode.h>
#include <webp/demux.h>

/* By the incremental decoder, which keeps the rows that a damaged file has. */
static bool decode_first_frame(const WebPDemuxer *demuxer, struct image *image)
{
    size_t stride = (size_t)image->frame.stride[0];
    size_t size = stride * (size_t)image->frame.height;
    WebPIterator frame;

    if (!WebPDemuxGetFrame(demuxer, 1, &frame)) {
        return false;
    }

    size_t offset = (size_t)frame.y_offset * stride + 3 * (size_t)frame.x_offset;
    WebPIDecoder *rows =
        offset < size ? WebPINewRGB(MODE_RGB, image->pixels + offset, size - offset, (int)stride)
                      : NULL;
    bool ok = rows && WebPIUpdate(rows, frame.fragment.bytes, frame.fragment.size) == VP8_STATUS_OK;

    WebPIDelete(rows);
    WebPDemuxReleaseIterator(&frame);
    return ok;
}

bool decode_webp(const struct encoded *file, struct image *image)
{
    if (little_endian(file->data + 4, 4) > file->size - 8 && !damaged(file, image, TRUNCATED)) {
        return false;
    }

    WebPDemuxer *demuxer = WebPDemuxPartial(&(WebPData){file->data, file->size}, NULL);
    if (!demuxer) {
        return fail("this WebP's header is damaged");
    }

    int width = (int)WebPDemuxGetI(demuxer, WEBP_FF_CANVAS_WIDTH);
    int height = (int)WebPDemuxGetI(demuxer, WEBP_FF_CANVAS_HEIGHT);
    bool ok = image_check_size(width, height) && image_allocate(image, width, height, 3) &&
              (decode_first_frame(demuxer, image) ||
               damaged(file, image, "this WebP's pixel data is damaged"));

    WebPChunkIterator exif;
    if (ok && WebPDemuxGetChunk(demuxer, "EXIF", 1, &exif)) {
        image_orient(image, (int)exif_number(exif.chunk.bytes, exif.chunk.size, EXIF_ORIENTATION));
        WebPDemuxReleaseChunkIterator(&exif);
    }

    WebPDemuxDelete(demuxer);
    return ok;
}
