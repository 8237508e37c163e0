/* Ultralytics' YOLO: one table with a row for each object, in either order of its axes. A row has a
 * box, then its scores, and then any keypoints or weights of mask prototypes. */
#include "description/carried.h"
#include "maps.h"
#include "objects/family.h"

#include <string.h>

enum { TABLE };
enum { BOX_VALUES = 4, LISTED_VALUES = 6, ANCHORS = 3 };
enum { COCO_CLASSES = 80, COCO_KEYPOINTS = 17, MOST_KEYPOINTS = 1024 };

/* The description's variant: the metadata says that the rows need no suppression. */
enum { SAID_TO_BE_LISTED = 1 };

typedef enum row_form {
    CLASS_SCORES, /* from v8 on: centre and size, and a score for each class */
    OBJECTNESS,   /* v5 to v7: centre and size, one for any object, and one for each class */
    LISTED        /* v10, 26 and nms=True: corners, a score and a class */
} row_form;

typedef struct row_layout {
    row_form form;
    bool columns_first;
    int64_t columns;
    int64_t classes; /* columns between the box, or the objectness, and the extras */
    bool is_sure;    /* the shape would be a strange coincidence in any other model */
} row_layout;

/* v5 has three rows for each cell of its grids, and later versions one. */
static int rows_for_each_cell(int64_t rows, int width, int height)
{
    if (rows % ANCHORS == 0 && apn_finest_stride(rows / ANCHORS, width, height)) {
        return ANCHORS;
    }
    return apn_finest_stride(rows, width, height) ? 1 : 0;
}

/* Whether so many columns, without the extras, hold the classes that the file names. */
static bool fits_names(const apn_description *description, int64_t columns)
{
    int64_t spare = columns - BOX_VALUES - (int64_t)description->carried_classes;
    return description->carried_classes > 0 && (spare == 0 || spare == 1);
}

/* Either size may be open. */
static bool has_columns_first(const apn_description *description, int64_t outer, int64_t inner,
                              int64_t extras, int width, int height)
{
    bool may_be_first = rows_for_each_cell(inner, width, height) > 0;
    bool may_be_last = rows_for_each_cell(outer, width, height) > 0;

    if (outer < 0 || inner < 0) {
        return inner < 0;
    }
    if (may_be_first == may_be_last) {
        may_be_first = fits_names(description, outer - extras);
        may_be_last = fits_names(description, inner - extras);
    }
    return may_be_first == may_be_last ? outer <= inner : may_be_first;
}

static row_layout layout_of(const apn_description *description, const apunn_tensor *table,
                            int prototypes, int width, int height)
{
    int64_t extras = prototypes + description->shown.keypoint_count * description->keypoint_values;
    int64_t outer = apn_size_from_end(table, 1);
    int64_t inner = apn_size_from_end(table, 0);
    bool may_be_listed = inner - extras == LISTED_VALUES;

    if (description->variant == SAID_TO_BE_LISTED && (may_be_listed || inner < 0)) {
        return (row_layout){LISTED, false, inner, LISTED_VALUES - BOX_VALUES, true};
    }

    bool is_first = has_columns_first(description, outer, inner, extras, width, height);
    int64_t columns = is_first ? outer : inner;
    int64_t scores = columns - extras - BOX_VALUES;
    int per_cell = rows_for_each_cell(is_first ? inner : outer, width, height);
    bool is_named = fits_names(description, columns - extras);

    if (!is_first && may_be_listed && !per_cell && (outer >= 0 || !is_named)) {
        return (row_layout){LISTED, false, columns, scores, true};
    }

    bool has_objectness =
        is_named ? scores > (int64_t)description->carried_classes
                 : per_cell == ANCHORS || (!is_first && (!per_cell || scores == COCO_CLASSES + 1));
    return (row_layout){has_objectness ? OBJECTNESS : CLASS_SCORES, is_first, columns,
                        scores - has_objectness, per_cell || is_named};
}

