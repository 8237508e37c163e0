/* Fuzzes our own code before stb_image's JPEG and PNG decoders: the walk over a PNG's chunks, and
 * the mending of a JPEG. The other fuzzers' build has neither, so they are compiled in here. */
#define decode_jpeg decode_stb_jpeg
#define decode_png decode_stb_png
#include "tools/cli/decode_stb.c" /* NOLINT(bugprone-suspicious-include) */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    bool is_jpeg = size >= 2 && memcmp(data, "\xFF\xD8", 2) == 0;

    /* This build's stb_image reads GIF alone, and the command sends no GIF this way. */
    if (!is_jpeg && (size < 4 || memcmp(data + 1, "PNG", 3) != 0)) {
        return 0;
    }

    struct encoded file = {memcpy(allocate(size, 1), data, size), size, "photo",
                           .decoding.allow_damaged = size % 2};
    struct image image = {0};

    (is_jpeg ? decode_jpeg : decode_png)(&file, &image);
    image_free(&image);
    free(file.data);
    return 0;
}
