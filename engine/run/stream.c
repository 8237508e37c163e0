/* Runs a chain on the CPU. Each thread claims units, and pulls a unit's rows through the chain's
 * layers depth-first, so that the tensors between them exist only as rings of a few rows. */
#include "base/clock.h"
#include "base/numbers.h"
#include "cpu/cpu.h"
#include "plan/chain.h"
#include "plan/strip.h"
#include "run/cpu_side.h"

#include <assert.h>

typedef struct streaming {
    const apn_cpu_side *cpu;
    const apn_step *step;
    apn_part part;
    int groups;
} streaming;

typedef struct unit {
    const apn_cpu_side *cpu;
    const apn_plan *plan;
    const apn_step *step;
    int thread;
    char *workspace;
    apn_span images, channels;
    apn_span pending[APN_LONGEST_CHAIN]; /* the rows that each layer has yet to compute */
    apn_span columns[APN_LONGEST_CHAIN]; /* each layer's, in the present strip */
} unit;

static void point_into_ring(const unit *u, const apn_link *writer, apn_span rows, int column,
                            void **table)
{
    assert(rows.end - rows.begin <= writer->ring_rows);
    size_t ring_bytes = writer->ring_pitch * (size_t)writer->ring_rows;
    size_t first = (size_t)(rows.begin % writer->ring_rows) * writer->ring_pitch;
    char *ring = u->workspace + writer->ring_offset + (size_t)column * apn_link_pixel_bytes(writer);

    for (int image = u->images.begin; image < u->images.end; image++, ring += ring_bytes) {
        size_t offset = first;
        for (int y = rows.begin; y < rows.end; y++) {
            *table++ = ring + offset;
            offset = offset + writer->ring_pitch < ring_bytes ? offset + writer->ring_pitch : 0;
        }
    }
}

/* A whole tensor is in the arena, in a shared buffer, or in two segments, one in each. */
static void point_into_tensor(const unit *u, const apn_link *writer, apn_span rows, int column,
                              void **table)
{
    const apn_tensor *tensor = &u->plan->tensors[writer->node->outputs[0]];
    int number = apn_link_home(u->plan, writer)->shared;
    apn_shared_rows shared = number != APN_ABSENT ? u->cpu->shared[number] : (apn_shared_rows){0};

    const apn_extent *extent = &writer->geometry.output;
    size_t pixel_bytes = apn_pixel_bytes(tensor->format.element, extent->channels);
    for (int image = u->images.begin; image < u->images.end; image++) {
        int64_t top = extent->images > 1 ? (int64_t)image * extent->height : 0;
        for (int64_t row = top + rows.begin; row < top + rows.end; row++) {
            char *segment = row < shared.seam ? shared.address : tensor->data;
            assert(segment);
            *table++ =
                segment + ((size_t)row * (size_t)extent->width + (size_t)column) * pixel_bytes;
        }
    }
}

/* Makes the table for some rows of a link's output from `column` on, and advances `table`. */
static apn_rows window_on(const unit *u, int position, apn_span rows, int column, void ***table)
{
    const apn_link *writer = &u->plan->links[position];
    apn_rows window = {
        .table = *table, .first = rows.begin, .count = APN_MAX(rows.end - rows.begin, 0)};
    if (position >= u->step->first && position < u->step->last) {
        window.format = writer->layer->format;
        point_into_ring(u, writer, rows, column - u->columns[position - u->step->first].begin,
                        *table);
    } else {
        window.format = u->plan->tensors[writer->node->outputs[0]].format;
        point_into_tensor(u, writer, rows, column, *table);
    }

    *table += (size_t)window.count * (size_t)(u->images.end - u->images.begin);
    return window;
}

static void tally(const unit *u, int position, const apn_band *band, double start_us)
{
    const apn_extent *whole = &u->plan->links[position].geometry.output;
    apn_tally *own = apn_trace_cpu(u->cpu->trace, u->thread, position);
    apn_span columns = u->columns[position - u->step->first];

    own->us += apn_now_us() - start_us;
    own->share += (double)(band->images.end - band->images.begin) / whole->images *
                  (band->rows.end - band->rows.begin) / whole->height *
                  (columns.end - columns.begin) / whole->width *
                  (band->channels.end - band->channels.begin) / whole->channels;
}

/* The layer soon after a link whose weights are many enough to be fetched ahead; or NULL. */
static const apn_cpu_layer *next_with_weights(const apn_plan *plan, int position)
{
    enum { LOOK_AHEAD = 4, LEAST_BYTES = 24 * 1024 };
    for (int next = position + 1; next <= position + LOOK_AHEAD && next < plan->link_count;
         next++) {
        const apn_link *link = &plan->links[next];
        if (link->layer && link->cpu.weight_bytes >= LEAST_BYTES) {
            return link->prepared;
        }
    }
    return NULL;
}

