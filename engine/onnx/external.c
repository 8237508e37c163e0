/* Reading tensors that are stored in other files, which must lie inside the model's folder. */
#include "onnx/importer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TENSOR_EXTERNAL_DATA = 13, ENTRY_KEY = 1, ENTRY_VALUE = 2 };

typedef struct reference {
    const char *location;
    uint64_t offset, length;
} reference;

static apunn_status read_decimal(apn_wire text, uint64_t *number)
{
    bool valid = apn_wire_size(text) > 0 && apn_wire_size(text) <= 18;
    for (*number = 0; valid && text.at != text.end; text.at++) {
        valid = *text.at >= '0' && *text.at <= '9';
        *number = *number * 10 + (uint64_t)(*text.at - '0');
    }
    return valid ? APUNN_OK
                 : apn_fail(APUNN_ERROR_FORMAT, "external data has a bad offset or length");
}

static apunn_status read_reference(apn_importer *importer, apn_wire message, reference *data)
{
    for (apn_field entry; apn_wire_next_of(&message, TENSOR_EXTERNAL_DATA, &entry);) {
        apn_wire key = apn_wire_find(entry.bytes, ENTRY_KEY).bytes;
        apn_wire value = apn_wire_find(entry.bytes, ENTRY_VALUE).bytes;
        if (apn_wire_equals(key, "location")) {
            APN_TRY(apn_import_text(importer, value, &data->location));
        } else if (apn_wire_equals(key, "offset")) {
            APN_TRY(read_decimal(value, &data->offset));
        } else if (apn_wire_equals(key, "length")) {
            APN_TRY(read_decimal(value, &data->length));
        }
    }
    return APUNN_OK;
}

static apunn_status fail_with_errno(void)
{
    return apn_fail(errno == ENOMEM ? APUNN_ERROR_MEMORY : APUNN_ERROR_FILE, "%s", strerror(errno));
}

/* Whether `path` lies in the folder of `file`, or below it. Both are absolute, and free of links.
 */
static bool is_beside(const char *path, const char *file)
{
    size_t folder_length = (size_t)(strrchr(file, '/') - file) + 1;
    return strncmp(path, file, folder_length) == 0;
}

/* Follows every link and "..", and only then looks at where the file is. A model that is a link has
 * two folders: a Hugging Face cache links both it and its data into a second one. */
static apunn_status resolve(const char *model, const char *location, char path[PATH_MAX])
{
    char joined[PATH_MAX], folder[PATH_MAX];
    const char *slash = strrchr(model, '/');
    int length = slash ? (int)(slash - model + 1) : 0;
    snprintf(joined, sizeof joined, "%.*s.", length, model);
    if (!realpath(joined, folder)) {
        return fail_with_errno();
    }

    const char *prefix = folder[1] ? folder : "";
    if (snprintf(joined, sizeof joined, "%s/%s", prefix, location) >= (int)sizeof joined) {
        return apn_fail(APUNN_ERROR_FILE, "the path is too long");
    }
    if (location[0] != '/' && !realpath(joined, path)) {
        return fail_with_errno();
    }

    joined[strlen(prefix) + 1] = '\0';
    bool is_inside = location[0] != '/' && (is_beside(path, joined) ||
                                            (realpath(model, folder) && is_beside(path, folder)));
    return is_inside ? APUNN_OK : apn_fail(APUNN_ERROR_FILE, "it is not inside the model's folder");
}

static apunn_status read_range(int file, const reference *data, apn_region *region, void **bytes)
{
    struct stat facts;
    if (fstat(file, &facts) != 0) {
        return fail_with_errno();
    }
    if (!S_ISREG(facts.st_mode)) {
        return apn_fail(APUNN_ERROR_FILE, "it is not a regular file");
    }

    char *target = NULL;
    if (data->offset + data->length <= (uint64_t)facts.st_size) {
        *bytes = target = apn_region_alloc_raw(region, (size_t)data->length, 1);
        if (!target) {
            return APUNN_ERROR_MEMORY;
        }
    }

    size_t done = 0;
    for (ssize_t got = 1; target && got != 0 && done < data->length;) {
        got = pread(file, target + done, (size_t)data->length - done, (off_t)(data->offset + done));
        if (got < 0 && errno != EINTR) {
            return fail_with_errno();
        }
        done += (size_t)APN_MAX(got, 0);
    }
    if (!target || done < data->length) {
        return apn_fail(APUNN_ERROR_FORMAT, "the file ends before the tensor does");
    }
    return APUNN_OK;
}

static apunn_status read_file(const char *model, const reference *data, apn_region *region,
                              void **bytes)
{
    char path[PATH_MAX];
    APN_TRY(resolve(model, data->location, path));

    /* Opening a pipe must not wait for a writer. */
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0) {
        return fail_with_errno();
    }

    apunn_status status = read_range(file, data, region, bytes);
    close(file);
    return status;
}

apunn_status apn_import_external(apn_importer *importer, apn_wire message, size_t size,
                                 apn_region *region, void **data)
{
    reference found = {"", 0, size};
    APN_TRY(read_reference(importer, message, &found));
    if (!found.location[0] || found.length != size) {
        return apn_fail(APUNN_ERROR_FORMAT, "external data has no location or the wrong length");
    }
    if (!importer->options->path) {
        return apn_fail(APUNN_ERROR_UNSUPPORTED, "a model in memory cannot have external data");
    }

    importer->bytes += size;
    if (importer->bytes > APN_MAX_MODEL_BYTES) {
        return apn_fail(APUNN_ERROR_LIMIT, "with its external data the model is larger than 2 GiB");
    }

    apunn_status status = read_file(importer->options->path, &found, region, data);
    if (status != APUNN_OK) {
        return apn_fail(status, "external data \"%.200s\": %s", found.location, apunn_last_error());
    }
    return APUNN_OK;
}
