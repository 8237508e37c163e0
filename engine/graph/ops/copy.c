/* The strided copy behind every operator that only moves elements. */
#include "graph/ops/family.h"

typedef uint32_t quad __attribute__((vector_size(16)));

typedef struct copy_job {
    char *target;
    const char *source;
    size_t width;
} copy_job;

/* Inlined with a constant width, so that each element is one move. */
static inline __attribute__((always_inline)) void copy_strided(char *target, ptrdiff_t target_step,
                                                               const char *source,
                                                               ptrdiff_t source_step, size_t count,
                                                               ptrdiff_t width)
{
#pragma GCC unroll 2
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++) {
        memcpy(target + i * target_step * width, source + i * source_step * width, (size_t)width);
    }
}

static void copy_run(char *target, ptrdiff_t target_step, const char *source, ptrdiff_t source_step,
                     size_t count, size_t width)
{
    if (target_step == 1 && source_step == 1) {
        memcpy(target, source, count * width);
    } else if (target_step == 1 && source_step == 0 && count >= 64) {
        apn_fill(target, count, source, width);
    } else if (width == 4) {
        copy_strided(target, target_step, source, source_step, count, 4);
    } else if (width == 8) {
        copy_strided(target, target_step, source, source_step, count, 8);
    } else if (width == 2) {
        copy_strided(target, target_step, source, source_step, count, 2);
    } else {
        copy_strided(target, target_step, source, source_step, count, 1);
    }
}

/* Four by four words; the steps are in bytes. */
static void transpose_tile(char *target, ptrdiff_t target_step, const char *source,
                           ptrdiff_t source_step)
{
    quad in[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        memcpy(&in[i], source + i * source_step, sizeof(quad));
    }

    quad front_low = {in[0][0], in[1][0], in[0][1], in[1][1]};
    quad front_high = {in[0][2], in[1][2], in[0][3], in[1][3]};
    quad back_low = {in[2][0], in[3][0], in[2][1], in[3][1]};
    quad back_high = {in[2][2], in[3][2], in[2][3], in[3][3]};
    quad out[4] = {
        {front_low[0], front_low[1], back_low[0], back_low[1]},
        {front_low[2], front_low[3], back_low[2], back_low[3]},
        {front_high[0], front_high[1], back_high[0], back_high[1]},
        {front_high[2], front_high[3], back_high[2], back_high[3]},
    };
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        memcpy(target + i * target_step, &out[i], sizeof(quad));
    }
}

/* The source is contiguous along `rows` and the target along `columns`, both at least 4 long. The
 * last tile of each overlaps the one before. Strips use up each cache line that they read. */
static void transpose_words(char *target, const char *source, apn_loop rows, apn_loop columns)
{
    enum { STRIP = 32 };
    ptrdiff_t target_step = rows.step[0] * 4;
    ptrdiff_t source_step = columns.step[1] * 4;

    for (size_t strip = 0; strip < columns.size; strip += STRIP) {
        size_t strip_end = APN_MIN(strip + STRIP, columns.size);
        for (size_t row = 0; row < rows.size; row += 4) {
            ptrdiff_t y = (ptrdiff_t)APN_MIN(row, rows.size - 4);
            for (size_t column = strip; column < strip_end; column += 4) {
                ptrdiff_t x = (ptrdiff_t)APN_MIN(column, columns.size - 4);
                transpose_tile(target + y * target_step + x * 4, target_step,
                               source + x * source_step + y * 4, source_step);
            }
        }
    }
}

static void copy_block(const void *job, const apn_block *block)
{
    const copy_job *copy = job;
    const apn_loop *rows = &block->rows;
    const apn_loop *columns = &block->columns;
    ptrdiff_t width = (ptrdiff_t)copy->width;
    char *target = copy->target + block->offset[0] * width;
    const char *source = copy->source + block->offset[1] * width;

    bool tiled = width == 4 && rows->size >= 4 && columns->size >= 4;
    if (tiled && rows->step[1] == 1 && columns->step[0] == 1) {
        transpose_words(target, source, *rows, *columns);
    } else if (tiled && rows->step[0] == 1 && columns->step[1] == 1) {
        transpose_words(target, source, *columns, *rows);
    } else {
        for (ptrdiff_t row = 0; row < (ptrdiff_t)rows->size; row++) {
            copy_run(target + row * rows->step[0] * width, columns->step[0],
                     source + row * rows->step[1] * width, columns->step[1], columns->size,
                     copy->width);
        }
    }
}

void apn_copy(const apn_call *call, apn_walk *walk, size_t width, void *target, const void *source)
{
    /* The loop along which the source is contiguous moves next to the innermost one. */
    for (int i = 0; i + 2 < walk->depth; i++) {
        if (walk->loops[i].step[1] == 1) {
            apn_loop contiguous = walk->loops[i];
            walk->loops[i] = walk->loops[i + 1];
            walk->loops[i + 1] = contiguous;
        }
    }

    copy_job copy = {target, source, width};
    apn_walk_run(call, walk, copy_block, &copy);
}

void apn_copy_rows(const apn_call *call, size_t rows, size_t count, size_t width, void *target,
                   size_t target_step, const void *source, size_t source_step)
{
    apn_walk walk;
    walk.depth = 0;
    apn_walk_add(&walk, (apn_loop){rows, {(ptrdiff_t)target_step, (ptrdiff_t)source_step}});
    apn_walk_add(&walk, (apn_loop){count, {1, 1}});
    apn_copy(call, &walk, width, target, source);
}
