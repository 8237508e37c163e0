/* How an image tensor stores its numbers. Storage is apart from arithmetic: a kernel loads one
 * format, sums in its own type, and stores another. */
#ifndef APN_NUMBER_FORMAT_H
#define APN_NUMBER_FORMAT_H

#include <stdbool.h>
#include <stddef.h>

/* A model's signed bytes are stored as unsigned ones, with 128 added to their zero point. */
typedef enum apn_element { APN_FLOAT32, APN_FLOAT16, APN_UINT8, APN_ELEMENT_COUNT } apn_element;

/* All zeros is float32. A byte stands for (byte - zero_point) * scale; floats leave both 0. */
typedef struct apn_number_format {
    apn_element element;
    float scale;
    int zero_point;
} apn_number_format;

/* The elements from one pixel to the next, in any format. */
#define APN_PIXEL_STRIDE(channels) (((channels) + 3) & ~3)

static inline size_t apn_element_bytes(apn_element element)
{
    return element == APN_FLOAT32 ? 4 : element == APN_FLOAT16 ? 2 : 1;
}

static inline size_t apn_pixel_bytes(apn_element element, int channels)
{
    return (size_t)APN_PIXEL_STRIDE(channels) * apn_element_bytes(element);
}

static inline bool apn_same_format(apn_number_format a, apn_number_format b)
{
    return a.element == b.element && a.scale == b.scale && a.zero_point == b.zero_point;
}

#endif
