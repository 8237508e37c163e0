/* The command's way into stb_image. */
#ifndef CLI_STB_H
#define CLI_STB_H

#include "decoders.h"

/* Gives one or three channels. The caller has checked the size. */
bool decode_with_stb(const struct encoded *file, int channels, struct image *image);

#endif
