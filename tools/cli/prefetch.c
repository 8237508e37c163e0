/* Decodes photos ahead of their use. Each thread takes every Nth input and holds one result, so
 * order needs no sorting, and memory is bounded by the number of threads. */
#include "prefetch.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_THREADS = 4 };

struct lane {
    struct prefetch *prefetch;
    pthread_t thread;
    bool running;
    bool full; /* the rest is the caller's to take */
    enum fetched fetched;
    struct image image;
    char *failure;
};

struct prefetch {
    const struct inputs *inputs;
    struct decoding decoding;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool stopping;
    size_t next, lane_count;
    struct lane lanes[MOST_THREADS];
};

static enum fetched fetch(const struct input *input, struct decoding decoding, struct image *image)
{
    if (!input->regular || strcmp(input->path, "-") == 0) {
        return FETCHED_NOTHING;
    }

    struct source source;
    enum fetched fetched = FETCHED_FAILURE;

    if (input_open(input, &source)) {
        fetched = input_recognise(input, &source) != CONTAINER_NONE ? FETCHED_NOTHING
                  : image_read(&source, decoding, image)            ? FETCHED_IMAGE
                                                                    : FETCHED_FAILURE;
    }

    source_close(&source);
    return fetched;
}

/* False if the work is stopping. */
static bool wait_until(struct lane *lane, bool full)
{
    struct prefetch *prefetch = lane->prefetch;

    pthread_mutex_lock(&prefetch->lock);
    while (lane->full != full && !prefetch->stopping) {
        pthread_cond_wait(&prefetch->changed, &prefetch->lock);
    }

    bool going = !prefetch->stopping;
    pthread_mutex_unlock(&prefetch->lock);
    return going;
}

static void announce(struct prefetch *prefetch, bool *flag, bool value)
{
    pthread_mutex_lock(&prefetch->lock);
    *flag = value;
    pthread_cond_broadcast(&prefetch->changed);
    pthread_mutex_unlock(&prefetch->lock);
}

static void *run_lane(void *argument)
{
    struct lane *lane = argument;
    struct prefetch *prefetch = lane->prefetch;
    size_t index = (size_t)(lane - prefetch->lanes);

    for (; index < prefetch->inputs->count && wait_until(lane, false);
         index += prefetch->lane_count) {
        lane->fetched = fetch(&prefetch->inputs->items[index], prefetch->decoding, &lane->image);
        free(lane->failure);
        lane->failure = format_text("%s", failure_text());
        announce(prefetch, &lane->full, true);
    }
    return NULL;
}

struct prefetch *prefetch_start(const struct inputs *inputs, struct decoding decoding, int threads)
{
    struct prefetch *prefetch = allocate(1, sizeof *prefetch);
    sigset_t all, before;

    *prefetch =
        (struct prefetch){inputs, decoding, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                          .lane_count = threads < MOST_THREADS ? threads : MOST_THREADS};

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (size_t i = 0; i < prefetch->lane_count; i++) {
        struct lane *lane = &prefetch->lanes[i];

        lane->prefetch = prefetch;
        lane->running = pthread_create(&lane->thread, NULL, run_lane, lane) == 0;
    }

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return prefetch;
}

enum fetched prefetch_next(struct prefetch *prefetch, struct image *image)
{
    size_t count = prefetch->lane_count;
    struct lane *lane = &prefetch->lanes[count ? prefetch->next++ % count : 0];

    if (!lane->running) {
        return FETCHED_NOTHING;
    }

    wait_until(lane, true);
    enum fetched fetched = lane->fetched;
    *image = lane->image;
    lane->image = (struct image){0};
    failure_set("%s", lane->failure);

    announce(prefetch, &lane->full, false);
    return fetched;
}

void prefetch_stop(struct prefetch *prefetch)
{
    announce(prefetch, &prefetch->stopping, true);

    for (size_t i = 0; i < prefetch->lane_count; i++) {
        struct lane *lane = &prefetch->lanes[i];

        if (lane->running) {
            pthread_join(lane->thread, NULL);
        }
        image_free(&lane->image);
        free(lane->failure);
    }

    pthread_cond_destroy(&prefetch->changed);
    pthread_mutex_destroy(&prefetch->lock);
    free(prefetch);
}
