/* A queue's own kernel objects, and launching bands with them. */
#include "opencl/device.h"

#include <string.h>

/* A kernel object and what its arguments were last set to, so that a steady frame sets none. */
typedef struct bound_kernel {
    cl_kernel kernel;
    apn_arguments arguments;
    uint64_t serials[1 + APN_LAYER_INPUTS];
} bound_kernel;

typedef struct apn_launcher {
    const apn_gpu_sequence *layer;
    bound_kernel steps[APN_FORM_COUNT];
} apn_launcher;

static apunn_status create_kernels(apn_gpu *gpu, const apn_gpu_sequence *layer,
                                   apn_launcher *launcher)
{
    launcher->layer = layer;

    for (int step = 0; layer && step < APN_FORM_COUNT; step++) {
        if (!layer->programs[step]) {
            continue;
        }

        cl_int code;
        const char *name = apn_source_name((apn_source)layer->recipe.variants[step].source);
        cl_kernel kernel = gpu->cl.CreateKernel(layer->programs[step], name, &code);
        APN_TRY(apn_cl_check(code, "clCreateKernel"));

        launcher->steps[step].kernel = kernel;
        code = gpu->cl.SetKernelArg(kernel, APN_SLOT_CONSTANTS, sizeof(cl_mem), &layer->constants);
        APN_TRY(apn_cl_check(code, "clSetKernelArg"));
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
        for (int step = 0; step < APN_FORM_COUNT; step++) {
            if (queue->launchers[index].steps[step].kernel) {
                queue->gpu->cl.ReleaseKernel(queue->launchers[index].steps[step].kernel);
            }
        }
    }
    apn_free(queue->launchers);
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
        APN_TRY(apn_cl_check(cl->SetKernelArg(bound->kernel, slot, sizeof(cl_mem), &buffer->memory),
                             "clSetKernelArg"));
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

    const apn_geometry *geometry = sequence->geometries[0];
    apn_launcher *launcher = &queue->launchers[index];
    const apn_recipe *recipe = &launcher->layer->recipe;
    apn_form step = (apn_form)choice->variant;
    if (recipe->clblast) {
        APN_TRY(apn_clblast_multiply(queue, launcher->layer, geometry, band));
    }

    launch_order order = {.bound = &launcher->steps[step], .buffers = {band->output.buffer}};
    apn_recipe_launch(recipe, step, geometry, band, &order.arguments, &order.grid);

    /* An input that the layer does not have is never read, but must still be set. */
    for (int input = 0; input < apn_source_inputs((apn_source)recipe->variants[step].source);
         input++) {
        bool real = input < order.arguments.input_count && !(recipe->clblast && input == 0);
        order.buffers[1 + input] = real ? band->input[input].buffer : band->output.buffer;
    }
    return apn_queue_post(queue, enqueue_launch, &order, sizeof order, band->tag, recipe->clblast);
}
