/* What a family of object detectors gives, and what it has to work with. */
#ifndef APN_OBJECT_FAMILY_H
#define APN_OBJECT_FAMILY_H

#include "candidates.h"
#include "description/description.h"

/* The grey around YOLO's letterbox. */
enum { APN_YOLO_FILL = 114 };

/* The role of the output from which masks are mixed. */
enum { APN_PROTOTYPES = APN_MOST_ROLES - 1 };

/* A run that is to be decoded. */
typedef struct apn_decoding {
    const apn_description *description;
    const apunn_runner *runner;
    float width, height; /* of the input */
    float threshold;
    int prototypes;

    /* A candidate's values are its keypoints' scores, and then a weight for each prototype. */
    apn_candidates *found;
} apn_decoding;

typedef struct apn_object_family {
    const char *name;
    const apn_preprocessing *preprocessing;
    apunn_fit fit;
    apunn_filter filter;
    float fill;
    int side; /* of an input that is left open; 0: it follows the picture */

    /* Says whether the model is of this family. The description has the settings above and the
     * carried labels; this adds the outputs, classes and keypoints, and may change the rest. */
    bool (*recognise)(const apunn_model *model, apn_description *description);

    /* Adds the objects in the input's pixels. Sets `nms` where they still need suppression. */
    apunn_status (*decode)(const apn_decoding *decoding, float *nms);
} apn_object_family;

/* An output's last two axes, with a row for each object. */
typedef struct apn_table {
    const apunn_tensor *tensor;
    size_t rows, columns;
    size_t row_step, column_step;
} apn_table;

const apunn_tensor *apn_decoded_output(const apn_decoding *decoding, int role);

/* Reads an output as rows of `columns` values. */
apunn_status apn_table_of(const apunn_tensor *tensor, size_t columns, bool columns_first,
                          apn_table *table);
float apn_table_at(const apn_table *table, size_t row, size_t column);
void apn_table_read(const apn_table *table, size_t row, size_t first, size_t count, float *values);

/* The largest of some columns of a row, and which of them has it. */
float apn_table_best(const apn_table *table, size_t row, size_t first, size_t count, int *which);
float apn_table_largest(const apn_table *table, size_t column);

/* Whether a column and the next hold places as shares of the input, and not in its pixels. */
bool apn_table_has_shares(const apn_table *table, size_t column);

/* Goes through the rows in which one of some columns reaches a threshold. Set the first four. */
typedef struct apn_sieve {
    const apn_table *table;
    size_t first, count;
    float threshold;
    size_t next;
    float largest[256]; /* of the block of rows that holds `next` */
} apn_sieve;

bool apn_sieve_next(apn_sieve *sieve, size_t *row);

/* Adds an object, or gives NULL for one that scores too little or has no class. */
apunn_status apn_add_object(const apn_decoding *decoding, apunn_box box, float score,
                            float class_index, apn_candidate **added);

static inline apunn_box apn_box_around(float x, float y, float width, float height)
{
    return (apunn_box){x - width / 2, y - height / 2, width, height};
}

static inline apunn_box apn_box_between(float left, float top, float right, float bottom)
{
    return (apunn_box){left, top, right - left, bottom - top};
}

/* The output that has one of these names, which spaces separate, up to any colon; or SIZE_MAX. */
size_t apn_output_called(const apunn_model *model, const char *words);

/* A declared size, counted back from the last axis; -1 where it is open or there is none. */
int64_t apn_size_from_end(const apunn_tensor *tensor, int place);

/* The finest stride of a pyramid of grids, each half as fine, that has so many cells; or 0. */
int apn_finest_stride(int64_t cells, int width, int height);

#endif
