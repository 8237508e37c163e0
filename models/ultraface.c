/* UltraFace: a network of fixed size whose graph decodes its own boxes, as fractions of the input.
 */
#include "pyramid.h"

enum { SCORES, CORNERS };

static const apn_pyramid pyramid = {.reliable = 24, .largest = 128, .multiple = 1, .stretch = true};

static bool is_list_of(const apunn_tensor *output, int64_t values)
{
    return output->rank == 3 && output->shape[2] == values;
}

static bool recognise(apunn_model *const *models, size_t outputs[APN_MAX_OUTPUTS])
{
    apn_declared size = apn_declared_picture(apunn_model_input(models[0], 0), APUNN_AXES_AUTO);
    if (apunn_model_output_count(models[0]) != 2 || size.width < 32 || size.height < 32) {
        return false;
    }

    outputs[SCORES] = is_list_of(apunn_model_output(models[0], 0), 2) ? 0 : 1;
    outputs[CORNERS] = 1 - outputs[SCORES];
    return is_list_of(apunn_model_output(models[0], outputs[SCORES]), 2) &&
           is_list_of(apunn_model_output(models[0], outputs[CORNERS]), 4);
}

static apunn_status decode(const apn_search *search, const apunn_runner *runner,
                           const apn_pass *pass)
{
    apunn_detector *detector = search->detector;
    size_t anchors = apunn_runner_output(runner, detector->outputs[SCORES])->count / 2;

    const float *scores;
    const float *corners;
    APN_TRY(apn_detector_output(detector, runner, SCORES, 2 * anchors, &scores));
    APN_TRY(apn_detector_output(detector, runner, CORNERS, 4 * anchors, &corners));

    for (size_t i = 0; i < anchors; i++) {
        const float *corner = corners + 4 * i;
        float score = scores[2 * i + 1];

        if (score >= search->options.threshold) {
            apn_candidate face = {.box = {corner[0] * pass->width, corner[1] * pass->height,
                                          (corner[2] - corner[0]) * pass->width,
                                          (corner[3] - corner[1]) * pass->height},
                                  .score = score};
            APN_TRY(apn_pyramid_add(search, pass, &face));
        }
    }
    return APUNN_OK;
}

static apunn_status find(const apn_search *search)
{
    apn_scan scan = {.search = search, .decode = decode};
    apunn_feed_defaults(&scan.feed, sizeof scan.feed);

    /* Its authors shrink with OpenCV's two by two filter, which the native pass reproduces. */
    scan.feed.filter = search->options.native ? APUNN_FILTER_LINEAR : APUNN_FILTER_AUTO;
    for (int channel = 0; channel < 3; channel++) {
        scan.feed.mean[channel] = 127;
        scan.feed.scale[channel] = 1.0F / 128;
    }

    search->detector->fixed_size = true;
    APN_TRY(apn_pyramid_scan(&pyramid, &scan));
    return apn_pyramid_merge(search, NULL);
}

const apn_family apn_ultraface = {.name = "ultraface",
                                  .networks = 1,
                                  .scanners = 1,
                                  .threshold = 0.7F,
                                  .nms = 0.3F,
                                  .recognise = recognise,
                                  .find = find};
