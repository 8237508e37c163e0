/* The geometry and the cost of chains. */
#include "plan/chain.h"

#include "base/numbers.h"
#include "plan/workspace.h"

#include <math.h>

/* Recomputed work also costs power and memory traffic, so it counts for more than its time. */
#define RECOMPUTING_WEIGHT 1.5

/* Data that fits a thread's cache moves about this much faster than the figures' bandwidth says.
 * Data many times that size has left any last-level cache too, and moves more slowly. */
#define CACHE_SPEED_UP 4.0
#define LAST_LEVEL_CACHES 16.0
#define MEMORY_SLOW_DOWN 3.0

/* Rings and weights leave the rest of the cache to the tensors that stream in and out. */
#define USABLE_CACHE_SHARE 0.6

/* Up to this size, filling the cache was measured to cost less than cutting the chain. */
#define SMALL_CACHE_BYTES (512.0 * 1024)

enum { MOST_STRIPS = 1024 };

/* Finer bands let a thread that is delayed hand work to the others. They are worth this share of
 * extra work, as long as each still takes so long. */
#define BALANCING_ALLOWANCE 0.01
#define SHORTEST_UNIT_US 30.0
enum { MOST_UNITS_PER_THREAD = 8 };

int apn_chain_call_rows(const apn_link *link)
{
    const apn_extent *output = &link->geometry.output;
    int rows = APN_MAX(APN_DIVIDE_UP(link->cpu.call_pixels, output->width), 1);
    return APN_MIN(APN_ROUND_UP(rows, link->cpu.row_step), output->height);
}

static void add_first_layer(apn_chain *chain)
{
    const apn_link *link = &chain->links[chain->first];
    const apn_extent *output = &link->geometry.output;
    const apn_reach *reach = &chain->reach[chain->last - chain->first];
    double height = output->height;
    double rows = link->call_rows;

    chain->sum.cpu_us += link->cpu_us;
    chain->sum.weight_bytes += (double)link->cpu.weight_bytes;
    chain->sum.weight_traffic += (double)link->cpu.weight_bytes * height / rows;
    chain->sum.strip_overlap_us += link->cpu_us * chain->sum.column_halo;
    chain->sum.column_halo += link->column_halo;
    chain->sum.most_strips = APN_MIN(chain->sum.most_strips, link->most_strips);
    if (link->call_rows == output->height) {
        int64_t pixels = (int64_t)output->height * output->width;
        int group = (int)APN_DIVIDE_UP(link->cpu.call_pixels, pixels);
        chain->sum.wanted_group = APN_MAX(chain->sum.wanted_group, group);
    }

    if (chain->first < chain->last) {
        double halo =
            reach->stride ? (double)(reach->high - reach->low + 1 - reach->stride) : height;
        double overlap = APN_MIN(halo + (link->cpu.row_step - 1) / 2.0, height) / height;
        chain->sum.cpu_overlap_us += link->cpu_us * overlap;
        chain->sum.gpu_overlap_us += APN_MAX(link->gpu_us, 0) * overlap;

        /* An estimate: the depth of a ring inside a fork is settled later. */
        const apn_link *reader = &chain->links[link->last_read];
        apn_reach read =
            apn_reach_through(reader, 0, (apn_reach){true, 1, 0, reader->call_rows - 1});
        double held = read.stride ? (double)(read.high - read.low) + rows : height;
        chain->sum.ring_bytes += (double)link->row_bytes * APN_MIN(held, height);
        chain->sum.inner_bytes += (double)link->row_bytes * height;
    }

    apn_reach_spread(chain->links, chain->first, chain->last, chain->reach);
}

void apn_chain_start(apn_chain *chain, const apn_plan *plan, int last)
{
    chain->links = plan->links;
    chain->first = last;
    chain->last = last;
    chain->sum = (apn_chain_sums){.wanted_group = 1, .most_strips = MOST_STRIPS};
    apn_reach_clear(chain->reach);
    add_first_layer(chain);
}

bool apn_chain_extend(apn_chain *chain)
{
    int position = chain->first - 1;
    if (position < 0 || chain->last - position >= APN_LONGEST_CHAIN) {
        return false;
    }

    const apn_link *link = &chain->links[position];
    if (!link->layer || link->layer->kind == APN_LAYER_TO_PLAIN || link->last_read > chain->last ||
        !chain->reach[chain->last - position].known ||
        link->geometry.output.images != chain->links[chain->last].geometry.output.images) {
        return false;
    }

    chain->first = position;
    add_first_layer(chain);
    return true;
}

static int greatest_common_divisor(int a, int b)
{
    return b ? greatest_common_divisor(b, a % b) : a;
}

