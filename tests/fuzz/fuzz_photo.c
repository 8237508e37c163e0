/* Fuzzes the photo readers: our own BMP and PNM, and our checks around the other decoders. */
#include "pictures.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A few bytes can lawfully ask for a huge picture. Refusing the memory keeps the fuzzer fast, and
 * takes each decoder down that path too. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
__attribute__((visibility("default"))) const char *__asan_default_options(void);

const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=32";
}
/* NOLINTEND(bugprone-reserved-identifier) */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *stream = size ? fmemopen((void *)data, size, "rb") : NULL;
    struct image image = {0};

    if (!stream) {
        return 0;
    }

    if (image_read(stream, (struct reduction){.most = (int)(size % 9)}, &image)) {
        look_at(&image);
    }

    image_free(&image);
    fclose(stream);
    return 0;
}
