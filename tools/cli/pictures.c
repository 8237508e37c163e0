/* The loop that the commands on pictures share: every picture of every input, in order. */
#include "pictures.h"

#include "console.h"
#include "draw.h"
#include "json_output.h"
#include "live.h"
#include "prefetch.h"
#include "report.h"
#include "video.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { PHOTO = -1, MANY_FILES = 200, PROGRESS_INTERVAL_MS = 100, PIPE_BYTES = 1 << 20 };

enum { MARKED, MASK, CUT_OUT, DRAWINGS };

struct opened_input {
    bool open;
    struct source source;
    enum container container;
};

struct batch {
    const struct options *options;
    struct task *task;
    struct engine engine;
    struct inputs inputs;
    struct drawing drawings[DRAWINGS];
    struct decoding decoding;
    struct opened_input first; /* a lone input is opened early, to see whether it is a video */
    size_t inputs_done, pictures_done;
    double start_ms, progress_ms;
    int rotation;           /* of the latest picture */
    double rate;            /* of the video, in frames a second */
    int64_t photo_frames;   /* the photos that have been taken as frames */
    int64_t dropped;        /* by --live, just before the latest frame */
    bool is_video_underway; /* a frame of it has been examined */
    int status;
};

/* As a message begins. The caller frees it. */
static char *picture_name(const struct input *input, int64_t frame)
{
    const char *name = strcmp(input->path, "-") == 0 ? "standard input" : input->path;

    return frame == PHOTO ? format_text("%s", name)
                          : format_text("%s: frame %" PRId64, name, frame);
}

static void report_warning(const struct input *input, int64_t frame, const char *warning,
                           cJSON *line)
{
    char *name = picture_name(input, frame);

    say("warning: %s: %s", name, warning);
    json_add_text(line, "warning", warning);
    free(name);
}

static void report_failure(struct batch *batch, const struct input *input, int64_t frame)
{
    char *name = picture_name(input, frame);

    failure_prefix(name);
    free(name);
    batch->status = exit_status(false);

    if (batch->options->json) {
        cJSON *line = report_begin(input->path, frame);

        json_add_text(line, "error", failure_text());
        json_print(line);
    }
}

static void print_line(const struct batch *batch, const struct input *input, int64_t frame,
                       const cJSON *line)
{
    if (batch->drawings[MARKED].to_output) {
        return;
    }
    if (batch->options->json) {
        json_write(line);
        return;
    }

    begin_result();
    if (frame == PHOTO || batch->inputs.count > 1) {
        print_text(stdout, input->path);
        fputs(": ", stdout);
    }
    if (frame != PHOTO) {
        printf("frame %" PRId64 ": ", frame);
    }
    if (batch->options->rotation == ROTATE_AUTO && batch->rotation) {
        printf("turned by %d: ", batch->rotation);
    }
    batch->task->print(line);
    end_result();
}

static void update_progress(struct batch *batch, bool is_video)
{
    double now = now_ms();
    double rate = 1e3 * (double)batch->pictures_done / (now - batch->start_ms);

    if (now < batch->progress_ms) {
        return;
    }

    batch->progress_ms = now + PROGRESS_INTERVAL_MS;
    if (is_video) {
        show_progress("%zu frames, %.1f a second", batch->pictures_done, rate);
    } else if (batch->inputs.count > 1) {
        show_progress("%zu/%zu files, %.1f photos a second", batch->inputs_done,
                      batch->inputs.count, rate);
    }
}

/* Applies --rotate and --mirror, and adds the size that results. */
static bool turn_upright(struct batch *batch, struct image *image, cJSON *line)
{
    bool automatic = batch->options->rotation == ROTATE_AUTO;

    if (!batch->is_video_underway) {
        batch->rotation = automatic ? 0 : batch->options->rotation;
    }
    if (automatic && batch->task->choose_turn &&
        !batch->task->choose_turn(&batch->engine, batch->task, image, &batch->rotation)) {
        return false;
    }

    image_turn(image, batch->rotation, batch->options->mirror);
    struct size size = image_upright_size(image);

    report_size(line, size.width, size.height);
    if (automatic) {
        json_add_number(line, "rotation", batch->rotation, 0);
    }
    return true;
}

