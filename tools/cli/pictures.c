/* The loop that detect, classify and embed share: every picture of every input, in order. */
#include "pictures.h"

#include "console.h"
#include "draw.h"
#include "prefetch.h"
#include "video.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { PHOTO = -1, MANY_FILES = 200, PROGRESS_INTERVAL_MS = 100, PIPE_BYTES = 1 << 20 };

struct job {
    const struct options *options;
    struct task *task;
    struct engine engine;
    struct inputs inputs;
    struct drawing drawing;
    FILE *peeked; /* the only input, opened early to see whether it is a video */
    size_t inputs_done, pictures_done;
    double start_ms, progress_ms;
    int status;
};

static cJSON *begin_line(const struct input *input, int64_t frame)
{
    cJSON *line = cJSON_CreateObject();

    json_add_text(line, "image", input->path);
    if (frame != PHOTO) {
        json_add_number(line, "frame", (double)frame, 0);
    }
    return line;
}

static void report_failure(struct job *job, const struct input *input, int64_t frame)
{
    failure_prefix(strcmp(input->path, "-") == 0 ? "standard input" : input->path);
    job->status = exit_status(false);

    if (job->options->json) {
        cJSON *line = begin_line(input, frame);

        json_add_text(line, "error", failure_text());
        json_print(line);
    }
}

static void print_line(const struct job *job, const struct input *input, int64_t frame,
                       const cJSON *line)
{
    if (job->options->json) {
        json_write(line);
        return;
    }

    begin_result();
    if (frame == PHOTO || job->inputs.count > 1) {
        print_text(stdout, input->path);
        fputs(": ", stdout);
    }
    if (frame != PHOTO) {
        printf("frame %" PRId64 ": ", frame);
    }
    job->task->print(line);
    end_result();
}

static void update_progress(struct job *job, bool is_video)
{
    double now = now_ms();
    double rate = 1e3 * (double)job->pictures_done / (now - job->start_ms);

    if (now < job->progress_ms) {
        return;
    }

    job->progress_ms = now + PROGRESS_INTERVAL_MS;
    if (is_video) {
        show_progress("%zu frames, %.1f a second", job->pictures_done, rate);
    } else if (job->inputs.count > 1) {
        show_progress("%zu/%zu files, %.1f photos a second", job->inputs_done, job->inputs.count,
                      rate);
    }
}

static bool take_picture(struct job *job, const struct input *input, int64_t frame,
                         const struct image *image)
{
    struct size size = image_upright_size(image);
    cJSON *line = begin_line(input, frame);

    json_add_number(line, "width", size.width, 0);
    json_add_number(line, "height", size.height, 0);

    bool ok = job->task->examine(&job->engine, job->task, image, line);
    if (ok) {
        /* The drawing is there by the time that a reader sees the line. */
        ok = !job->options->draw ||
             drawing_write(&job->drawing, input, frame, image, cJSON_GetObjectItem(line, "faces"));
        job->status |= exit_status(ok);
        job->pictures_done++;
        print_line(job, input, frame, line);
    } else {
        report_failure(job, input, frame);
    }

    cJSON_Delete(line);
    return ok;
}

/* A frame that fails ends the video, since the next would fail in the same way. */
static void take_frames(struct job *job, const struct input *input, struct video *video)
{
    const struct options *options = job->options;
    apunn_frame *frame = &video->image.frame;

    frame->range = options->range < 0 ? frame->range : (apunn_range)options->range;
    frame->matrix = (apunn_matrix)options->matrix;
    image_turn(&video->image, options->rotation, options->mirror);

    for (int64_t index = 0; console_listening(); index++) {
        enum video_result result = video_read(video);

        if (result == VIDEO_END && index == 0) {
            failure_set("the video has no frames");
            result = VIDEO_FAILED;
        }
        if (result == VIDEO_FAILED) {
            report_failure(job, input, index);
        }
        if (result != VIDEO_FRAME || !take_picture(job, input, index, &video->image)) {
            return;
        }
        update_progress(job, true);
    }
}

static void take_video(struct job *job, const struct input *input, FILE *stream)
{
    const struct options *options = job->options;
    struct video video;

    /* Room for a frame lets the writer prepare the next one meanwhile. Files just refuse. */
    fcntl(fileno(stream), F_SETPIPE_SZ, PIPE_BYTES);

    if (options->frame_format ? video_open_raw(stream, (apunn_format)options->frame_format,
                                               options->frame_size, &video)
                              : video_open_y4m(stream, &video)) {
        take_frames(job, input, &video);
    } else {
        report_failure(job, input, PHOTO);
    }
    image_free(&video.image);
}

