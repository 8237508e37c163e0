/* The backend of a build with OPENCL=0. No device opens, so the other calls are never reached. */
#include "opencl/gpu.h"

static apunn_status absent(void)
{
    return apn_fail(APUNN_ERROR_DEVICE, "this build of apunn has no OpenCL support");
}

uint64_t apn_gpu_installation(const char *library)
{
    (void)library;
    return 0;
}

apunn_status apn_gpu_list(const apn_gpu_options *options, apn_gpu_listing *listing)
{
    (void)options;
    *listing = (apn_gpu_listing){0};
    return absent();
}

apunn_status apn_gpu_open(const apn_gpu_options *options, int index, apn_tuning tuning,
                          apunn_device *device, apn_gpu **gpu)
{
    (void)options, (void)index, (void)tuning, (void)device;
    *gpu = NULL;
    return absent();
}

void apn_gpu_close(apn_gpu *gpu)
{
    (void)gpu;
}

apunn_status apn_gpu_prepare(apn_gpu *gpu, const apn_sequence *sequences, int count,
                             apn_gpu_sequence **prepared)
{
    (void)gpu, (void)sequences, (void)count, (void)prepared;
    return absent();
}

void apn_gpu_release(apn_gpu_sequence *prepared)
{
    (void)prepared;
}

apunn_status apn_gpu_queue_open(apn_gpu *gpu, apn_gpu_sequence *const *prepared, int count,
                                apn_gpu_queue **queue)
{
    (void)gpu, (void)prepared, (void)count, (void)queue;
    return absent();
}

void apn_gpu_queue_close(apn_gpu_queue *queue)
{
    (void)queue;
}

apunn_status apn_gpu_reserve(apn_gpu_queue *queue, apn_gpu_buffer **buffer, size_t bytes,
                             bool shared)
{
    (void)queue, (void)buffer, (void)bytes, (void)shared;
    return absent();
}

apunn_status apn_gpu_clear(apn_gpu_queue *queue, apn_gpu_buffer *buffer, size_t bytes)
{
    (void)queue, (void)buffer, (void)bytes;
    return absent();
}

apunn_status apn_gpu_hand_over(apn_gpu_queue *queue, apn_gpu_buffer *buffer, size_t bytes,
                               apn_access access)
{
    (void)queue, (void)buffer, (void)bytes, (void)access;
    return absent();
}

void *apn_gpu_address(const apn_gpu_buffer *buffer)
{
    (void)buffer;
    return NULL;
}

apunn_status apn_gpu_launch(apn_gpu_queue *queue, int index, const apn_sequence *sequence,
                            const apn_choice *choice, const apn_gpu_band *band)
{
    (void)queue, (void)index, (void)sequence, (void)choice, (void)band;
    return absent();
}

apunn_status apn_gpu_flush(apn_gpu_queue *queue)
{
    (void)queue;
    return absent();
}

apunn_status apn_gpu_wait(apn_gpu_queue *queue, double timeout_ms)
{
    (void)queue, (void)timeout_ms;
    return absent();
}

void apn_gpu_set_timed(apn_gpu_queue *queue, bool timed)
{
    (void)queue, (void)timed;
}

const apn_gpu_timing *apn_gpu_timings(apn_gpu_queue *queue, int *count)
{
    (void)queue;
    *count = 0;
    return NULL;
}
