/* Fuzzes the labels reader. Labels that fit a model must give valid text for each of its classes.
 */
#include "tools/cli/json.h"
#include "tools/cli/json_output.h"
#include "tools/cli/labels.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct labels labels = {.path = "labels", .file = {allocate(size + 1, 1), size}};

    json_open();
    memcpy(labels.file.data, data, size);

    bool ok = labels_parse(&labels);
    size_t classes = labels.names.count + size % 3 - (labels.names.count > 1);

    if (ok && labels_fit(&labels, classes)) {
        cJSON *names = cJSON_CreateArray();

        if (labels.names.count != classes) {
            abort();
        }
        for (size_t i = 0; i < classes; i++) {
            json_add_text(names, NULL, labels.names.items[i]);
        }
        cJSON_Delete(names);
    }

    labels_free(&labels);
    return 0;
}
