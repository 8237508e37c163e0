/* Turns the options into the library's overrides, and describes the model with them. */
#include "setup.h"

#include "console.h"

#include <math.h>
#include <string.h>

enum { SMALLEST_REDUCED_INPUT = 224 };

bool setup_open(struct setup *setup, const struct engine *engine, apunn_task task)
{
    const struct options *options = engine->options;
    apunn_overrides *overrides = &setup->overrides;

    apunn_overrides_defaults(overrides, sizeof *overrides);
    overrides->width = options->input_size.width;
    overrides->height = options->input_size.height;
    overrides->order = options->order;
    overrides->mean = options->mean.given ? options->mean.values : NULL;
    overrides->scale = options->scale.given || options->deviation.given ? setup->scale : NULL;

    for (int i = 0; i < 3; i++) {
        setup->scale[i] =
            options->deviation.given ? 1 / options->deviation.values[i] : options->scale.values[i];
    }

    return (!options->labels || labels_read(options->labels, &setup->labels)) &&
           (check(apunn_model_describe(engine->model, task, overrides, &setup->description)) ||
            fail_about(engine->path));
}

void setup_free(struct setup *setup)
{
    labels_free(&setup->labels);
    apunn_description_close(setup->description);
}

bool setup_take_labels(struct setup *setup)
{
    const apunn_description *description = setup->description;
    struct labels *labels = &setup->labels;
    size_t classes = description->class_count;

    if (!labels->names.count) {
        return true;
    }

    /* The library adds a background of its own to these. */
    bool may_lack_background =
        description->task == APUNN_TASK_SEGMENT && (description->has_masks || classes == 2);
    bool ok = labels_fit(labels, classes) ||
              (may_lack_background && classes > 1 && labels_fit(labels, classes - 1));

    setup->overrides.labels = labels->names.items;
    setup->overrides.label_count = labels->names.count;
    return ok;
}

apunn_embed_options setup_embed_options(const struct setup *setup)
{
    const apunn_description *description = setup->description;
    apunn_embed_options settings;

    apunn_embed_defaults(&settings, sizeof settings);
    settings.automatic = 0;
    settings.side = description->width;
    settings.height = description->height;
    settings.order = description->order;
    memcpy(settings.mean, description->mean, sizeof settings.mean);
    memcpy(settings.scale, description->scale, sizeof settings.scale);
    return settings;
}

void setup_say_defaults(const struct setup *setup, const struct engine *engine)
{
    const apunn_description *description = setup->description;
    bool is_size_alone = description->normalization_origin != APUNN_ORIGIN_DEFAULT;

    if (description->defaults_taken) {
        say("%s: %s; %s", engine->path, description->defaults_taken,
            is_size_alone ? "--input-size sets another" : "--mean and --std set others");
    }
}

struct reduction setup_reduction(const struct setup *setup, float crop_fraction)
{
    const apunn_description *description = setup->description;
    double side = fmax(SMALLEST_REDUCED_INPUT, fmax(description->width, description->height));

    if (description->width == 0 || description->height == 0) {
        return (struct reduction){0};
    }
    return (struct reduction){8, (int)fmin(2 * side / crop_fraction, INT_MAX)};
}
