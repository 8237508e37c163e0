/* Fuzzes the photo readers: our own BMP, PNM and Exif, and our code around the other decoders. */
#include "pictures.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* libheif loses a few bytes of its AV1 decoder's when a picture has no data. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);

const char *__lsan_default_suppressions(void)
{
    return "leak:libdav1d";
}
/* NOLINTEND(bugprone-reserved-identifier) */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct source source = source_of(data, size);
    struct image image = {0};

    if (image_read(&source, decoding_for(size), &image)) {
        look_at(&image);
    }

    image_free(&image);
    source_close(&source);
    return 0;
}
