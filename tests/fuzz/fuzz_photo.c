/* Fuzzes the photo readers: our own BMP, PNM and Exif, and our code around the other decoders. */
#include "pictures.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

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
