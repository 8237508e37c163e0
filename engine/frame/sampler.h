/* A frame seen through a feed, as rows of a network's input that are computed on demand. */
#ifndef APN_SAMPLER_H
#define APN_SAMPLER_H

#include "base/memory.h"
#include "base/number_format.h"

typedef struct apn_sampler apn_sampler;

/* Checks a caller's frame and feed, either of any version; `feed` may be NULL. `width` and `height`
 * are the model's, or 0 where it leaves them open, and apply where the feed has 0. `channels` is 1
 * or 3. The sampler and its tables live in `region`, and point at the caller's pixels. */
apunn_status apn_sampler_open(apn_region *region, const apunn_frame *frame, const apunn_feed *feed,
                              int width, int height, int channels, apn_sampler **sampler);

/* The feed in today's form, with its width and height settled. */
const apunn_feed *apn_sampler_feed(const apn_sampler *sampler);
apunn_transform apn_sampler_to_frame(const apn_sampler *sampler);
size_t apn_sampler_scratch_bytes(const apn_sampler *sampler);

/* The narrowest format that holds every sample exactly, whatever the frame shows. */
apn_number_format apn_sampler_exact_format(const apn_sampler *sampler);

/* Columns [left, right) of rows [top, bottom). */
typedef struct apn_area {
    int left, top, right, bottom;
} apn_area;

/* Writes an area of the input in the image layout, four floats a pixel, from rows[0][0] on. Any
 * number of threads may call it at once, each with its own aligned scratch. */
void apn_sampler_rows(const apn_sampler *sampler, apn_area area, float *const *rows, void *scratch);

/* Whether quantising the samples to this format gives the frame's own bytes. If so, the second
 * function writes columns [left, right) of a row of them, four bytes a pixel. */
bool apn_sampler_has_bytes(const apn_sampler *sampler, apn_number_format format);
void apn_sampler_copy_row(const apn_sampler *sampler, int y, int left, int right, uint8_t *row);

/* What a SAMPLE layer reads: a sampler for each image of the batch. */
typedef struct apn_frames {
    apn_sampler **samplers;
    double pixels;           /* that sampling them all reads */
    size_t scratch_bytes;    /* enough for any of them */
    apn_number_format exact; /* the narrowest format that holds every sample exactly */

    /* For a model that takes bytes: the format in which a sample is its byte. Else float32. */
    apn_number_format as_bytes;
} apn_frames;

#endif
