/* apunn run: a model, once, from .npy files to .npy files. */
#include "console.h"
#include "engine.h"
#include "files.h"
#include "npy.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

static bool read_input(struct engine *engine, size_t index, const char *path)
{
    const apunn_tensor *declared = apunn_model_input(engine->model, index);
    struct array *input = &engine->inputs[index];

    if (!path) {
        return fail("%s: input '%s' has no file: give one with --input", engine->path,
                    declared->name);
    }
    return npy_read(path, input) && (array_convert(input, declared->type) || fail_about(path));
}

/* Any of the files may be the one whose shape does not fit. */
static void blame_inputs(const struct engine *engine, const char **paths)
{
    for (size_t i = 0; i < apunn_model_input_count(engine->model); i++) {
        const struct array_shape *shape = &engine->inputs[i].shape;

        failure_set("%s; %s is %s", failure_text(), paths[i],
                    shape_text(shape->sizes, shape->rank).text);
    }
}

static bool run_on_files(struct engine *engine)
{
    size_t count = apunn_model_input_count(engine->model);
    const char **paths = allocate(count, sizeof *paths);
    bool ok =
        (assign_named(engine, paths) && assign_in_order(engine, paths)) || fail_about(engine->path);

    for (size_t i = 0; ok && i < count; i++) {
        ok = read_input(engine, i, paths[i]);
    }

    ok = ok && engine_prepare(engine);
    if (ok && !engine_run(engine)) {
        blame_inputs(engine, paths);
        ok = false;
    }

    free(paths);
    return ok;
}

static bool write_outputs(const struct engine *engine, const char *folder)
{
    bool ok = make_folders(folder) || fail_about(folder);

    for (size_t i = 0; ok && i < apunn_model_output_count(engine->model); i++) {
        char *path = format_text("%s/%zu.npy", folder, i);

        ok = npy_write(path, apunn_runner_output(engine->runner, i));
        free(path);
    }
    return ok;
}

int command_run(const struct options *options)
{
    struct engine engine = {0};
    int status = exit_status(engine_open(&engine, options, WORK_LITTLE) && open_runner(&engine) &&
                             run_on_files(&engine) && write_outputs(&engine, options->output_dir));

    engine_close(&engine);
    return status;
}