static bool take_picture(struct batch *batch, const struct input *input, int64_t frame,
                         const struct image *stored)
{
    struct image image = *stored;
    cJSON *line = report_begin(input->path, frame);

    batch->is_video_underway &= frame != PHOTO;
    batch->task->starts_video = !batch->is_video_underway;
    batch->task->seconds = (double)frame / batch->rate;
    batch->drawings[MARKED].rate = batch->rate;
    if (batch->options->live && frame != PHOTO) {
        json_add_number(line, "dropped", (double)batch->dropped, 0);
    }

    bool ok = turn_upright(batch, &image, line) &&
              batch->task->examine(&batch->engine, batch->task, &image, line);

    batch->is_video_underway = true;
    if (ok && image.warning[0]) {
        report_warning(input, frame, image.warning, line);
    }
    if (ok) {
        /* The drawings are there by the time that a reader sees the line. */
        struct subject picture = {&batch->engine, &image, line};

        for (int i = 0; ok && i < DRAWINGS; i++) {
            ok = drawing_write(&batch->drawings[i], input, frame, &picture);
        }
        batch->status |= exit_status(ok);
        batch->pictures_done++;
        print_line(batch, input, frame, line);
    } else {
        report_failure(batch, input, frame);
    }

    cJSON_Delete(line);
    return ok;
}

/* A frame that cannot be examined ends the video, since the next would fail in the same way. */
static bool take_frame(struct batch *batch, const struct input *input, int64_t *index,
                       struct video *video, struct live *live)
{
    const struct options *options = batch->options;
    struct image *image = &video->image;
    enum video_result result = live ? live_read(live, &image, &batch->dropped) : video_read(video);

    *index += batch->dropped;
    if (result == VIDEO_END && *index == 0) {
        failure_set("the video has no frames");
        result = VIDEO_FAILED;
    }
    if (result == VIDEO_FAILED || result == VIDEO_BAD_FRAME) {
        report_failure(batch, input, *index);
    }
    if (result != VIDEO_FRAME) {
        return result == VIDEO_BAD_FRAME;
    }

    image->frame.range = options->range < 0 ? image->frame.range : (apunn_range)options->range;
    image->frame.matrix = (apunn_matrix)options->matrix;
    return take_picture(batch, input, *index, image);
}

static void take_frames(struct batch *batch, const struct input *input, struct video *video,
                        struct live *live)
{
    int64_t index = 0;
    int64_t dropped = 0;

    batch->rate = video->rate > 0 ? video->rate : batch->options->fps;
    batch->is_video_underway = false;
    for (; console_listening() && take_frame(batch, input, &index, video, live); index++) {
        dropped += batch->dropped;
        update_progress(batch, true);
    }

    if (dropped) {
        say("dropped %" PRId64 " of %" PRId64 " frames", dropped, index);
    }
    batch->rate = batch->options->fps;
    batch->is_video_underway = false;
    batch->dropped = 0;
}

static bool open_video(const struct batch *batch, struct opened_input *opened, struct video *video)
{
    const struct options *options = batch->options;
    struct raw_layout layout = {(apunn_format)options->frame_format, options->frame_size,
                                .stride = options->stride};

    switch (opened->container) {
    case CONTAINER_RAW:
        return video_open_raw(&opened->source, layout, video);
    case CONTAINER_Y4M:
        return video_open_y4m(&opened->source, video);
    default:
        return video_open_motion_jpeg(&opened->source, batch->decoding, video);
    }
}

static void take_video(struct batch *batch, const struct input *input, struct opened_input *opened)
{
    struct video video;
    struct live *live = NULL;

    /* Room for a frame lets the writer prepare the next one meanwhile. Files just refuse. */
    fcntl(opened->source.descriptor, F_SETPIPE_SZ, PIPE_BYTES);

    if (open_video(batch, opened, &video) &&
        (!batch->options->live || (live = live_start(&video)))) {
        take_frames(batch, input, &video, live);
    } else {
        report_failure(batch, input, PHOTO);
    }
    live_stop(live);
    image_free(&video.image);
}

static void take_photo(struct batch *batch, const struct input *input, struct image *image,
                       bool decoded)
{
    if (decoded) {
        take_picture(batch, input, batch->task->photos_are_frames ? batch->photo_frames++ : PHOTO,
                     image);
    } else if (image->foreign && input->in_folder && !input_named_as_photo(input)) {
        batch->inputs.skipped_files++;
    } else {
        report_failure(batch, input, PHOTO);
    }
}

static struct opened_input open_input(const struct options *options, const struct input *input)
{
    struct opened_input opened = {0};

    opened.open = input_open(input, &opened.source);
    if (opened.open) {
        opened.container =
            options->frame_format ? CONTAINER_RAW : input_recognise(input, &opened.source);
    }
    return opened;
}

