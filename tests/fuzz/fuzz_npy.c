/* Fuzzes the .npy reader and the changes of type that follow it. */
#include "tools/cli/npy.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What has been converted once must come back unchanged from the widest type. */
static void check_round_trip(struct array *array)
{
    apunn_type type = array->type;
    size_t bytes = array->count * apunn_type_size(type);
    void *before = malloc(bytes + 1);

    memcpy(before, array->data, bytes);
    if (!array_convert(array, APUNN_TYPE_FLOAT64) || !array_convert(array, type) ||
        memcmp(before, array->data, bytes) != 0) {
        abort();
    }
    free(before);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (int type = APUNN_TYPE_FLOAT32; type <= APUNN_TYPE_UINT64; type++) {
        struct array array;

        if (!npy_parse(data, size, &array)) {
            break;
        }
        if (apunn_type_size((apunn_type)type) && (int)array.type != type &&
            array_convert(&array, (apunn_type)type)) {
            check_round_trip(&array);
        }
        free(array.data);
    }
    return 0;
}
