/* Reads and writes whole files. */
#include "files.h"

#include "console.h"
#include "failure.h"
#include "source.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool read_file(const char *path, int limit_mib, struct bytes *bytes)
{
    struct source source;
    bool ok = source_open(&source, path) && source_read_rest(&source, limit_mib);

    *bytes = (struct bytes){source.data, source.size};
    source.data = NULL;
    source_close(&source);
    return ok;
}

/* In the file's own folder, since a rename cannot leave a file system. */
static void open_draft(struct output *output)
{
    const char *slash = strrchr(output->path, '/');
    int folder_length = slash ? (int)(slash + 1 - output->path) : 0;

    for (int attempt = 0; attempt == 0 || (!output->stream && errno == EEXIST); attempt++) {
        free(output->draft);
        output->draft =
            format_text("%.*s.apunn-%d-%d", folder_length, output->path, (int)getpid(), attempt);
        output->stream = fopen(output->draft, "wbxe");
    }
}

static void release(struct output *output)
{
    free(output->path);
    free(output->draft);
    release_interrupts();
}

bool output_begin(struct output *output, const char *path)
{
    char *linked = realpath(path, NULL);
    struct stat older;

    *output = (struct output){.path = linked ? linked : format_text("%s", path)};
    bool exists = lstat(output->path, &older) == 0;
    bool replaceable = !exists || (S_ISREG(older.st_mode) && access(output->path, W_OK) == 0);

    if (replaceable) {
        hold_interrupts();
        open_draft(output);
    }

    if (output->stream && exists) {
        fchmod(fileno(output->stream), older.st_mode & 0777);
    } else if (!output->stream && (!replaceable || errno == EACCES)) {
        /* A file may be writable where its folder is not. */
        free(output->draft);
        output->draft = NULL;
        output->stream = fopen(output->path, "wbe");
    }

    if (!output->stream) {
        failure_set("%s", strerror(errno));
        release(output);
        return false;
    }
    hold_interrupts();
    return true;
}

bool output_finish(struct output *output, bool complete)
{
    bool intact = !ferror(output->stream);
    bool written = fclose(output->stream) == 0 && intact;
    bool ok = complete && ((written && (!output->draft || !rename(output->draft, output->path))) ||
                           fail("%s", strerror(errno)));

    if (!ok && output->draft) {
        unlink(output->draft);
    }
    release(output);
    return ok;
}

bool is_folder(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool make_folder(const char *path)
{
    int error = mkdir(path, 0777) == 0 ? 0 : errno;

    return is_folder(path) || fail("%s", strerror(error == EEXIST ? ENOTDIR : error));
}

bool make_folders(const char *path)
{
    char *part = format_text("%s", path);
    bool ok = true;

    for (char *slash = part; ok && *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        ok = make_folder(part);
        *slash = '/';
    }

    free(part);
    return ok && make_folder(path);
}

char *join_path(const char *folder, const char *name)
{
    size_t length = strlen(folder);

    return format_text("%s%s%s", folder, length && folder[length - 1] == '/' ? "" : "/", name);
}
