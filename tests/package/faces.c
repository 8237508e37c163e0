/* An application of the public headers alone: faces MODEL WIDTH HEIGHT THRESHOLD < RGB pixels.
 * Prints the CPU tier's number, and then a line for each face: box, score and landmarks. */
#include <apunn_vision.h>

#include <stdio.h>
#include <stdlib.h>

static void require(apunn_status status)
{
    if (status != APUNN_OK) {
        fprintf(stderr, "%s\n", apunn_last_error());
        exit(EXIT_FAILURE);
    }
}

static void print_face(const apunn_face *face)
{
    printf("%f %f %f %f", face->box.x, face->box.y, face->box.width, face->box.height);
    printf(" %f", face->score);
    for (int index = 0; index < face->landmark_count; index++) {
        printf(" %f %f", face->landmarks[index].x, face->landmarks[index].y);
    }
    printf("\n");
}

static void print_faces(const char *model, const apunn_frame *frame, float threshold)
{
    apunn_context *context = NULL;
    apunn_state state = {.size = sizeof state};
    require(apunn_context_open(NULL, &context));
    require(apunn_context_state(context, &state));
    printf("%d\n", (int)state.isa);

    apunn_detect_options options;
    apunn_detect_defaults(&options, sizeof options);
    options.native = 1;
    options.threshold = threshold;

    apunn_detector *detector = NULL;
    size_t count = 0;
    require(apunn_detector_open(context, model, &detector));
    require(apunn_detect(detector, frame, &options, &count));
    for (size_t index = 0; index < count; index++) {
        print_face(apunn_detector_face(detector, index));
    }

    apunn_detector_close(detector);
    apunn_context_close(context);
}

int main(int argc, char **argv)
{
    static uint8_t pixels[1024 * 1024 * 3];
    if (argc != 5) {
        return EXIT_FAILURE;
    }

    int width = atoi(argv[2]);
    int height = atoi(argv[3]);
    size_t bytes = fread(pixels, 1, sizeof pixels, stdin);
    if (bytes != apunn_frame_bytes(APUNN_FORMAT_RGB, width, height)) {
        return EXIT_FAILURE;
    }

    apunn_frame frame;
    apunn_frame_init(&frame, sizeof frame, APUNN_FORMAT_RGB, width, height, pixels, 0);
    print_faces(argv[1], &frame, strtof(argv[4], NULL));
    return EXIT_SUCCESS;
}
