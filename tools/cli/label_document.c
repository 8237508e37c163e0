/* Labels in JSON or YAML: a list or a map, alone or under one of the keys that tools give it. */
#include "label_forms.h"

/* Of Transformers, Ultralytics, timm, torchvision and COCO, among others. */
static const char *const collection_keys[] = {
    "id2label",    "names",      "label_names", "labels",       "classes",
    "class_names", "categories", "label2id",    "class_to_idx", NULL};
static const char *const name_keys[] = {"display_name", "name", "label", NULL};
static const char *const number_keys[] = {"index", "id", NULL};

static cJSON *find_member(const cJSON *object, const char *const *keys, bool collection)
{
    for (; *keys; keys++) {
        cJSON *member = cJSON_GetObjectItemCaseSensitive(object, *keys);

        if (member && (member->child != NULL) == collection) {
            return member;
        }
    }
    return NULL;
}

static bool is_number_text(const char *text, long *number)
{
    size_t digits = scan_class_number(text, number);

    return digits && !text[digits];
}

static bool read_number(const cJSON *value, long *number)
{
    if (cJSON_IsNumber(value)) {
        *number = value->valueint;
        return value->valueint >= 0 && value->valueint == value->valuedouble;
    }
    return cJSON_IsString(value) && is_number_text(value->valuestring, number);
}

/* A class as a pair: Keras's WordNet code and name, or a number and a name in either order. */
static cJSON *pick_from_pair(const cJSON *pair, bool name)
{
    if (cJSON_GetArraySize(pair) != 2) {
        return NULL;
    }

    bool name_is_first = cJSON_IsString(pair->child) && cJSON_IsNumber(pair->child->next);
    return name == name_is_first ? pair->child : pair->child->next;
}

/* NULL for what is no name. */
static const char *read_name(cJSON *value)
{
    if (cJSON_IsObject(value)) {
        value = find_member(value, name_keys, false);
    } else if (cJSON_IsArray(value)) {
        value = pick_from_pair(value, true);
    }

    /* cJSON frees the text along with the value. */
    if (value && cJSON_IsNumber(value)) {
        value->valuestring = cJSON_PrintUnformatted(value);
    }
    return value ? value->valuestring : NULL;
}

static bool read_list(struct labels *labels, const cJSON *list)
{
    for (cJSON *item = list->child; item; item = item->next) {
        const char *name = read_name(item);
        long number;

        if (!name) {
            return fail("item %zu of the list is not a name", labels->names.count + 1);
        }

        words_add(&labels->names, name);
        if (read_number(cJSON_IsArray(item) ? pick_from_pair(item, false)
                                            : find_member(item, number_keys, false),
                        &number)) {
            labels_add_numbered(labels, number, name);
        }
    }
    return !labels->numbered || labels->numbered_count == labels->names.count ||
           fail("only some items of the list have a class number");
}

/* From numbers to names, or from names to numbers. JSON's keys are always text, so a value that is
 * a number there is the class's. */
static bool read_map(struct labels *labels, const cJSON *map)
{
    for (cJSON *item = map->child; item; item = item->next) {
        long number;
        bool by_number = !cJSON_IsNumber(item) && is_number_text(item->string, &number);
        const char *name = by_number ? read_name(item) : item->string;

        if (!name || !(by_number || read_number(item, &number))) {
            return fail("found no labels at '%s': give a list of names, a map from numbers to "
                        "names, or either as 'names' or 'id2label'",
                        item->string);
        }
        labels_add_numbered(labels, number, name);
    }
    return true;
}

bool labels_from_document(struct labels *labels)
{
    const cJSON *member = find_member(labels->document, collection_keys, true);
    const cJSON *collection = member ? member : labels->document;

    if (cJSON_IsArray(collection)) {
        return read_list(labels, collection);
    }
    return !cJSON_IsObject(collection) || read_map(labels, collection);
}
