/* Reads a machine's profile. */
#include "machine.h"

#include "failure.h"
#include "files.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool parse_document(const char *text, size_t size, struct machine *machine)
{
    const char *end = text;
    int line = 1;

    if (size == 0) {
        return fail("the file is empty");
    }
    if (memchr(text, 0, size)) {
        return fail("the file is not UTF-8 text");
    }

    machine->document = cJSON_ParseWithLengthOpts(text, size, &end, false);
    for (; text < end; text++) {
        line += *text == '\n';
    }
    return machine->document || fail("line %d is not valid JSON", line);
}

static bool take_figures(const cJSON *figures, struct machine *machine)
{
    if (!cJSON_IsObject(figures) || !figures->child) {
        return fail("there are no \"figures\": this is not the output of 'apunn probe --json'");
    }

    machine->figures = allocate(cJSON_GetArraySize(figures), sizeof *machine->figures);
    for (const cJSON *figure = figures->child; figure; figure = figure->next) {
        if (!cJSON_IsNumber(figure) || !isfinite(figure->valuedouble)) {
            return fail("the figure \"%s\" is not a number", figure->string);
        }
        machine->figures[machine->figure_count++] =
            (apunn_figure){figure->string, figure->valuedouble};
    }
    return true;
}

bool machine_parse(const char *text, size_t size, struct machine *machine)
{
    *machine = (struct machine){0};
    if (!parse_document(text, size, machine)) {
        return false;
    }

    const cJSON *version = cJSON_GetObjectItem(machine->document, "version");
    if (version && cJSON_GetNumberValue(version) != MACHINE_VERSION) {
        return fail("this apunn reads profiles of version %d only", MACHINE_VERSION);
    }

    const cJSON *estimate = cJSON_GetObjectItem(machine->document, "estimate");
    machine->estimate = cJSON_IsTrue(estimate) || cJSON_IsString(estimate);
    machine->name = cJSON_GetStringValue(cJSON_GetObjectItem(machine->document, "name"));
    return take_figures(cJSON_GetObjectItem(machine->document, "figures"), machine);
}

bool machine_read(const char *path, struct machine *machine)
{
    struct bytes file = {0};
    bool ok = read_file(path, 1, &file) && machine_parse((char *)file.data, file.size, machine);

    free(file.data);
    return ok || fail_about(path);
}

void machine_free(struct machine *machine)
{
    cJSON_Delete(machine->document);
    free(machine->figures);
}
