/* Turning what a file says about itself into keys and values. There are three places: texts among
 * the model's buffers, a FlatBuffer among those, and a zip archive at the file's end. */
#include "tflite/importer.h"

#include <stdio.h>

/* The first three are of schema.fbs, and the others of metadata_schema.fbs. */
enum {
    MODEL_METADATA = 6,
    ENTRY_NAME = 0,
    ENTRY_BUFFER = 1,

    ABOUT_SUBGRAPHS = 3,
    SUBGRAPH_INPUTS = 2,
    SUBGRAPH_OUTPUTS = 3,

    TENSOR_NAME = 0,
    TENSOR_PROCESSES = 4,
    TENSOR_FILES = 6,
    PROCESS_KIND = 0,
    PROCESS_OPTIONS = 1,
    FILE_NAME = 0,
    FILE_KIND = 2
};

enum { NORMALIZATION = 1, AXIS_LABELS = 2, VALUE_LABELS = 3 };

/* No more items of any list are looked at, and no longer text among the buffers. */
enum { MAX_ITEMS = 64, MAX_TEXT = 1 << 20 };

typedef struct metadata_reader {
    apn_graph *graph;
    apn_archived files[APN_MAX_ARCHIVED];
    int file_count;
    const apn_archived *labels;
} metadata_reader;

static apunn_status add(apn_graph *graph, const char *key, const void *text, size_t length)
{
    return length ? apn_graph_add_metadata(graph, key, strlen(key), text, length) : APUNN_OK;
}

static apn_flat_vector read_items(apn_flat_table table, int field)
{
    apn_flat_vector items = apn_flat_list(table, field, 4);
    items.count = APN_MIN(items.count, MAX_ITEMS);
    return items;
}

/* ---- The FlatBuffer -------------------------------------------------------------------------- */

/* printf takes its decimal point from the host's locale, so that is replaced. */
static apunn_status add_numbers(apn_graph *graph, const char *key, apn_flat_vector numbers)
{
    char text[MAX_ITEMS * 32];
    size_t length = 0;
    for (size_t i = 0; i < numbers.count; i++) {
        char spelled[24];
        float number = apn_flat_float_at(numbers, i);
        snprintf(spelled, sizeof spelled, "%.7g", number);
        if (!isfinite(number)) {
            return APUNN_OK;
        }

        int whole = (int)strspn(spelled, "0123456789e+-");
        const char *fraction = spelled + whole + strcspn(spelled + whole, "0123456789");
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%.*s%s%s", i ? ", " : "",
                                   whole, spelled, *fraction ? "." : "", fraction);
    }
    return add(graph, key, text, length);
}

static apunn_status read_normalization(apn_graph *graph, apn_flat_vector inputs)
{
    for (size_t input = 0; input < inputs.count; input++) {
        apn_flat_vector processes = read_items(apn_flat_child_at(inputs, input), TENSOR_PROCESSES);
        for (size_t i = 0; i < processes.count; i++) {
            apn_flat_table process = apn_flat_child_at(processes, i);
            apn_flat_table options = apn_flat_child(process, PROCESS_OPTIONS);
            if (apn_flat_byte(process, PROCESS_KIND) == NORMALIZATION) {
                APN_TRY(add_numbers(graph, "mean", read_items(options, 0)));
                return add_numbers(graph, "std", read_items(options, 1));
            }
        }
    }
    return APUNN_OK;
}

static void find_labels(metadata_reader *reader, apn_flat_vector listed)
{
    for (size_t i = 0; i < listed.count && !reader->labels; i++) {
        apn_flat_table table = apn_flat_child_at(listed, i);
        apn_flat_vector name = apn_flat_list(table, FILE_NAME, 1);
        int kind = apn_flat_byte(table, FILE_KIND);
        for (int file = 0; file < reader->file_count; file++) {
            apn_flat_vector own = reader->files[file].name;
            if ((kind == AXIS_LABELS || kind == VALUE_LABELS) && own.count == name.count &&
                own.count < 256 && memcmp(own.items, name.items, own.count) == 0) {
                reader->labels = &reader->files[file];
            }
        }
    }
}

