/* Reads text that is meant to be UTF-8, and may not be. */
#ifndef CLI_UTF8_H
#define CLI_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A byte that starts no valid sequence stands for itself, as it does on an 8-bit terminal. */
struct character {
    uint32_t code;
    size_t length;
    bool valid;
};

struct character utf8_character(const char *text);

/* The length of the longest prefix that is valid. */
size_t utf8_prefix(const char *text);

/* C0, DEL and C1. */
static inline bool is_control(struct character character)
{
    return character.code < 0x20 || (character.code >= 0x7F && character.code < 0xA0);
}

#endif
