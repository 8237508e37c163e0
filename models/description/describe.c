/* Settles a model's settings. Each source outranks the one before it: a default, the family, the
 * graph, the file's metadata, and the caller's overrides. */
#include "base/float_mode.h"
#include "base/numbers.h"
#include "carried.h"
#include "description.h"
#include "tensors.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { LARGEST_CARRIED_SIDE = 16384 };

static const apunn_overrides no_overrides = {.size = sizeof(apunn_overrides), .order = -1};

void apunn_overrides_defaults(apunn_overrides *overrides, size_t size)
{
    apn_struct_write(overrides, size, &no_overrides, sizeof no_overrides);
}

const char *apunn_origin_name(apunn_origin origin)
{
    static const char *const names[] = {"default", "family", "graph", "carried", "given"};
    return (unsigned)origin < APN_COUNT(names) ? names[origin] : "unknown";
}

void apn_describe_preprocessing(apunn_description *description,
                                const apn_preprocessing *preprocessing, apunn_origin origin)
{
    apn_preprocessing_write(preprocessing, &description->order, description->mean,
                            description->scale);
    description->normalization_origin = origin;
}

static apunn_status read_overrides(const apunn_overrides *theirs, apunn_overrides *overrides)
{
    *overrides = no_overrides;
    APN_TRY(apn_struct_read(overrides, sizeof *overrides, theirs, "apunn_overrides"));

    if (overrides->width < 0 || overrides->height < 0 || overrides->order > APUNN_ORDER_BGR) {
        return apn_fail(APUNN_ERROR_ARGUMENT,
                        "the overrides' size is negative, or their order unknown");
    }
    for (size_t i = 0; i < overrides->label_count; i++) {
        if (!overrides->labels || !overrides->labels[i]) {
            return apn_fail(APUNN_ERROR_ARGUMENT, "label %zu of the overrides is NULL", i);
        }
    }
    return APUNN_OK;
}

/* Also takes three axes, as torchvision's detectors have. */
static bool declares_picture(const apunn_tensor *input, bool is_alone, apn_declared *declared)
{
    apunn_tensor batched = *input;
    int64_t shape[4] = {1};

    if (input->rank == 3 && (input->shape[0] == 3 || input->shape[2] == 3)) {
        memcpy(shape + 1, input->shape, 3 * sizeof *shape);
        batched.rank = 4;
        batched.shape = shape;
    }

    *declared = apn_declared_picture(&batched, APUNN_AXES_AUTO);
    if (is_alone) {
        return batched.rank == 4 || batched.rank < 0;
    }
    return batched.rank == 4 && (declared->channels == 1 || declared->channels == 3);
}

static bool find_picture(const apunn_model *model, apn_description *description)
{
    size_t count = apunn_model_input_count(model);

    for (size_t i = 0; i < count; i++) {
        const apunn_tensor *input = apunn_model_input(model, i);

        if (declares_picture(input, count == 1, &description->declared)) {
            /* An ONNX graph dequantises its own input, which is to get whole pixels. */
            description->input_scale = apn_is_from_tflite(model) ? input->scale : 0;
            description->input_zero_point = input->zero_point;
            description->shown.input = i;
            return true;
        }
    }
    return false;
}

/* Leaves 0 for a side that the task is to choose. */
static void settle_size(const apunn_model *model, const apunn_overrides *overrides,
                        apn_description *description)
{
    apunn_description *shown = &description->shown;
    float sides[2];

    shown->width = description->declared.width;
    shown->height = description->declared.height;
    if (shown->width > 0 && shown->height > 0) {
        shown->size_origin = APUNN_ORIGIN_GRAPH;
    } else if (apn_carried_numbers(model, "imgsz", sides, 2) == 2 &&
               fminf(sides[0], sides[1]) >= 1 &&
               fmaxf(sides[0], sides[1]) <= LARGEST_CARRIED_SIDE) {
        shown->height = (int)sides[0];
        shown->width = (int)sides[1];
        shown->size_origin = APUNN_ORIGIN_CARRIED;
    }

    if (overrides->width > 0 || overrides->height > 0) {
        shown->width = overrides->width > 0 ? overrides->width : overrides->height;
        shown->height = overrides->height > 0 ? overrides->height : overrides->width;
        shown->size_origin = APUNN_ORIGIN_GIVEN;
    }
}

