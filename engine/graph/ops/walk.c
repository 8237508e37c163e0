/* Loop nests over strided operands, and sharing loops out among the threads. */
#include "graph/ops/family.h"

enum {
    TASK_COST = 96 << 10, /* about 15 microseconds: less does not repay waking a thread */
    SHORT_LOOP = 8,       /* an inner loop shorter than this changes places with the next */
    STRIP_ROWS = 256
};

const apn_plain_kernels *apn_floats(const apn_call *call)
{
    return apn_plain_kernels_for(call->isa);
}

typedef struct range_job {
    apn_range_task task;
    const void *job;
    uint64_t count, parts;
} range_job;

static void run_range(void *argument, int index, int thread)
{
    const range_job *range = argument;
    uint64_t part = (uint64_t)index;
    (void)thread;
    range->task(range->job, (size_t)(range->count * part / range->parts),
                (size_t)(range->count * (part + 1) / range->parts));
}

void apn_parallel(const apn_call *call, size_t count, size_t cost, apn_range_task task,
                  const void *job)
{
    int threads = call->pool ? apn_pool_threads(call->pool) : 1;
    double worthwhile = APN_MIN((double)count * (double)cost / TASK_COST, (double)count);
    if (threads < 2 || worthwhile < 2) {
        task(job, 0, count);
        return;
    }

    int parts = (int)APN_MIN(worthwhile, 4.0 * threads);
    range_job range = {task, job, count, (uint64_t)parts};
    apn_pool_run(call->pool, parts, run_range, &range);
}

void apn_tensor_steps(const apn_tensor *tensor, ptrdiff_t steps[APN_MAX_RANK])
{
    ptrdiff_t step = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        steps[axis] = step;
        step *= (ptrdiff_t)tensor->dims[axis];
    }
}

void apn_walk_add(apn_walk *walk, apn_loop loop)
{
    if (loop.size == 1) {
        return;
    }

    bool merges = walk->depth > 0;
    for (int i = 0; merges && i < APN_OPERANDS; i++) {
        merges = walk->loops[walk->depth - 1].step[i] == loop.step[i] * (ptrdiff_t)loop.size;
    }
    if (merges) {
        loop.size *= walk->loops[--walk->depth].size;
    }
    walk->loops[walk->depth++] = loop;
}

void apn_walk_broadcast(apn_walk *walk, const apn_tensor *shape, const apn_tensor *const *operands,
                        int count)
{
    ptrdiff_t steps[APN_OPERANDS][APN_MAX_RANK];
    for (int i = 0; i < count; i++) {
        apn_tensor_steps(operands[i], steps[i]);
    }

    walk->depth = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        apn_loop loop = {.size = (size_t)shape->dims[axis]};
        for (int i = 0; i < count; i++) {
            int own = axis - (shape->rank - operands[i]->rank);
            loop.step[i] = own >= 0 && operands[i]->dims[own] != 1 ? steps[i][own] : 0;
        }
        apn_walk_add(walk, loop);
    }
}

typedef struct walk_job {
    const apn_walk *walk;
    apn_sheet_task task;
    const void *job;
    int shared; /* the loop that the threads divide, or -1 */
} walk_job;

static void advance(apn_sheet *sheet, const apn_loop *loop, size_t count)
{
    for (int i = 0; i < APN_OPERANDS; i++) {
        sheet->offset[i] += loop->step[i] * (ptrdiff_t)count;
    }
}

static void visit_sheet(const walk_job *work, const apn_sheet *sheet)
{
    if (sheet->columns.size >= SHORT_LOOP || sheet->rows.size <= sheet->columns.size) {
        work->task(work->job, sheet);
        return;
    }

    /* Strips stay in the cache while each of their columns is visited. */
    for (size_t row = 0; row < sheet->rows.size; row += STRIP_ROWS) {
        apn_sheet strip = *sheet;
        advance(&strip, &sheet->rows, row);
        strip.rows = sheet->columns;
        strip.columns = sheet->rows;
        strip.columns.size = APN_MIN(sheet->rows.size - row, STRIP_ROWS);
        work->task(work->job, &strip);
    }
}

static void visit(const walk_job *work, const apn_loop *loops, int depth, apn_sheet sheet)
{
    if (depth <= 2) {
        sheet.rows = depth == 2 ? loops[0] : (apn_loop){.size = 1};
        sheet.columns = depth > 0 ? loops[depth - 1] : (apn_loop){.size = 1};
        visit_sheet(work, &sheet);
        return;
    }

    for (size_t i = 0; i < loops->size; i++) {
        visit(work, loops + 1, depth - 1, sheet);
        advance(&sheet, loops, 1);
    }
}

static void visit_range(const void *job, size_t begin, size_t end)
{
    const walk_job *work = job;
    apn_walk part = *work->walk;
    apn_sheet sheet = {0};
    advance(&sheet, &part.loops[work->shared], begin);
    part.loops[work->shared].size = end - begin;
    visit(work, part.loops, part.depth, sheet);
}

void apn_walk_run(const apn_call *call, const apn_walk *walk, apn_sheet_task task, const void *job)
{
    walk_job work = {walk, task, job, -1};
    size_t total = 1;
    size_t shared_size = 1;
    for (int i = 0; i < walk->depth; i++) {
        const apn_loop *loop = &walk->loops[i];
        total *= loop->size;
        if (loop->step[0] != 0 && shared_size < 16 && loop->size > shared_size) {
            work.shared = i;
            shared_size = loop->size;
        }
    }

    if (total >= TASK_COST && work.shared >= 0) {
        apn_parallel(call, shared_size, total / shared_size, visit_range, &work);
    } else if (total > 0) {
        visit(&work, walk->loops, walk->depth, (apn_sheet){0});
    }
}
