/* A plan: a graph at one set of input shapes, cut into steps, placed, and laid out in memory.
 * Planning is a pure function of the graph, the shapes and a machine's figures. */
#ifndef APN_PLAN_H
#define APN_PLAN_H

#include "plan/figures.h"

enum { APN_LONGEST_CHAIN = 24 };

/* A node that is executed in each run. Links are numbered by their position in that order. */
typedef struct apn_link {
    const apn_node *node;
    int source[APN_LAYER_INPUTS]; /* the link that writes each input of a layer, or APN_ABSENT */
    int last_read;                /* the last link that reads a layer's output */
    int longest_sequence;         /* of those that start here; 0 for a plain operator */
    int carried;                  /* its input from the link before, in a sequence with that */
    const apn_layer *sampling;    /* what this layer is when its input is given as frames */
    apunn_backend pin;

    /* Set by binding. */
    const apn_layer *layer; /* the node's, or `sampling`; NULL for a plain operator */
    apn_geometry geometry;
    const void *prepared; /* for the CPU */
    apn_choice cpu;
    bool has_gpu;
    size_t row_bytes; /* of the output, in the layer's own format */

    /* Set by placement. */
    double cpu_us, gpu_us; /* the whole layer alone, on one thread and on the device */
    int step;
    int launch_first, launch_last; /* the links that the GPU computes in one launch with it */
    int call_rows;                 /* that the CPU computes at a time */
    int most_strips;               /* into which its calls can be divided and stay efficient */
    double column_halo; /* the share of its input's width that neighbouring strips both read */
    int ring_rows;      /* that are held of each image, if the output stays inside its chain */
    size_t ring_pitch, ring_offset;
} apn_link;

/* What the GPU offers for a sequence of links. */
typedef struct apn_launch {
    bool offered;
    apn_choice choice;
    double bytes; /* that it loads and stores, each counted once */
    double us;    /* predicted for all of it; set by placement, if it is taken */
} apn_launch;

/* How the CPU's part of a step is shared out: a unit is one group, one band and one slice. */
typedef struct apn_division {
    int group;         /* the most images in a unit */
    int bands, slices; /* of rows, and of channels */
    int strips;        /* of columns, which each unit takes in turn */
    int threads;       /* that get work */
    double us;         /* predicted time, had the CPU the whole step */
    double recomputed_us, busiest_us;
} apn_division;

/* The groups in which a division takes so many images. */
int apn_division_groups(const apn_division *division, int images);

/* The same rows of some images. */
typedef struct apn_part {
    apn_span images, rows;
} apn_part;

/* One plain operator, or a chain: neighbouring layers of which only the last is read from outside.
 * The CPU streams a chain, the GPU makes launches of it, or it is split between them. A split
 * chain may start with a link that feeds it, which the CPU computes for both. */
typedef struct apn_step {
    int first, last;
    apunn_backend backend;
    double gpu_share; /* the GPU takes the first images, or else the first rows */
    apn_division division;

    /* Each thread's workspace: the kernels' scratch, the row tables, then the rings. */
    size_t table_offset;
    uint64_t workspace_bytes, arena_offset;
} apn_step;

enum apn_home_use { APN_CPU_READS = 1, APN_CPU_WRITES = 2, APN_GPU_READS = 4, APN_GPU_WRITES = 8 };

/* Where a value is kept. Where the processors may not write one buffer at once, a tensor that both
 * write has two segments: the GPU's rows in a shared buffer and the CPU's in the arena. */
typedef struct apn_home {
    int root;      /* the value whose memory this one is: itself, unless it is an alias */
    int writer;    /* a link, or APN_ABSENT */
    int last_read; /* of a root or its aliases: a link, or link_count if it outlives the run */

    const struct apn_frames *frames; /* that stand in for a graph input; set before binding */

    /* Set by placement. */
    unsigned uses;
    size_t bytes;
    bool in_arena, in_results, in_device;
    uint64_t offset, device_offset;
    int shared; /* a shared buffer's number, or APN_ABSENT */
} apn_home;

/* How far a plan has got. Each state from BOUND on holds all that the one before it does. */
typedef enum apn_plan_state {
    APN_PLAN_SIMULATED, /* placed for another machine: it can be shown, but not run */
    APN_PLAN_UNBOUND,
    APN_PLAN_BOUND,  /* to the inputs' shapes */
    APN_PLAN_PLACED, /* and laid out */
    APN_PLAN_READY   /* its tensors have their memory */
} apn_plan_state;