static bool read_triple(const apunn_model *model, const char *key, float values[3])
{
    size_t count = apn_carried_numbers(model, key, values, 3);
    if (count == 1) {
        values[1] = values[2] = values[0];
    }
    return count == 1 || count == 3;
}

static void take_carried_normalization(const apunn_model *model, apunn_description *shown)
{
    apn_preprocessing carried = {shown->family ? shown->order : APUNN_ORDER_RGB, {0}, {0}};
    const char *order = apn_carried(model, "order");

    if (!read_triple(model, "mean", carried.mean) || !read_triple(model, "std", carried.scale)) {
        return;
    }

    /* No deviation is less than one of 255 levels, so such values are for pixels from 0 to 1. */
    float unit = carried.scale[0] < 1 && carried.mean[0] <= 1 ? 255 : 1;

    for (int channel = 0; channel < 3; channel++) {
        carried.mean[channel] *= unit;
        carried.scale[channel] = 1 / (carried.scale[channel] * unit);
        if (!isnormal(carried.scale[channel]) || !isfinite(carried.mean[channel])) {
            return;
        }
    }

    if (order[0]) {
        carried.order = strcasecmp(order, "bgr") == 0 ? APUNN_ORDER_BGR : APUNN_ORDER_RGB;
    }
    apn_describe_preprocessing(shown, &carried, APUNN_ORIGIN_CARRIED);
}

/* Without a family to say otherwise, a quantised input spans the pixels' range exactly. */
static void take_graph_normalization(const apunn_model *model, apn_description *description)
{
    apunn_description *shown = &description->shown;
    apn_preprocessing chosen = {0};

    if (description->input_scale == 0) {
        apn_choose_preprocessing(model, shown->input, &chosen);
    } else if (shown->normalization_origin == APUNN_ORIGIN_DEFAULT) {
        int offset = description->declared.type == APUNN_TYPE_INT8 ? 128 : 0;
        for (int channel = 0; channel < 3; channel++) {
            chosen.mean[channel] = (float)(offset + description->input_zero_point);
            chosen.scale[channel] = description->input_scale;
        }
    }

    if (chosen.scale[0] != 0) {
        chosen.order = shown->family ? shown->order : chosen.order;
        apn_describe_preprocessing(shown, &chosen, APUNN_ORIGIN_GRAPH);
    }
}

static void settle_normalization(const apunn_model *model, const apunn_overrides *overrides,
                                 apn_description *description)
{
    apunn_description *shown = &description->shown;

    /* TFLite's own task library gives a uint8 input the pixels, whatever the metadata says. */
    if (shown->task != APUNN_TASK_DETECT) {
        take_graph_normalization(model, description);
        if (description->declared.type != APUNN_TYPE_UINT8) {
            take_carried_normalization(model, shown);
        }
    }

    apn_preprocessing old = apn_preprocessing_from(shown->order, shown->mean, shown->scale);
    bool is_swapped = overrides->order >= 0 && overrides->order != (int)old.order;

    /* What is not given stays with its colour. */
    shown->order = is_swapped ? (apunn_order)overrides->order : old.order;
    for (int channel = 0; channel < 3; channel++) {
        int from = is_swapped ? 2 - channel : channel;
        shown->mean[channel] = overrides->mean ? overrides->mean[channel] : old.mean[from];
        shown->scale[channel] = overrides->scale ? overrides->scale[channel] : old.scale[from];
    }

    bool is_known = shown->normalization_origin != APUNN_ORIGIN_DEFAULT;
    if (is_known ? overrides->mean || overrides->scale || is_swapped
                 : overrides->mean && overrides->scale) {
        shown->normalization_origin = APUNN_ORIGIN_GIVEN;
    }
}

