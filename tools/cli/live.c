/* The reader and the command each own a frame, and swap it with the one that waits between them. */
#include "live.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct live_frame {
    enum video_result result;
    struct image image; /* owns its pixels */
    char failure[256];
};

struct live {
    struct video *video;
    pthread_t thread;
    struct live_frame reading, taken;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct live_frame waiting;
    int64_t offered; /* since the last was taken */
    bool ended;      /* and `reading` says how */
};

static void swap(struct live_frame *a, struct live_frame *b)
{
    struct live_frame first = *a;

    *a = *b;
    *b = first;
}

/* A decoded frame changes hands. A raw one lies in the source, and is copied. */
static bool keep(struct video *video, struct image *kept)
{
    struct image *image = &video->image;

    if (image->pixels) {
        image_free(kept);
        *kept = *image;
        image->pixels = NULL;
        return true;
    }

    uint8_t *pixels = kept->pixels ? kept->pixels : malloc(video->layout.bytes);
    if (!pixels) {
        return fail("out of memory");
    }

    *kept = *image;
    kept->pixels = memcpy(pixels, image->frame.plane[0], video->layout.bytes);
    for (size_t i = 0; i < COUNT(kept->frame.plane) && image->frame.plane[i]; i++) {
        kept->frame.plane[i] = pixels + (image->frame.plane[i] - image->frame.plane[0]);
    }
    return true;
}

static void *read_frames(void *argument)
{
    struct live *live = argument;
    struct live_frame *frame = &live->reading;

    for (bool ended = false; !ended;) {
        frame->result = video_read(live->video);
        if (frame->result == VIDEO_FRAME && !keep(live->video, &frame->image)) {
            frame->result = VIDEO_FAILED;
        }

        snprintf(frame->failure, sizeof frame->failure, "%s", failure_text());
        ended = frame->result == VIDEO_END || frame->result == VIDEO_FAILED;

        pthread_mutex_lock(&live->lock);
        live->ended = ended;
        if (!ended) {
            swap(frame, &live->waiting);
            live->offered++;
        }
        pthread_cond_signal(&live->changed);
        pthread_mutex_unlock(&live->lock);
    }
    return NULL;
}

struct live *live_start(struct video *video)
{
    struct live *live = allocate(1, sizeof *live);

    live->video = video;
    pthread_mutex_init(&live->lock, NULL);
    pthread_cond_init(&live->changed, NULL);

    int error = pthread_create(&live->thread, NULL, read_frames, live);
    if (error) {
        failure_set("--live cannot start its thread: %s", strerror(error));
        free(live);
        return NULL;
    }
    return live;
}

/* The thread is only ever cancelled in a read, where it holds nothing. */
void live_stop(struct live *live)
{
    if (live) {
        pthread_cancel(live->thread);
        pthread_join(live->thread, NULL);
        pthread_cond_destroy(&live->changed);
        pthread_mutex_destroy(&live->lock);
        image_free(&live->reading.image);
        image_free(&live->waiting.image);
        image_free(&live->taken.image);
        free(live);
    }
}

enum video_result live_read(struct live *live, struct image **image, int64_t *dropped)
{
    pthread_mutex_lock(&live->lock);
    while (!live->offered && !live->ended) {
        pthread_cond_wait(&live->changed, &live->lock);
    }

    swap(&live->taken, live->offered ? &live->waiting : &live->reading);
    *dropped = live->offered ? live->offered - 1 : 0;
    live->offered = 0;
    pthread_mutex_unlock(&live->lock);

    if (live->taken.result != VIDEO_FRAME) {
        failure_set("%s", live->taken.failure);
    }
    *image = &live->taken.image;
    return live->taken.result;
}