/* Old exports of v5 add their grids, with five axes. */
static bool find_outputs(const apunn_model *model, apn_description *description)
{
    size_t tables = 0;

    for (size_t i = 0; i < apunn_model_output_count(model); i++) {
        const apunn_tensor *output = apunn_model_output(model, i);

        if (output->rank == 3 || (output->rank < 0 && i == 0)) {
            description->outputs[TABLE] = i;
            tables += apn_holds_classes(output) ? 2 : 1;
        } else if ((output->rank == 4 || output->rank < 0) &&
                   apunn_model_output_count(model) == 2) {
            description->outputs[APN_PROTOTYPES] = i;
            description->shown.has_masks = 1;
        }
    }
    return tables == 1;
}

static void find_keypoints(const apunn_model *model, const apunn_tensor *table,
                           apn_description *description)
{
    float shape[2];
    int64_t usual_columns = BOX_VALUES + 1 + 3 * COCO_KEYPOINTS;
    bool may_be_pose = description->carried_classes == 0 || apn_carries(model, "task", "pose");

    if (apn_carried_numbers(model, "kpt_shape", shape, 2) == 2 && shape[0] >= 1 &&
        shape[0] <= MOST_KEYPOINTS && (shape[1] == 2 || shape[1] == 3)) {
        description->shown.keypoint_count = (int)shape[0];
        description->keypoint_values = (int)shape[1];
    } else if (may_be_pose && !description->shown.has_masks &&
               apn_size_from_end(table, 1) == usual_columns) {
        description->shown.keypoint_count = COCO_KEYPOINTS;
        description->keypoint_values = 3;
    }
}

static bool recognise(const apunn_model *model, apn_description *description)
{
    apunn_description *shown = &description->shown;
    bool is_said = apn_carries(model, "task", "detect") || apn_carries(model, "task", "pose") ||
                   apn_carries(model, "task", "segment") || apn_carries(model, "task", "objects");

    if ((!is_said && !apn_carries(model, "task", "")) || !find_outputs(model, description) ||
        (apn_carries(model, "task", "segment") && !shown->has_masks)) {
        return false;
    }

    const apunn_tensor *table = apunn_model_output(model, description->outputs[TABLE]);
    find_keypoints(model, table, description);
    if (apn_carries(model, "end2end", "True") ||
        strstr(apn_carried(model, "args"), "'nms': True")) {
        description->variant = SAID_TO_BE_LISTED;
    }

    apn_map prototypes = {0};
    if (shown->has_masks) {
        apn_map_of(apunn_model_output(model, description->outputs[APN_PROTOTYPES]), shown->width,
                   shown->height, description->declared.channels_last, &prototypes);
    }

    /* The declared outputs go with the declared input. */
    const apn_declared *input = &description->declared;
    row_layout layout = layout_of(description, table, prototypes.channels,
                                  input->width ? input->width : shown->width,
                                  input->height ? input->height : shown->height);
    bool is_open = layout.columns < 0 || (shown->has_masks && prototypes.channels == 0);

    shown->class_count = is_open || layout.form == LISTED ? description->carried_classes
                                                          : (size_t)APN_MAX(layout.classes, 0);
    if (is_said || apn_is_from_ultralytics(model)) {
        return is_open || layout.classes >= 1;
    }

    /* With nothing to go by but the request, a table is far longer than it is wide. */
    int64_t rows = apn_size_from_end(table, !layout.columns_first);
    bool may_be = table->rank == 3 && (is_open || rows < 0 || rows / 4 > layout.columns);

    /* A transformer may have as many tokens as there are cells, but each has more values. */
    bool is_sure = layout.is_sure && (layout.form == LISTED || rows < 0 || rows >= layout.columns);
    return (is_open || layout.classes >= 1) &&
           (is_sure || (may_be && description->asked == APUNN_TASK_OBJECTS));
}

/* What turns a table's places into the input's pixels. TFLite's exports give shares of it. */
static apunn_point unit_of(const apn_decoding *decoding, const apn_table *table, size_t column)
{
    return apn_table_has_shares(table, column) ? (apunn_point){decoding->width, decoding->height}
                                               : (apunn_point){1, 1};
}

