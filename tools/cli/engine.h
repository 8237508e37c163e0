/* Opens the library as the options ask, and drives a model or a detector for measurement. */
#ifndef CLI_ENGINE_H
#define CLI_ENGINE_H

#include "array.h"
#include "options.h"

#include <limits.h>

/* How much there is to do, which decides whether the GPU's warm-up can be repaid. */
enum work {
    WORK_LITTLE, /* one run: OpenCL is not loaded */
    WORK_SOME,   /* may be over soon, and closing would then wait for the driver */
    WORK_MUCH,
    WORK_ENDLESS /* a stream: the warm-up starts at once */
};

/* Starts zeroed. Each open function adds to it, and one close releases whatever is there. */
struct engine {
    const struct options *options;
    apunn_context *context;
    apunn_tracker *tracker;
    apunn_detector *detector; /* the tracker's, if there is one */
    apunn_classifier *classifier;
    apunn_embedder *embedder;
    apunn_object_detector *objects;
    apunn_segmenter *segmenter;
    apunn_runner *runner;
    apunn_model *model;
    char path[PATH_MAX];      /* of `model` */
    bool is_mtcnn;            /* `model` is only its P-Net */
    struct array *inputs;     /* one for each of the model's */
    const apunn_frame *frame; /* what engine_run gives the detector, and how */
    apunn_detect_options detect;
    size_t face_count;
};

bool engine_open(struct engine *engine, const struct options *options, enum work work);
void engine_close(struct engine *engine);

/* Loads the options' model. For bench, explain and info, MTCNN's folder stands for its P-Net. */
bool engine_load_model(struct engine *engine);
bool engine_load_named_model(struct engine *engine, const char *name);
bool engine_open_runner(struct engine *engine);
bool engine_open_detector(struct engine *engine, const char *model);

/* Every runner that is open, by index; NULL past the last. */
apunn_runner *engine_runner(struct engine *engine, size_t index);

/* Applies the pins, and waits for the warm-up where the command or the options call for it. */
bool engine_prepare(struct engine *engine);
bool engine_apply_pins(struct engine *engine);

/* Fills the inputs with random data. `shapes` is the text of one --shape, or NULL. */
bool engine_randomize(struct engine *engine, const char *shapes);

/* An input without data is left to the caller. */
bool engine_set_inputs(struct engine *engine);

/* One run: of the detector on `frame` if there is one, or else of the model on `inputs`. */
bool engine_run(struct engine *engine);

/* Runs until placement has nothing left to try, within a bound. */
bool engine_settle(struct engine *engine);
apunn_counters runner_counters(const apunn_runner *runner);

/* Of the GPU's float tensors, as --precision names it. */
const char *engine_precision(const struct engine *engine);

double now_ms(void);

/* Sorts the values. */
double median(double *values, size_t count);

#endif
