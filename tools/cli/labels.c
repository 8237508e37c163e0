/* Reads the names of a classifier's classes. A blank line is a class without a name, unless only
 * blank lines follow it. */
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
    return (read_file(path, FILE_LIMIT_MIB, &labels->file) && split_lines(labels)) ||
           fail_about(path);
}

void labels_free(struct labels *labels)
{
    free(labels->file.data);
    free(labels->names.items);
}
