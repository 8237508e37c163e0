/* Watches the library's allocations during each task.
 *
 *   allocations detect|objects|segment|classify|embed MODEL WIDTH HEIGHT < NV12
 *
 * checks that a steady frame allocates nothing, that a frame in which any one allocation fails
 * gives a status and does no harm to the next, and that closing leaves nothing behind. */
#include "counted_memory.h"

#include <string.h>

typedef struct task {
    apunn_detector *detector;
    apunn_object_detector *objects;
    apunn_segmenter *segmenter;
    apunn_classifier *classifier;
    apunn_embedder *embedder;
} task;

static task open_task(apunn_context *context, const char *verb, const char *path)
{
    task work = {0};
    if (strcmp(verb, "detect") == 0) {
        check(apunn_detector_open(context, path, &work.detector));
        return work;
    }
    if (strcmp(verb, "objects") == 0) {
        check(apunn_object_detector_open(context, path, NULL, &work.objects));
        return work;
    }
    if (strcmp(verb, "segment") == 0) {
        check(apunn_segmenter_open(context, path, NULL, &work.segmenter));
        return work;
    }

    apunn_model *model;
    check(apunn_model_load(path, &model));
    check(strcmp(verb, "embed") == 0 ? apunn_embedder_open(context, model, &work.embedder)
                                     : apunn_classifier_open(context, model, &work.classifier));
    apunn_model_close(model);
    return work;
}

static void close_task(task work)
{
    apunn_detector_close(work.detector);
    apunn_object_detector_close(work.objects);
    apunn_segmenter_close(work.segmenter);
    apunn_classifier_close(work.classifier);
    apunn_embedder_close(work.embedder);
}

static apunn_status run_task(task work, const apunn_frame *frame, size_t *count)
{
    static const apunn_point landmarks[5] = {{20, 20}, {40, 22}, {30, 30}, {22, 40}, {38, 41}};
    const float *embedding;

    if (work.detector) {
        return apunn_detect(work.detector, frame, NULL, count);
    }
    if (work.objects) {
        return apunn_detect_objects(work.objects, frame, NULL, count);
    }
    if (work.segmenter) {
        return apunn_segment(work.segmenter, frame, NULL, count);
    }
    return work.classifier ? apunn_classify(work.classifier, frame, NULL, count)
                           : apunn_embed(work.embedder, frame, landmarks, NULL, &embedding, count);
}

int main(int argc, char **argv)
{
    require(argc == 5,
            "usage: allocations detect|objects|segment|classify|embed MODEL WIDTH HEIGHT < NV12");
    apunn_frame frame;
    uint8_t *pixels = read_frame(argv[3], argv[4], &frame);
    apunn_context *context = open_cpu_context(1);

    size_t expected;
    size_t count;
    task work = open_task(context, argv[1], argv[2]);
    long before = allocations;
    check(run_task(work, &frame, &expected));
    long in_first_frame = allocations - before;
    require(in_first_frame > 0 && expected > 0, "the first frame allocated or found nothing");

    check(run_task(work, &frame, &count));
    before = allocations;
    for (int i = 0; i < 3; i++) {
        check(run_task(work, &frame, &count));
    }
    require(allocations == before, "a steady frame allocated");
    close_task(work);

    for (long i = 0; i < in_first_frame; i++) {
        work = open_task(context, argv[1], argv[2]);
        failing = allocations + i;
        require(run_task(work, &frame, &count) == APUNN_ERROR_MEMORY, "a failure went unreported");

        check(run_task(work, &frame, &count));
        require(count == expected, "the frame after a failure gave another result");
        close_task(work);
    }

    apunn_context_close(context);
    require(live == 0, "memory was left behind");
    free(pixels);
    return 0;
}
