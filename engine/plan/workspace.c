/* How deep and how wide each ring is, and which rings share their place. */
#include "plan/workspace.h"

#include "base/numbers.h"
#include "plan/reach.h"
#include "plan/strip.h"

/* Rows this far apart compete for the same few sets of the level-1 cache. */
enum { ALIASING_PITCH = 1024, ANTI_ALIASING_BYTES = 5 * APN_ALIGNMENT };

/* A layer through which every path from link `position` to the chain's exit passes. */
static int find_join(const apn_link *links, int position)
{
    int join = links[position].last_read;
    bool forks = false;
    for (int between = position + 1; between < join; between++) {
        for (int input = 0; input < links[between].layer->input_count; input++) {
            forks |= links[between].source[input] == position;
        }
    }
    for (int between = position + 1; forks && between < join; between++) {
        join = APN_MAX(join, links[between].last_read);
    }
    return join;
}

/* The rows that can be in use while the join computes one call's worth. Every layer on the way
 * may have run ahead by all but one row of a call of its own. */
static int ring_depth(const apn_link *links, int position)
{
    int join = find_join(links, position);
    apn_reach reach[APN_LONGEST_CHAIN];
    apn_reach_clear(reach);
    for (int later = join; later > position; later--) {
        if (reach[join - later].known) {
            reach[join - later].high += links[later].call_rows - 1;
            apn_reach_spread(links, later, join, reach);
        }
    }

    const apn_reach *own = &reach[join - position];
    int height = links[position].geometry.output.height;
    return own->stride ? (int)APN_MIN(own->high - own->low + links[position].call_rows, height)
                       : height;
}

static uint64_t ring_bytes(const apn_link *link, const apn_step *step)
{
    uint64_t bytes = (uint64_t)link->ring_pitch * (uint64_t)link->ring_rows;
    return APN_ROUND_UP(bytes * (uint64_t)step->division.group, APN_ALIGNMENT);
}

/* Whether each call's rows are used up by the very next call, which is the next layer's. */
static bool is_fleeting(const apn_link *links, int position)
{
    const apn_link *link = &links[position];
    const apn_link *reader = link + 1;
    if (link->last_read != position + 1 || reader->layer->input_count > 1) {
        return false;
    }

    apn_reach reach = apn_reach_through(reader, 0, APN_SAME_ROW);
    bool row_for_row = reach.stride == 1 && reach.low == 0 && reach.high == 0;
    bool at_once = link->call_rows == link->geometry.output.height &&
                   reader->call_rows == reader->geometry.output.height;
    return at_once || (row_for_row && link->call_rows == reader->call_rows);
}

/* Sets each ring's pitch to its longest row, in any strip. */
static void measure_ring_rows(apn_plan *plan, const apn_step *step)
{
    for (int position = step->first; position < step->last; position++) {
        plan->links[position].ring_pitch = 0;
    }

    for (int strip = 0; strip < step->division.strips; strip++) {
        apn_span columns[APN_LONGEST_CHAIN];
        apn_strip_columns(plan, step, strip, columns);
        for (int n = 0; n < step->last - step->first; n++) {
            apn_link *link = &plan->links[step->first + n];
            size_t bytes = (size_t)(columns[n].end - columns[n].begin) * apn_link_pixel_bytes(link);
            link->ring_pitch = APN_MAX(link->ring_pitch, bytes);
        }
    }
}

/* Fleeting rings take turns in two places, which therefore stay in the nearest cache. */
static uint64_t lay_out_rings(apn_link *links, const apn_step *step, uint64_t start)
{
    uint64_t places[2] = {0, 0};
    int place_of[APN_LONGEST_CHAIN];
    for (int position = step->first, place = APN_ABSENT; position < step->last; position++) {
        apn_link *link = &links[position];
        link->ring_rows = ring_depth(links, position);
        if (link->ring_pitch % ALIASING_PITCH == 0) {
            link->ring_pitch += ANTI_ALIASING_BYTES;
        }

        if (is_fleeting(links, position)) {
            place = place == 0 ? 1 : 0;
            link->ring_rows = link->call_rows;
            places[place] = APN_MAX(places[place], ring_bytes(link, step));
        } else {
            place = APN_ABSENT;
        }
        place_of[position - step->first] = place;
    }

    uint64_t end = start + places[0] + places[1];
    for (int position = step->first; position < step->last; position++) {
        int place = place_of[position - step->first];
        if (place == APN_ABSENT) {
            links[position].ring_offset = (size_t)end;
            end += ring_bytes(&links[position], step);
        } else {
            links[position].ring_offset = (size_t)(start + (place ? places[0] : 0));
        }
    }
    return end;
}

void apn_workspace_lay_out(apn_plan *plan, apn_step *step)
{
    apn_link *links = plan->links;
    measure_ring_rows(plan, step);

    size_t group = (size_t)step->division.group;
    size_t scratch_bytes = 0;
    size_t table_rows = 0;
    for (const apn_link *link = &links[step->first]; link <= &links[step->last]; link++) {
        size_t rows = (size_t)link->geometry.output.height;
        for (int input = 0; input < link->layer->input_count; input++) {
            rows += (size_t)link->geometry.input[input].height;
        }
        table_rows = APN_MAX(table_rows, rows * group);
        scratch_bytes = APN_MAX(scratch_bytes, link->cpu.scratch_bytes);
    }

    step->table_offset = APN_ROUND_UP(scratch_bytes, APN_ALIGNMENT);
    uint64_t tables_end = step->table_offset + (uint64_t)table_rows * sizeof(void *);
    uint64_t rings_end = lay_out_rings(links, step, APN_ROUND_UP(tables_end, APN_ALIGNMENT));
    step->workspace_bytes = APN_ROUND_UP(rings_end + APN_SLACK, APN_ALIGNMENT);
}
