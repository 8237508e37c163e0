/* What the families of object detectors share: tables of outputs, and the finding of those. */
#include "objects/family.h"

#include "tensors.h"

#include <math.h>
#include <string.h>

/* Places in shares overhang the input a little, and places in pixels are never all this small. */
static const float largest_share = 4;

/* A float counts this far exactly. */
static const float most_classes = 0x1p24F;

const apunn_tensor *apn_decoded_output(const apn_decoding *decoding, int role)
{
    assert(role >= 0 && role < APN_MOST_ROLES);
    return apunn_runner_output(decoding->runner, decoding->description->outputs[role]);
}

apunn_status apn_table_of(const apunn_tensor *tensor, size_t columns, bool columns_first,
                          apn_table *table)
{
    if (columns == 0 || tensor->count % columns != 0) {
        return apn_fail(APUNN_ERROR_SHAPE, "the model's output \"%s\" is not rows of %zu values",
                        tensor->name, columns);
    }

    if (tensor->rank == 3 && tensor->shape[0] > 1 && tensor->shape[1] > 1) {
        return apn_fail(APUNN_ERROR_SHAPE,
                        "the model's output \"%s\" is for a batch: export it for one picture",
                        tensor->name);
    }

    size_t rows = tensor->count / columns;
    *table =
        (apn_table){tensor, rows, columns, columns_first ? 1 : columns, columns_first ? rows : 1};
    return APUNN_OK;
}

void apn_table_read(const apn_table *table, size_t row, size_t first, size_t count, float *values)
{
    assert(row < table->rows && first + count <= table->columns);
    apn_read_numbers(table->tensor, row * table->row_step + first * table->column_step,
                     table->column_step, count, values);
}

float apn_table_at(const apn_table *table, size_t row, size_t column)
{
    float value;
    apn_table_read(table, row, column, 1, &value);
    return value;
}

float apn_table_best(const apn_table *table, size_t row, size_t first, size_t count, int *which)
{
    float best = -INFINITY;

    *which = 0;
    for (size_t i = 0; i < count; i++) {
        float value = apn_table_at(table, row, first + i);
        if (value > best) {
            best = value;
            *which = (int)i;
        }
    }
    return best;
}

float apn_table_largest(const apn_table *table, size_t column)
{
    float largest = -INFINITY;

    for (size_t row = 0; row < table->rows; row++) {
        float value = apn_table_at(table, row, column);
        largest = value > largest ? value : largest;
    }
    return largest;
}

bool apn_table_has_shares(const apn_table *table, size_t column)
{
    size_t row;
    return !apn_sieve_next(&(apn_sieve){table, column, 2, largest_share, 0, {0}}, &row);
}

/* Column by column, which reads either order of the axes from the cache. */
static void sift_block(apn_sieve *sieve)
{
    const apn_table *table = sieve->table;
    size_t rows = APN_MIN(APN_COUNT(sieve->largest), table->rows - sieve->next);
    float values[APN_COUNT(sieve->largest)] = {0};

    for (size_t i = 0; i < APN_COUNT(values); i++) {
        sieve->largest[i] = -INFINITY;
    }
    for (size_t column = sieve->first; column < sieve->first + sieve->count; column++) {
        apn_read_numbers(table->tensor, sieve->next * table->row_step + column * table->column_step,
                         table->row_step, rows, values);
        for (size_t i = 0; i < APN_COUNT(values); i++) {
            sieve->largest[i] = values[i] > sieve->largest[i] ? values[i] : sieve->largest[i];
        }
    }
}

bool apn_sieve_next(apn_sieve *sieve, size_t *row)
{
    assert(sieve->first + sieve->count <= sieve->table->columns);

    while (sieve->next < sieve->table->rows) {
        size_t place = sieve->next % APN_COUNT(sieve->largest);
        if (place == 0) {
            sift_block(sieve);
        }

        *row = sieve->next++;
        if (sieve->largest[place] >= sieve->threshold) {
            return true;
        }
    }
    return false;
}

apunn_status apn_add_object(const apn_decoding *decoding, apunn_box box, float score,
                            float class_index, apn_candidate **added)
{
    apn_candidate *object = NULL;

    /* Lists of a fixed length are padded with scores of zero. */
    if (score > 0 && score >= decoding->threshold && class_index >= 0 &&
        class_index < most_classes) {
        APN_TRY(apn_candidates_add(decoding->found, &object));
        object->box = box;
        object->score = score;
        object->class_index = (int)lrintf(class_index);
    }

    if (added) {
        *added = object;
    }
    return APUNN_OK;
}

size_t apn_output_called(const apunn_model *model, const char *words)
{
    while (*words) {
        size_t length = strcspn(words, " ");

        for (size_t i = 0; i < apunn_model_output_count(model); i++) {
            const char *name = apunn_model_output(model, i)->name;
            if (strncmp(name, words, length) == 0 && (!name[length] || name[length] == ':')) {
                return i;
            }
        }
        words += length + (words[length] == ' ');
    }
    return SIZE_MAX;
}

int64_t apn_size_from_end(const apunn_tensor *tensor, int place)
{
    return place < tensor->rank ? tensor->shape[tensor->rank - 1 - place] : -1;
}

int apn_finest_stride(int64_t cells, int width, int height)
{
    enum { FINEST = 4, COARSEST_FIRST = 16, COARSEST = 128 };

    for (int first = FINEST; first <= COARSEST_FIRST && cells > 0; first *= 2) {
        int64_t sum = 0;

        for (int stride = first; stride <= COARSEST; stride *= 2) {
            sum += APN_DIVIDE_UP((int64_t)width, stride) * APN_DIVIDE_UP((int64_t)height, stride);
            if (sum == cells && stride > first) {
                return first;
            }
        }
    }
    return 0;
}
