/* Tells the form of a labels file, and fits its names to a model's classes. */
#include "label_forms.h"
#include "utf8.h"
#include "yaml_tree.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define SPACES " \t\r\n"

enum { FILE_LIMIT_MIB = 64, MOST_DIGITS = 9 };

size_t scan_class_number(const char *text, long *number)
{
    size_t digits = strspn(text, "0123456789");

    digits = digits <= MOST_DIGITS ? digits : 0;
    *number = digits ? strtol(text, NULL, 10) : 0;
    return digits;
}

void labels_add_numbered(struct labels *labels, long number, const char *name)
{
    labels->numbered = grow(labels->numbered, labels->numbered_count, sizeof *labels->numbered);
    labels->numbered[labels->numbered_count++] = (struct numbered_name){number, name};
}

static bool check_encoding(const char *text, size_t size)
{
    size_t valid = utf8_prefix(text);
    size_t line = 1;

    if (strlen(text) < size) {
        return fail("the file is not UTF-8 text: save it as UTF-8, not UTF-16");
    }

    for (size_t at = 0; at < valid; at++) {
        line += text[at] == '\n' || (text[at] == '\r' && text[at + 1] != '\n');
    }
    return valid == size || fail("line %zu is not UTF-8 text: save the file as UTF-8", line);
}

static const char *next_line(const char *text)
{
    text += strcspn(text, "\r\n");
    return text + strspn(text, "\r\n");
}

static const char *skip_comments(const char *text)
{
    text += strspn(text, SPACES);
    while (*text == '#' || strncmp(text, "//", 2) == 0) {
        text = next_line(text);
        text += strspn(text, SPACES);
    }
    return text;
}

/* Plain names may start with a bracket too, as "[unused]" and "{" do. A list or a map starts with a
 * quoted name, or else its bracket closes at the end of the file. */
static bool is_bracketed(const char *text)
{
    if (*text != '[' && *text != '{') {
        return false;
    }

    const char *first = text + strspn(text, "[{0123456789:," SPACES);
    if ((*first == '"' || *first == '\'') &&
        memchr(first + 1, *first, strcspn(first + 1, "\r\n"))) {
        return true;
    }

    const char *end = text + 1;
    for (size_t depth = 1; depth; end++) {
        if (!*end) {
            return false;
        }
        depth += (size_t)((*end == '[' || *end == '{') - (*end == ']' || *end == '}'));
    }
    return !*skip_comments(end) && (strpbrk(text, ",:") || next_line(text) >= end);
}

static bool is_dashed_list(const char *text)
{
    const char *line = text;

    while (*line && (strncmp(line, "- ", 2) == 0 || strchr("# \t", *line))) {
        line = next_line(line);
    }
    return *text == '-' && !*line;
}

static bool is_yaml(const char *path, const char *text)
{
    const char *extension = strrchr(path, '.');

    return (extension && (!strcasecmp(extension, ".yaml") || !strcasecmp(extension, ".yml"))) ||
           !strncmp(text, "names:", 6) || strstr(text, "\nnames:") || is_dashed_list(text);
}

static bool is_label_map(const char *text)
{
    return strncmp(text, "item", 4) == 0 && text[4 + strspn(text + 4, ":" SPACES)] == '{';
}

static int compare_numbers(const void *left, const void *right)
{
    long a = ((const struct numbered_name *)left)->number;
    long b = ((const struct numbered_name *)right)->number;

    return (a > b) - (a < b);
}

static bool sort_numbered(struct labels *labels)
{
    struct numbered_name *numbered = labels->numbered;

    qsort(numbered, labels->numbered_count, sizeof *numbered, compare_numbers);
    labels->names.count = 0;

    for (size_t i = 0; i < labels->numbered_count; i++) {
        if (i > 0 && numbered[i].number == numbered[i - 1].number) {
            return fail("class %ld is named twice, as '%s' and as '%s'", numbered[i].number,
                        numbered[i - 1].name, numbered[i].name);
        }
        words_add(&labels->names, numbered[i].name);
    }
    return true;
}

