/* A kiosk that says when someone arrives and leaves, and greets those it knows. It reads YUYV
 * frames, 30 a second, from standard input. Each NAME is a file with that person's embedding.
 *
 *   cc kiosk.c $(pkg-config --cflags --libs apunn) -o kiosk
 *   apunn embed -m embedder.onnx ada.jpg | tail -n 1 > Ada
 *   ffmpeg -f v4l2 -i /dev/video0 -r 30 -s 640x480 -pix_fmt yuyv422 -f rawvideo - |
 *       ./kiosk 640 480 yunet embedder.onnx Ada */
#include <apunn_vision.h>

#include <stdio.h>
#include <stdlib.h>

enum { MOST_PEOPLE = 100, LONGEST_VECTOR = 1024 };

static void require(int condition, const char *subject, const char *complaint)
{
    if (!condition) {
        fprintf(stderr, "kiosk: %s%s\n", subject, complaint);
        exit(1);
    }
}

static void check(apunn_status status)
{
    require(status == APUNN_OK, "", apunn_last_error());
}

static apunn_gallery read_people(char **names, int count)
{
    static float vectors[MOST_PEOPLE * LONGEST_VECTOR];
    static int people[MOST_PEOPLE];
    apunn_gallery gallery;
    apunn_gallery_defaults(&gallery, sizeof gallery);

    for (int person = 0; person < count; person++) {
        FILE *file = fopen(names[person], "r");
        float *vector = vectors + person * gallery.length;
        size_t length = 0;
        while (file && length < LONGEST_VECTOR && fscanf(file, "%f", vector + length) == 1) {
            length++;
        }
        require(length > 1 && (!person || length == gallery.length), names[person], ": no vector");
        fclose(file);

        people[gallery.count++] = person;
        gallery.length = length;
    }
    gallery.vectors = vectors;
    gallery.people = people;
    return gallery;
}

int main(int argc, char **argv)
{
    int width = argc > 2 ? atoi(argv[1]) : 0;
    int height = argc > 2 ? atoi(argv[2]) : 0;
    size_t bytes = apunn_frame_bytes(APUNN_FORMAT_YUYV, width, height);
    if (bytes == 0 || argc > 5 + MOST_PEOPLE) {
        fputs("usage: kiosk WIDTH HEIGHT [DETECTOR [EMBEDDER NAME...]] < YUYV-FRAMES\n", stderr);
        return 2;
    }

    apunn_context *context;
    apunn_tracker *tracker;
    apunn_model *model = NULL;
    apunn_embedder *embedder = NULL;
    apunn_gallery gallery = read_people(argv + (argc > 5 ? 5 : 0), argc - 5);
    check(apunn_context_open(NULL, &context));
    check(apunn_tracker_open(context, argc > 3 ? argv[3] : NULL, &tracker));
    if (argc > 4) {
        check(apunn_model_load(argv[4], &model));
        check(apunn_embedder_open(context, model, &embedder));
    }

    apunn_frame frame;
    void *pixels = malloc(bytes);
    require(pixels != NULL, "", "out of memory");
    apunn_frame_init(&frame, sizeof frame, APUNN_FORMAT_YUYV, width, height, pixels, 0);

    for (uint64_t number = 0; fread(pixels, bytes, 1, stdin) == 1; number++) {
        size_t count;
        check(apunn_track(tracker, &frame, (double)number / 30, NULL, &count));
        if (embedder) {
            check(apunn_tracker_identify(tracker, &frame, embedder, NULL, &gallery));
        }

        for (size_t i = 0; i < count; i++) {
            const apunn_tracked_face *face = apunn_tracker_face(tracker, i);
            if (face->arrived) {
                puts("someone arrived");
            }
            if (face->recognized) {
                printf("hello, %s\n", argv[5 + face->person]);
            }
        }
        for (size_t i = 0; apunn_tracker_left(tracker, i); i++) {
            puts("someone left");
        }
        fflush(stdout);
    }

    free(pixels);
    apunn_embedder_close(embedder);
    apunn_model_close(model);
    apunn_tracker_close(tracker);
    apunn_context_close(context);
    return 0;
}
