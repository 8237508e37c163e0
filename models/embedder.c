/* Face embedding: an aligned crop in, a unit vector out. */
#include "align.h"
#include "apunn_vision.h"
#include "tensors.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

enum { SFACE_SIDE = 112, SFACE_LENGTH = 128 };

struct apunn_embedder {
    apn_encoder encoder;
    int side;
    bool takes_pixels; /* the graph normalises its input itself */
};

/* The mean and scale are those of FaceNet and of most models that do not normalise themselves. */
static const apunn_embed_options default_options = {.size = sizeof(apunn_embed_options),
                                                    .automatic = 1,
                                                    .mean = {127.5F, 127.5F, 127.5F},
                                                    .scale = {1.0F / 128, 1.0F / 128, 1.0F / 128}};

void apunn_embed_defaults(apunn_embed_options *options, size_t size)
{
    apn_struct_write(options, size, &default_options, sizeof default_options);
}

/* SFace, by its sizes, and the other models that MXNet exported, by their names. */
static bool takes_pixels(const apunn_model *model, apn_declared declared)
{
    const apunn_tensor *output = apunn_model_output(model, 0);
    bool is_sface = declared.width == SFACE_SIDE && output && output->rank == 2 &&
                    output->shape[1] == SFACE_LENGTH;
    bool is_mxnet = strcmp(apunn_model_input(model, 0)->name, "data") == 0 &&
                    apn_output_named(model, "fc1") == 0;

    return is_sface || is_mxnet || declared.type == APUNN_TYPE_UINT8;
}

apunn_status apunn_embedder_open(apunn_context *context, apunn_model *model,
                                 apunn_embedder **embedder)
{
    if (!embedder) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the embedder is NULL");
    }

    *embedder = NULL;
    apn_encoder *encoder;
    APN_TRY(apn_encoder_open(context, model, sizeof **embedder, &encoder));

    apn_declared declared = apn_declared_picture(apunn_model_input(model, 0), APUNN_AXES_AUTO);
    if (declared.width != declared.height) {
        apn_encoder_close(encoder);
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "the model takes %dx%d pixels, not a square face",
                        declared.width, declared.height);
    }

    apunn_embedder *ours = (apunn_embedder *)encoder;
    ours->side = declared.width > 0 ? declared.width : SFACE_SIDE;
    ours->takes_pixels = takes_pixels(model, declared);
    *embedder = ours;
    return APUNN_OK;
}

void apunn_embedder_close(apunn_embedder *embedder)
{
    if (embedder) {
        apn_encoder_close(&embedder->encoder);
    }
}

static apunn_status set_face(apunn_embedder *embedder, const apunn_frame *frame,
                             const apunn_point landmarks[5], const apunn_embed_options *theirs)
{
    apunn_embed_options options = default_options;
    APN_TRY(apn_struct_read(&options, sizeof options, theirs, "apunn_embed_options"));

    apunn_feed feed;
    APN_TRY(
        apn_aligned_feed(frame, landmarks, options.side ? options.side : embedder->side, &feed));

    if (!options.automatic || !embedder->takes_pixels) {
        const apunn_embed_options *chosen = options.automatic ? &default_options : &options;
        feed.order = chosen->order;
        memcpy(feed.mean, chosen->mean, sizeof feed.mean);
        memcpy(feed.scale, chosen->scale, sizeof feed.scale);
    }
    return apunn_runner_set_frame(embedder->encoder.runner, 0, 0, frame, &feed, NULL);
}

static double dot(const float *a, const float *b, size_t length)
{
    double sum = 0;
    for (size_t i = 0; i < length; i++) {
        sum += (double)a[i] * b[i];
    }
    return sum;
}

apunn_status apunn_embed(apunn_embedder *embedder, const apunn_frame *frame,
                         const apunn_point landmarks[5], const apunn_embed_options *options,
                         const float **embedding, size_t *length)
{
    if (!embedder || !embedding || !length) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the embedder, the embedding or its length is NULL");
    }

    *embedding = NULL;
    *length = 0;

    size_t count = 0;
    APN_TRY(set_face(embedder, frame, landmarks, options));
    APN_TRY(apn_encoder_run(&embedder->encoder, &count));

    float *vector = embedder->encoder.vector.data;
    double norm = sqrt(dot(vector, vector, count));
    if (!isnormal(norm)) {
        return apn_fail(APUNN_ERROR_FORMAT, "the model's embedding is zero or not finite");
    }

    for (size_t i = 0; i < count; i++) {
        vector[i] = (float)(vector[i] / norm);
    }

    *embedding = vector;
    *length = count;
    return APUNN_OK;
}

apunn_runner *apunn_embedder_runner(apunn_embedder *embedder)
{
    return embedder ? embedder->encoder.runner : NULL;
}

float apunn_cosine_similarity(const float *a, const float *b, size_t length)
{
    double norms = sqrt(dot(a, a, length) * dot(b, b, length));
    return norms > 0 ? (float)(dot(a, b, length) / norms) : 0;
}
