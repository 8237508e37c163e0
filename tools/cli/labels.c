/* Reads the names of a classifier's classes. A blank line is a class without a name only where the
 * model has a class for it. */
#include "labels.h"

#include "json.h"
#include "values.h"

#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define BLANKS " \t"

enum { FILE_LIMIT_MIB = 64 };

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

static bool split_lines(struct labels *labels)
{
    char *text = (char *)labels->file.data;
    size_t named = 0;

    if (strlen(text) < labels->file.size) {
        return fail("the file is not UTF-8 text: save it as UTF-8, not UTF-16");
    }

    text += strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    while (*text) {
        const char *line = take_line(&text);

        words_add(&labels->names, line);
        named = *line ? labels->names.count : named;
        if (line[utf8_prefix(line)]) {
            return fail("line %zu is not UTF-8 text: save the file as UTF-8", labels->names.count);
        }
    }

    labels->names.count = named;
    return named > 0 || fail("the file holds no labels");
}

bool labels_read(const char *path, struct labels *labels)
{
    labels->path = path;
    return (read_file(path, FILE_LIMIT_MIB, &labels->file) && split_lines(labels)) ||
           fail_about(path);
}

bool labels_fit(struct labels *labels, size_t classes)
{
    struct words *names = &labels->names;
    size_t named = 0;

    if (names->count == classes) {
        return true;
    }

    for (size_t i = 0; i < names->count; i++) {
        named += names->items[i][0] != 0;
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
    free(labels->file.data);
    free(labels->names.items);
}
