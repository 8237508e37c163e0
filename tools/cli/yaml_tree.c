/* Builds a tree from libyaml's events. */
#include "yaml_tree.h"

#include "failure.h"
#include "json.h"
#include "late_library.h"

#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#define FUNCTIONS(X)                                                                               \
    X(yaml_parser_initialize)                                                                      \
    X(yaml_parser_set_input_string)                                                                \
    X(yaml_parser_parse)                                                                           \
    X(yaml_event_delete)                                                                           \
    X(yaml_parser_delete)

LATE_LIBRARY(libyaml, "libyaml-0.so.2", FUNCTIONS)

enum { DEEPEST_NESTING = 32 };

struct growing_tree {
    cJSON **root;
    cJSON *open[DEEPEST_NESTING]; /* the lists and maps that have not ended */
    int depth;
    char *key; /* in a map: the key that waits for its value */
};

/* NULL for an event that starts no value. */
static cJSON *make_value(const yaml_event_t *event)
{
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        return cJSON_CreateString((const char *)event->data.scalar.value);
    case YAML_SEQUENCE_START_EVENT:
        return cJSON_CreateArray();
    case YAML_MAPPING_START_EVENT:
        return cJSON_CreateObject();
    case YAML_ALIAS_EVENT:
        return cJSON_CreateNull();
    default:
        return NULL;
    }
}

static bool take_event(struct growing_tree *tree, const yaml_event_t *event)
{
    cJSON *parent = tree->depth ? tree->open[tree->depth - 1] : NULL;
    size_t line = event->start_mark.line + 1;

    if (event->type == YAML_SEQUENCE_END_EVENT || event->type == YAML_MAPPING_END_EVENT) {
        tree->depth--;
        return true;
    }
    if (cJSON_IsObject(parent) && !tree->key) {
        if (event->type != YAML_SCALAR_EVENT) {
            return fail("the key in line %zu is not text", line);
        }
        tree->key = format_text("%s", (const char *)event->data.scalar.value);
        return true;
    }

    cJSON *value = make_value(event);
    if (parent) {
        json_add(parent, tree->key, value);
    } else if (value) {
        *tree->root = value;
    }
    free(tree->key);
    tree->key = NULL;

    if (cJSON_IsArray(value) || cJSON_IsObject(value)) {
        if (tree->depth == DEEPEST_NESTING) {
            return fail("line %zu is past the limit of %d levels", line, DEEPEST_NESTING);
        }
        tree->open[tree->depth++] = value;
    }
    return true;
}

bool yaml_tree_parse(const char *text, cJSON **tree)
{
    struct growing_tree growing = {.root = tree};
    yaml_parser_t parser;
    yaml_event_t event;
    bool ok = true;

    if (!load_libyaml("labels that are neither plain text nor valid JSON")) {
        return false;
    }
    if (!libyaml.yaml_parser_initialize(&parser)) {
        return fail("out of memory");
    }

    libyaml.yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    for (bool ended = false; ok && !ended;) {
        ok = libyaml.yaml_parser_parse(&parser, &event)
                 ? take_event(&growing, &event)
                 : fail("line %zu is neither JSON nor YAML: %s", parser.problem_mark.line + 1,
                        parser.problem ? parser.problem : "out of memory");

        /* What follows the document must be another, or nothing. */
        ended = event.type == YAML_STREAM_END_EVENT ||
                (event.type == YAML_DOCUMENT_START_EVENT && *tree);
        libyaml.yaml_event_delete(&event);
    }

    free(growing.key);
    libyaml.yaml_parser_delete(&parser);
    return ok;
}