typedef struct row_reader {
    const apn_decoding *decoding;
    apn_table table;
    row_layout layout;
    size_t first_extra;
    apunn_point box_unit, point_unit;
} row_reader;

static void read_extras(const row_reader *reader, size_t row, apn_candidate *object)
{
    const apn_candidates *found = reader->decoding->found;
    size_t each = (size_t)reader->decoding->description->keypoint_values;
    size_t column = reader->first_extra;
    float *values = apn_candidate_values(found, object);

    for (int i = 0; i < found->point_count; i++, column += each) {
        float point[3] = {0, 0, 1};
        apn_table_read(&reader->table, row, column, each, point);
        object->points[i] =
            (apunn_point){point[0] * reader->point_unit.x, point[1] * reader->point_unit.y};
        values[i] = point[2];
    }
    apn_table_read(&reader->table, row, column, (size_t)reader->decoding->prototypes,
                   values + found->point_count);
}

static apunn_status read_row(const row_reader *reader, size_t row)
{
    row_form form = reader->layout.form;
    size_t classes = (size_t)reader->layout.classes;
    float values[LISTED_VALUES];

    apn_table_read(&reader->table, row, 0, BOX_VALUES + 1 + (form == LISTED), values);
    for (int i = 0; i < BOX_VALUES; i++) {
        values[i] *= i % 2 ? reader->box_unit.y : reader->box_unit.x;
    }

    if (form != LISTED) {
        int best;
        float score =
            apn_table_best(&reader->table, row, reader->first_extra - classes, classes, &best);
        values[BOX_VALUES] = form == OBJECTNESS ? score * values[BOX_VALUES] : score;
        values[BOX_VALUES + 1] = (float)best;
    }

    apn_candidate *object;
    apunn_box box = form == LISTED ? apn_box_between(values[0], values[1], values[2], values[3])
                                   : apn_box_around(values[0], values[1], values[2], values[3]);
    APN_TRY(
        apn_add_object(reader->decoding, box, values[BOX_VALUES], values[BOX_VALUES + 1], &object));
    if (object) {
        read_extras(reader, row, object);
    }
    return APUNN_OK;
}

static apunn_status decode(const apn_decoding *decoding, float *nms)
{
    const apunn_tensor *output = apn_decoded_output(decoding, TABLE);
    row_layout layout = layout_of(decoding->description, output, decoding->prototypes,
                                  (int)decoding->width, (int)decoding->height);
    row_reader reader = {.decoding = decoding, .layout = layout};

    if (output->count == 0) {
        return APUNN_OK;
    }
    if (output->rank != 3 || layout.classes < 1) {
        return apn_fail(APUNN_ERROR_SHAPE, "the model's output \"%s\" is not YOLO's", output->name);
    }

    APN_TRY(apn_table_of(output, (size_t)layout.columns, layout.columns_first, &reader.table));
    reader.first_extra = (size_t)(BOX_VALUES + (layout.form == OBJECTNESS) + layout.classes);
    reader.box_unit = unit_of(decoding, &reader.table, layout.form == LISTED ? 2 : 0);
    if (decoding->found->point_count > 0) {
        reader.point_unit = unit_of(decoding, &reader.table, reader.first_extra);
    }

    size_t scores = layout.form == CLASS_SCORES ? (size_t)layout.classes : 1;
    apn_sieve sieve = {&reader.table, BOX_VALUES, scores, decoding->threshold, 0, {0}};
    for (size_t row; apn_sieve_next(&sieve, &row);) {
        APN_TRY(read_row(&reader, row));
    }

    /* Each version's own default. */
    if (layout.form != LISTED) {
        *nms = layout.form == OBJECTNESS ? 0.45F : 0.7F;
    }
    return APUNN_OK;
}

const apn_object_family apn_yolo = {.name = "yolo",
                                    .preprocessing = &apn_unit_pixels,
                                    .fit = APUNN_FIT_LETTERBOX,
                                    .fill = APN_YOLO_FILL,
                                    .side = 640,
                                    .recognise = recognise,
                                    .decode = decode};
