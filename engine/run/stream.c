/* Runs a chain on the CPU. Each thread claims units, and pulls a unit's rows through the chain's
 * layers depth-first, so that the tensors between them exist only as rings of a few rows. */
#include "base/clock.h"
#include "base/numbers.h"
#include "plan/chain.h"
#include "plan/strip.h"
#include "run/runner.h"

typedef struct job {
    apunn_runner *runner;
    const apn_step *step;
    apn_part part;
    int groups, bands;
} job;

typedef struct unit {
    apunn_runner *runner;
    const apn_step *step;
    int thread;
    char *workspace;
    apn_span images, channels;
    apn_span pending[APN_LONGEST_CHAIN]; /* the rows that each layer has yet to compute */
    apn_span columns[APN_LONGEST_CHAIN]; /* each layer's, in the present strip */
} unit;

static void point_into_ring(const unit *u, const apn_link *writer, apn_span rows, int column,
                            float **table)
{
    size_t ring_bytes = writer->ring_pitch * (size_t)writer->ring_rows;
    size_t first = (size_t)(rows.begin % writer->ring_rows) * writer->ring_pitch;
    char *ring = u->workspace + writer->ring_offset + (size_t)column * apn_link_pixel_bytes(writer);

    for (int image = u->images.begin; image < u->images.end; image++, ring += ring_bytes) {
        size_t offset = first;
        for (int y = rows.begin; y < rows.end; y++) {
            *table++ = (float *)(ring + offset);
            offset = offset + writer->ring_pitch < ring_bytes ? offset + writer->ring_pitch : 0;
        }
    }
}

/* A whole tensor is in the arena, in a shared buffer, or in two segments, one in each. */
static void point_into_tensor(const unit *u, const apn_link *writer, apn_span rows, int column,
                              float **table)
{
    const apunn_runner *runner = u->runner;
    int value = writer->node->outputs[0];
    const apn_home *home = &runner->plan.homes[value];
    const apn_crossing *crossing =
        home->shared != APN_ABSENT ? &runner->crossings[home->shared] : NULL;
    int64_t seam = crossing ? crossing->seam : 0;
    char *before_seam = seam ? (char *)apn_gpu_address(crossing->buffer) : NULL;
    char *after_seam = runner->plan.tensors[value].data;
    size_t indent = (size_t)column * apn_link_pixel_bytes(writer);

    const apn_extent *extent = &writer->geometry.output;
    for (int image = u->images.begin; image < u->images.end; image++) {
        int64_t top = extent->images > 1 ? (int64_t)image * extent->height : 0;
        for (int64_t row = top + rows.begin; row < top + rows.end; row++) {
            char *segment = row < seam ? before_seam : after_seam;
            *table++ = (float *)(segment + (size_t)row * writer->row_bytes + indent);
        }
    }
}

/* Makes the table for some rows of a link's output from `column` on, and advances `table`. */
static apn_rows window_on(const unit *u, int position, apn_span rows, int column, float ***table)
{
    const apn_link *writer = &u->runner->plan.links[position];
    apn_rows window = {*table, rows.begin, APN_MAX(rows.end - rows.begin, 0)};
    if (position >= u->step->first && position < u->step->last) {
        point_into_ring(u, writer, rows, column - u->columns[position - u->step->first].begin,
                        *table);
    } else {
        point_into_tensor(u, writer, rows, column, *table);
    }

    *table += (size_t)window.count * (size_t)(u->images.end - u->images.begin);
    return window;
}

static void sample_frames(const unit *u, const apn_feeding *frames, const apn_band *band,
                          apn_span columns)
{
    const apunn_runner *runner = u->runner;
    char *scratch = (char *)runner->sampler_scratch.data + u->thread * runner->sampler_bytes;
    float *const *rows = band->output.table;
    for (int image = u->images.begin; image < u->images.end; image++, rows += band->output.count) {
        apn_sampler_rows(frames->samplers[image],
                         (apn_area){columns.begin, band->rows.begin, columns.end, band->rows.end},
                         rows, scratch);
    }
}

static void tally(const unit *u, int position, const apn_band *band, double start_us)
{
    const apn_plan *plan = &u->runner->plan;
    const apn_extent *whole = &plan->links[position].geometry.output;
    apn_tally *own = &u->runner->cpu_tallies[u->thread * plan->link_count + position];
    apn_span columns = u->columns[position - u->step->first];

    own->us += apn_now_us() - start_us;
    own->share += (double)(band->images.end - band->images.begin) / whole->images *
                  (band->rows.end - band->rows.begin) / whole->height *
                  (columns.end - columns.begin) / whole->width *
                  (band->channels.end - band->channels.begin) / whole->channels;
}

