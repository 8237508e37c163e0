/* Compares the mean of each block with a background that follows the camera's exposure. */
#include "change.h"

#include "base/numbers.h"

#include <assert.h>
#include <math.h>
#include <string.h>

enum { CELL_SIDE = 2 * APN_BLOCK_SIDE };

/* The exposure and the noise are judged from about this many blocks. */
enum { JUDGED_BLOCKS = 256 };

/* Cells this far apart are in one cluster, since their searches would overlap. */
enum { CLUSTER_REACH = 2 };

/* In levels of 255. A change is five deviations of the noise, but more than a video codec makes. A
 * moving camera looks like endless noise, so there is a limit to that. */
static const float least_change = 5;
static const float most_noise = 3;

/* In blocks. A camera that trembles by half a pixel changes only the blocks on edges. */
static const float tremor = 0.06F;

/* Even a dim face changes a cell by more than this in a short time. Most shadows do not. */
static const float worth_a_search = 20;
static const double forgetting_time = 0.3;

/* The share of a frame that goes into the background, which takes up slow changes of light. */
static const float leak = 1.0F / 64;

apunn_status apn_change_start(apn_change *change, const apn_picture *picture)
{
    apn_luma luma = apn_luma_of(picture);
    change->block_columns = luma.width / APN_BLOCK_SIDE;
    change->block_rows = luma.height / APN_BLOCK_SIDE;
    change->columns = APN_DIVIDE_UP(change->block_columns, 2);
    change->rows = APN_DIVIDE_UP(change->block_rows, 2);
    change->noise = -1;

    change->to_cells = picture->to_stored;
    change->to_cells.m[2] -= luma.x;
    change->to_cells.m[5] -= luma.y;
    for (size_t i = 0; i < APN_COUNT(change->to_cells.m); i++) {
        change->to_cells.m[i] /= CELL_SIDE;
    }
    APN_TRY(apunn_transform_invert(&change->to_cells, &change->from_cells));

    size_t cells = (size_t)change->columns * (size_t)change->rows;
    apn_region *memory = &change->memory;
    apn_region_reset(memory);
    if (!(change->means = apn_region_alloc_raw(memory, cells + 1, 4 * sizeof(float))) ||
        !(change->background = apn_region_alloc_raw(memory, cells + 1, 4 * sizeof(float))) ||
        !(change->cells = apn_region_alloc_raw(memory, cells + 1, sizeof(apn_cell))) ||
        !(change->queue = apn_region_alloc_raw(memory, cells + 1, sizeof(int))) ||
        !(change->is_queued = apn_region_alloc_raw(memory, cells + 1, sizeof(bool)))) {
        return APUNN_ERROR_MEMORY;
    }

    for (size_t i = 0; i < cells; i++) {
        change->cells[i] = (apn_cell){-INFINITY, INFINITY, 0};
    }
    apn_luma_blocks(&luma, change->background);
    return APUNN_OK;
}

void apn_change_free(apn_change *change)
{
    apn_region_free(&change->memory);
}

/* A block that has not changed is now background * gain + offset. */
typedef struct exposure {
    float gain, offset;
} exposure;

/* Some blocks from all over the picture. */
typedef struct block_sample {
    float before[JUDGED_BLOCKS], after[JUDGED_BLOCKS];
    int count;
} block_sample;

static void sample_blocks(const apn_change *change, block_sample *sample)
{
    /* Steps of the golden ratio line up with no row or column. */
    const uint32_t golden = 0x9E3779B9;
    uint64_t blocks = (uint64_t)change->block_columns * (uint64_t)change->block_rows;
    sample->count = (int)APN_MIN(blocks, JUDGED_BLOCKS);

    for (uint32_t i = 0; i < (uint32_t)sample->count; i++) {
        size_t block = (size_t)((uint32_t)(i * golden) * blocks >> 32);
        sample->before[i] = change->background[block];
        sample->after[i] = change->means[block];
    }
}

static float error_of(const block_sample *sample, int i, exposure fit)
{
    return fabsf(sample->after[i] - sample->before[i] * fit.gain - fit.offset);
}

/* To an eighth of a level, and at most 32. */
static float median_error(const block_sample *sample, exposure fit)
{
    enum { STEPS = 8, BINS = 32 * STEPS };
    uint16_t counts[BINS] = {0};

    for (int i = 0; i < sample->count; i++) {
        float bin = error_of(sample, i, fit) * STEPS;
        counts[(int)APN_MIN(bin, BINS - 1)]++;
    }

    int bin = 0;
    for (int below = counts[0]; 2 * below < sample->count; below += counts[bin]) {
        bin++;
    }
    return (float)(bin + 1) / STEPS;
}

