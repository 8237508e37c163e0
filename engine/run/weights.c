/* Packed weights, made once for each model and context. */
#include "plan/plan.h"
#include "run/context.h"

#include <string.h>

static void release_cpu_part(apn_weights *weights)
{
    for (int position = 0; position < weights->link_count; position++) {
        apn_cpu_release(weights->cpu[position]);
    }
    apn_cpu_release(weights->sampling);
    apunn_model_close(weights->model);
}

void apn_weights_free(apn_weights *weights)
{
    for (int number = 0; number < weights->sequence_count; number++) {
        apn_gpu_release(weights->gpu[number]);
    }
    apn_free(weights);
}

/* For weights that have nothing on a GPU that this process can reach. */
static void destroy(apn_weights *weights)
{
    release_cpu_part(weights);
    apn_free(weights);
}

/* A driver may block in a release, so that is left to the warm-up thread. */
static void retire(apunn_context *context, apn_weights *weights)
{
    release_cpu_part(weights);
    pthread_mutex_lock(&context->lock);
    weights->next = context->retired;
    context->retired = weights;
    pthread_cond_broadcast(&context->changed);
    pthread_mutex_unlock(&context->lock);
}

typedef struct packing {
    apunn_isa isa;
    const apn_plan *plan;
    apn_weights *weights;
} packing;

/* A failure leaves the layer NULL, since its message would stay on a worker's thread. */
static void pack_layer(void *argument, int index, int thread)
{
    (void)thread;
    const packing *job = argument;

    /* From the back, where the large layers are, so that the threads finish together. */
    int position = job->plan->link_count - 1 - index;
    const apn_layer *layer = job->plan->links[position].layer;
    if (layer && apn_cpu_prepare(job->isa, layer, &job->weights->cpu[position]) != APUNN_OK) {
        job->weights->cpu[position] = NULL;
    }
}

static apn_weights *allocate(const apn_plan *plan)
{
    size_t links = (size_t)plan->link_count;
    size_t sequences = links * APN_LONGEST_SEQUENCE;
    apn_weights *weights = apn_alloc(1, sizeof *weights + sequences * sizeof(apn_sequence) +
                                            (sequences + links) * sizeof(void *));
    if (!weights) {
        return NULL;
    }

    weights->link_count = plan->link_count;
    weights->sequence_count = (int)sequences;
    weights->sequences = (apn_sequence *)(weights + 1);
    weights->gpu = (apn_gpu_sequence **)(weights->sequences + sequences);
    weights->cpu = (apn_cpu_layer **)(weights->gpu + sequences);

    /* The geometries are this plan's, which the weights outlive. */
    for (int first = 0; first < plan->link_count; first++) {
        for (int last = first; last < first + plan->links[first].longest_sequence; last++) {
            apn_sequence *sequence = &weights->sequences[apn_sequence_number(first, last)];
            *sequence = apn_plan_sequence(plan, first, last);
            memset(sequence->geometries, 0, sizeof sequence->geometries);
        }
    }
    return weights;
}

static apunn_status pack(apunn_context *context, const apn_plan *plan, apn_weights *weights)
{
    static const apn_layer sampling = {.kind = APN_LAYER_SAMPLE};
    APN_TRY(apn_cpu_prepare(context->options.isa, &sampling, &weights->sampling));

    apn_pool_run(context->pool, plan->link_count, pack_layer,
                 &(packing){context->options.isa, plan, weights});
    for (int position = 0; position < plan->link_count; position++) {
        if (plan->links[position].layer && !weights->cpu[position]) {
            return apn_fail(APUNN_ERROR_MEMORY, "out of memory while packing the weights of %s",
                            plan->links[position].node->name);
        }
    }
    return APUNN_OK;
}

static apunn_status create(apunn_context *context, apunn_model *model, const apn_plan *plan,
                           apn_weights **created)
{
    apn_weights *weights = allocate(plan);
    if (!weights) {
        return APUNN_ERROR_MEMORY;
    }
    model->references++;
    weights->model = model;
    weights->references = 1;

    apunn_status status = pack(context, plan, weights);
    if (status != APUNN_OK) {
        destroy(weights);
        return status;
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
        destroy(created);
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
    if (last && weights->gpu_ready && !inherited) {
        retire(context, weights);
    } else if (last) {
        destroy(weights);
    }
}
