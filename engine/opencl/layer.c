/* Prepares layers on a device: their programs, and their constants in its own memory. */
#include "opencl/device.h"

static apunn_status upload(apn_gpu_sequence *prepared, const apn_layer *layer)
{
    const apn_recipe *recipe = &prepared->recipe;
    float *constants = apn_alloc(recipe->constant_count, sizeof *constants);
    if (!constants) {
        return APUNN_ERROR_MEMORY;
    }

    apn_recipe_pack(recipe, layer, constants);
    apunn_status status = apn_buffer_create(prepared->gpu, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                                            recipe->constant_count * sizeof *constants, constants,
                                            &prepared->constants);
    apn_free(constants);
    return status;
}

static apunn_status complete(apn_gpu_sequence *prepared, const apn_layer *layer)
{
    apn_gpu *gpu = prepared->gpu;
    APN_TRY(apn_check_stop(&gpu->options));
    APN_TRY(apn_check_alive(gpu));

    if (prepared->recipe.clblast) {
        APN_TRY(apn_clblast_open(gpu));
    }
    for (int step = 0; step < APN_FORM_COUNT; step++) {
        const apn_variant *variant = &prepared->recipe.variants[step];
        if (variant->local) {
            APN_TRY(apn_program_get(gpu, variant, &prepared->programs[step]));
        }
    }
    return upload(prepared, layer);
}

apunn_status apn_layer_prepare(apn_gpu *gpu, const apn_recipe *recipe, const apn_layer *layer,
                               apn_gpu_sequence **prepared)
{
    *prepared = apn_alloc(1, sizeof **prepared);
    if (!*prepared) {
        return APUNN_ERROR_MEMORY;
    }
    (*prepared)->recipe = *recipe;
    (*prepared)->gpu = gpu;

    apunn_status status = complete(*prepared, layer);
    if (status != APUNN_OK) {
        apn_gpu_release(*prepared);
        *prepared = NULL;
    }
    return status;
}

apunn_status apn_gpu_prepare(apn_gpu *gpu, const apn_sequence *sequences, int count,
                             apn_gpu_sequence **prepared)
{
    apunn_status status = APUNN_OK;
    for (int index = 0; index < count; index++) {
        apn_recipe recipe;
        prepared[index] = NULL;
        if (status == APUNN_OK && sequences[index].count == 1 &&
            apn_recipe_make(&gpu->style, sequences[index].layers[0], &recipe)) {
            status = apn_layer_prepare(gpu, &recipe, sequences[index].layers[0], &prepared[index]);
        }
    }

    for (int index = 0; index < count && status != APUNN_OK; index++) {
        apn_gpu_release(prepared[index]);
        prepared[index] = NULL;
    }
    return status;
}

void apn_gpu_release(apn_gpu_sequence *prepared)
{
    if (!prepared || prepared->gpu->hung) {
        return;
    }

    if (prepared->constants) {
        prepared->gpu->cl.ReleaseMemObject(prepared->constants);
    }
    apn_free(prepared);
}
