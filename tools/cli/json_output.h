/* Prints the command's JSON, and the same about a tensor for people. */
#ifndef CLI_JSON_OUTPUT_H
#define CLI_JSON_OUTPUT_H

#include "json.h"

/* Makes cJSON end the process when memory runs out, so that it never drops a member. */
void json_open(void);

/* Prints one flushed line to standard output. json_print also deletes the value. */
void json_write(const cJSON *value);
void json_print(cJSON *value);

/* Prints a tensor's name, type, shape and any quantisation, and ends the line. */
void print_tensor(const apunn_tensor *tensor);

#endif
