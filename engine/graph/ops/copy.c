/* The strided copy behind every operator that only moves elements. */
#include "graph/ops/family.h"

typedef struct copy_job {
    char *target;
    const char *source;
    size_t width;
    const apn_plain_kernels *floats;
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

static void copy_sheet(const void *job, const apn_sheet *sheet)
{
    const copy_job *copy = job;
    const apn_loop *rows = &sheet->rows;
    const apn_loop *columns = &sheet->columns;
    ptrdiff_t width = (ptrdiff_t)copy->width;
    char *target = copy->target + sheet->offset[0] * width;
    const char *source = copy->source + sheet->offset[1] * width;

    bool tiled = width == 4 && rows->size >= 4 && columns->size >= 4;
    if (tiled && rows->step[1] == 1 && columns->step[0] == 1) {
        copy->floats->transpose((float *)target, rows->step[0], (const float *)source,
                                columns->step[1], rows->size, columns->size);
    } else if (tiled && rows->step[0] == 1 && columns->step[1] == 1) {
        copy->floats->transpose((float *)target, columns->step[0], (const float *)source,
                                rows->step[1], columns->size, rows->size);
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

    copy_job copy = {target, source, width, apn_floats(call)};
    apn_walk_run(call, walk, copy_sheet, &copy);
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
