/* A model that the library knows nothing of, from a frame to boxes, through the public headers.
 *
 *   fastestdet MODEL WIDTH HEIGHT < NV12
 *
 * prints "class score x y width height" for each object. */
#include "program.h"

#include <math.h>

/* Each cell's channels: objectness, the box, and the 80 classes of COCO. */
enum { SIDE = 352, GRID = 22, CELLS = GRID * GRID, FIRST_CLASS = 5, CHANNELS = 85 };

typedef struct objects {
    apunn_box boxes[CELLS];
    float scores[CELLS];
    int classes[CELLS];
    size_t count;
} objects;

static void decode_cell(const float *output, int row, int column, const apunn_transform *to_frame,
                        objects *found)
{
    const float *cell = output + row * GRID + column;
    int best = FIRST_CLASS;
    for (int channel = FIRST_CLASS; channel < CHANNELS; channel++) {
        best = cell[channel * CELLS] > cell[best * CELLS] ? channel : best;
    }

    float score = powf(cell[0], 0.6F) * powf(cell[best * CELLS], 0.4F);
    if (score < 0.65F) {
        return;
    }

    float x = (column + tanhf(cell[CELLS])) * SIDE / GRID;
    float y = (row + tanhf(cell[2 * CELLS])) * SIDE / GRID;
    float width = SIDE / (1 + expf(-cell[3 * CELLS]));
    float height = SIDE / (1 + expf(-cell[4 * CELLS]));
    apunn_box box = {x - width / 2, y - height / 2, width, height};

    found->boxes[found->count] = apunn_transform_box(to_frame, box);
    found->scores[found->count] = score;
    found->classes[found->count++] = best - FIRST_CLASS;
}

static void detect(apunn_runner *runner, const apunn_frame *frame, objects *found)
{
    apunn_feed feed;
    apunn_feed_defaults(&feed, sizeof feed);
    feed.order = APUNN_ORDER_BGR;
    feed.scale[0] = feed.scale[1] = feed.scale[2] = 1.0F / 255;

    apunn_transform to_frame;
    check(apunn_runner_set_frame(runner, 0, 0, frame, &feed, &to_frame));
    check(apunn_runner_run(runner));

    const apunn_tensor *output = apunn_runner_output(runner, 0);
    require(output->count == (size_t)CHANNELS * CELLS, "the model is not FastestDet");
    for (int cell = 0; cell < CELLS; cell++) {
        decode_cell(output->data, cell / GRID, cell % GRID, &to_frame, found);
    }
}

int main(int argc, char **argv)
{
    require(argc == 4, "usage: fastestdet MODEL WIDTH HEIGHT < NV12");
    apunn_frame frame;
    uint8_t *pixels = read_frame(argv[2], argv[3], &frame);

    apunn_context *context = open_cpu_context(0);
    apunn_model *model;
    apunn_runner *runner;
    check(apunn_model_load(argv[1], &model));
    check(apunn_runner_open(context, model, &runner));

    static objects found;
    size_t kept[CELLS];
    detect(runner, &frame, &found);
    size_t count = apunn_nms(found.boxes, found.scores, found.count, 0.45F, kept);

    for (size_t i = 0; i < count; i++) {
        apunn_box box = found.boxes[kept[i]];
        printf("%d %g %g %g %g %g\n", found.classes[kept[i]], found.scores[kept[i]], box.x, box.y,
               box.width, box.height);
    }

    apunn_runner_close(runner);
    apunn_model_close(model);
    apunn_context_close(context);
    free(pixels);
    return 0;
}