typedef struct apn_plan {
    apn_plan_state state;
    const apn_graph *graph;
    apn_region memory; /* of the arrays here */
    apn_region values; /* computed at bind */
    apn_region temporary;
    apn_tensor *tensors; /* by value */
    apn_home *homes;     /* by value */
    apn_link *links;
    apn_launch *launches; /* by apn_sequence_number */
    apn_step *steps;
    int link_count, step_count;
    const atomic_bool *cancelled; /* may be NULL */
    bool reads_values;            /* an input's values decide a shape, so each run binds anew */

    struct apn_cut *cuts;       /* room for placement's search */
    struct apn_tenant *tenants; /* and for laying out the arenas */

    apn_element gpu_floats; /* of the float tensors that only the GPU touches */
    bool uses_gpu;
    int threads, shared_count;
    uint64_t arena_bytes, result_bytes, device_bytes, shared_bytes;
    double predicted_us;
} apn_plan;

/* Sets up a zeroed plan, which is to be closed even after a failure. */
apunn_status apn_plan_open(apn_plan *plan, const apn_graph *graph);
void apn_plan_close(apn_plan *plan);

/* Says that whatever was done to the plan beyond `state` no longer holds. */
static inline void apn_plan_revert(apn_plan *plan, apn_plan_state state)
{
    plan->state = plan->state < state ? plan->state : state;
}

/* Every sequence that a plan could have has a number, below link_count times the longest. */
static inline int apn_sequence_number(int first, int last)
{
    return first * APN_LONGEST_SEQUENCE + last - first;
}

apn_sequence apn_plan_sequence(const apn_plan *plan, int first, int last);

/* Lists the links that write a sequence's own inputs, and returns how many there are. */
int apn_sequence_sources(const apn_plan *plan, int first, int last, int *sources);

/* The home of a layer's output. */
static inline apn_home *apn_link_home(const apn_plan *plan, const apn_link *link)
{
    return &plan->homes[link->node->outputs[0]];
}

/* How many of a node's first inputs are read during a run. */
static inline int apn_link_inputs(const apn_link *link)
{
    return link->layer ? link->layer->input_count : link->node->input_count;
}

static inline size_t apn_link_pixel_bytes(const apn_link *link)
{
    return apn_pixel_bytes(link->layer->format.element, link->geometry.output.channels);
}

static inline bool apn_link_is(const apn_link *link, apn_layer_kind kind)
{
    return link->layer && link->layer->kind == kind;
}

/* Whether the link makes an image of a frame or a plain tensor, which only the CPU can read. */
static inline bool apn_link_feeds(const apn_link *link)
{
    return link->layer && !apn_reads_images(link->layer);
}

/* The images, or else rows, that the two processors can share between them. */
static inline int apn_link_parts(const apn_link *link)
{
    const apn_extent *output = &link->geometry.output;
    return output->images > 1 ? output->images : output->height;
}

/* Whether the GPU's part of a placed plan has a launch that starts at this link. */
static inline bool apn_link_starts_launch(const apn_plan *plan, int position)
{
    const apn_link *link = &plan->links[position];
    return link->has_gpu && link->launch_first == position &&
           plan->steps[link->step].backend != APUNN_BACKEND_CPU;
}

/* The launch that computes a link, of those that the GPU has a part in. */
static inline apn_launch *apn_link_launch(const apn_plan *plan, const apn_link *link)
{
    return &plan->launches[apn_sequence_number(link->launch_first, link->launch_last)];
}

/* The two backends, and what each has prepared of the model. */
typedef struct apn_processors {
    const apn_backend *cpu;
    const void *const *cpu_layers; /* by link */
    const void *cpu_sampling;      /* for every SAMPLE layer */

    const apn_backend *gpu;           /* NULL: it takes no part */
    const void *const *gpu_sequences; /* by number; NULL to plan for a GPU that is not here */
    apunn_precision precision;
} apn_processors;

/* Infers every shape from those of the input tensors, and has the backends choose kernels. */
apunn_status apn_plan_bind(apn_plan *plan, const apn_processors *processors);

/* The cost model: a whole layer on one CPU thread, and links `first` to `last` as one launch on the
 * GPU, or -1 if they cannot be that. */
double apn_link_cpu_us(const apn_link *link, const apn_figures *figures);
double apn_launch_us(const apn_plan *plan, int first, int last, const apn_figures *figures);

/* Sets each link's time on either processor, and returns the sum for one CPU thread. */
double apn_plan_price(apn_plan *plan, const apn_figures *figures);

/* Cuts a bound plan into steps and gives each to a processor. `backend` holds for the layers that
 * are not pinned; AUTO takes the GPU only for a clear gain over the CPU alone. */
void apn_plan_place(apn_plan *plan, const apn_figures *figures, apunn_backend backend);

/* Gives each tensor and workspace of a placed plan its home, and each whole image its format. */
apunn_status apn_plan_lay_out(apn_plan *plan, const apn_figures *figures);

#endif
