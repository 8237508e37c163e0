/* A reader of FlatBuffers that never leaves its bytes. Every call takes constant time, except for
 * the search of a FlexBuffer. */
#ifndef APN_FLAT_H
#define APN_FLAT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What lies outside the bytes reads as absent, and sets `damaged`, which a caller checks once. */
typedef struct apn_flat {
    const uint8_t *bytes;
    size_t size;
    bool damaged;
} apn_flat;

/* An absent table is at 0, and has no fields. */
typedef struct apn_flat_table {
    apn_flat *file;
    size_t at;
} apn_flat_table;

/* A vector or a string, all of which lies inside the bytes. An absent one is empty. */
typedef struct apn_flat_vector {
    apn_flat *file;
    const uint8_t *items; /* in no alignment */
    size_t count, width;
} apn_flat_vector;

/* An unsigned little-endian number of 1 to 8 bytes. */
uint64_t apn_flat_read(apn_flat *file, uint64_t at, size_t width);

apn_flat_table apn_flat_root(apn_flat *file);

/* Fields are numbered from 0 in the schema's order, where a union takes two. */
int64_t apn_flat_integer(apn_flat_table table, int field, size_t width, int64_t fallback);
float apn_flat_float(apn_flat_table table, int field);
apn_flat_table apn_flat_child(apn_flat_table table, int field);
apn_flat_vector apn_flat_list(apn_flat_table table, int field, size_t width);

/* An enumeration or a bool, and an int, whose defaults are 0. */
int apn_flat_byte(apn_flat_table table, int field);
int apn_flat_int(apn_flat_table table, int field);

/* An index out of range gives 0, or an absent table. Items of one or two bytes have no sign. */
int64_t apn_flat_integer_at(apn_flat_vector vector, size_t index);
float apn_flat_float_at(apn_flat_vector vector, size_t index);
apn_flat_table apn_flat_child_at(apn_flat_vector vector, size_t index);

bool apn_flat_equals(apn_flat_vector string, const char *text);

/* A number or bool in a FlexBuffer whose root is a map, among its first 256 keys. */
double apn_flex_number(apn_flat_vector buffer, const char *key, double fallback);

#endif