/* Least squares over the blocks that `fit` explains to within `most_error`. */
static exposure refit(const block_sample *sample, exposure fit, float most_error)
{
    double count = 0, levels = 0, squares = 0, rises = 0, products = 0;

    for (int i = 0; i < sample->count; i++) {
        if (error_of(sample, i, fit) <= most_error) {
            double level = sample->before[i];
            double rise = sample->after[i] - level;
            count++;
            levels += level;
            squares += level * level;
            rises += rise;
            products += level * rise;
        }
    }
    if (count == 0) {
        return fit;
    }

    /* A picture of one shade says nothing of the gain, which the added variance then keeps at 1. */
    double slope =
        (products - levels * rises / count) / (squares - levels * levels / count + count);
    slope = APN_CLAMP(slope, -0.25, 0.25);
    return (exposure){(float)(1 + slope), (float)((rises - slope * levels) / count)};
}

static exposure judge_exposure(apn_change *change)
{
    block_sample sample;
    sample_blocks(change, &sample);

    exposure fit = {1, 0};
    float error = median_error(&sample, fit);
    for (int round = 0; round < 2; round++) {
        fit = refit(&sample, fit, 3 * error);
        error = median_error(&sample, fit);
    }

    /* Half of a normal distribution lies within two thirds of its deviation. */
    float noise = fminf(1.5F * error, most_noise);
    change->noise = change->noise < 0 ? noise : change->noise + (noise - change->noise) / 8;
    return fit;
}

/* How much the background differs from one of a block's neighbours to the opposite one. */
static float steepness_at(const apn_change *change, int row, int column)
{
    ptrdiff_t columns = change->block_columns;
    const float *block = change->background + row * columns + column;
    float across = block[column + 1 < columns] - block[-(column > 0)];
    float down = block[row + 1 < change->block_rows ? columns : 0] - block[row > 0 ? -columns : 0];
    return fmaxf(fabsf(across), fabsf(down));
}

static void note_change(apn_cell *cell, float amount, double now)
{
    cell->amount = amount + (now - cell->changed < forgetting_time ? cell->amount : 0);
    cell->changed = now;

    if (cell->amount >= worth_a_search) {
        cell->waiting = APN_MIN(cell->waiting, now);
        cell->amount = 0;
    }
}

/* Somebody who moves leaves a part of the picture as it was. */
static bool has_changed_everywhere(const apn_change *change, double after)
{
    enum { ZONES = 4, MOST_QUIET = 1 };
    int quiet = 0;

    for (int zone = 0; zone < ZONES * ZONES && quiet <= MOST_QUIET; zone++) {
        int x = zone % ZONES;
        int y = zone / ZONES;
        apn_cells cells = {change->columns * x / ZONES, change->rows * y / ZONES,
                           APN_DIVIDE_UP(change->columns * (x + 1), ZONES),
                           APN_DIVIDE_UP(change->rows * (y + 1), ZONES)};
        quiet += apn_change_share(change, cells, after) < 0.05F;
    }
    return quiet <= MOST_QUIET;
}

bool apn_change_update(apn_change *change, const apn_picture *picture, double now)
{
    if (change->columns == 0 || change->rows == 0) {
        return true;
    }

    apn_luma luma = apn_luma_of(picture);
    assert(luma.width / APN_BLOCK_SIDE == change->block_columns);
    assert(luma.height / APN_BLOCK_SIDE == change->block_rows);
    apn_luma_blocks(&luma, change->means);

    exposure fit = judge_exposure(change);
    float limit = fmaxf(least_change, 5 * change->noise);
    int columns = change->block_columns;

    for (int row = 0; row < change->block_rows; row++) {
        const float *means = change->means + (size_t)row * columns;
        float *background = change->background + (size_t)row * columns;
        apn_cell *cells = change->cells + (size_t)(row / 2) * change->columns;

        for (int column = 0; column < columns; column++) {
            /* A block that is clipped, or a lamp, follows the exposure only in part. */
            float before = background[column];
            float exposed = before * fit.gain + fit.offset;
            float low = APN_MIN(before, exposed);
            float high = APN_MAX(before, exposed);
            float expected = APN_MAX(means[column], low);
            expected = APN_MIN(expected, high);

            float error = means[column] - expected;
            background[column] = expected + error * leak;

            if (fabsf(error) > limit &&
                fabsf(error) > limit + tremor * steepness_at(change, row, column)) {
                note_change(&cells[column / 2], fabsf(error), now);
                background[column] = means[column];
            }
        }
    }
    return has_changed_everywhere(change, nextafter(now, 0));
}

static int cell_at(float position, int count)
{
    return position > 0 ? (int)fminf(position, (float)count) : 0;
}

