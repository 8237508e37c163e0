/* Fuzzes the Y4M reader, through to the pixels of each frame. */
#include "pictures.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct source source = source_of(data, size);
    struct video video;

    if (video_open_y4m(&source, &video)) {
        look_at_frames(&video);
    }

    image_free(&video.image);
    source_close(&source);
    return 0;
}
