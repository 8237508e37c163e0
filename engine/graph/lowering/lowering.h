/* Lowering: replaces the graph's operators by layers in the image layout wherever that is exact.
 *
 * One sweep offers each node to the rule for its operator. A rule that applies appends layers and
 * gives the node's output a view. Every other node stays, and its inputs are converted back to the
 * plain layout. Whichever form of a value nobody reads is dead, and goes when the pass ends. */
#ifndef APN_LOWERING_H
#define APN_LOWERING_H

#include "graph/lowering/view.h"
#include "graph/passes/passes.h"

/* Beyond this, only weights make a layer: what has an entry per channel would be large. */
enum { APN_MAX_CHANNELS = 1 << 16 };

/* Where the convolutions and pools that follow a value expect its channels. */
typedef struct apn_hint {
    int axis;        /* counted from the end, so negative; 0: unknown */
    int channels;    /* 0: unknown */
    bool may_differ; /* an operator on the way to those layers may change their number */
} apn_hint;

typedef struct apn_facts {
    apn_image_view view;
    apn_hint hint;
    int source;         /* the model's own node that writes the value, or APN_ABSENT */
    bool needs_convert; /* it exists only as its view so far */
    const apn_tensor *fixed_dimensions;       /* of a shape, with 0 for those that vary; or NULL */
    const struct apn_byte_function *function; /* of other bytes, that gives it; or NULL */
    int steps;            /* of dynamically quantised bytes: the image of their STEPS layer, or 0 */
    uint64_t open_inputs; /* the model's inputs of open size that it comes from, as bits */
    bool open_rank;       /* it comes from an If, whose other branch may give it other axes */
} apn_facts;

/* The arrays cover the model's own values, not those that lowering adds. */
typedef struct apn_lowering {
    apn_edit *edit;
    apn_facts *facts;
    apn_number_format *exact_formats; /* see apn_note_exact_formats */

    /* Each value at one size: the declared one, or else one that is made up. So it may choose a
     * rule whose choice binding checks, but no number may be taken from it for good. The rank is
     * -1 where that is unknown. Only shapes and constants have data. */
    apn_tensor *rehearsal;
    bool made_up_channels; /* an input leaves its channels open, and only such a hint gave them */
} apn_lowering;

void apn_spread_hints(apn_lowering *lowering);
void apn_rehearse(apn_lowering *lowering);

/* ---- Borders between the layouts (borders.c) ------------------------------------------------- */

/* Gives a value's view, or the one that converting it would give if its channels are certain. */
bool apn_find_view(const apn_lowering *lowering, int value, apn_image_view *view);

/* The same, with a form that fits it. */
bool apn_find_form(const apn_lowering *lowering, int value, apn_image_view *view,
                   apn_axis_form *form);

/* The value's view if it has this form and so many channels, or else the one that converting it
 * would give. False if that would be needed and the form is not a standard one. */
bool apn_demand_view(const apn_lowering *lowering, int value, const apn_axis_form *form,
                     int channels, apn_image_view *view);

/* The channels that the value had in the rehearsal, if read in this form. 0 if that is not known,
 * or if they are known to depend on the size. */
int apn_rehearsal_channels(const apn_lowering *lowering, int value, const apn_axis_form *form);

/* Converts the value if the view has no image yet. */
void apn_make_image(apn_lowering *lowering, int value, apn_image_view *view);

/* The same for a layer to read, which also makes binding check what the view assumes. */
int apn_read_image(apn_lowering *lowering, int value, apn_image_view *view);

/* Makes sure that a value, or each input of a node, exists in the plain layout. */
void apn_read_plain(apn_lowering *lowering, int value);
void apn_keep_plain(apn_lowering *lowering, const apn_node *node);

/* Gives a node's first output a view of a layer's result. Returns true, for a rule to return. */
bool apn_write_image(apn_lowering *lowering, const apn_node *node, int image, int channels,
                     unsigned roles, const apn_axis_form *form);

/* Gives an output any view. The node stays as its plain form unless a conversion can give that. */
bool apn_write_view(apn_lowering *lowering, const apn_node *node, int output,
                    const apn_image_view *view);

/* Appends a layer that reads the value `input` and does the work of a node. Fills in what follows
 * from those: the operator's name, the input's channels and, if 0, the output's. */
int apn_add_unary_layer(apn_lowering *lowering, const apn_node *node, apn_layer *layer, int input,
                        apn_image_view *view);

