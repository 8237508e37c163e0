/* Finding values by name, within a scope. */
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
static int *find_slot(const apn_importer *importer, int scope, apn_wire name)
{
    uint64_t seed = APN_HASH_START ^ (uintptr_t)importer->slots ^ (uint64_t)scope << 12;
    uint64_t hash = apn_hash(seed, name.at, apn_wire_size(name)) * UINT64_C(0x9e3779b97f4a7c15);
    const apn_name *names = importer->names.data;

    for (size_t at = (size_t)(hash >> 32);; at++) {
        int *slot = &importer->slots[at & (importer->slot_count - 1)];
        if (*slot == 0 || (names[*slot - 1].scope == scope &&
                           apn_wire_compare(names[*slot - 1].text, name) == 0)) {
            return slot;
        }
    }
}

static apunn_status grow_table(apn_importer *importer)
{
    size_t count = importer->slot_count ? 4 * importer->slot_count : 1024;
    int *slots = apn_alloc(count, sizeof(int));
    if (!slots) {
        return APUNN_ERROR_MEMORY;
    }

    apn_free(importer->slots);
    importer->slots = slots;
    importer->slot_count = count;
    const apn_name *names = importer->names.data;
    for (size_t i = 0; i < importer->name_count; i++) {
        *find_slot(importer, names[i].scope, names[i].text) = (int)i + 1;
    }
    return APUNN_OK;
}

/* A name that is new in the scope gets a new value, or unless `adds_value` the one in `value`. */
static apunn_status look_up(apn_importer *importer, apn_wire name, bool adds_value, int *value)
{
    if (2 * importer->name_count >= importer->slot_count) {
        APN_TRY(grow_table(importer));
    }

    int *slot = find_slot(importer, importer->scope.number, name);
    if (*slot != 0) {
        *value = ((apn_name *)importer->names.data)[*slot - 1].value;
        return APUNN_OK;
    }
    if (importer->name_count >= APN_MAX_VALUES) {
        return apn_fail(APUNN_ERROR_LIMIT, "the graph has more than %d values", APN_MAX_VALUES);
    }

    APN_TRY(apn_buffer_grow(&importer->names, importer->name_count + 1, sizeof(apn_name)));
    if (adds_value) {
        const char *text;
        APN_TRY(apn_import_text(importer, name, &text));
        APN_TRY(apn_graph_add_value(importer->graph, text, value));
    }
    ((apn_name *)importer->names.data)[importer->name_count++] =
        (apn_name){name, importer->scope.number, *value};
    *slot = (int)importer->name_count;
    return APUNN_OK;
}

apunn_status apn_import_name(apn_importer *importer, apn_wire name, int *value)
{
    *value = APN_ABSENT;
    return apn_wire_size(name) == 0 ? APUNN_OK : look_up(importer, name, true, value);
}

apunn_status apn_import_alias(apn_importer *importer, apn_wire name, int value)
{
    return look_up(importer, name, false, &value);
}

apunn_status apn_import_enter_scope(apn_importer *importer)
{
    importer->scope.number = ++importer->scope_count;
    return apn_import_check_depth(++importer->scope.depth);
}

apunn_status apn_import_check_depth(int depth)
{
    if (depth > APN_MAX_NESTING) {
        return apn_fail(APUNN_ERROR_LIMIT,
                        "subgraphs and functions are nested more than %d deep, or without end",
                        APN_MAX_NESTING);
    }
    return APUNN_OK;
}
