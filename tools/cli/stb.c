/* Compiles the parts of stb_image and stb_image_write that the command uses. A distribution's own
 * build may hold assertions that a damaged file can trip, and decoders that we do not want. */
#include "stb.h"

#include <stdlib.h>

#ifdef CODECS_STB
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#endif
#define STBI_ONLY_GIF

/* What a damaged file leaves unwritten, tables or pixels, must not be whatever was there. */
#define STBI_MALLOC(size) calloc(size, 1)
#define STBI_REALLOC realloc
#define STBI_FREE free

#define STB_IMAGE_IMPLEMENTATION
#define STBI_ASSERT(condition) ((void)0)
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#include <stb/stb_image.h>

#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STBI_WRITE_NO_STDIO
#include <stb/stb_image_write.h>

bool decode_with_stb(const struct encoded *file, int channels, struct image *image)
{
    int width, height, stored;

    image->pixels =
        stbi_load_from_memory(file->data, (int)file->size, &width, &height, &stored, channels);
    if (!image->pixels) {
        const char *reason = stbi_failure_reason();

        return fail("cannot decode this %s: %s", file->format, reason ? reason : "it is damaged");
    }
    return image_allocate(image, width, height, channels);
}
