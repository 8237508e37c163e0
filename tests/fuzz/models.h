/* What the targets for model files share. */
#ifndef FUZZ_MODELS_H
#define FUZZ_MODELS_H

#include "onnx/import.h"

typedef apunn_status model_importer(const void *bytes, size_t size,
                                    const apn_import_options *options, apn_graph *graph);

void try_model(const uint8_t *data, size_t size, model_importer *import);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
