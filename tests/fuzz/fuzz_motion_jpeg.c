/* Fuzzes the telling of Motion JPEG from a photo, and its splitting into frames. */
#include "pictures.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct source source = source_of(data, size);
    struct video video = {0};

    if (video_recognise(&source, (enum named_as)(size % 3)) == CONTAINER_MOTION_JPEG &&
        video_open_motion_jpeg(&source, decoding_for(size), &video)) {
        look_at_frames(&video);
    }

    image_free(&video.image);
    source_close(&source);
    return 0;
}
