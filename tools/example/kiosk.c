/* A kiosk that says when someone arrives and leaves. It reads a camera's YUYV frames from standard
 * input, and a worker looks at only the newest, so that a slow machine never falls behind.
 *
 *   cc kiosk.c $(pkg-config --cflags --libs apunn) -pthread -o kiosk
 *   ffmpeg -f v4l2 -i /dev/video0 -s 640x480 -pix_fmt yuyv422 -f rawvideo - | ./kiosk 640 480 */
#include <apunn_vision.h>

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* Someone who looks away for fewer frames than this has not left. */
enum { PATIENCE = 15 };

static int width, height;
static apunn_detector *detector;

/* The reader and the worker each own a buffer, and swap it with the one that waits here. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static uint8_t *waiting;
static uint64_t frames_read;
static bool ended;

static void check(apunn_status status)
{
    if (status != APUNN_OK) {
        fprintf(stderr, "kiosk: %s\n", apunn_last_error());
        exit(1);
    }
}

static void swap_with_waiting(uint8_t **pixels)
{
    uint8_t *other = waiting;
    waiting = *pixels;
    *pixels = other;
}

static void offer(uint8_t **pixels, bool is_frame)
{
    pthread_mutex_lock(&lock);
    if (is_frame) {
        swap_with_waiting(pixels);
        frames_read++;
    }
    ended = !is_frame;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&lock);
}

/* Waits for a frame that is newer than `*number`. Returns false when there will be none. */
static bool take_newest(uint8_t **pixels, uint64_t *number)
{
    pthread_mutex_lock(&lock);
    while (frames_read == *number && !ended) {
        pthread_cond_wait(&changed, &lock);
    }

    bool is_newer = frames_read > *number;
    if (is_newer) {
        swap_with_waiting(pixels);
        *number = frames_read;
    }
    pthread_mutex_unlock(&lock);
    return is_newer;
}

static void *watch(void *buffer)
{
    uint8_t *pixels = (uint8_t *)buffer;
    uint64_t number = 0;
    uint64_t last_seen = 0;
    bool present = false;

    /* Passers-by in the distance do not count, and not looking for them saves most of the work. */
    apunn_detect_options options;
    apunn_detect_defaults(&options, sizeof options);
    options.min_face = (float)height / 10;

    while (take_newest(&pixels, &number)) {
        apunn_frame frame;
        size_t faces;
        apunn_frame_init(&frame, sizeof frame, APUNN_FORMAT_YUYV, width, height, pixels, 0);
        check(apunn_detect(detector, &frame, &options, &faces));

        last_seen = faces > 0 ? number : last_seen;
        if (present ? number - last_seen >= PATIENCE : faces > 0) {
            present = !present;
            puts(present ? "someone arrived" : "someone left");
            fflush(stdout);
        }
    }
    return NULL;
}

int main(int argc, char **argv)
{
    width = argc > 2 ? atoi(argv[1]) : 0;
    height = argc > 2 ? atoi(argv[2]) : 0;
    size_t bytes = apunn_frame_bytes(APUNN_FORMAT_YUYV, width, height);
    if (bytes == 0 || argc > 4) {
        fputs("usage: kiosk WIDTH HEIGHT [MODEL] < YUYV-FRAMES\n", stderr);
        return 2;
    }

    apunn_context *context;
    check(apunn_context_open(NULL, &context));
    check(apunn_detector_open(context, argc > 3 ? argv[3] : NULL, &detector));

    pthread_t worker;
    uint8_t *buffers = (uint8_t *)calloc(3, bytes);
    if (!buffers || pthread_create(&worker, NULL, watch, buffers) != 0) {
        fputs("kiosk: cannot start the worker\n", stderr);
        exit(1);
    }

    uint8_t *pixels = buffers + bytes;
    waiting = buffers + 2 * bytes;
    while (!ended) {
        offer(&pixels, fread(pixels, bytes, 1, stdin) == 1);
    }

    pthread_join(worker, NULL);
    apunn_detector_close(detector);
    apunn_context_close(context);
    free(buffers);
    return 0;
}