static void compute(const unit *u, int position, apn_span rows, const apn_span *needed)
{
    const apn_link *link = &u->plan->links[position];
    bool timed = u->cpu->trace->level != APN_TRACE_OFF;
    double start_us = timed ? apn_now_us() : 0;

    apn_span columns = u->columns[position - u->step->first];
    bool narrowed = u->step->division.strips > 1;
    apn_geometry strip;
    if (narrowed) {
        apn_strip_geometry(link, columns, &strip);
    }

    apn_band band;
    band.images = u->images;
    band.rows = rows;
    band.channels = position == u->step->last ? u->channels : (apn_span){0, link->layer->channels};
    band.plain = NULL;
    band.plain_column = columns.begin;
    band.scratch = u->workspace;
    band.next = rows.begin == 0 || rows.end == link->geometry.output.height
                    ? next_with_weights(u->plan, position)
                    : NULL;
    void **table = (void **)(u->workspace + u->step->table_offset);

    if (link->layer->kind == APN_LAYER_FROM_PLAIN) {
        band.plain = u->plan->tensors[link->node->inputs[0]].data;
    }
    for (int input = 0; apn_reads_images(link->layer) && input < link->layer->input_count;
         input++) {
        int column =
            narrowed ? apn_layer_columns(link->layer, &link->geometry, input, columns).begin : 0;
        band.input[input] = window_on(u, link->source[input], needed[input], column, &table);
    }
    if (link->layer->kind == APN_LAYER_TO_PLAIN) {
        band.plain = u->plan->tensors[link->node->outputs[0]].data;
    } else {
        band.output = window_on(u, position, rows, columns.begin, &table);
    }
    assert((char *)table <= u->workspace + u->step->workspace_bytes);

    apn_cpu_run(link->prepared, narrowed ? &strip : &link->geometry, &link->cpu, &band);
    if (timed) {
        tally(u, position, &band, start_us);
    }
}

/* Has a layer compute its rows at least up to `end`, a call at a time. */
static void pull(unit *u, int position, int end)
{
    const apn_link *link = &u->plan->links[position];
    apn_span *pending = &u->pending[position - u->step->first];

    while (pending->begin < APN_MIN(end, pending->end)) {
        apn_span rows = {pending->begin,
                         pending->begin + APN_MIN(link->call_rows, pending->end - pending->begin)};
        apn_span needed[APN_LAYER_INPUTS] = {{0}};
        for (int input = 0; input < link->layer->input_count; input++) {
            needed[input] = apn_layer_rows(link->layer, &link->geometry, input, rows);
            int source = link->source[input];
            if (source >= u->step->first && needed[input].begin < needed[input].end) {
                pull(u, source, needed[input].end);
            }
        }
        if (atomic_load_explicit(&u->cpu->cancelled, memory_order_relaxed)) {
            return;
        }

        compute(u, position, rows, needed);
        pending->begin = rows.end;
    }
}

/* Piece `index` of `count`, as even as multiples of `step` allow. */
static apn_span piece_of(apn_span whole, int step, int index, int count)
{
    int64_t steps = APN_DIVIDE_UP((int64_t)whole.end - whole.begin, step);
    int64_t begin = whole.begin + steps * index / count * step;
    int64_t end = whole.begin + steps * (index + 1) / count * step;
    return (apn_span){(int)APN_MIN(begin, whole.end), (int)APN_MIN(end, whole.end)};
}

static void run_unit(void *argument, int index, int thread)
{
    const streaming *job = argument;
    const apn_cpu_side *cpu = job->cpu;
    const apn_step *step = job->step;
    const apn_link *exit = &cpu->plan->links[step->last];
    int slices = step->division.slices;
    int bands = step->division.bands;
    bool spanned = cpu->trace->level == APN_TRACE_SPANS;
    double start_us = spanned ? apn_now_us() : 0;

    unit u;
    u.cpu = cpu;
    u.plan = cpu->plan;
    u.step = step;
    u.thread = thread;
    u.workspace = (char *)cpu->arena.data + step->arena_offset + thread * step->workspace_bytes;
    u.images = piece_of(job->part.images, 1, index / slices / bands, job->groups);
    u.channels = piece_of((apn_span){0, exit->layer->channels},
                          slices > 1 ? exit->cpu.channel_step : 1, index % slices, slices);
    apn_span rows = piece_of(job->part.rows, exit->cpu.row_step, index / slices % bands, bands);

    for (int strip = 0; strip < step->division.strips; strip++) {
        apn_strip_columns(u.plan, step, strip, u.columns);
        apn_chain_spans(u.plan, step, apn_layer_rows, rows, u.pending);
        pull(&u, step->last, rows.end);
    }
    if (spanned) {
        apn_trace_add_span(cpu->trace, step->last, thread, start_us, apn_now_us());
    }
}

void apn_cpu_side_stream(const apn_cpu_side *cpu, const apn_step *step, apn_part part)
{
    const apn_division *division = &step->division;
    assert(cpu->plan->state == APN_PLAN_READY && division->group > 0);

    streaming job = {cpu, step, part,
                     apn_division_groups(division, part.images.end - part.images.begin)};
    apn_pool_run(division->threads > 1 ? cpu->pool : NULL,
                 job.groups * division->bands * division->slices, run_unit, &job);
}
