/* Labels as lines of text: a name each, or a name with its class's number before or after it. */
#include "label_forms.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t"
#define SEPARATORS ":,;=|\t"

enum { LONGEST_TITLE = 256 };

struct numbered_line {
    long number;
    char *name;
    size_t length;
    char separator; /* a space if there is no other */
};

typedef bool line_splitter(char *line, struct numbered_line *parts);

/* Cuts the first line off `text`, and gives it without the blanks around it. */
static char *take_line(char **text)
{
    char *start = *text + strspn(*text, BLANKS);
    char *end = start + strcspn(start, "\r\n");

    *text = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != 0);
    while (end > start && strchr(BLANKS, end[-1])) {
        end--;
    }

    *end = 0;
    return start;
}

static bool is_one_of(char letter, const char *set)
{
    return letter && strchr(set, letter);
}

/* "2 car", "2: car", "2. car", "2 - car" or "2,car", but not the names "2-3", "2.5" or "2nd". */
static bool split_number_first(char *line, struct numbered_line *parts)
{
    bool quoted = *line == '"';
    size_t digits = scan_class_number(line + quoted, &parts->number);

    if (!digits || (quoted && line[digits + 1] != '"')) {
        return false;
    }

    char *end = line + digits + 2 * quoted;
    char *mark = end + strspn(end, " ");
    char *after = *mark ? mark + 1 + strspn(mark + 1, BLANKS) : mark;
    bool joins_numbers = is_one_of(*mark, ".-") && isdigit((unsigned char)*after);
    bool marked = is_one_of(*mark, SEPARATORS ".-)");

    parts->separator = marked ? *mark : ' ';
    parts->name = marked ? after : mark;
    parts->length = strlen(parts->name);
    return marked ? !joins_numbers : mark > end;
}

/* "car,2" or "car: 2", but not the name "Class 2". */
static bool split_number_last(char *line, struct numbered_line *parts)
{
    char *start = line + strlen(line);

    while (start > line && isdigit((unsigned char)start[-1])) {
        start--;
    }

    char *mark = start;
    while (mark > line && mark[-1] == ' ') {
        mark--;
    }
    if (mark == line || !is_one_of(mark[-1], SEPARATORS)) {
        return false;
    }

    *parts = (struct numbered_line){0, line, (size_t)(mark - 1 - line), mark[-1]};
    return scan_class_number(start, &parts->number) > 0;
}

static bool is_remark(const char *line)
{
    return line[0] == '#' || !line[strspn(line, SEPARATORS " ")];
}

/* As "star" and "stars". */
static bool is_same_unit(const struct numbered_line *a, const struct numbered_line *b)
{
    size_t length = a->length - (a->length && a->name[a->length - 1] == 's');

    return a->separator == ' ' && b->length - length <= 1 && !strncmp(a->name, b->name, length) &&
           (b->length == length || b->name[length] == 's');
}

/* As "0:30" or "4:3". */
static bool is_time_or_ratio(const char *line)
{
    long number;
    size_t digits = scan_class_number(line, &number);

    return digits && line[digits] == ':' && isdigit((unsigned char)line[digits + 1]);
}

/* What the lines have in common, when split one way. */
struct line_survey {
    size_t count, strays; /* the lines with a number, and those without */
    size_t stray;         /* the first line without one that is no title, from 1 */
    long least, most;
    bool spaced, shuffled, one_unit, all_times;
};

static struct line_survey survey_lines(const struct words *lines, line_splitter *split)
{
    struct line_survey survey = {.one_unit = true, .all_times = true};
    struct numbered_line parts, previous = {0};

    for (size_t i = 0; i < lines->count; i++) {
        char *line = (char *)lines->items[i];

        if (is_remark(line)) {
            continue;
        }
        if (!split(line, &parts)) {
            survey.stray = survey.stray || !survey.count ? survey.stray : i + 1;
            survey.strays++;
            continue;
        }

        survey.least = survey.count && survey.least < parts.number ? survey.least : parts.number;
        survey.most = survey.most > parts.number ? survey.most : parts.number;
        survey.spaced |= parts.separator == ' ';
        survey.shuffled |= parts.number < previous.number;
        survey.one_unit &= !survey.count || is_same_unit(&previous, &parts);
        survey.all_times &= is_time_or_ratio(line);
        survey.count++;
        previous = parts;
    }
    return survey;
}