static apunn_status read_outputs(metadata_reader *reader, apn_flat_vector outputs)
{
    char names[MAX_ITEMS * 66];
    size_t length = 0;
    for (size_t i = 0; i < outputs.count; i++) {
        apn_flat_table output = apn_flat_child_at(outputs, i);
        apn_flat_vector name = apn_flat_list(output, TENSOR_NAME, 1);
        length += (size_t)snprintf(names + length, sizeof names - length, "%s%.*s", i ? ", " : "",
                                   (int)APN_MIN(name.count, 63), (const char *)name.items);
        find_labels(reader, read_items(output, TENSOR_FILES));
    }
    return add(reader->graph, "output_names", names, length);
}

static apunn_status read_description(metadata_reader *reader, apn_flat_vector buffer)
{
    static const char keys[][12] = {"name", "description", "version", "", "author", "license"};
    apn_flat flat = {buffer.items, buffer.count, false};
    apn_flat_table about = apn_flat_root(&flat);
    for (int field = 0; field < (int)APN_COUNT(keys); field++) {
        apn_flat_vector text = apn_flat_list(about, field, 1);
        APN_TRY(add(reader->graph, keys[field], text.items, APN_MIN(text.count, MAX_TEXT)));
    }

    apn_flat_table subgraph = apn_flat_child_at(read_items(about, ABOUT_SUBGRAPHS), 0);
    APN_TRY(read_normalization(reader->graph, read_items(subgraph, SUBGRAPH_INPUTS)));
    return read_outputs(reader, read_items(subgraph, SUBGRAPH_OUTPUTS));
}

/* ---- The three places ------------------------------------------------------------------------ */

/* Text may be filled up with zero bytes. Anything else has a length of 0. */
static size_t text_length(apn_flat_vector buffer)
{
    size_t length = buffer.count <= MAX_TEXT ? buffer.count : 0;
    while (length > 0 && buffer.items[length - 1] == 0) {
        length--;
    }
    for (size_t i = 0; i < length; i++) {
        uint8_t byte = buffer.items[i];
        if (byte < ' ' && byte != '\n' && byte != '\r' && byte != '\t') {
            return 0;
        }
    }
    return length;
}

static apunn_status read_buffers(metadata_reader *reader, apn_flat_table model)
{
    apn_flat_vector entries = read_items(model, MODEL_METADATA);
    bool is_described = false;
    size_t total = 0;
    for (size_t i = 0; i < entries.count && total <= MAX_TEXT; i++) {
        apn_flat_table entry = apn_flat_child_at(entries, i);
        apn_flat_vector name = apn_flat_list(entry, ENTRY_NAME, 1);
        apn_flat_vector buffer = apn_tflite_buffer(model, apn_flat_int(entry, ENTRY_BUFFER));
        const char *text = (const char *)buffer.items;
        size_t length = text_length(buffer);
        total += length;

        bool is_dictionary;
        APN_TRY(apn_read_dictionary(reader->graph, text, length, &is_dictionary));
        if (length > 0 && !is_dictionary) {
            APN_TRY(apn_graph_add_metadata(reader->graph, (const char *)name.items, name.count,
                                           text, length));
        }
        if (length == 0 && !is_described && apn_flat_equals(name, "TFLITE_METADATA")) {
            is_described = true;
            APN_TRY(read_description(reader, buffer));
        }
    }
    return APUNN_OK;
}

/* Ultralytics lists its dictionary as a file of labels. */
static apunn_status read_files(metadata_reader *reader)
{
    const apn_archived *by_name = NULL;
    for (const apn_archived *file = reader->files; file < reader->files + reader->file_count;
         file++) {
        bool is_dictionary;
        APN_TRY(apn_read_dictionary(reader->graph, file->text, file->length, &is_dictionary));
        if (is_dictionary) {
            reader->labels = reader->labels == file ? NULL : reader->labels;
        } else if (!by_name && memmem(file->name.items, file->name.count, "label", 5)) {
            by_name = file;
        }
    }

    const apn_archived *labels = reader->labels ? reader->labels : by_name;
    return labels ? add(reader->graph, "labels", labels->text, labels->length) : APUNN_OK;
}

/* It reads through a copy of the file's reader, so that damage here is none to the model. */
apunn_status apn_tflite_read_metadata(apn_tflite_file *file)
{
    apn_flat flat = file->flat;
    metadata_reader reader = {.graph = file->graph};
    APN_TRY(apn_unpack_archive(flat, &file->scratch, reader.files, &reader.file_count));
    APN_TRY(read_buffers(&reader, apn_flat_root(&flat)));
    return read_files(&reader);
}
