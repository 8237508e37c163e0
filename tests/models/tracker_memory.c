/* Watches the library's allocations while it tracks.
 *
 *   tracker_memory MODEL WIDTH HEIGHT FRAMES < I420
 *
 * checks that a clip which has been seen once allocates nothing when it is seen again, that a frame
 * in which an allocation fails loses no arrival or departure, and that closing leaves nothing. */
#include "counted_memory.h"

typedef struct clip {
    int width, height, frames;
    size_t frame_bytes;
    uint8_t *pixels;
} clip;

typedef struct tally {
    size_t arrivals, departures, failures;
} tally;

static tally play(apunn_tracker *tracker, const clip *video)
{
    tally events = {0};

    for (int i = 0; i < video->frames; i++) {
        apunn_frame frame;
        size_t count;
        apunn_frame_init(&frame, sizeof frame, APUNN_FORMAT_I420, video->width, video->height,
                         video->pixels + (size_t)i * video->frame_bytes, 0);

        apunn_status status = apunn_track(tracker, &frame, i / 10.0, NULL, &count);
        require(status == APUNN_OK || status == APUNN_ERROR_MEMORY, apunn_last_error());
        events.failures += status != APUNN_OK;

        for (size_t face = 0; face < count; face++) {
            events.arrivals += apunn_tracker_face(tracker, face)->arrived != 0;
        }
        for (size_t id = 0; apunn_tracker_left(tracker, id); id++) {
            events.departures++;
        }
    }
    return events;
}

int main(int argc, char **argv)
{
    require(argc == 5, "usage: tracker_memory MODEL WIDTH HEIGHT FRAMES < I420");
    clip video = {.width = atoi(argv[2]), .height = atoi(argv[3]), .frames = atoi(argv[4])};
    video.frame_bytes = apunn_frame_bytes(APUNN_FORMAT_I420, video.width, video.height);
    video.pixels = calloc((size_t)video.frames, video.frame_bytes);
    require(video.pixels && fread(video.pixels, video.frame_bytes * video.frames, 1, stdin) == 1,
            "cannot read the clip");

    apunn_context *context = open_cpu_context(1);
    apunn_tracker *tracker;
    check(apunn_tracker_open(context, argv[1], &tracker));

    long before = allocations;
    tally expected = play(tracker, &video);
    long at_first = allocations - before;
    require(expected.arrivals == 1 && expected.departures == 1, "the clip is not of one visit");

    before = allocations;
    play(tracker, &video);
    play(tracker, &video);
    require(allocations == before, "a steady frame allocated");
    apunn_tracker_close(tracker);

    for (long i = 0; i < at_first; i++) {
        check(apunn_tracker_open(context, argv[1], &tracker));
        failing = allocations + i;

        tally events = play(tracker, &video);
        require(events.failures == 1, "a failure went unreported, or spread");
        require(events.arrivals == 1 && events.departures == 1, "a failure changed the events");
        apunn_tracker_close(tracker);
    }

    apunn_context_close(context);
    require(live == 0, "memory was left behind");
    free(video.pixels);
    return 0;
}