/* Names may start with numbers of their own: "20 km/h", "1 star" and "2 stars", or "0 to 2" and
 * "3 to 9". Classes' numbers start at 0 or 1, and few are left out. */
static bool are_class_numbers(struct line_survey survey)
{
    bool like_prose = survey.spaced && !survey.shuffled;
    bool sparse = (size_t)survey.most >= 2 * survey.count;
    bool mixed = survey.stray || (survey.strays && survey.least == 1);

    if (!survey.count || survey.count < survey.strays || survey.least > 1 || survey.all_times) {
        return false;
    }
    return !(like_prose && (sparse || mixed)) && !(survey.one_unit && survey.count > 1);
}

/* Without what a spreadsheet adds: quotes, doubled quotes inside them, and empty cells. */
static const char *cut_name(struct numbered_line parts)
{
    char *name = parts.name;
    char *end = name + parts.length;

    while (end > name && (is_one_of(end[-1], BLANKS ",") || end[-1] == parts.separator)) {
        end--;
    }
    *end = 0;

    char quote = *name;
    if (end - name >= 2 && is_one_of(quote, "\"'") && end[-1] == quote) {
        char *kept = name;

        for (const char *next = name + 1; next < end - 1; next++) {
            next += next[0] == quote && next[1] == quote;
            *kept++ = *next;
        }
        *kept = 0;
    }
    return name;
}

static size_t cell_length(const char *cell, char separator)
{
    size_t length = 0;

    for (bool quoted = false; cell[length] && (quoted || cell[length] != separator); length++) {
        quoted ^= cell[length] == '"';
    }
    return length;
}

/* A title of three cells or more makes the file a table. The name is then in the first column
 * after the numbers whose heading says so, or else in the very first. */
static void keep_name_column(const char *title, struct numbered_line *parts)
{
    int columns = 0, chosen = 0;

    for (const char *cell = title; *(cell += cell_length(cell, parts->separator));) {
        char *heading = format_text("%.*s", (int)cell_length(cell + 1, parts->separator), cell + 1);

        columns++;
        cell++;
        if (!chosen && (strcasestr(heading, "name") || strcasestr(heading, "label"))) {
            chosen = columns;
        }
        free(heading);
    }

    for (int column = 1; columns > 1 && column <= (chosen ? chosen : 1); column++) {
        parts->name += column > 1 ? parts->length + (parts->name[parts->length] != 0) : 0;
        parts->name += strspn(parts->name, " ");
        parts->length = cell_length(parts->name, parts->separator);
    }
}

static bool take_numbered(struct labels *labels, line_splitter *split, size_t stray)
{
    const char *title = "";
    struct numbered_line parts;

    if (stray) {
        return fail("line %zu has no class number, as the others do", stray);
    }

    for (size_t i = 0; i < labels->names.count; i++) {
        char *line = (char *)labels->names.items[i];

        if (is_remark(line)) {
            continue;
        }
        if (!split(line, &parts)) {
            title = strlen(line) <= LONGEST_TITLE ? line : "";
            continue;
        }

        if (split == split_number_first && is_one_of(parts.separator, SEPARATORS)) {
            keep_name_column(title, &parts);
        }
        labels_add_numbered(labels, parts.number, cut_name(parts));
    }
    return true;
}

bool labels_from_lines(struct labels *labels, char *text)
{
    static line_splitter *const splitters[] = {split_number_first, split_number_last};
    size_t named = 0;

    while (*text) {
        const char *line = take_line(&text);

        words_add(&labels->names, line);
        named = *line ? labels->names.count : named;
    }
    labels->names.count = named;

    for (size_t i = 0; i < COUNT(splitters); i++) {
        struct line_survey survey = survey_lines(&labels->names, splitters[i]);

        if (are_class_numbers(survey)) {
            return take_numbered(labels, splitters[i], survey.stray);
        }
    }
    return true;
}
