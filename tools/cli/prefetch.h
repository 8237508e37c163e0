/* Decodes photos on other threads, a few ahead of the one that is being looked at. */
#ifndef CLI_PREFETCH_H
#define CLI_PREFETCH_H

#include "image.h"
#include "inputs.h"

enum fetched {
    FETCHED_IMAGE,
    FETCHED_FAILURE,
    FETCHED_NOTHING /* video or a pipe, which the caller reads as it comes */
};

struct prefetch;

/* With no threads, or if none can be had, every input is left to the caller. */
struct prefetch *prefetch_start(const struct inputs *inputs, struct decoding decoding, int threads);

/* The next input, in order. The caller frees the image. A failure is in failure_text(). */
enum fetched prefetch_next(struct prefetch *prefetch, struct image *image);
void prefetch_stop(struct prefetch *prefetch);

#endif
