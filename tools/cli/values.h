/* Parsers for the values of options. Each stores into a member of the type noted beside it. */
#ifndef CLI_VALUES_H
#define CLI_VALUES_H

#include "options.h"

typedef bool value_parser(const char *text, void *member);

value_parser parse_flag;     /* int */
value_parser parse_text;     /* const char * */
value_parser parse_word;     /* struct words, appended to */
value_parser parse_pins;     /* struct words, each LAYER=BACKEND */
value_parser parse_shapes;   /* struct words, each a list of shapes */
value_parser parse_count;    /* int, from 1 */
value_parser parse_limit;    /* int, from 0 */
value_parser parse_fraction; /* float, from 0 to 1 */
value_parser parse_pixels;   /* float, from 0 */
value_parser parse_share;    /* float, from 0 to 10 */
value_parser parse_seconds;  /* float, from 0 */
value_parser parse_rate;     /* double, from N or N/D */
value_parser parse_template; /* struct face_template */
value_parser parse_duration; /* double, from 0 */
value_parser parse_bytes;    /* uint64_t, with an optional K, M or G */
value_parser parse_size;     /* struct size, from WxH or one side */
value_parser parse_triple;   /* struct triple, from one number or three */

bool find_choice(const struct choice *choices, const char *text, int *value);

/* Writes "a, b or c", without aliases. */
void list_choices(const struct choice *choices, char *text, size_t capacity);

#endif
