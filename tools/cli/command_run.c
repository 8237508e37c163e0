/* apunn run: a model, once, from .npy files or photos to .npy files. */
#include "console.h"
#include "engine.h"
#include "files.h"
#include "json_output.h"
#include "npy.h"
#include "setup.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct run {
    struct engine engine;
    struct setup setup;   /* opened with the first photo */
    struct image *photos; /* one for each input, lent to the runner */
};

/* Names and paths may both hold '=', so the model's own names decide. */
static bool names(const char *word, const apunn_tensor *input)
{
    size_t length = strlen(input->name);

    return strncmp(word, input->name, length) == 0 && word[length] == '=';
}

/* Gives the number of inputs for a word that names none. */
static size_t named_input(const apunn_model *model, const char *word)
{
    size_t index = 0;

    while (index < apunn_model_input_count(model) &&
           !names(word, apunn_model_input(model, index))) {
        index++;
    }
    return index;
}

static bool is_named(const struct words *words, const apunn_tensor *input)
{
    for (size_t i = 0; i < words->count; i++) {
        if (names(words->items[i], input)) {
            return true;
        }
    }
    return false;
}

/* Loads the model again if any of its optional inputs is given, which are constants otherwise. */
static bool override_defaults(struct engine *engine)
{
    apunn_model *first = engine->model;
    const char **overrides = allocate(apunn_model_optional_input_count(first), sizeof *overrides);
    apunn_model_options options;

    apunn_model_defaults(&options, sizeof options);
    options.overrides = overrides;
    for (size_t i = 0; i < apunn_model_optional_input_count(first); i++) {
        const apunn_tensor *input = apunn_model_optional_input(first, i);

        if (is_named(&engine->options->tensors, input)) {
            overrides[options.override_count++] = input->name;
        }
    }

    bool ok = true;

    if (options.override_count > 0) {
        ok = check(apunn_model_load_with(engine->path, &options, &engine->model));
        apunn_model_close(first);
        free(engine->inputs);
        engine->inputs = allocate(apunn_model_input_count(engine->model), sizeof *engine->inputs);
    }
    free(overrides);
    return ok;
}

static bool open_runner(struct engine *engine)
{
    return engine_load_model(engine) &&
           ((override_defaults(engine) &&
             check(apunn_runner_open(engine->context, engine->model, &engine->runner))) ||
            fail_about(engine->path));
}

static bool assign_named(const struct engine *engine, const char **paths)
{
    const struct words *words = &engine->options->tensors;

    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        size_t index = named_input(engine->model, word);
        const apunn_tensor *input = apunn_model_input(engine->model, index);

        if (input && paths[index]) {
            return fail("input '%s' is given twice", input->name);
        }
        if (input) {
            paths[index] = word + strlen(input->name) + 1;
        } else if (strchr(word, '=') && access(word, F_OK) != 0) {
            return fail("the model has no input named '%.*s'", (int)strcspn(word, "="), word);
        }
    }
    return true;
}

static bool assign_in_order(const struct engine *engine, const char **paths)
{
    const struct words *words = &engine->options->tensors;
    size_t count = apunn_model_input_count(engine->model);
    size_t next = 0;

    for (size_t i = 0; i < words->count; i++) {
        if (named_input(engine->model, words->items[i]) < count) {
            continue;
        }

        while (next < count && paths[next]) {
            next++;
        }
        if (next == count) {
            return fail("the model has no input left for %s", words->items[i]);
        }
        paths[next] = words->items[i];
    }
    return true;
}

/* A pipe can be read only once, and is taken for a tensor. */
static bool may_be_photo(const char *path)
{
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rb") : NULL;
    int first = file ? fgetc(file) : EOF;

    if (file) {
        fclose(file);
    }
    return first != EOF && first != NPY_FIRST_BYTE;
}

