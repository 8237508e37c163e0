/* Sets up and launches the layers by which routes and tiles are measured. */
#include "opencl/trial.h"

apunn_status apn_trial_open(apn_gpu *gpu, const apn_style *style, apn_trial *trial)
{
    trial->band.images.end = trial->geometry.output.images;
    trial->band.rows.end = trial->geometry.output.height;
    trial->band.tag = APN_UNTAGGED;

    apn_recipe recipe;
    if (!apn_recipe_make(style, trial->layer, &recipe)) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "the layer has no GPU kernel");
    }
    for (int step = APN_STEP_MAIN + 1; trial->main_only && step < APN_STEP_COUNT; step++) {
        recipe.variants[step].local = 0;
    }

    APN_TRY(apn_layer_prepare(gpu, &recipe, trial->layer, &trial->prepared));
    return apn_gpu_queue_open(gpu, &trial->prepared, 1, &trial->queue);
}

void apn_trial_close(apn_trial *trial)
{
    apn_gpu_queue_close(trial->queue);
    apn_gpu_release(trial->prepared);
}

apunn_status apn_trial_launch(apn_trial *trial)
{
    APN_TRY(apn_check_stop(&trial->queue->gpu->options));

    const apn_sequence sequence = apn_lone_layer(trial->layer, &trial->geometry);
    apn_choice choice;
    apn_gpu_backend.choose(trial->prepared, &sequence, &choice);
    return apn_gpu_launch(trial->queue, 0, &sequence, &choice, &trial->band);
}

apunn_status apn_trial_wait(apn_trial *trial)
{
    return apn_gpu_wait(trial->queue, trial->queue->gpu->options.timeout_ms);
}
