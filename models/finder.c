/* Recognises the family of some models, keeps their runners, and has the family search. */
#include "finder.h"

const apn_model_family *apn_recognise(apunn_model *const *models, size_t count,
                                      const apn_model_family *const *families,
                                      size_t outputs[APN_MAX_OUTPUTS])
{
    for (const apn_model_family *const *family = families; *family; family++) {
        if ((*family)->networks == count && (*family)->recognise(models, outputs)) {
            return *family;
        }
    }
    return NULL;
}

apunn_status apn_finder_open(apn_finder *finder, apunn_context *context, apunn_model *const *models,
                             size_t count, const apn_model_family *const *families,
                             const char *refusal)
{
    for (size_t i = 0; i < count; i++) {
        APN_TRY(apn_check_takes_picture(models[i]));
    }

    const apn_model_family *family = apn_recognise(models, count, families, finder->outputs);
    if (!family) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "%s", refusal);
    }
    assert(family->networks >= 1 && family->networks <= APN_MAX_NETWORKS);
    assert(family->scanners >= 1 && family->scanners <= APN_MAX_SCANNERS);

    finder->family = family;
    finder->declared = apn_declared_picture(apunn_model_input(models[0], 0), APUNN_AXES_AUTO);
    finder->found = (apn_candidates){.point_count = family->point_count,
                                     .value_count = family->value_count,
                                     .cancelled = &finder->cancelled};

    for (size_t i = 0; i < family->scanners + family->networks - 1; i++) {
        apunn_model *model = models[i < family->scanners ? 0 : i - family->scanners + 1];
        APN_TRY(apunn_runner_open(context, model, &finder->runners[i]));
        finder->runner_count++;
    }
    return APUNN_OK;
}

void apn_finder_close(apn_finder *finder)
{
    for (size_t i = 0; i < finder->runner_count; i++) {
        apunn_runner_close(finder->runners[i]);
    }
    for (size_t i = 0; i < APN_MAX_OUTPUTS; i++) {
        apn_buffer_free(&finder->converted[i]);
    }
    apn_candidates_free(&finder->found);
}

apunn_status apn_finder_search(const apn_search *search)
{
    assert(search->threshold >= 0 && search->nms >= 0 && search->smallest <= search->largest);

    apn_candidates *found = &search->finder->found;
    found->count = 0;
    APN_TRY(search->finder->family->find(search));

    const apunn_transform *to_stored = &search->picture.to_stored;
    float leeway = 1 + search->leeway;
    size_t kept = 0;

    for (size_t i = 0; i < found->count; i++) {
        apn_candidate *candidate = apn_candidate_at(found, i);
        float size = apn_box_size(candidate->box);

        if (size * leeway >= search->smallest && size <= search->largest * leeway) {
            apn_candidate_transform(found, candidate, to_stored);
            apn_candidates_keep(found, i, &kept);
        }
    }
    found->count = kept;
    return APUNN_OK;
}

void apn_finder_cancel(apn_finder *finder)
{
    atomic_store(&finder->cancelled, true);
    for (size_t i = 0; i < finder->runner_count; i++) {
        apunn_runner_cancel(finder->runners[i]);
    }
}

apunn_feed apn_finder_feed(const apn_finder *finder)
{
    const apn_model_family *family = finder->family;
    assert(family->scale > 0);

    apunn_feed feed;
    apunn_feed_defaults(&feed, sizeof feed);
    feed.order = family->order;
    feed.filter = family->filter;

    for (int channel = 0; channel < 3; channel++) {
        feed.mean[channel] = family->mean;
        feed.scale[channel] = family->scale;
        feed.fill[channel] = family->fill;
    }
    return feed;
}

apunn_status apn_finder_go_on(const apn_finder *finder)
{
    if (atomic_load(&finder->cancelled)) {
        return apn_fail(APUNN_ERROR_CANCELLED, "the detection was cancelled");
    }
    return APUNN_OK;
}

apunn_status apn_finder_run(const apn_finder *finder, apunn_runner *const *runners, size_t count)
{
    assert(count >= 1 && count <= finder->runner_count);
    APN_TRY(count == 1 ? apunn_runner_run(runners[0]) : apunn_runner_run_all(runners, count));

    /* A cancellation between two runs reaches no runner. */
    return apn_finder_go_on(finder);
}

apunn_status apn_finder_output(apn_finder *finder, const apunn_runner *runner, int role,
                               size_t count, const float **values)
{
    assert(role >= 0 && role < APN_MAX_OUTPUTS);
    return apn_output_floats(runner, finder->outputs[role], count, &finder->converted[role],
                             values);
}