static void read_input(struct batch *batch, const struct input *input, struct image *image)
{
    struct opened_input opened =
        batch->first.open ? batch->first : open_input(batch->options, input);

    batch->first.open = false;
    if (opened.container != CONTAINER_NONE) {
        take_video(batch, input, &opened);
        source_close(&opened.source);
        return;
    }

    image->foreign = input->error == ENOENT; /* a link to nothing */
    bool decoded = opened.open && image_read(&opened.source, batch->decoding, image);

    source_close(&opened.source);
    take_photo(batch, input, image, decoded);
}

static void take_input(struct batch *batch, const struct input *input, struct prefetch *prefetch)
{
    struct image image = {0};
    enum fetched fetched = prefetch_next(prefetch, &image);

    if (fetched == FETCHED_NOTHING) {
        read_input(batch, input, &image);
    } else {
        take_photo(batch, input, &image, fetched == FETCHED_IMAGE);
    }
    image_free(&image);
}

static void take_inputs(struct batch *batch)
{
    const struct inputs *inputs = &batch->inputs;
    apunn_state state = {.size = sizeof state};
    bool overlap = inputs->count > 1 && !batch->options->frame_format;

    batch->decoding.allow_damaged = batch->options->allow_damaged;
    if (!batch->options->draw && !batch->options->mask && !batch->options->cut_out) {
        batch->decoding.reduction = batch->task->reduction;
    }

    apunn_context_state(batch->engine.context, &state);
    struct prefetch *prefetch =
        prefetch_start(inputs, batch->decoding, overlap ? state.threads : 0);

    batch->start_ms = now_ms();
    while (batch->inputs_done < inputs->count && console_listening()) {
        take_input(batch, &inputs->items[batch->inputs_done++], prefetch);
        update_progress(batch, false);
    }
    prefetch_stop(prefetch);
}

static void report_skipped(const struct batch *batch)
{
    size_t files = batch->inputs.skipped_files;
    size_t folders = batch->inputs.skipped_folders;

    if (files) {
        say(files == 1 ? "skipped %zu file that is no image"
                       : "skipped %zu files that are no images",
            files);
    }
    if (folders) {
        say("skipped %zu folder%s, which --recursive would read", folders, folders == 1 ? "" : "s");
    }
    if (!batch->pictures_done && batch->status == EXIT_SUCCESS) {
        say("found no images");
    }
}

static enum work estimate_work(struct batch *batch)
{
    const struct input *only = batch->inputs.items;

    if (batch->inputs.count != 1) {
        return batch->inputs.count < MANY_FILES ? WORK_SOME : WORK_MUCH;
    }

    batch->first = open_input(batch->options, only);
    if (batch->first.container == CONTAINER_NONE) {
        return WORK_LITTLE;
    }
    return only->regular ? WORK_SOME : WORK_ENDLESS;
}

static bool open_drawings(struct batch *batch)
{
    const struct options *options = batch->options;
    struct drawing *drawings = batch->drawings;
    bool ok = true;

    drawings[MARKED] = (struct drawing){"--draw", options->draw, .paint = canvas_mark};
    drawings[MASK] = (struct drawing){"--mask", options->mask, canvas_mask, .is_png = true};
    drawings[CUT_OUT] =
        (struct drawing){"--cut-out", options->cut_out, canvas_cut_out, .is_png = true};

    for (int i = 0; ok && i < DRAWINGS; i++) {
        ok = drawing_open(&drawings[i], &batch->inputs);
    }
    return ok;
}

int for_each_picture(const struct options *options, struct task *task)
{
    struct batch batch = {.options = options, .task = task, .rate = options->fps};

    inputs_list(options, &batch.inputs);
    if (!open_drawings(&batch)) {
        batch.status = usage_error(options->command);
    } else {
        batch.status =
            exit_status(engine_open(&batch.engine, options, estimate_work(&batch)) &&
                        task->open(&batch.engine, task) && engine_prepare(&batch.engine));
    }

    if (batch.status == EXIT_SUCCESS) {
        take_inputs(&batch);
        report_skipped(&batch);
    }

    if (batch.first.open) {
        source_close(&batch.first.source);
    }
    engine_close(&batch.engine);
    for (int i = 0; i < DRAWINGS; i++) {
        drawing_close(&batch.drawings[i]);
    }
    inputs_free(&batch.inputs);
    return batch.status;
}