/* The relative cost of moving a byte that is one of so many. */
static double distance(double footprint, double cache)
{
    if (footprint <= cache) {
        return 1 / CACHE_SPEED_UP;
    }
    return footprint <= LAST_LEVEL_CACHES * cache ? 1 : MEMORY_SLOW_DOWN;
}

/* The time that one thread spends moving tensors and weights to and from beyond its cache. */
static double traffic_us(const apn_chain *chain, const apn_figures *figures, int group, int strips,
                         double share)
{
    const apn_link *exit = &chain->links[chain->last];
    const apn_extent *output = &exit->geometry.output;
    double whole = figures->cpu.cache_kb * 1024;
    double cache = APN_CLAMP(SMALL_CACHE_BYTES, USABLE_CACHE_SHARE * whole, whole);
    double images = output->images * share;

    double stored = (double)exit->row_bytes * output->height * images;
    double bytes = 2 * stored * distance(2 * stored, cache);

    double held = chain->sum.weight_bytes +
                  (group > 1 ? group * chain->sum.inner_bytes : chain->sum.ring_bytes / strips);
    if (chain->first < chain->last && held > cache) {
        double weights =
            group > 1 ? chain->sum.weight_bytes / group : chain->sum.weight_traffic * strips;
        bytes += (2 * chain->sum.inner_bytes + weights) * images * (1 - cache / held) *
                 distance(held, cache);
    }
    return bytes / (1e3 * figures->cpu.bandwidth_gbs);
}

/* The strips that bring the rings back into the cache, if that repays what they recompute. */
static int count_strips(const apn_chain *chain, const apn_figures *figures)
{
    const apn_chain_sums *sum = &chain->sum;
    double cache = figures->cpu.cache_kb * 1024;
    if (sum->weight_bytes + sum->ring_bytes <= cache || sum->weight_bytes >= cache ||
        sum->most_strips == 1) {
        return 1;
    }

    double wanted = ceil(sum->ring_bytes / (USABLE_CACHE_SHARE * (cache - sum->weight_bytes)));
    int strips = (int)APN_MIN(wanted, sum->most_strips);
    double saved_us =
        traffic_us(chain, figures, 1, 1, 1) - traffic_us(chain, figures, 1, strips, 1);
    return saved_us > RECOMPUTING_WEIGHT * (strips - 1) * sum->strip_overlap_us ? strips : 1;
}

static double recomputed_us(const apn_chain *chain, const apn_division *division)
{
    return (division->bands - 1) * chain->sum.cpu_overlap_us +
           (division->strips - 1) * chain->sum.strip_overlap_us;
}

static apn_division divide_by_rows(const apn_chain *chain, const apn_figures *figures, int threads)
{
    const apn_link *exit = &chain->links[chain->last];
    int images = exit->geometry.output.images;
    int pieces = APN_DIVIDE_UP(exit->geometry.output.height, exit->cpu.row_step);

    apn_division division = {.group = 1, .bands = 1, .slices = 1};
    if (threads > 1 && images / 4 < threads) {
        division.bands = APN_MIN(threads / greatest_common_divisor(threads, images), pieces);
    }
    if (division.bands == 1) {
        division.group = APN_MIN(chain->sum.wanted_group, APN_DIVIDE_UP(images, threads));
    }
    division.strips = division.group == 1 ? count_strips(chain, figures) : 1;

    double units = (double)images * division.bands;
    double share = ceil(units / threads) * ceil((double)pieces / division.bands) / pieces / images;
    division.threads = (int)APN_MIN(units, threads);
    division.recomputed_us = recomputed_us(chain, &division);
    division.busiest_us = (chain->sum.cpu_us + division.recomputed_us) * share;
    division.us = (chain->sum.cpu_us + RECOMPUTING_WEIGHT * division.recomputed_us) * share +
                  chain->sum.weight_bytes / (1e3 * figures->cpu.bandwidth_gbs) +
                  traffic_us(chain, figures, division.group, division.strips, share) +
                  (threads > 1 ? figures->cpu.sync_us : 0);
    return division;
}

/* Each thread then reads all of the input, but only its own part of the weights. */
static apn_division divide_by_channels(const apn_chain *chain, const apn_figures *figures)
{
    const apn_link *link = &chain->links[chain->last];
    const apn_extent *input = &link->geometry.input[0];
    int pieces = APN_DIVIDE_UP(link->layer->channels, link->cpu.channel_step);
    int slices = APN_MIN((int)figures->cpu.threads, pieces);
    double share = ceil((double)pieces / slices) / pieces;
    double read = (double)input->images * input->height * input->width *
                  (double)apn_pixel_bytes(link->layer->input_formats[0].element, input->channels);

    return (apn_division){
        .group = link->geometry.output.images,
        .bands = 1,
        .slices = slices,
        .strips = 1,
        .threads = slices,
        .busiest_us = chain->sum.cpu_us * share,
        .us = chain->sum.cpu_us * share +
              (chain->sum.weight_bytes * share + read) / (1e3 * figures->cpu.bandwidth_gbs) +
              traffic_us(chain, figures, 1, 1, share) + figures->cpu.sync_us,
    };
}

