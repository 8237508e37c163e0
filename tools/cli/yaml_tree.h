/* Reads YAML into cJSON's tree, so that one reader serves both. */
#ifndef CLI_YAML_TREE_H
#define CLI_YAML_TREE_H

#include <cjson/cJSON.h>
#include <stdbool.h>

/* Of the first document. Every scalar is text, so a class named "no" stays that, and an alias is
 * null. The caller deletes the tree, after a failure too. It is NULL if there is no document. */
bool yaml_tree_parse(const char *text, cJSON **tree);

#endif
