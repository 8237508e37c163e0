/* Embedding: an aligned face or a whole picture in, a unit vector out. */
#include "align.h"
#include "apunn_vision.h"
#include "base/float_mode.h"
#include "separation.h"

#include <math.h>

/* What decides whether the model can tell faces apart. */
typedef struct embed_settings {
    int side, height;
    apn_preprocessing preprocessing;
} embed_settings;

struct apunn_embedder {
    apn_encoder encoder;
    apn_description *whole; /* for a whole picture */
    embed_settings automatic;
    embed_settings checked; /* the latest to pass; its side is 0 if none has */
};

/* The mean and scale are those of FaceNet and of most models that do not normalise themselves. */
static apunn_embed_options default_options(void)
{
    apunn_embed_options options = {.size = sizeof options, .automatic = 1};
    apn_preprocessing_write(&apn_signed_pixels, &options.order, options.mean, options.scale);
    return options;
}

void apunn_embed_defaults(apunn_embed_options *options, size_t size)
{
    apunn_embed_options ours = default_options();
    apn_struct_write(options, size, &ours, sizeof ours);
}

void apunn_embedder_defaults(const apunn_embedder *embedder, apunn_embed_options *options,
                             size_t size)
{
    apunn_embed_options ours = default_options();
    if (embedder) {
        ours.automatic = 0;
        ours.side = embedder->automatic.side;
        ours.height = embedder->automatic.height == ours.side ? 0 : embedder->automatic.height;
        apn_preprocessing_write(&embedder->automatic.preprocessing, &ours.order, ours.mean,
                                ours.scale);
    }
    apn_struct_write(options, size, &ours, sizeof ours);
}

static embed_settings settings_in(const apunn_description *shown)
{
    return (embed_settings){shown->width, shown->height,
                            apn_preprocessing_from(shown->order, shown->mean, shown->scale)};
}

apunn_status apunn_embedder_open(apunn_context *context, apunn_model *model,
                                 apunn_embedder **embedder)
{
    APN_GUARD_FLOAT_MODE;
    if (!embedder) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the embedder is NULL");
    }

    *embedder = NULL;
    apn_encoder *encoder;
    APN_TRY(apn_encoder_open(context, model, APUNN_TASK_EMBED, sizeof **embedder, &encoder));

    apunn_embedder *ours = (apunn_embedder *)encoder;
    apunn_status status = apn_describe(model, APUNN_TASK_EMBED_WHOLE, NULL, &ours->whole);
    if (status != APUNN_OK) {
        apunn_embedder_close(ours);
        return status;
    }

    ours->automatic = settings_in(&encoder->description->shown);
    *embedder = ours;
    return APUNN_OK;
}

void apunn_embedder_close(apunn_embedder *embedder)
{
    if (embedder) {
        apn_description_close(embedder->whole);
        apn_encoder_close(&embedder->encoder);
    }
}

/* `settings` come in as the automatic ones. */
static apunn_status read_settings(const apunn_embed_options *theirs, embed_settings *settings)
{
    apunn_embed_options options = default_options();
    APN_TRY(apn_struct_read(&options, sizeof options, theirs, "apunn_embed_options"));
    if (options.side < 0 || options.height < 0) {
        return apn_fail(APUNN_ERROR_ARGUMENT,
                        "side is %d and height %d, and each must be 0 or more", options.side,
                        options.height);
    }

    if (options.side > 0) {
        settings->side = settings->height = options.side;
    }
    settings->height = options.height ? options.height : settings->height;
    if (!options.automatic) {
        settings->preprocessing =
            apn_preprocessing_from(options.order, options.mean, options.scale);
    }
    return APUNN_OK;
}

apunn_status apunn_embedder_check(apunn_embedder *embedder, const apunn_embed_options *options)
{
    APN_GUARD_FLOAT_MODE;
    if (!embedder) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the embedder is NULL");
    }

    embed_settings settings = embedder->automatic;
    APN_TRY(read_settings(options, &settings));

    if (settings.side != embedder->checked.side || settings.height != embedder->checked.height ||
        !apn_is_same_preprocessing(&settings.preprocessing, &embedder->checked.preprocessing)) {
        APN_TRY(apn_check_separation(&embedder->encoder, settings.side, settings.height,
                                     &settings.preprocessing, &embedder->automatic.preprocessing));
        embedder->checked = settings;
    }
    return APUNN_OK;
}

static apunn_status feed_face(apunn_embedder *embedder, const apunn_frame *frame,
                              const apunn_point landmarks[5], const apunn_embed_options *options,
                              apunn_feed *feed)
{
    APN_TRY(apunn_embedder_check(embedder, options));

    apunn_embed_options ours = default_options();
    APN_TRY(apn_struct_read(&ours, sizeof ours, options, "apunn_embed_options"));
    ours.side = embedder->checked.side;
    ours.height = embedder->checked.height;

    APN_TRY(apn_aligned_feed(frame, landmarks, &ours, feed));
    apn_preprocessing_write(&embedder->checked.preprocessing, &feed->order, feed->mean,
                            feed->scale);
    return APUNN_OK;
}

static double dot(const float *a, const float *b, size_t length)
{
    double sum = 0;
    for (size_t i = 0; i < length; i++) {
        sum += (double)a[i] * b[i];
    }
    return sum;
}

static apunn_status begin(const apunn_embedder *embedder, const float **embedding, size_t *length)
{
    if (!embedder || !embedding || !length) {
        return apn_fail(APUNN_ERROR_ARGUMENT, "the embedder, the embedding or its length is NULL");
    }

    *embedding = NULL;
    *length = 0;
    return APUNN_OK;
}

static apunn_status embed(apunn_embedder *embedder, const apunn_frame *frame, apunn_feed feed,
                          size_t output, const float **embedding, size_t *length)
{
    size_t count = 0;
    APN_TRY(apn_encoder_run(&embedder->encoder, frame, feed, output, &count));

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

apunn_status apunn_embed(apunn_embedder *embedder, const apunn_frame *frame,
                         const apunn_point landmarks[5], const apunn_embed_options *options,
                         const float **embedding, size_t *length)
{
    APN_GUARD_FLOAT_MODE;
    apunn_feed feed;
    APN_TRY(begin(embedder, embedding, length));
    APN_TRY(feed_face(embedder, frame, landmarks, options, &feed));
    return embed(embedder, frame, feed, 0, embedding, length);
}

apunn_status apunn_embed_whole(apunn_embedder *embedder, const apunn_frame *frame,
                               const apunn_embed_options *options, const float **embedding,
                               size_t *length)
{
    APN_GUARD_FLOAT_MODE;
    APN_TRY(begin(embedder, embedding, length));

    embed_settings settings = settings_in(&embedder->whole->shown);
    APN_TRY(read_settings(options, &settings));

    apunn_feed feed;
    apunn_feed_defaults(&feed, sizeof feed);
    feed.width = settings.side;
    feed.height = settings.height;
    apn_preprocessing_write(&settings.preprocessing, &feed.order, feed.mean, feed.scale);
    return embed(embedder, frame, feed, embedder->whole->outputs[0], embedding, length);
}

apunn_runner *apunn_embedder_runner(apunn_embedder *embedder)
{
    return embedder ? embedder->encoder.runner : NULL;
}

float apunn_cosine_similarity(const float *a, const float *b, size_t length)
{
    APN_GUARD_FLOAT_MODE;
    double norms = sqrt(dot(a, a, length) * dot(b, b, length));
    volatile float cosine = norms > 0 ? (float)(dot(a, b, length) / norms) : 0;
    return cosine;
}
