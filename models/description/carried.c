/* Reads numbers and labels from a model's metadata. */
#include "carried.h"

#include <ctype.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SPACES " \t\r\n"

const char *apn_carried(const apunn_model *model, const char *key)
{
    const apunn_metadata *entry;
    for (size_t i = 0; (entry = apunn_model_metadata(model, i)); i++) {
        if (strcmp(entry->key, key) == 0) {
            return entry->value;
        }
    }
    return "";
}

bool apn_carries(const apunn_model *model, const char *key, const char *value)
{
    return strcmp(apn_carried(model, key), value) == 0;
}

bool apn_is_from_ultralytics(const apunn_model *model)
{
    return apn_carried(model, "names")[0] != 0;
}

bool apn_is_from_tflite(const apunn_model *model)
{
    return strcmp(apunn_model_format(model), "tflite") == 0;
}

bool apn_has_operator(const apunn_model *model, const char *onnx, const char *tflite)
{
    const char *name = apn_is_from_tflite(model) ? tflite : onnx;
    const apunn_operator *used;
    for (size_t i = 0; (used = apunn_model_operator(model, i)); i++) {
        if (strcmp(used->name, name) == 0) {
            return true;
        }
    }
    return false;
}

static size_t scan_numbers(const char *text, float *numbers, size_t most)
{
    for (size_t count = 0;; count++) {
        text += strspn(text, "[]()," SPACES);
        if (!*text) {
            return count;
        }

        char *end;
        float number = strtof(text, &end);
        if (end == text || !isfinite(number) || count == most) {
            return 0;
        }
        numbers[count] = number;
        text = end;
    }
}

size_t apn_carried_numbers(const apunn_model *model, const char *key, float *numbers, size_t most)
{
    /* The application's locale may have a decimal comma. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) {
        return 0;
    }

    locale_t theirs = uselocale(plain);
    size_t count = scan_numbers(apn_carried(model, key), numbers, most);
    uselocale(theirs);
    freelocale(plain);
    return count;
}

/* Splits in place. Blank lines at the end are no classes. */
static size_t split_lines(char *text, const char **labels)
{
    size_t count = 0;
    size_t named = 0;

    text += strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    while (*text) {
        char *end = text + strcspn(text, "\r\n");
        labels[count++] = text;
        named = end > text ? count : named;

        text = end + (end[0] != 0) + (end[0] == '\r' && end[1] == '\n');
        *end = 0;
    }
    return named;
}

/* Copies what follows a backslash, of which a code is written as UTF-8, and moves both on. */
static void unescape(const char **from, char **to)
{
    char kind = *(*from)++;
    size_t digits = kind == 'x' ? 2 : kind == 'u' ? 4 : 0;
    char hex[5] = "";

    for (size_t i = 0; i < digits && isxdigit((unsigned char)**from); i++) {
        hex[i] = *(*from)++;
    }

    unsigned long code = strtoul(hex, NULL, 16);
    if (code == 0) {
        *(*to)++ = (char)(strchr("nrt", kind) ? ' ' : kind);
        return;
    }

    int following = (code >= 0x80) + (code >= 0x800);
    *(*to)++ = (char)((following ? 0xFF80 >> following : 0) | code >> 6 * following);
    while (following-- > 0) {
        *(*to)++ = (char)(0x80 | (code >> 6 * following & 0x3F));
    }
}

/* Copies a quoted or a bare word, and moves both on past it and any spaces. NULL if none is there.
 */
static const char *scan_word(const char **from, char **to)
{
    const char *word = *to;
    const char *start = *from += strspn(*from, SPACES);
    bool is_quoted = *start == '\'' || *start == '"';

    for (*from += is_quoted; is_quoted ? **from != *start : !strchr(",:]}", **from);) {
        char letter = *(*from)++;
        if (!letter) {
            return NULL;
        }
        if (letter == '\\' && **from) {
            unescape(from, to);
        } else {
            *(*to)++ = letter;
        }
    }

    *(*to)++ = 0;
    *from += is_quoted;
    *from += strspn(*from, SPACES);
    return *from > start ? word : NULL;
}

/* A list of names, or a dictionary of them by number, as Python or JSON prints it. */
static size_t scan_names(const char *from, char *to, const char **labels, size_t room)
{
    char opening = *from;
    size_t count = 0;

    if (opening != '{' && opening != '[') {
        return 0;
    }

    do {
        from++;
        const char *word = scan_word(&from, &to);
        size_t index = count++;

        if (word && opening == '{' && *from == ':') {
            from++;
            index = isdigit((unsigned char)*word) ? strtoul(word, NULL, 10) : room;
            word = scan_word(&from, &to);
        }
        if (!word || index >= room) {
            return 0;
        }
        labels[index] = word;
    } while (*from == ',');

    for (size_t i = 0; i < count; i++) {
        if (!labels[i]) {
            return 0;
        }
    }
    return *from == '}' || *from == ']' ? count : 0;
}

apunn_status apn_read_carried_labels(const apunn_model *model, apn_region *region,
                                     apunn_description *description)
{
    bool is_lines = !apn_is_from_ultralytics(model);
    const char *text = apn_carried(model, is_lines ? "labels" : "names");
    size_t room = 1;

    for (const char *letter = text; *letter; letter++) {
        room += strchr(is_lines ? "\r\n" : ",", *letter) != NULL;
    }

    const char **labels = apn_region_alloc(region, room, sizeof *labels);
    char *copy = apn_region_text(region, text, strlen(text));
    if (!labels || !copy) {
        return APUNN_ERROR_MEMORY;
    }

    size_t count = is_lines ? split_lines(copy, labels) : scan_names(text, copy, labels, room);
    if (count > 0) {
        description->labels = labels;
        description->label_count = count;
        description->labels_origin = APUNN_ORIGIN_CARRIED;
    }
    return APUNN_OK;
}
