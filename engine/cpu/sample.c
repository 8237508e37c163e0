/* The layer that samples frames, row by row as its readers ask for them. */
#include "cpu/method.h"
#include "frame/sampler.h"

/* In the operations of the family's rate, for each of a frame's pixels and of the output's. */
enum { READING_COST = 12, WRITING_COST = 24 };

static void choose_sample(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                          apn_choice *choice)
{
    (void)prepared;
    choice->kernel = "sample";
    choice->family = APN_FAMILY_SAMPLE;
    choice->operations = READING_COST * geometry->frames->pixels +
                         WRITING_COST * apn_extent_pixels(&geometry->output);
    choice->scratch_bytes = geometry->frames->scratch_bytes;
}

static void run_sample(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                       const apn_band *band)
{
    (void)prepared;
    apn_area area = {band->plain_column, band->rows.begin,
                     band->plain_column + geometry->output.width, band->rows.end};
    for (int image = 0; image < apn_span_length(band->images); image++) {
        apn_sampler_rows(geometry->frames->samplers[band->images.begin + image], area,
                         apn_float_rows(&band->output, image, area.top), band->scratch);
    }
}

const apn_method apn_method_sample = {NULL, choose_sample, run_sample};
