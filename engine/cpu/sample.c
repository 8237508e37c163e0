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

/* The sampler makes floats, which pass through the level-1 cache a piece of a row at a time. */
static void sample_narrow_row(const apn_kernels *kernels, const apn_sampler *sampler, apn_area row,
                              apn_number_format format, char *to, const apn_band *band)
{
    enum { PIECE = 512, FLOATS = 4 };
    _Alignas(APN_ALIGNMENT) float piece[PIECE * FLOATS];
    apn_narrow_kernel *narrow = apn_narrowing(kernels, format.element);

    for (apn_area area = row; area.left < row.right; area.left = area.right) {
        area.right = APN_MIN(area.left + PIECE, row.right);
        apn_sampler_rows(sampler, area, (float *[]){piece}, band->scratch);
        narrow(to, piece, (area.right - area.left) * FLOATS, format);
        to += PIECE * FLOATS * apn_element_bytes(format.element);
    }
}

static void run_sample(const apn_cpu_layer *prepared, const apn_geometry *geometry,
                       const apn_band *band)
{
    int left = band->plain_column;
    apn_number_format format = geometry->frames->as_bytes;
    format = format.element == APN_UINT8 ? format : band->output.format;

    APN_EACH_ROW (band, image, y) {
        const apn_sampler *sampler = geometry->frames->samplers[band->images.begin + image];
        apn_area row = {left, y, left + geometry->output.width, y + 1};
        if (band->output.format.element == APN_FLOAT32) {
            apn_sampler_rows(sampler, row, apn_float_rows(&band->output, image, y), band->scratch);
        } else if (apn_sampler_has_bytes(sampler, format)) {
            apn_sampler_copy_row(sampler, y, row.left, row.right,
                                 apn_any_row(&band->output, image, y));
        } else {
            sample_narrow_row(prepared->kernels, sampler, row, format,
                              apn_any_row(&band->output, image, y), band);
        }
    }
}

const apn_method apn_method_sample = {NULL, choose_sample, run_sample};
