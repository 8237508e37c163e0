/* A queue's own kernel objects, and launching bands with them. */
#include "opencl/device.h"

#include <assert.h>
#include <string.h>

/* A kernel object and what its arguments were last set to, so that a steady frame sets none. */
typedef struct bound_kernel {
    cl_kernel kernel;
    apn_arguments arguments;
    uint64_t serials[1 + APN_LAYER_INPUTS];
} bound_kernel;

typedef struct apn_launcher {
    const apn_gpu_sequence *prepared;
    bound_kernel forms[APN_FORM_COUNT];

    /* A resize's table: the last order that was posted for it, and the submitter's copy. */
    apn_buffer table_order;
    cl_mem table;
} apn_launcher;

static apunn_status set_memory(const apn_driver *cl, cl_kernel kernel, int slot, cl_mem memory)
{
    return apn_cl_check(cl->SetKernelArg(kernel, (cl_uint)slot, sizeof(cl_mem), &memory),
                        "clSetKernelArg");
}

static apunn_status create_kernels(apn_gpu *gpu, const apn_gpu_sequence *prepared,
                                   apn_launcher *launcher)
{
    launcher->prepared = prepared;

    for (apn_form form = 0; prepared && form < APN_FORM_COUNT; form++) {
        if (!prepared->programs[form]) {
            continue;
        }

        cl_int code;
        const apn_signature *signature = apn_variant_signature(&prepared->recipe.variants[form]);
        cl_kernel kernel = gpu->cl.CreateKernel(prepared->programs[form], signature->name, &code);
        APN_TRY(apn_cl_check(code, "clCreateKernel"));

        launcher->forms[form].kernel = kernel;
        APN_TRY(set_memory(&gpu->cl, kernel, APN_SLOT_CONSTANTS, prepared->uploads[0]->memory));
        if (signature->has_extra) {
            APN_TRY(set_memory(&gpu->cl, kernel, APN_SLOT_INPUTS + signature->inputs,
                               prepared->uploads[prepared->recipe.packing_count - 1]->memory));
        }
    }
    return APUNN_OK;
}

apunn_status apn_launchers_open(apn_gpu_queue *queue, apn_gpu_sequence *const *prepared)
{
    queue->launchers = apn_alloc((size_t)queue->launcher_count, sizeof *queue->launchers);
    if (!queue->launchers) {
        return APUNN_ERROR_MEMORY;
    }

    for (int index = 0; index < queue->launcher_count; index++) {
        APN_TRY(create_kernels(queue->gpu, prepared[index], &queue->launchers[index]));
    }
    return APUNN_OK;
}

void apn_launchers_close(apn_gpu_queue *queue)
{
    for (int index = 0; queue->launchers && index < queue->launcher_count; index++) {
        apn_launcher *launcher = &queue->launchers[index];
        for (apn_form form = 0; form < APN_FORM_COUNT; form++) {
            if (launcher->forms[form].kernel) {
                queue->gpu->cl.ReleaseKernel(launcher->forms[form].kernel);
            }
        }
        if (launcher->table) {
            queue->gpu->cl.ReleaseMemObject(launcher->table);
        }
        apn_buffer_free(&launcher->table_order);
    }
    apn_free(queue->launchers);
}

/* ---- A nearest resize's table, which changes only with the size ---- */

typedef struct table_order {
    apn_launcher *launcher;
    size_t count;
    int32_t pixels[]; /* the rows, then the columns */
} table_order;

/* The driver keeps the former table for as long as a queued launch needs it. */
static apunn_status replace_table(apn_gpu_queue *queue, const void *payload, cl_event *event)
{
    (void)event;
    const table_order *order = payload;
    apn_launcher *launcher = order->launcher;
    if (launcher->table) {
        queue->gpu->cl.ReleaseMemObject(launcher->table);
    }

    APN_TRY(apn_buffer_create(queue->gpu, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                              order->count * sizeof *order->pixels, (void *)order->pixels,
                              &launcher->table));
    const apn_variant *variant = &launcher->prepared->recipe.variants[APN_FORM_MAIN];
    return set_memory(&queue->gpu->cl, launcher->forms[APN_FORM_MAIN].kernel,
                      APN_SLOT_INPUTS + apn_variant_signature(variant)->inputs, launcher->table);
}

