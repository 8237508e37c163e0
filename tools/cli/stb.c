/* Compiles the parts of stb_image and stb_image_write that the command uses. A distribution's own
 * build may hold assertions that a damaged file can trip, and decoders that we do not want. */
#define STB_IMAGE_IMPLEMENTATION
#define STBI_ASSERT(condition) ((void)0)
#define STBI_ONLY_PNG
#define STBI_ONLY_GIF
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#include <stb/stb_image.h>

#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STBI_WRITE_NO_STDIO
#include <stb/stb_image_write.h>
