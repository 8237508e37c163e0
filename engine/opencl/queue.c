/* A runner's queue: its own kernel objects, and launching bands with them. */
#include "opencl/device.h"

#include <stdio.h>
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

/* Queues whose memory a failed device may still write. They stay for the life of the process. */
static _Atomic(apn_gpu_queue *) abandoned;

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

static apunn_status start(apn_gpu_queue *queue, apn_gpu_sequence *const *prepared, int count)
{
    apn_gpu *gpu = queue->gpu;
    queue->launchers = apn_alloc((size_t)count, sizeof *queue->launchers);
    if (!queue->launchers) {
        return APUNN_ERROR_MEMORY;
    }
    queue->launcher_count = count;

    cl_int code;
    queue->commands =
        gpu->cl.CreateCommandQueue(gpu->context, gpu->facts.id, CL_QUEUE_PROFILING_ENABLE, &code);
    APN_TRY(apn_cl_check(code, "clCreateCommandQueue"));

    for (int index = 0; index < count; index++) {
        APN_TRY(create_kernels(gpu, prepared[index], &queue->launchers[index]));
    }

    cl_event *room;
    return apn_command_begin(queue, &room);
}

apunn_status apn_gpu_queue_open(apn_gpu *gpu, apn_gpu_sequence *const *prepared, int count,
                                apn_gpu_queue **queue)
{
    *queue = NULL;
    if (gpu->hung) {
        return apn_fail(APUNN_ERROR_DEVICE, "the GPU has stopped answering");
    }

    *queue = apn_alloc(1, sizeof **queue);
    if (!*queue) {
        return APUNN_ERROR_MEMORY;
    }
    (*queue)->gpu = gpu;
    (*queue)->timed = true;

    apunn_status status = start(*queue, prepared, count);
    if (status != APUNN_OK) {
        apn_gpu_queue_close(*queue);
        *queue = NULL;
    }
    return status;
}

/* Whether the device is known to have finished with the queue. It leaves the caller's message. */
static bool drain(apn_gpu_queue *queue)
{
    char message[APN_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", apunn_last_error());

    for (apn_gpu_buffer *buffer = queue->buffers; buffer; buffer = buffer->next) {
        apn_gpu_hand_over(queue, buffer, 0, APN_ACCESS_DEVICE);
    }
    apn_gpu_wait(queue, queue->gpu->options.timeout_ms);

    apn_set_message("%s", message);
    return !queue->gpu->hung && apn_commands_retire(queue);
}

void apn_gpu_queue_close(apn_gpu_queue *queue)
{
    if (!queue) {
        return;
    }
    if (!drain(queue)) {
        queue->next_abandoned = atomic_exchange(&abandoned, queue);
        return;
    }

    const apn_driver *cl = &queue->gpu->cl;
    for (int index = 0; index < queue->launcher_count; index++) {
        for (int step = 0; step < APN_FORM_COUNT; step++) {
            if (queue->launchers[index].steps[step].kernel) {
                cl->ReleaseKernel(queue->launchers[index].steps[step].kernel);
            }
        }
    }
    apn_buffers_release(queue);
    if (queue->commands) {
        cl->ReleaseCommandQueue(queue->commands);
    }

    apn_buffer_free(&queue->pending);
    apn_buffer_free(&queue->timings);
    apn_free(queue->launchers);
    apn_free(queue);
}

void apn_gpu_set_timed(apn_gpu_queue *queue, bool timed)
{
    queue->timed = timed;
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

static apunn_status bind(const apn_driver *cl, const apn_recipe *recipe, apn_form step,
                         const apn_gpu_band *band, const apn_arguments *arguments,
                         bound_kernel *bound)
{
    APN_TRY(bind_buffer(cl, bound, 0, band->output.buffer));

    /* An input that the layer does not have is never read, but must still be set. */
    for (int input = 0; input < apn_source_inputs((apn_source)recipe->variants[step].source);
         input++) {
        bool real = input < arguments->input_count && !(recipe->clblast && input == 0);
        APN_TRY(bind_buffer(cl, bound, 1 + input,
                            real ? band->input[input].buffer : band->output.buffer));
    }

    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): it is the bytes that matter. */
    if (memcmp(&bound->arguments, arguments, sizeof *arguments) != 0) {
        APN_TRY(apn_cl_check(
            cl->SetKernelArg(bound->kernel, APN_SLOT_SIZES, sizeof *arguments, arguments),
            "clSetKernelArg"));
        bound->arguments = *arguments;
    }
    return APUNN_OK;
}

apunn_status apn_gpu_launch(apn_gpu_queue *queue, int index, const apn_sequence *sequence,
                            const apn_choice *choice, const apn_gpu_band *band)
{
    if (band->images.begin >= band->images.end || band->rows.begin >= band->rows.end) {
        return APUNN_OK;
    }

    const apn_driver *cl = &queue->gpu->cl;
    const apn_geometry *geometry = sequence->geometries[0];
    apn_launcher *launcher = &queue->launchers[index];
    const apn_recipe *recipe = &launcher->layer->recipe;
    apn_form step = (apn_form)choice->variant;
    bound_kernel *bound = &launcher->steps[step];

    if (recipe->clblast) {
        APN_TRY(apn_clblast_multiply(queue, launcher->layer, geometry, band));
    }

    apn_arguments arguments;
    apn_grid grid;
    cl_event *event;
    apn_recipe_launch(recipe, step, geometry, band, &arguments, &grid);
    APN_TRY(apn_command_begin(queue, &event));

    if (bind(cl, recipe, step, band, &arguments, bound) != APUNN_OK) {
        queue->failed = true;
        return APUNN_ERROR_DEVICE;
    }

    cl_int code = cl->EnqueueNDRangeKernel(queue->commands, bound->kernel, 3, NULL, grid.global,
                                           grid.local, 0, NULL, event);
    return apn_command_end(queue, code, "clEnqueueNDRangeKernel",
                           queue->timed ? band->tag : APN_UNTAGGED, recipe->clblast);
}
