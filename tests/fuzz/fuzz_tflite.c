/* Fuzzes a TFLite file, with its metadata and its archive, through to a run. */
#include "tests/fuzz/models.h"
#include "tflite/import.h"

static apunn_status import(const void *bytes, size_t size, const apn_import_options *options,
                           apn_graph *graph)
{
    (void)options;
    return apn_is_tflite(bytes, size) ? apn_tflite_import(bytes, size, graph) : APUNN_ERROR_FORMAT;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_model(data, size, import);
    return 0;
}
