/* Decodes UTF-8, whatever the locale. */
#include "utf8.h"

/* The bounds on the second byte exclude overlong forms, surrogates and everything past U+10FFFF. */
struct character utf8_character(const char *text)
{
    const unsigned char *bytes = (const unsigned char *)text;
    unsigned lead = bytes[0];
    struct character lone = {lead, 1, .valid = lead < 0x80};

    if (lead < 0xC2 || lead > 0xF4) {
        return lone;
    }

    size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    uint32_t code = lead & 0x7F >> length;

    for (size_t i = 1; i < length; i++, low = 0x80, high = 0xBF) {
        if (bytes[i] < low || bytes[i] > high) {
            return lone;
        }
        code = code << 6 | (bytes[i] & 0x3F);
    }
    return (struct character){code, length, .valid = true};
}

size_t utf8_prefix(const char *text)
{
    size_t at = 0;

    for (struct character next; (next = utf8_character(text + at)).code && next.valid;) {
        at += next.length;
    }
    return at;
}