static apunn_status update_table(apn_gpu_queue *queue, apn_launcher *launcher,
                                 const apn_geometry *geometry)
{
    const int32_t *rows = geometry->sampling[APN_Y].pixels;
    const int32_t *columns = geometry->sampling[APN_X].pixels;
    size_t height = (size_t)geometry->output.height;
    size_t width = (size_t)geometry->output.width;

    table_order *order = launcher->table_order.data;
    if (order && order->count == height + width &&
        memcmp(order->pixels, rows, height * sizeof *rows) == 0 &&
        memcmp(order->pixels + height, columns, width * sizeof *columns) == 0) {
        return APUNN_OK;
    }

    size_t bytes = sizeof *order + (height + width) * sizeof *rows;
    APN_TRY(apn_buffer_grow(&launcher->table_order, bytes, 1));
    order = launcher->table_order.data;
    order->launcher = launcher;
    memcpy(order->pixels, rows, height * sizeof *rows);
    memcpy(order->pixels + height, columns, width * sizeof *columns);

    order->count = height + width;
    apunn_status status = apn_queue_post(queue, replace_table, order, bytes, APN_UNTAGGED, false);
    order->count = status == APUNN_OK ? order->count : 0;
    return status;
}

/* ---- Launching ---- */

/* `index` counts from the output. */
static apunn_status bind_buffer(const apn_driver *cl, bound_kernel *bound, int index,
                                const apn_gpu_buffer *buffer)
{
    if (bound->serials[index] == buffer->serial) {
        return APUNN_OK;
    }

    cl_uint slot = APN_SLOT_OUTPUT + (cl_uint)index;
    if (buffer->svm) {
        APN_TRY(apn_cl_check(cl->SetKernelArgSVMPointer(bound->kernel, slot, buffer->svm),
                             "clSetKernelArgSVMPointer"));
    } else {
        APN_TRY(set_memory(cl, bound->kernel, (int)slot, buffer->memory));
    }
    bound->serials[index] = buffer->serial;
    return APUNN_OK;
}

typedef struct launch_order {
    bound_kernel *bound;
    const apn_gpu_buffer *buffers[1 + APN_LAYER_INPUTS]; /* the output first; NULL past the last */
    apn_arguments arguments;
    apn_grid grid;
} launch_order;

static apunn_status enqueue_launch(apn_gpu_queue *queue, const void *payload, cl_event *event)
{
    const launch_order *order = payload;
    const apn_driver *cl = &queue->gpu->cl;
    bound_kernel *bound = order->bound;
    for (int index = 0; index <= APN_LAYER_INPUTS && order->buffers[index]; index++) {
        APN_TRY(bind_buffer(cl, bound, index, order->buffers[index]));
    }

    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): it is the bytes that matter. */
    if (memcmp(&bound->arguments, &order->arguments, sizeof order->arguments) != 0) {
        APN_TRY(apn_cl_check(cl->SetKernelArg(bound->kernel, APN_SLOT_SIZES,
                                              sizeof order->arguments, &order->arguments),
                             "clSetKernelArg"));
        bound->arguments = order->arguments;
    }

    return apn_cl_check(cl->EnqueueNDRangeKernel(queue->commands, bound->kernel, 3, NULL,
                                                 order->grid.global, order->grid.local, 0, NULL,
                                                 event),
                        "clEnqueueNDRangeKernel");
}

apunn_status apn_gpu_launch(apn_gpu_queue *queue, int index, const apn_sequence *sequence,
                            const apn_choice *choice, const apn_gpu_band *band)
{
    if (band->images.begin >= band->images.end || band->rows.begin >= band->rows.end) {
        return APUNN_OK;
    }

    assert(index >= 0 && index < queue->launcher_count && queue->launchers[index].prepared);
    apn_launcher *launcher = &queue->launchers[index];
    const apn_recipe *recipe = &launcher->prepared->recipe;
    const apn_geometry *geometry = sequence->geometries[recipe->first];
    apn_form form = (apn_form)choice->variant;
    const apn_variant *variant = &recipe->variants[form];

    launch_order order = {.bound = &launcher->forms[form], .buffers = {band->output.buffer}};
    apn_recipe_launch(recipe, form, sequence, band, &order.arguments, &order.grid);
    for (int input = 0; input < apn_variant_signature(variant)->inputs; input++) {
        order.buffers[1 + input] = apn_recipe_input(recipe, band, input)->buffer;
    }

    if (recipe->clblast) {
        APN_TRY(apn_clblast_multiply(queue, launcher->prepared, geometry, band));
    }
    if (variant->source == APN_SOURCE_RESIZE && order.arguments.mode == APN_CL_TABLE) {
        APN_TRY(update_table(queue, launcher, geometry));
    }
    return apn_queue_post(queue, enqueue_launch, &order, sizeof order, band->tag, recipe->clblast);
}
