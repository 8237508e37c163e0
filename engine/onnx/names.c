/* Finding values by name. */
#include "base/cache.h"
#include "onnx/importer.h"

apunn_status apn_import_text(apn_importer *importer, apn_wire bytes, const char **text)
{
    size_t size = apn_wire_size(bytes);
    if (size > 0 && memchr(bytes.at, 0, size)) {
        return apn_fail(APUNN_ERROR_FORMAT, "a name contains a zero byte");
    }

    *text = apn_region_text(&importer->graph->region, (const char *)bytes.at, size);
    return *text ? APUNN_OK : APUNN_ERROR_MEMORY;
}

/* The slot that holds the name, or else the empty one where it belongs. The table's address seeds
 * the hash, so that no file can be made to collide. */
static int *find_slot(const apn_importer *importer, apn_wire name)
{
    uint64_t seed = APN_HASH_START ^ (uintptr_t)importer->slots;
    uint64_t hash = apn_hash(seed, name.at, apn_wire_size(name)) * UINT64_C(0x9e3779b97f4a7c15);

    for (size_t at = (size_t)(hash >> 32);; at++) {
        int *slot = &importer->slots[at & (importer->slot_count - 1)];
        if (*slot == 0 || apn_wire_equals(name, importer->graph->values[*slot - 1].name)) {
            return slot;
        }
    }
}

static apunn_status grow_table(apn_importer *importer)
{
    size_t old_count = importer->slot_count;
    size_t count = old_count ? 4 * old_count : 1024;
    int *old = importer->slots;
    int *slots = apn_alloc(count, sizeof(int));
    if (!slots) {
        return APUNN_ERROR_MEMORY;
    }

    importer->slots = slots;
    importer->slot_count = count;
    for (size_t i = 0; i < old_count; i++) {
        if (old[i]) {
            const char *text = importer->graph->values[old[i] - 1].name;
            *find_slot(importer, apn_wire_of_text(text)) = old[i];
        }
    }
    apn_free(old);
    return APUNN_OK;
}

apunn_status apn_import_name(apn_importer *importer, apn_wire name, int *value)
{
    *value = APN_ABSENT;
    if (apn_wire_size(name) == 0) {
        return APUNN_OK;
    }
    if (2 * importer->name_count >= importer->slot_count) {
        APN_TRY(grow_table(importer));
    }

    int *slot = find_slot(importer, name);
    if (*slot == 0) {
        if (importer->name_count >= APN_MAX_VALUES) {
            return apn_fail(APUNN_ERROR_LIMIT, "the graph has more than %d values", APN_MAX_VALUES);
        }

        const char *text;
        APN_TRY(apn_import_text(importer, name, &text));
        APN_TRY(apn_graph_add_value(importer->graph, text, value));
        importer->name_count++;
        *slot = *value + 1;
    }

    *value = *slot - 1;
    return APUNN_OK;
}
