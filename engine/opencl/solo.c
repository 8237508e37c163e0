/* Sets up and launches the layers by which routes and tiles are measured. */
#include "opencl/solo.h"

apunn_status apn_solo_open(apn_gpu *gpu, const apn_style *style, apn_solo *solo)
{
    solo->band.images.end = solo->geometry.output.images;
    solo->band.rows.end = solo->geometry.output.height;
    solo->band.tag = APN_UNTAGGED;

    const apn_examiner examiner = apn_examiner_of(gpu, solo->main_only);
    const apn_sequence sequence = apn_lone_layer(solo->layer, &solo->geometry);
    APN_TRY(apn_sequences_prepare(&examiner, style, &sequence, 1, &solo->prepared));
    if (!solo->prepared) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "the layer has no GPU kernel");
    }
    return apn_gpu_queue_open(gpu, &solo->prepared, 1, &solo->queue);
}

void apn_solo_close(apn_solo *solo)
{
    apn_gpu_queue_close(solo->queue);
    apn_gpu_release(solo->prepared);
}

apunn_status apn_solo_launch(apn_solo *solo)
{
    APN_TRY(apn_check_stop(&solo->queue->gpu->options));

    const apn_sequence sequence = apn_lone_layer(solo->layer, &solo->geometry);
    apn_choice choice;
    apn_gpu_backend.choose(solo->prepared, &sequence, &choice);
    return apn_gpu_launch(solo->queue, 0, &sequence, &choice, &solo->band);
}

apunn_status apn_solo_wait(apn_solo *solo)
{
    return apn_gpu_wait(solo->queue, solo->queue->gpu->options.timeout_ms);
}
