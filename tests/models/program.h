/* What the test programs share: stopping at an error, and reading a frame. */
#ifndef TESTS_VISION_PROGRAM_H
#define TESTS_VISION_PROGRAM_H

#include <apunn_vision.h>

#include <stdio.h>
#include <stdlib.h>

static inline void require(int condition, const char *complaint)
{
    if (!condition) {
        fprintf(stderr, "%s\n", complaint);
        exit(1);
    }
}

static inline void check(apunn_status status)
{
    require(status == APUNN_OK, apunn_last_error());
}

/* Reads NV12 pixels from standard input, and returns them for free(). */
static inline uint8_t *read_frame(const char *width, const char *height, apunn_frame *frame)
{
    size_t bytes = apunn_frame_bytes(APUNN_FORMAT_NV12, atoi(width), atoi(height));
    uint8_t *pixels = malloc(bytes);
    require(pixels && fread(pixels, bytes, 1, stdin) == 1, "cannot read the frame");

    apunn_frame_init(frame, sizeof *frame, APUNN_FORMAT_NV12, atoi(width), atoi(height), pixels, 0);
    return pixels;
}

static inline apunn_context *open_cpu_context(int threads)
{
    apunn_context_options options;
    apunn_context_defaults(&options, sizeof options);
    options.backend = APUNN_BACKEND_CPU;
    options.threads = threads;

    apunn_context *context;
    check(apunn_context_open(&options, &context));
    return context;
}

#endif
