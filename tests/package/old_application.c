/* Built with a release's headers: old_application MODEL. Has today's library fill each sized struct
 * at that release's size, and fails if a byte past one is written. Prints the default backend and
 * log level, and the number of faces in a frame. */
#include <apunn_vision.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GUARD_BYTES = 256, GUARD = 0xA5, MOST_STRUCTS = 16, SIDE = 64 };

static const unsigned char *guards[MOST_STRUCTS];
static int guard_count;

/* Garbage follows the struct, so a library that reads too far takes that for its newer members. */
static void *guarded(size_t size)
{
    static size_t store[MOST_STRUCTS][512];
    size_t *memory = store[guard_count];

    memset(memory, GUARD, size + GUARD_BYTES);
    memory[0] = size;
    guards[guard_count++] = (unsigned char *)memory + size;
    return memory;
}

static void require(int holds, const char *complaint)
{
    if (!holds) {
        fprintf(stderr, "%s\n", complaint);
        exit(EXIT_FAILURE);
    }
}

static void check(apunn_status status)
{
    require(status == APUNN_OK, apunn_last_error());
}

static void detect(apunn_context *context, const char *model, const apunn_frame *frame)
{
    apunn_detect_options *options = guarded(sizeof *options);
    apunn_detect_defaults(options, sizeof *options);
    options->threshold = 0;
    options->max_faces = 2;

    apunn_detector *detector = NULL;
    apunn_counters *counters = guarded(sizeof *counters);
    size_t count = 0;
    check(apunn_detector_open(context, model, &detector));
    check(apunn_detect(detector, frame, options, &count));
    check(apunn_runner_counters(apunn_detector_runner(detector, 0), counters));
    require(counters->runs > 0, "no run was counted");

    printf("%zu\n", count);
    apunn_detector_close(detector);
}

static void render(const apunn_frame *frame)
{
    static uint8_t copy[SIDE * SIDE * 3];
    apunn_feed *feed = guarded(sizeof *feed);

    apunn_feed_defaults(feed, sizeof *feed);
    feed->width = SIDE;
    feed->height = SIDE;
    check(apunn_frame_render(frame, feed, copy, 0, NULL));
    require(memcmp(copy, frame->plane[0], sizeof copy) == 0, "the frame is misread");
}

static void take_task_defaults(void)
{
    apunn_classify_options *classify = guarded(sizeof *classify);
    apunn_embed_options *embed = guarded(sizeof *embed);

    apunn_classify_defaults(classify, sizeof *classify);
    apunn_embed_defaults(embed, sizeof *embed);
    require(classify->top == 5 && embed->automatic == 1, "a default has changed");
}

int main(int argc, char **argv)
{
    static uint8_t pixels[SIDE * SIDE * 3];
    require(argc == 2, "usage: old_application MODEL");
    for (size_t index = 0; index < sizeof pixels; index++) {
        pixels[index] = (uint8_t)(index * index / 7);
    }

    apunn_context_options *options = guarded(sizeof *options);
    apunn_context_defaults(options, sizeof *options);
    printf("%d %d\n", (int)options->backend, (int)options->log_level);
    options->backend = APUNN_BACKEND_CPU;
    options->threads = 1;

    apunn_context *context = NULL;
    apunn_state *state = guarded(sizeof *state);
    check(apunn_context_open(options, &context));
    check(apunn_context_state(context, state));
    require(state->threads == 1 && state->gpu == APUNN_GPU_OFF, "the options are misread");

    apunn_frame *frame = guarded(sizeof *frame);
    apunn_frame_init(frame, sizeof *frame, APUNN_FORMAT_RGB, SIDE, SIDE, pixels, 0);
    detect(context, argv[1], frame);
    render(frame);
    take_task_defaults();
    apunn_context_close(context);

    for (int index = 0; index < guard_count * GUARD_BYTES; index++) {
        require(guards[index / GUARD_BYTES][index % GUARD_BYTES] == GUARD, "a struct is overrun");
    }
    return EXIT_SUCCESS;
}
