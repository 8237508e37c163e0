/* Fuzzes an ONNX file through to a run. mutate_fields.c makes the changes. */
#include "tests/fuzz/models.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_model(data, size, apn_onnx_import);
    return 0;
}