static void take_photo(struct job *job, const struct input *input, struct image *image,
                       bool decoded)
{
    if (decoded) {
        image_turn(image, job->options->rotation, job->options->mirror);
        take_picture(job, input, PHOTO, image);
    } else if (image->foreign && input->in_folder && !input_named_as_photo(input)) {
        job->inputs.skipped_files++;
    } else {
        report_failure(job, input, PHOTO);
    }
}

static bool is_video(const struct job *job, const struct input *input, FILE *stream)
{
    return stream && (job->options->frame_format || (!input->in_folder && video_is_next(stream)));
}

static void take_input(struct job *job, const struct input *input, struct prefetch *prefetch)
{
    struct image image = {0};
    enum fetched fetched = prefetch_next(prefetch, &image);

    if (fetched != FETCHED_NOTHING) {
        take_photo(job, input, &image, fetched == FETCHED_IMAGE);
    } else {
        FILE *stream = job->peeked ? job->peeked : input_open(input);

        job->peeked = NULL;
        if (is_video(job, input, stream)) {
            take_video(job, input, stream);
        } else {
            image.foreign = input->error == ENOENT; /* a link to nothing */
            take_photo(job, input, &image,
                       stream && image_read(stream, job->task->reduction, &image));
        }
        input_close(stream);
    }
    image_free(&image);
}

static void take_inputs(struct job *job)
{
    const struct inputs *inputs = &job->inputs;
    apunn_state state = {.size = sizeof state};
    bool overlap = inputs->count > 1 && !job->options->frame_format;

    if (job->options->draw) {
        job->task->reduction = (struct reduction){0};
    }

    apunn_context_state(job->engine.context, &state);
    struct prefetch *prefetch =
        prefetch_start(inputs, job->task->reduction, overlap ? state.threads : 0);

    job->start_ms = now_ms();
    while (job->inputs_done < inputs->count && console_listening()) {
        take_input(job, &inputs->items[job->inputs_done++], prefetch);
        update_progress(job, false);
    }
    prefetch_stop(prefetch);
}

static void report_skipped(const struct job *job)
{
    size_t files = job->inputs.skipped_files;
    size_t folders = job->inputs.skipped_folders;

    if (files) {
        say(files == 1 ? "skipped %zu file that is no image"
                       : "skipped %zu files that are no images",
            files);
    }
    if (folders) {
        say("skipped %zu folder%s, which --recursive would read", folders, folders == 1 ? "" : "s");
    }
    if (!job->pictures_done && job->status == EXIT_SUCCESS) {
        say("found no images");
    }
}

static enum work estimate_work(struct job *job)
{
    const struct input *only = job->inputs.items;

    if (job->inputs.count != 1) {
        return job->inputs.count < MANY_FILES ? WORK_SOME : WORK_MUCH;
    }

    job->peeked = input_open(only);
    if (!is_video(job, only, job->peeked)) {
        return WORK_LITTLE;
    }
    return only->regular ? WORK_SOME : WORK_ENDLESS;
}

int for_each_picture(const struct options *options, struct task *task)
{
    struct job job = {.options = options, .task = task};

    inputs_list(options, &job.inputs);
    if (options->draw && !drawing_open(&job.drawing, options->draw, &job.inputs)) {
        job.status = usage_error(options->command);
    } else {
        job.status = exit_status(engine_open(&job.engine, options, estimate_work(&job)) &&
                                 task->open(&job.engine, task) && engine_prepare(&job.engine));
    }

    if (job.status == EXIT_SUCCESS) {
        take_inputs(&job);
        report_skipped(&job);
    }

    input_close(job.peeked);
    engine_close(&job.engine);
    drawing_close(&job.drawing);
    inputs_free(&job.inputs);
    return job.status;
}

static void swap_ends(float values[3])
{
    float first = values[0];

    values[0] = values[2];
    values[2] = first;
}

bool apply_normalization(const struct options *options, apunn_order *order, float mean[3],
                         float scale[3])
{
    /* The defaults stay with their colours. */
    if (options->order >= 0 && options->order != (int)*order) {
        *order = (apunn_order)options->order;
        swap_ends(mean);
        swap_ends(scale);
    }

    for (int i = 0; i < 3; i++) {
        mean[i] = options->mean.given ? options->mean.values[i] : mean[i];
        scale[i] = options->scale.given ? options->scale.values[i] : scale[i];
        scale[i] = options->deviation.given ? 1 / options->deviation.values[i] : scale[i];
    }
    return options->order >= 0 || options->mean.given || options->scale.given ||
           options->deviation.given;
}