/* The same for a layer whose result has the form and the roles of its input. Returns true. */
bool apn_lower_pointwise(apn_lowering *lowering, const apn_node *node, apn_layer *layer, int input,
                         apn_image_view *view, const apn_axis_form *form);

/* A constant's floats for a layer to own: themselves, if nothing else reads them. */
float *apn_take_floats(apn_lowering *lowering, int value);

/* ---- Shapes at bind (shapes.c) --------------------------------------------------------------- */

/* Records that a Reshape turns one view into the other, as it did in the rehearsal. */
void apn_assume_reshape(apn_lowering *lowering, const apn_node *node, const apn_image_view *before,
                        apn_image_view *after);

/* Appends the nodes that refuse any size at which the view's assumptions are false. */
void apn_check_assumptions(apn_lowering *lowering, const apn_image_view *view);

/* Lets a Shape read the image behind a view, or makes a constant of it. */
bool apn_lower_shape(apn_lowering *lowering, const apn_node *node);

/* Makes a constant of a Gather or Slice that takes only fixed elements of a shape. */
bool apn_fold_fixed_elements(apn_lowering *lowering, const apn_node *node);

/* ---- Bytes (tables.c) ------------------------------------------------------------------------ */

/* Notes whether a node's output is a function of bytes. */
void apn_trace_function(apn_lowering *lowering, const apn_node *node);

/* Appends the conversions of an image to bytes and back. */
int apn_add_bytes(apn_edit *edit, const char *name, apn_number_format format, int channels,
                  int image);

/* ---- Helpers of the rules -------------------------------------------------------------------- */

/* The model's own node, even where a conversion has come to write the value too; or NULL. */
const apn_node *apn_source_of(const apn_lowering *lowering, int value);

/* One float for each channel, from a constant that broadcasts along all other axes. Its first axis
 * lies on `first_axis`, or for APN_ABSENT its last on the last. NULL if it is no such constant. */
float *apn_per_channel(apn_lowering *lowering, int value, const apn_axis_form *form, int channels,
                       int first_axis);
float *apn_fill_channels(apn_lowering *lowering, int channels, float value);

/* Appends a CHANNELS layer that reads the image of a view, and leaves its assumptions unchecked. */
int apn_add_selection(apn_lowering *lowering, const apn_node *node, const apn_image_view *view,
                      int channels, const apn_channel_source *sources);

/* The bounds of a Relu, or of a Clip that has constant ones. False for any other node. */
bool apn_clamp_of(const apn_edit *edit, const apn_node *node, apn_activation *clamp);

/* The axes, as bits, that a constant lists. False if it is none, or they are out of range. */
bool apn_constant_axes(const apn_lowering *lowering, int value, int rank, unsigned *axes);

/* ---- Rules: false leaves the node in the plain layout ---------------------------------------- */

typedef bool apn_rule(apn_lowering *lowering, const apn_node *node, int variant);

/* convolutions.c */
apn_rule apn_lower_conv, apn_lower_gemm, apn_lower_matmul;

/* spatial.c */
apn_rule apn_lower_pool, apn_lower_global_pool, apn_lower_reduce, apn_lower_resize,
    apn_lower_expand, apn_lower_pad, apn_lower_computed_pad, apn_lower_crop;

/* activations.c, gates.c and tables.c */
apn_rule apn_lower_activation, apn_lower_prelu, apn_lower_clip, apn_lower_fake_quantize,
    apn_lower_softmax, apn_lower_lrn, apn_lower_gate;

/* normalizations.c */
apn_rule apn_lower_layer_norm, apn_lower_spelled_norm, apn_lower_instance_norm;

/* dynamic.c */
apn_rule apn_lower_dynamic_steps, apn_lower_dynamic_rescale;

/* arithmetic.c */
apn_rule apn_lower_binary, apn_lower_batch_norm, apn_lower_negate, apn_lower_power;

/* movement.c, selection.c and shapes.c */
apn_rule apn_lower_identity, apn_lower_transpose, apn_lower_reshape, apn_lower_flatten,
    apn_lower_squeeze, apn_lower_unsqueeze, apn_lower_concat, apn_lower_split, apn_lower_slice,
    apn_lower_gather;

enum { APN_REDUCE_MAX = APN_POOL_MAX, APN_REDUCE_MEAN = APN_POOL_AVERAGE, APN_REDUCE_SUM };

#endif