static void compute(const unit *u, int position, apn_span rows, const apn_span *needed)
{
    const apunn_runner *runner = u->runner;
    const apn_link *link = &runner->plan.links[position];
    const apn_node *node = link->node;
    double start_us = runner->timed ? apn_now_us() : 0;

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
    float **table = (float **)(u->workspace + u->step->table_offset);

    const apn_feeding *frames = NULL;
    if (link->layer->kind == APN_LAYER_FROM_PLAIN) {
        band.plain = runner->plan.tensors[node->inputs[0]].data;
        frames = apn_inputs_frames(runner, link);
    } else {
        for (int input = 0; input < link->layer->input_count; input++) {
            int column = narrowed
                             ? apn_layer_columns(link->layer, &link->geometry, input, columns).begin
                             : 0;
            band.input[input] = window_on(u, link->source[input], needed[input], column, &table);
        }
    }
    if (link->layer->kind == APN_LAYER_TO_PLAIN) {
        band.plain = runner->plan.tensors[node->outputs[0]].data;
    } else {
        band.output = window_on(u, position, rows, columns.begin, &table);
    }

    if (frames) {
        sample_frames(u, frames, &band, columns);
    } else {
        apn_cpu_run(runner->weights->cpu[position], narrowed ? &strip : &link->geometry, &link->cpu,
                    &band);
    }
    if (runner->timed) {
        tally(u, position, &band, start_us);
    }
}

/* Has a layer compute its rows at least up to `end`, a call at a time. */
static void pull(unit *u, int position, int end)
{
    const apn_link *link = &u->runner->plan.links[position];
    apn_span *pending = &u->pending[position - u->step->first];

    while (pending->begin < APN_MIN(end, pending->end)) {
        apn_span rows = {pending->begin,
                         pending->begin + APN_MIN(link->call_rows, pending->end - pending->begin)};
        apn_span needed[APN_LAYER_INPUTS] = {{0}};
        for (int input = 0; input < link->layer->input_count; input++) {
            needed[input] = apn_layer_rows(link->layer, &link->geometry, input, rows);
            if (link->source[input] >= u->step->first && needed[input].begin < needed[input].end) {
                pull(u, link->source[input], needed[input].end);
            }
        }
        if (atomic_load_explicit(&u->runner->cancelled, memory_order_relaxed)) {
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
    const job *j = argument;
    apunn_runner *runner = j->runner;
    const apn_step *step = j->step;
    const apn_link *exit = &runner->plan.links[step->last];
    int slices = step->division.slices;
    double start_us = runner->profiled ? apn_now_us() : 0;

    unit u;
    u.runner = runner;
    u.step = step;
    u.thread = thread;
    u.workspace = (char *)runner->arena.data + step->arena_offset + thread * step->workspace_bytes;
    u.images = piece_of(j->part.images, 1, index / slices / j->bands, j->groups);
    u.channels = piece_of((apn_span){0, exit->layer->channels},
                          slices > 1 ? exit->cpu.channel_step : 1, index % slices, slices);
    apn_span rows = piece_of(j->part.rows, exit->cpu.row_step, index / slices % j->bands, j->bands);

    for (int strip = 0; strip < step->division.strips; strip++) {
        apn_strip_columns(&runner->plan, step, strip, u.columns);
        apn_chain_spans(&runner->plan, step, apn_layer_rows, rows, u.pending);
        pull(&u, step->last, rows.end);
    }
    if (runner->profiled) {
        apn_report_span(runner, step->last, thread, start_us, apn_now_us());
    }
}

int apn_stream_groups(const apn_step *step, int images)
{
    int groups = APN_DIVIDE_UP(images, step->division.group);
    if (step->division.bands * step->division.slices > 1) {
        return groups;
    }

    /* The same number of groups for each thread. */
    int64_t even = APN_ROUND_UP((int64_t)groups, step->division.threads);
    return (int)APN_MIN(even, images);
}

void apn_stream_chain(apunn_runner *runner, const apn_step *step, apn_part part)
{
    job j = {runner, step, part, apn_stream_groups(step, part.images.end - part.images.begin),
             step->division.bands};
    apn_pool *pool = step->division.threads > 1 ? runner->context->pool : NULL;
    apn_pool_run(pool, j.groups * j.bands * step->division.slices, run_unit, &j);
}
