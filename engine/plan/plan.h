/* A plan: a graph at one set of input shapes, cut into steps, placed, and laid out in memory.
 * Planning is a pure function of the graph, the shapes and a machine's figures. */
#ifndef APN_PLAN_H
#define APN_PLAN_H

#include "plan/figures.h"

enum { APN_LONGEST_CHAIN = 24 };

/* A node that is executed in each run. Links are numbered by their position in that order. */
typedef struct apn_link {
    const apn_node *node;
    const apn_layer *layer;       /* NULL for a plain operator */
    int source[APN_LAYER_INPUTS]; /* the link that writes each input of a layer, or APN_ABSENT */
    int last_read;                /* the last link that reads a layer's output */
    apunn_backend pin;
    double feed_us; /* for a layer that samples a frame: the time for that */

    /* Set by binding. */
    apn_geometry geometry;
    apn_choice cpu, gpu;
    bool has_gpu;
    size_t row_bytes; /* of the output */

    /* Set by placement. */
    double cpu_us, gpu_us; /* the whole layer, on one thread and on the device */
    int step;
    int call_rows;      /* that the CPU computes at a time */
    int most_strips;    /* into which its calls can be cut and stay efficient */
    double column_halo; /* the share of its input's width that neighbouring strips both read */
    int ring_rows;      /* that are held of each image, if the output stays inside its chain */
    size_t ring_pitch, ring_offset;
} apn_link;

/* How the CPU's part of a step is shared out: a unit is one group, one band and one slice. */
typedef struct apn_division {
    int group;         /* the most images in a unit */
    int bands, slices; /* of rows, and of channels */
    int strips;        /* of columns, which each unit takes in turn */
    int threads;       /* that get work */
    double us;         /* predicted time, had the CPU the whole step */
    double recomputed_us, busiest_us;
} apn_division;

/* One plain operator, one layer on the GPU, or a chain: neighbouring layers of which only the last
 * is read from outside, streamed on the CPU or split between both processors. */
typedef struct apn_step {
    int first, last;
    apunn_backend backend;
    double gpu_share; /* the GPU takes the first images, or else the first rows */
    apn_division division;

    /* Each thread's workspace: the kernels' scratch, the row tables, then the rings. */
    size_t table_offset;
    uint64_t workspace_bytes, arena_offset;
} apn_step;

enum apn_use { APN_CPU_READS = 1, APN_CPU_WRITES = 2, APN_GPU_READS = 4, APN_GPU_WRITES = 8 };

/* Where a value is kept. Where the processors may not write one buffer at once, a tensor that both
 * write has two segments: the GPU's rows in a shared buffer and the CPU's in the arena. */
typedef struct apn_home {
    int root;      /* the value whose memory this one is: itself, unless it is an alias */
    int writer;    /* a link, or APN_ABSENT */
    int last_read; /* of a root or its aliases: a link, or link_count if it outlives the run */

    /* Set by placement. */
    unsigned uses;
    size_t bytes;
    bool in_arena, in_results, in_device;
    uint64_t offset, device_offset;
    int shared; /* a shared buffer's number, or APN_ABSENT */
} apn_home;

typedef struct apn_plan {
    const apn_graph *graph;
    apn_region memory; /* of the arrays here */
    apn_region values; /* computed at bind */
    apn_region temporary;
    apn_tensor *tensors; /* by value */
    apn_home *homes;     /* by value */
    apn_link *links;
    apn_step *steps;
    int link_count, step_count;
    bool reads_values; /* an input's values decide a shape, so each run binds anew */

    struct apn_cut *cuts;     /* room for placement's search */
    struct apn_block *blocks; /* and for laying out the arenas */

    bool uses_gpu;
    int threads, shared_count;
    uint64_t arena_bytes, result_bytes, device_bytes, shared_bytes;
    double predicted_us;
} apn_plan;

/* Sets up a zeroed plan, which is to be closed even after a failure. */
apunn_status apn_plan_open(apn_plan *plan, const apn_graph *graph);
void apn_plan_close(apn_plan *plan);

/* How many of a node's first inputs are read during a run. */
static inline int apn_link_inputs(const apn_link *link)
{
    return link->layer ? link->layer->input_count : link->node->input_count;
}

static inline size_t apn_link_pixel_bytes(const apn_link *link)
{
    return (size_t)APN_PIXEL_STRIDE(link->geometry.output.channels) * sizeof(float);
}

static inline bool apn_link_is(const apn_link *link, apn_layer_kind kind)
{
    return link->layer && link->layer->kind == kind;
}

typedef struct apn_processor {
    const apn_backend *backend;  /* NULL: the processor takes no part */
    const void *const *prepared; /* by link; NULL to plan for a GPU that is not here */
} apn_processor;

/* Infers every shape from those of the input tensors, and has the backends choose kernels. */
apunn_status apn_plan_bind(apn_plan *plan, apn_processor cpu, apn_processor gpu);

/* The cost model: a whole layer on one CPU thread, and on the GPU, or -1 if it cannot run there. */
double apn_link_cpu_us(const apn_link *link, const apn_figures *figures);
double apn_link_gpu_us(const apn_link *link, const apn_figures *figures);

/* Sets each link's time on either processor, and returns the sum for one CPU thread. */
double apn_plan_price(apn_plan *plan, const apn_figures *figures);

/* Cuts a bound plan into steps and gives each to a processor. `backend` holds for the layers that
 * are not pinned; AUTO takes the GPU only for a clear gain over the CPU alone. */
void apn_plan_place(apn_plan *plan, const apn_figures *figures, apunn_backend backend);

/* Gives each tensor and workspace of a placed plan its home. */
apunn_status apn_plan_lay_out(apn_plan *plan, const apn_figures *figures);

#endif