apn_division apn_chain_divide(const apn_chain *chain, const apn_figures *figures)
{
    int threads = (int)figures->cpu.threads;
    apn_division best = divide_by_rows(chain, figures, threads);
    if (threads == 1) {
        return best;
    }

    if (chain->sum.cpu_us < 2 * best.us) {
        apn_division alone = divide_by_rows(chain, figures, 1);
        best = alone.us < best.us ? alone : best;
    }
    if (chain->first == chain->last && chain->links[chain->last].cpu.channel_step > 0) {
        apn_division sliced = divide_by_channels(chain, figures);
        best = sliced.us < best.us ? sliced : best;
    }
    return best;
}

static void refine(const apn_chain *chain, const apn_figures *figures, apn_division *division)
{
    const apn_link *exit = &chain->links[chain->last];
    const apn_extent *output = &exit->geometry.output;
    double reload_us =
        chain->sum.weight_bytes / (1e3 * figures->cpu.bandwidth_gbs * CACHE_SPEED_UP);

    /* Images that are too small to be worth a claim each go in groups. */
    if (division->bands == 1) {
        double wanted = ceil(SHORTEST_UNIT_US * output->images / chain->sum.cpu_us);
        double fitting = figures->cpu.cache_kb * 1024 / 4 / (chain->sum.inner_bytes + 1);
        int most = APN_DIVIDE_UP(output->images, division->threads);
        int group = (int)APN_MIN(APN_MIN(wanted, fitting), most);
        division->group = division->strips > 1 ? 1 : APN_MAX(division->group, group);
        return;
    }

    for (int bands = 2 * division->bands;; bands *= 2) {
        double units = (double)bands * output->images;
        double extra_us = (bands - 1) * (chain->sum.cpu_overlap_us + reload_us * output->images);
        if (units > MOST_UNITS_PER_THREAD * division->threads ||
            extra_us > BALANCING_ALLOWANCE * chain->sum.cpu_us ||
            chain->sum.cpu_us / units < SHORTEST_UNIT_US ||
            output->height / bands < 2 * exit->call_rows) {
            return;
        }
        division->bands = bands;
        division->recomputed_us = recomputed_us(chain, division);
    }
}

int apn_division_groups(const apn_division *division, int images)
{
    int groups = APN_DIVIDE_UP(images, division->group);
    if (division->bands * division->slices > 1) {
        return groups;
    }

    /* The same number of groups for each thread. */
    int64_t even = APN_ROUND_UP((int64_t)groups, division->threads);
    return (int)APN_MIN(even, images);
}

void apn_chain_arrange(apn_plan *plan, const apn_chain *chain, const apn_figures *figures,
                       apn_step *step)
{
    step->division = apn_chain_divide(chain, figures);
    refine(chain, figures, &step->division);

    /* A lone layer and a group of small images are not streamed: the kernel blocks its own work. */
    if (step->first == step->last || step->division.group > 1) {
        for (int position = step->first; position <= step->last; position++) {
            plan->links[position].call_rows = plan->links[position].geometry.output.height;
        }
    }
    apn_workspace_lay_out(plan, step);
}

void apn_chain_spans(const apn_plan *plan, const apn_step *step, apn_needs *needs, apn_span wanted,
                     apn_span *spans)
{
    for (int position = step->first; position < step->last; position++) {
        spans[position - step->first] = (apn_span){0, 0};
    }
    spans[step->last - step->first] = wanted;

    for (int position = step->last; position > step->first; position--) {
        const apn_link *link = &plan->links[position];
        apn_span own = spans[position - step->first];
        for (int input = 0; own.begin < own.end && input < link->layer->input_count; input++) {
            if (link->source[input] < step->first) {
                continue;
            }

            apn_span *known = &spans[link->source[input] - step->first];
            apn_span needed = needs(link->layer, &link->geometry, input, own);
            if (known->begin >= known->end) {
                *known = needed;
            } else if (needed.begin < needed.end) {
                known->begin = APN_MIN(known->begin, needed.begin);
                known->end = APN_MAX(known->end, needed.end);
            }
        }
    }
}
