/* Prepares sequences on a device: their programs, and their constants in its own memory. */
#include "opencl/device.h"

#include <assert.h>

static apunn_status upload(apn_gpu *gpu, apn_upload *entry)
{
    float *constants = apn_alloc(entry->packing.count, sizeof *constants);
    if (!constants) {
        return APUNN_ERROR_MEMORY;
    }

    apn_pack(&entry->packing, constants);
    apunn_status status =
        apn_buffer_create(gpu, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                          entry->packing.count * sizeof *constants, constants, &entry->memory);
    apn_free(constants);
    return status;
}

/* Takes the packing from the list, or adds it there. *found is set even if uploading fails. */
static apunn_status share_upload(apn_gpu *gpu, const apn_packing *packing, apn_upload **uploads,
                                 apn_upload **found)
{
    for (apn_upload *entry = *uploads; entry; entry = entry->earlier) {
        if (entry->packing.layer == packing->layer && entry->packing.layout == packing->layout &&
            entry->packing.width == packing->width) {
            entry->users++;
            *found = entry;
            return APUNN_OK;
        }
    }

    *found = apn_alloc(1, sizeof **found);
    if (!*found) {
        return APUNN_ERROR_MEMORY;
    }
    **found = (apn_upload){.earlier = *uploads, .packing = *packing, .users = 1};
    *uploads = *found;
    return upload(gpu, *found);
}

static apunn_status complete(apn_gpu_sequence *prepared, apn_upload **uploads)
{
    apn_gpu *gpu = prepared->gpu;
    const apn_recipe *recipe = &prepared->recipe;
    if (recipe->clblast) {
        APN_TRY(apn_clblast_open(gpu));
    }

    for (apn_form form = 0; form < APN_FORM_COUNT; form++) {
        if (recipe->variants[form].local) {
            APN_TRY(apn_program_get(gpu, &recipe->variants[form], &prepared->programs[form]));
        }
    }
    for (int index = 0; index < recipe->packing_count; index++) {
        APN_TRY(share_upload(gpu, &recipe->packings[index], uploads, &prepared->uploads[index]));
    }
    return APUNN_OK;
}

/* Leaves *prepared NULL if the sequence has no kernel. */
static apunn_status prepare_one(const apn_examiner *examiner, apn_style style,
                                const apn_sequence *sequence, apn_upload **uploads,
                                apn_gpu_sequence **prepared)
{
    apn_gpu *gpu = examiner->user;
    APN_TRY(apn_check_stop(&gpu->options));
    APN_TRY(apn_check_alive(gpu));

    apn_recipe recipe;
    apn_fit fit;
    APN_TRY(apn_recipe_fit(examiner, sequence, &style, &recipe, &fit));
    if (fit == APN_FIT_NONE) {
        return APUNN_OK;
    }

    *prepared = apn_alloc(1, sizeof **prepared);
    if (!*prepared) {
        return APUNN_ERROR_MEMORY;
    }
    (*prepared)->recipe = recipe;
    (*prepared)->gpu = gpu;
    return complete(*prepared, uploads);
}

apunn_status apn_sequences_prepare(const apn_examiner *examiner, const apn_style *style,
                                   const apn_sequence *sequences, int count,
                                   apn_gpu_sequence **prepared)
{
    apn_upload *uploads = NULL;
    apunn_status status = APUNN_OK;
    for (int index = 0; index < count; index++) {
        prepared[index] = NULL;
        if (status == APUNN_OK && sequences[index].count > 0) {
            status = prepare_one(examiner, *style, &sequences[index], &uploads, &prepared[index]);
        }
    }

    for (int index = 0; index < count && status != APUNN_OK; index++) {
        apn_gpu_release(prepared[index]);
        prepared[index] = NULL;
    }
    return status;
}

apunn_status apn_gpu_prepare(apn_gpu *gpu, const apn_sequence *sequences, int count,
                             apn_gpu_sequence **prepared)
{
    const apn_examiner examiner = apn_examiner_of(gpu, false);
    return apn_sequences_prepare(&examiner, &gpu->style, sequences, count, prepared);
}

void apn_gpu_release(apn_gpu_sequence *prepared)
{
    if (!prepared || prepared->gpu->hung) {
        return;
    }

    for (int index = 0; index < prepared->recipe.packing_count; index++) {
        apn_upload *entry = prepared->uploads[index];
        assert(!entry || entry->users > 0);
        if (!entry || --entry->users > 0) {
            continue;
        }

        if (entry->memory) {
            prepared->gpu->cl.ReleaseMemObject(entry->memory);
        }
        apn_free(entry);
    }
    apn_free(prepared);
}
