/* Looks a number up in an Exif block, or in another block that is laid out as a TIFF file. */
#ifndef CLI_EXIF_H
#define CLI_EXIF_H

#include <stddef.h>
#include <stdint.h>

enum { EXIF_ORIENTATION = 0x0112, MPF_PICTURE_COUNT = 0xB001 };

/* A tag of the first directory, or 0. The block may have its "Exif" prefix. */
uint32_t exif_number(const uint8_t *block, size_t size, unsigned tag);

#endif