typedef struct triple_text {
    char text[64];
} triple_text;

static triple_text spell_triple(float first, float second, float third)
{
    triple_text spelled;
    bool is_one = first == second && first == third;

    snprintf(spelled.text, sizeof spelled.text, is_one ? "%g" : "%g,%g,%g", first, second, third);
    return spelled;
}

static apunn_status name_defaults(apn_description *description)
{
    apunn_description *shown = &description->shown;
    const float *mean = shown->mean, *scale = shown->scale;
    char size[48] = "", values[192] = "", text[384];

    if (shown->size_origin == APUNN_ORIGIN_DEFAULT && shown->width > 0 && shown->height > 0) {
        snprintf(size, sizeof size, "a size of %dx%d", shown->width, shown->height);
    }
    if (shown->normalization_origin == APUNN_ORIGIN_DEFAULT) {
        snprintf(values, sizeof values, "%s with mean %s and std %s",
                 shown->order == APUNN_ORDER_BGR ? "BGR" : "RGB",
                 spell_triple(mean[0], mean[1], mean[2]).text,
                 spell_triple(1 / scale[0], 1 / scale[1], 1 / scale[2]).text);
    }
    if (!size[0] && !values[0]) {
        return APUNN_OK;
    }

    snprintf(text, sizeof text,
             "the model does not say what it takes, so by default it gets %s%s%s", values,
             size[0] && values[0] ? ", at " : "", size);
    shown->defaults_taken = apn_region_text(&description->region, text, strlen(text));
    return shown->defaults_taken ? APUNN_OK : APUNN_ERROR_MEMORY;
}

static apunn_status describe(const apunn_model *model, const apunn_overrides *overrides,
                             apn_description *description)
{
    description->shown.crop_fraction = 1;
    if (!find_picture(model, description)) {
        description->shown.input = SIZE_MAX;
        return description->asked == APUNN_TASK_AUTO ? APUNN_OK : apn_check_takes_picture(model);
    }

    APN_TRY(apn_read_carried_labels(model, &description->region, &description->shown));
    description->carried_classes = description->shown.label_count;

    settle_size(model, overrides, description);
    APN_TRY(apn_identify(model, description));
    settle_normalization(model, overrides, description);
    APN_TRY(apn_settle_labels(overrides, description));
    return name_defaults(description);
}

apunn_status apn_describe(const apunn_model *model, apunn_task task,
                          const apunn_overrides *overrides, apn_description **description)
{
    apunn_overrides ours;
    APN_TRY(read_overrides(overrides, &ours));
    if (!model || (unsigned)task > APUNN_TASK_SEGMENT) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the model is NULL, or the task is unknown");
    }

    apn_description *described = apn_alloc(1, sizeof *described);
    if (!described) {
        return APUNN_ERROR_MEMORY;
    }

    described->asked = task;
    apunn_status status = describe(model, &ours, described);
    if (status != APUNN_OK) {
        apn_description_close(described);
        return status;
    }

    *description = described;
    return APUNN_OK;
}

void apn_description_close(apn_description *description)
{
    if (description) {
        apn_region_free(&description->region);
        apn_free(description);
    }
}

apunn_status apunn_model_describe(const apunn_model *model, apunn_task task,
                                  const apunn_overrides *overrides, apunn_description **description)
{
    APN_GUARD_FLOAT_MODE;
    if (!description) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the description is NULL");
    }

    apn_description *described = NULL;
    apunn_status status = apn_describe(model, task, overrides, &described);
    *description = (apunn_description *)described;
    return status;
}

void apunn_description_close(apunn_description *description)
{
    apn_description_close((apn_description *)description);
}
