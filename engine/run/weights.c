/* Packed weights, made once for each model and context. */
#include "plan/plan.h"
#include "run/context.h"

static void destroy(apn_weights *weights, bool with_gpu)
{
    for (int i = 0; i < weights->count; i++) {
        if (weights->cpu[i]) {
            apn_cpu_release(weights->cpu[i]);
        }
        if (with_gpu && weights->gpu[i]) {
            apn_gpu_release(weights->gpu[i]);
        }
    }
    apunn_model_close(weights->model);
    apn_free(weights);
}

typedef struct packing {
    apunn_isa isa;
    apn_weights *weights;
} packing;

/* A failure leaves the layer NULL, since its message would stay on a worker's thread. */
static void pack_layer(void *argument, int index, int thread)
{
    (void)thread;
    const packing *job = argument;

    /* From the back, where the large layers are, so that the threads finish together. */
    int position = job->weights->count - 1 - index;
    const apn_layer *layer = job->weights->layers[position];
    if (layer && apn_cpu_prepare(job->isa, layer, &job->weights->cpu[position]) != APUNN_OK) {
        job->weights->cpu[position] = NULL;
    }
}

static apunn_status create(apunn_context *context, apunn_model *model, const apn_plan *plan,
                           apn_weights **created)
{
    size_t count = (size_t)plan->link_count;
    apn_weights *weights = apn_alloc(1, sizeof *weights + 3 * count * sizeof(void *));
    if (!weights) {
        return APUNN_ERROR_MEMORY;
    }

    model->references++;
    weights->model = model;
    weights->references = 1;
    weights->count = plan->link_count;
    weights->layers = (const apn_layer **)(weights + 1);
    weights->cpu = (apn_cpu_layer **)(weights->layers + count);
    weights->gpu = (apn_gpu_layer **)(weights->cpu + count);
    for (size_t i = 0; i < count; i++) {
        weights->layers[i] = plan->links[i].layer;
    }

    apn_pool_run(context->pool, weights->count, pack_layer,
                 &(packing){context->options.isa, weights});
    for (size_t i = 0; i < count; i++) {
        if (weights->layers[i] && !weights->cpu[i]) {
            destroy(weights, false);
            return apn_fail(APUNN_ERROR_MEMORY, "out of memory while packing the weights of %s",
                            plan->links[i].node->name);
        }
    }

    *created = weights;
    return APUNN_OK;
}

/* Returns the context's weights for the model, with a new reference, after adding `offer` if there
 * are none. */
static apn_weights *find_or_add(apunn_context *context, const apunn_model *model,
                                apn_weights *offer)
{
    pthread_mutex_lock(&context->lock);
    apn_weights *weights = context->weights;
    while (weights && weights->model != model) {
        weights = weights->next;
    }

    if (weights) {
        weights->references++;
    } else if (offer) {
        offer->next = context->weights;
        context->weights = offer;
        weights = offer;
        pthread_cond_broadcast(&context->changed);
    }
    pthread_mutex_unlock(&context->lock);
    return weights;
}

apunn_status apn_weights_acquire(apunn_context *context, apunn_model *model, const apn_plan *plan,
                                 apn_weights **weights)
{
    *weights = find_or_add(context, model, NULL);
    if (*weights) {
        return APUNN_OK;
    }

    /* Packing takes too long to hold the lock, so another thread may get there first. */
    apn_weights *created;
    APN_TRY(create(context, model, plan, &created));
    *weights = find_or_add(context, model, created);
    if (*weights != created) {
        destroy(created, false);
    }
    return APUNN_OK;
}

void apn_weights_release(apunn_context *context, apn_weights *weights)
{
    bool inherited = apn_context_inherited(context);
    if (!inherited) {
        pthread_mutex_lock(&context->lock);
    }

    bool last = --weights->references == 0;
    for (apn_weights **link = &context->weights; last && *link; link = &(*link)->next) {
        if (*link == weights) {
            *link = weights->next;
            break;
        }
    }

    if (!inherited) {
        pthread_cond_broadcast(&context->changed);
        pthread_mutex_unlock(&context->lock);
    }
    if (last) {
        destroy(weights, !inherited);
    }
}
