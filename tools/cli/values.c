/* Parses the values of options. A failure says what was expected. */
#include "values.h"

#include "array.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LARGEST_COUNT = 10000000 };

const char *choice_name(const struct choice *choices, int value)
{
    for (; choices->name; choices++) {
        if (choices->value == value) {
            return choices->name;
        }
    }
    return "unknown";
}

void list_choices(const struct choice *choices, char *text, size_t capacity)
{
    size_t count = 0;

    while (choices[count].name &&
           choice_name(choices, choices[count].value) == choices[count].name) {
        count++;
    }

    for (size_t i = 0, at = 0; i < count && at < capacity; i++) {
        const char *before = i == 0 ? "" : i + 1 < count ? ", " : " or ";

        at += snprintf(text + at, capacity - at, "%s%s", before, choices[i].name);
    }
}

bool find_choice(const struct choice *choices, const char *text, int *value)
{
    char names[256];

    for (const struct choice *choice = choices; choice->name; choice++) {
        if (strcasecmp(choice->name, text) == 0) {
            *value = choice->value;
            return true;
        }
    }

    list_choices(choices, names, sizeof names);
    return fail("%s", names);
}

/* Reads a number in [low, high] and moves past it. */
static bool scan_number(const char **text, double low, double high, double *value)
{
    char *end;

    *value = strtod(*text, &end);
    bool found = end != *text && *value >= low && *value <= high;
    *text = end;
    return found;
}

static bool scan_integer(const char **text, int low, int *value)
{
    char *end;
    long number = strtol(*text, &end, 10);
    bool found = end != *text && number >= low && number <= LARGEST_COUNT;

    *value = (int)number;
    *text = end;
    return found;
}

static bool read_float(const char *text, double high, float *value)
{
    double number;
    bool ok = scan_number(&text, 0, high, &number) && !*text;

    *value = ok ? (float)number : 0;
    return ok;
}

bool parse_pin(const char *text, char **layer, apunn_backend *backend)
{
    const char *equals = strrchr(text, '=');
    int value;

    if (!equals || equals == text || !find_choice(backend_choices, equals + 1, &value)) {
        return fail("LAYER=cpu, LAYER=gpu, LAYER=both or LAYER=auto");
    }

    *layer = format_text("%.*s", (int)(equals - text), text);
    *backend = (apunn_backend)value;
    return true;
}

bool parse_flag(const char *text, void *member)
{
    (void)text;
    *(int *)member = 1;
    return true;
}

bool parse_text(const char *text, void *member)
{
    *(const char **)member = text;
    return true;
}

bool parse_word(const char *text, void *member)
{
    words_add(member, text);
    return true;
}

bool parse_pins(const char *text, void *member)
{
    char *layer;
    apunn_backend backend;

    if (!parse_pin(text, &layer, &backend)) {
        return false;
    }

    free(layer);
    return parse_word(text, member);
}

bool parse_shapes(const char *text, void *member)
{
    struct array_shape shape;

    for (const char *rest = text; shape_scan(&rest, &shape); rest++) {
        if (*rest != ',') {
            return *rest ? fail("a shape such as 1x3x480x640") : parse_word(text, member);
        }
    }
    return fail("a shape such as 1x3x480x640");
}

bool parse_count(const char *text, void *member)
{
    return (scan_integer(&text, 1, member) && !*text) ||
           fail("a whole number from 1 to %d", LARGEST_COUNT);
}

bool parse_limit(const char *text, void *member)
{
    return (scan_integer(&text, 0, member) && !*text) ||
           fail("a whole number from 0 to %d", LARGEST_COUNT);
}

bool parse_fraction(const char *text, void *member)
{
    return read_float(text, 1, member) || fail("a number from 0 to 1");
}

bool parse_pixels(const char *text, void *member)
{
    return read_float(text, FLT_MAX, member) || fail("a number of pixels");
}

bool parse_duration(const char *text, void *member)
{
    return (scan_number(&text, 0, FLT_MAX, member) && !*text) || fail("a number of milliseconds");
}

bool parse_bytes(const char *text, void *member)
{
    static const char *const units[] = {"", "K", "M", "G"};
    double number;

    if (scan_number(&text, 0, 0x1p53, &number)) {
        for (size_t i = 0; i < COUNT(units); i++) {
            if (strcasecmp(text, units[i]) == 0) {
                *(uint64_t *)member = (uint64_t)fmin(ceil(ldexp(number, 10 * (int)i)), 0x1p63);
                return true;
            }
        }
    }
    return fail("a number of bytes, such as 64M");
}

bool parse_size(const char *text, void *member)
{
    struct size *size = member;
    bool ok = scan_integer(&text, 1, &size->width);

    size->height = size->width;
    if (ok && *text == 'x') {
        text++;
        ok = scan_integer(&text, 1, &size->height);
    }
    return (ok && !*text) || fail("a size such as 640x480");
}

bool parse_triple(const char *text, void *member)
{
    struct triple *triple = member;
    double number;

    for (int count = 1; count <= 3 && scan_number(&text, -FLT_MAX, FLT_MAX, &number); count++) {
        for (int channel = count - 1; channel < 3; channel++) {
            triple->values[channel] = (float)number;
        }

        triple->given = !*text && count != 2;
        if (*text++ != ',') {
            return triple->given || fail("one number, or three with commas");
        }
    }
    return fail("one number, or three with commas");
}

bool parse_share(const char *text, void *member)
{
    return read_float(text, 10, member) || fail("a number from 0 to 10");
}

bool parse_seconds(const char *text, void *member)
{
    return read_float(text, FLT_MAX, member) || fail("a number of seconds");
}

bool parse_rate(const char *text, void *member)
{
    double frames, seconds = 1;
    bool ok = scan_number(&text, 0, DBL_MAX, &frames);

    if (ok && *text == '/') {
        text++;
        ok = scan_number(&text, 1, DBL_MAX, &seconds);
    }

    double rate = *(double *)member = frames / seconds;
    return (ok && !*text && rate >= 0.001 && rate <= 1000) ||
           fail("frames a second, from 0.001 to 1000, such as 25 or 30000/1001");
}

bool parse_template(const char *text, void *member)
{
    static const struct choice names[] = {{"auto", APUNN_ALIGNMENT_AUTO},
                                          {"arcface", APUNN_ALIGNMENT_ARCFACE},
                                          {"dlib", APUNN_ALIGNMENT_DLIB},
                                          {0}};
    struct face_template *template = member;
    bool ok = true;

    template->has_points = !find_choice(names, text, &template->alignment);
    for (int i = 0; ok && template->has_points && i < 2 * LANDMARKS; i++) {
        apunn_point *point = &template->points[i / 2];
        double value;

        ok = scan_number(&text, -LARGEST_COUNT, LARGEST_COUNT, &value) &&
             *text++ == (i + 1 < 2 * LANDMARKS ? ',' : 0);
        *(i % 2 ? &point->y : &point->x) = ok ? (float)value : 0;
    }
    return ok || fail("auto, arcface, dlib, or five points as X,Y,X,Y,X,Y,X,Y,X,Y");
}
