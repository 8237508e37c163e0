/* The order of the passes that turn an imported graph into one to bind. */
#include "base/numbers.h"
#include "graph/passes/passes.h"

/* What folding may add to a model, beyond constants that grow no more than dequantizing does. */
enum { FOLD_BUDGET = 64 << 20 };

static void (*const passes[])(apn_edit *) = {
    /* Simplify the model's own operators. */
    apn_simplify,
    apn_bypass_expands,
    apn_dequantize_early,
    apn_drop_requantization,
    apn_fold_focus,
    apn_distribute_heads,
    apn_hoist_elementwise,

    /* Turn them into layers. Where a shape is known too late, that takes a sequel. */
    apn_assign_phases,
    apn_make_sequel,
    apn_lower,
    apn_lower_bodies,

    /* Move as few channels as possible. Sorting leaves some layers with nothing to do. */
    apn_compose_channels,
    apn_redirect_shape_readers,
    apn_sort_channels,
    apn_compose_channels,

    /* Fuse. */
    apn_fuse,
    apn_order_pools,
    apn_cascade_pools,

    /* From here on layers may read and write bytes. Fewer conversions part the channels' moves. */
    apn_write_bytes,
    apn_read_bytes,
    apn_redirect_shape_readers,
    apn_compose_channels,
    apn_sort_channels,
    apn_compose_channels,
    apn_fuse_bytes,

    /* Heads merge only once their activations have left them, and then leave slices. */
    apn_fuse_outputs,
    apn_merge_siblings,
    apn_fuse_outputs,

    /* Settle what runs when. */
    apn_redirect_shape_readers,
    apn_assign_phases,
    apn_schedule,
};

void apn_run_passes(apn_edit *edit)
{
    for (size_t index = 0; index < APN_COUNT(passes) && edit->status == APUNN_OK; index++) {
        passes[index](edit);
        apn_edit_tidy(edit);
    }
}

apunn_status apn_graph_optimize(apn_graph *graph)
{
    apn_edit edit = {.fold_budget = FOLD_BUDGET, .model = graph};
    apn_edit_open(&edit, graph);
    apn_run_passes(&edit);
    return apn_edit_close(&edit);
}
