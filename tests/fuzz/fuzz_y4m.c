/* Fuzzes the Y4M reader, through to the pixels of each frame. */
#include "pictures.h"
#include "tools/cli/video.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *stream = size ? fmemopen((void *)data, size, "rb") : NULL;
    struct video video;

    if (!stream) {
        return 0;
    }

    if (video_open_y4m(stream, &video)) {
        while (video_read(&video) == VIDEO_FRAME) {
            look_at(&video.image);
        }
    }

    image_free(&video.image);
    fclose(stream);
    return 0;
}
