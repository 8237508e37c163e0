/* Reads the first directory of a TIFF-like block and follows no pointer, so that a damaged entry
 * cannot hide the others. libexif gives up at the first one. */
#include "exif.h"

#include "files.h"

#include <string.h>

enum { PREFIX_SIZE = 6, HEADER_SIZE = 8, ENTRY_SIZE = 12, TYPE_SHORT = 3, TYPE_LONG = 4 };

uint32_t exif_number(const uint8_t *block, size_t size, unsigned tag)
{
    if (size >= PREFIX_SIZE && memcmp(block, "Exif", 4) == 0) {
        block += PREFIX_SIZE;
        size -= PREFIX_SIZE;
    }
    if (size < HEADER_SIZE || (memcmp(block, "II", 2) != 0 && memcmp(block, "MM", 2) != 0)) {
        return 0;
    }

    uint32_t (*number)(const uint8_t *, int) = block[0] == 'I' ? little_endian : big_endian;
    size_t at = number(block + 4, 4);
    uint32_t entries = at <= size - 2 ? number(block + at, 2) : 0;

    for (at += 2; entries && size - at >= ENTRY_SIZE; entries--, at += ENTRY_SIZE) {
        uint32_t type = number(block + at + 2, 2);

        if (number(block + at, 2) == tag && (type == TYPE_SHORT || type == TYPE_LONG)) {
            return number(block + at + 8, type == TYPE_SHORT ? 2 : 4);
        }
    }
    return 0;
}