static bool set_photo(struct run *run, size_t index)
{
    const struct engine *engine = &run->engine;
    const apunn_frame *frame = &run->photos[index].frame;
    apunn_feed feed = {.size = sizeof feed};

    if (!run->setup.description) {
        if (!setup_open(&run->setup, engine, APUNN_TASK_AUTO)) {
            return false;
        }
        setup_say_defaults(&run->setup, engine);
    }

    const apunn_description *description = run->setup.description;
    assert(description);
    if (!check(apunn_description_feed(description, frame, &feed))) {
        return false;
    }

    /* A second picture, such as a style, has the size that its own input declares. */
    if (index != description->input) {
        feed.width = feed.height = 0;
    }
    return check(apunn_runner_set_frame(engine->runner, index, 0, frame, &feed, NULL));
}

static bool read_input(struct run *run, size_t index, const char *path)
{
    struct engine *engine = &run->engine;
    const apunn_tensor *declared = apunn_model_input(engine->model, index);
    struct array *input = &engine->inputs[index];

    if (!path) {
        return fail("%s: input '%s' has no file: give one with --input", engine->path,
                    declared->name);
    }

    if (may_be_photo(path)) {
        if (image_load(path, &run->photos[index])) {
            return set_photo(run, index) || fail_about(engine->path);
        }
        if (!run->photos[index].foreign) {
            return false;
        }
    }
    return npy_read(path, input) && (array_convert(input, declared->type) || fail_about(path));
}

/* Any of the files may be the one whose shape does not fit. */
static void blame_inputs(const struct engine *engine, const char **paths)
{
    for (size_t i = 0; i < apunn_model_input_count(engine->model); i++) {
        const struct array_shape *shape = &engine->inputs[i].shape;

        failure_set("%s; %s is %s", failure_text(), paths[i],
                    engine->inputs[i].data ? shape_text(shape->sizes, shape->rank).text
                                           : "a photo");
    }
}

static bool run_on_files(struct run *run)
{
    struct engine *engine = &run->engine;
    size_t count = apunn_model_input_count(engine->model);
    const char **paths = allocate(count, sizeof *paths);
    bool ok =
        (assign_named(engine, paths) && assign_in_order(engine, paths)) || fail_about(engine->path);

    run->photos = allocate(count, sizeof *run->photos);
    for (size_t i = 0; ok && i < count; i++) {
        ok = read_input(run, i, paths[i]);
    }

    ok = ok && engine_prepare(engine);
    if (ok && !engine_run(engine)) {
        blame_inputs(engine, paths);
        ok = false;
    }

    for (size_t i = 0; i < count; i++) {
        image_free(&run->photos[i]);
    }
    free(run->photos);
    free(paths);
    return ok;
}

static void print_written(const char *path, const apunn_tensor *output)
{
    begin_result();
    print_text(stdout, path);
    fputs(": ", stdout);
    print_tensor(output);
    end_result();
}

static bool write_outputs(const struct engine *engine, const char *folder)
{
    cJSON *line = cJSON_CreateObject();
    cJSON *written = json_add(line, "outputs", cJSON_CreateArray());
    bool ok = make_folders(folder) || fail_about(folder);

    for (size_t i = 0; ok && i < apunn_model_output_count(engine->model); i++) {
        const apunn_tensor *output = apunn_runner_output(engine->runner, i);
        char *name = format_text("%zu.npy", i);
        char *path = join_path(folder, name);

        ok = npy_write(path, output);
        json_add_text(json_add_tensor(written, output), "file", path);
        if (ok && !engine->options->json) {
            print_written(path, output);
        }
        free(path);
        free(name);
    }

    if (ok && engine->options->json) {
        json_write(line);
    }
    cJSON_Delete(line);
    return ok;
}

int command_run(const struct options *options)
{
    struct run run = {0};
    struct engine *engine = &run.engine;
    int status = exit_status(engine_open(engine, options, WORK_LITTLE) && open_runner(engine) &&
                             run_on_files(&run) && write_outputs(engine, options->output_dir));

    setup_free(&run.setup);
    engine_close(engine);
    return status;
}