apn_cells apn_change_cells(const apn_change *change, apunn_box box)
{
    box = apunn_transform_box(&change->to_cells, box);
    return (apn_cells){cell_at(box.x, change->columns), cell_at(box.y, change->rows),
                       cell_at(ceilf(box.x + box.width), change->columns),
                       cell_at(ceilf(box.y + box.height), change->rows)};
}

apunn_box apn_change_box(const apn_change *change, apn_cells cells)
{
    apunn_box box = {cells.left, cells.top, cells.right - cells.left, cells.bottom - cells.top};
    return apunn_transform_box(&change->from_cells, box);
}

float apn_change_share(const apn_change *change, apn_cells cells, double after)
{
    int count = 0;
    int changed = 0;

    for (int row = cells.top; row < cells.bottom; row++) {
        for (int column = cells.left; column < cells.right; column++) {
            changed += change->cells[row * change->columns + column].changed > after;
            count++;
        }
    }
    return count > 0 ? (float)changed / (float)count : 0;
}

apn_cells apn_change_trim(const apn_change *change, apn_cells cells, double since)
{
    apn_cells trimmed = {cells.left, cells.bottom, cells.right, cells.top};

    for (int row = cells.top; row < cells.bottom; row++) {
        for (int column = cells.left; column < cells.right; column++) {
            if (change->cells[row * change->columns + column].waiting <= since) {
                trimmed.top = APN_MIN(trimmed.top, row);
                trimmed.bottom = row + 1;
            }
        }
    }
    return trimmed.top < trimmed.bottom ? trimmed : cells;
}

void apn_change_settle(apn_change *change, apn_cells cells)
{
    for (int row = cells.top; row < cells.bottom; row++) {
        for (int column = cells.left; column < cells.right; column++) {
            change->cells[row * change->columns + column].waiting = INFINITY;
        }
    }
}

static void join(apn_cluster *cluster, apn_cluster other)
{
    cluster->cells = (apn_cells){APN_MIN(cluster->cells.left, other.cells.left),
                                 APN_MIN(cluster->cells.top, other.cells.top),
                                 APN_MAX(cluster->cells.right, other.cells.right),
                                 APN_MAX(cluster->cells.bottom, other.cells.bottom)};
    cluster->waiting = APN_MIN(cluster->waiting, other.waiting);
}

static bool is_new(const apn_change *change, int cell)
{
    return change->cells[cell].waiting < INFINITY && !change->is_queued[cell];
}

static apn_cluster flood(apn_change *change, int first)
{
    apn_cluster cluster = {{change->columns, change->rows, 0, 0}, INFINITY};
    int queued = 0;
    change->queue[queued++] = first;
    change->is_queued[first] = true;

    while (queued > 0) {
        int cell = change->queue[--queued];
        int x = cell % change->columns;
        int y = cell / change->columns;
        join(&cluster, (apn_cluster){{x, y, x + 1, y + 1}, change->cells[cell].waiting});

        int right = APN_MIN(x + CLUSTER_REACH + 1, change->columns);
        int bottom = APN_MIN(y + CLUSTER_REACH + 1, change->rows);
        for (int row = APN_MAX(y - CLUSTER_REACH, 0); row < bottom; row++) {
            for (int column = APN_MAX(x - CLUSTER_REACH, 0); column < right; column++) {
                int neighbour = row * change->columns + column;

                if (is_new(change, neighbour)) {
                    change->queue[queued++] = neighbour;
                    change->is_queued[neighbour] = true;
                }
            }
        }
    }
    return cluster;
}

static bool are_near(apn_cells a, apn_cells b)
{
    return a.left < b.right + CLUSTER_REACH && b.left < a.right + CLUSTER_REACH &&
           a.top < b.bottom + CLUSTER_REACH && b.top < a.bottom + CLUSTER_REACH;
}

/* Keeps the clusters in order, and apart from each other. */
static size_t insert(apn_cluster *clusters, size_t count, size_t most, apn_cluster cluster)
{
    for (size_t i = count; i-- > 0;) {
        if (count == most || are_near(clusters[i].cells, cluster.cells)) {
            join(&cluster, clusters[i]);
            memmove(clusters + i, clusters + i + 1, (--count - i) * sizeof *clusters);
            i = count;
        }
    }

    size_t place = count;
    for (; place > 0 && clusters[place - 1].waiting > cluster.waiting; place--) {
        clusters[place] = clusters[place - 1];
    }
    clusters[place] = cluster;
    return count + 1;
}

size_t apn_change_clusters(apn_change *change, apn_cluster *clusters, size_t most)
{
    assert(most > 0);
    int cells = change->columns * change->rows;
    size_t count = 0;
    memset(change->is_queued, 0, (size_t)cells * sizeof(bool));

    for (int cell = 0; cell < cells; cell++) {
        if (is_new(change, cell)) {
            count = insert(clusters, count, most, flood(change, cell));
        }
    }
    return count;
}