bool labels_parse(struct labels *labels)
{
    char *text = (char *)labels->file.data;

    if (!check_encoding(text, labels->file.size)) {
        return false;
    }

    text += strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    if (strncmp(text, "```", 3) == 0) {
        return fail("line 1 is a Markdown fence: delete the lines with ```");
    }

    const char *start = skip_comments(text);
    if (is_label_map(start)) {
        return fail("a TensorFlow label map (.pbtxt) is not supported: write each class as a line "
                    "such as '1 cat'");
    }

    /* YAML's brackets also take what Python prints for a list or a dictionary. */
    bool bracketed = is_bracketed(start);
    bool structured = bracketed || is_yaml(labels->path, text);

    labels->document = bracketed ? cJSON_ParseWithOpts(start, NULL, true) : NULL;
    if (structured && !labels->document && !yaml_tree_parse(text, &labels->document)) {
        return false;
    }

    return (structured ? labels_from_document(labels) : labels_from_lines(labels, text)) &&
           (!labels->numbered || sort_numbered(labels)) &&
           (labels->names.count || fail("the file holds no labels"));
}

bool labels_read(const char *path, struct labels *labels)
{
    labels->path = path;
    return (read_file(path, FILE_LIMIT_MIB, &labels->file) && labels_parse(labels)) ||
           fail_about(path);
}

/* Numbers count from 0, and may have gaps; a class in a gap goes by its index. Or they count from
 * 1, and name every class. */
static bool fit_numbered(struct labels *labels, size_t classes)
{
    size_t count = labels->numbered_count;
    long first = labels->numbered[0].number, last = labels->numbered[count - 1].number;
    bool from_one = first == 1 && count == classes && (size_t)last == classes;

    if (!from_one && (size_t)last + 1 != classes) {
        return fail("%s has %zu labels, numbered %ld to %ld, but the model has %zu classes",
                    labels->path, count, first, last, classes);
    }

    labels->numerals = allocate(classes - count, sizeof *labels->numerals);
    labels->names.count = 0;

    for (size_t index = 0, next = 0; index < classes; index++) {
        if ((size_t)labels->numbered[next].number - from_one == index) {
            words_add(&labels->names, labels->numbered[next++].name);
        } else {
            snprintf(labels->numerals[index - next], sizeof *labels->numerals, "%zu", index);
            words_add(&labels->names, labels->numerals[index - next]);
        }
    }

    labels->numbered_count = 0;
    return true;
}

/* Where a model does not show its classes, a numbered file may have gaps up to a limit. */
static bool fit_unknown_classes(struct labels *labels)
{
    enum { MOST_CLASSES = 1 << 20 };
    long last = labels->numbered_count ? labels->numbered[labels->numbered_count - 1].number : -1;

    if (last >= MOST_CLASSES) {
        return fail("%s: class %ld is past the limit of %d", labels->path, last, MOST_CLASSES);
    }
    return last < 0 || fit_numbered(labels, (size_t)last + 1);
}

/* A blank line is a class without a name only where the model has a class for it. */
bool labels_fit(struct labels *labels, size_t classes)
{
    struct words *names = &labels->names;
    size_t named = 0;

    if (classes == 0) {
        return fit_unknown_classes(labels);
    }
    if (labels->numbered_count) {
        return fit_numbered(labels, classes);
    }
    if (names->count == classes) {
        return true;
    }

    for (size_t i = 0; i < names->count; i++) {
        named += labels->document || names->items[i][0] != 0;
    }
    if (named != classes) {
        return fail("%s has %zu labels, but the model has %zu classes", labels->path, named,
                    classes);
    }

    for (size_t from = 0, to = 0; to < classes; from++) {
        names->items[to] = names->items[from];
        to += names->items[to][0] != 0;
    }
    names->count = classes;
    return true;
}

void labels_free(struct labels *labels)
{
    free(labels->names.items);
    free(labels->numbered);
    free(labels->file.data);
    cJSON_Delete(labels->document);
    free(labels->numerals);
}
