/* Reading a JSON object or a Python dict as metadata. A value that is a string loses its quotes.
 * Any other is spelled as Python prints it, which is how ONNX files carry the same facts. */
#include "tflite/importer.h"

/* A byte of the text becomes at most two, so `spelled` has room for twice its length. */
typedef struct dictionary_reader {
    const char *at, *end;
    char *spelled;
    size_t length;
} dictionary_reader;

static bool is_among(char letter, const char *letters)
{
    return letter && strchr(letters, letter);
}

/* The next letter that is no space, or 0 at the end. */
static char peek(dictionary_reader *reader)
{
    while (reader->at < reader->end && is_among(*reader->at, " \t\r\n")) {
        reader->at++;
    }
    return (char)(reader->at < reader->end ? *reader->at : 0);
}

static bool accept(dictionary_reader *reader, char letter)
{
    bool is_next = peek(reader) == letter;
    reader->at += is_next;
    return is_next;
}

static void put(dictionary_reader *reader, uint32_t byte)
{
    reader->spelled[reader->length++] = (char)byte;
}

static void put_utf8(dictionary_reader *reader, uint32_t point)
{
    int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    put(reader, (more ? 0xff80U >> more : 0) | point >> 6 * more);
    while (more-- > 0) {
        put(reader, 0x80 | (point >> 6 * more & 0x3f));
    }
}

/* 0 unless there are so many hexadecimal digits. */
static uint32_t read_hexadecimal(dictionary_reader *reader, int digits)
{
    uint32_t number = 0;
    for (; digits > 0 && reader->at < reader->end; digits--, reader->at++) {
        if (!is_among(*reader->at, "0123456789abcdefABCDEF")) {
            return 0;
        }
        number = number * 16 + (uint32_t)(*reader->at & 15) + (*reader->at > '9' ? 9 : 0);
    }
    return digits ? 0 : number;
}

/* The character that follows a backslash, or U+FFFD if it is none. */
static uint32_t read_escape(dictionary_reader *reader)
{
    static const char letters[] = "ntrbf", meanings[] = "\n\t\r\b\f";
    char letter = *reader->at++;
    if (!is_among(letter, "xuU")) {
        return (uint8_t)(is_among(letter, letters) ? meanings[strchr(letters, letter) - letters]
                                                   : letter & 0x7f);
    }

    uint32_t point = read_hexadecimal(reader, letter == 'x' ? 2 : letter == 'u' ? 4 : 8);
    if (point >> 10 == 0xd800 >> 10 && reader->end - reader->at >= 2 &&
        memcmp(reader->at, "\\u", 2) == 0) {
        reader->at += 2;
        point = 0x10000 + ((point & 0x3ff) << 10) + (read_hexadecimal(reader, 4) & 0x3ff);
    }
    return point == 0 || point > 0x10ffff || point >> 11 == 0xd800 >> 11 ? 0xfffd : point;
}

/* Inside a larger value a string keeps quotes, and the escapes that it needs between them. */
static bool read_string(dictionary_reader *reader, bool is_quoted)
{
    static const char special[] = "\\'\n\t\r", escaped[] = "\\'ntr";
    char quote = *reader->at++;
    size_t start = reader->length;
    bool is_number = true;
    if (is_quoted) {
        put(reader, '\'');
    }

    while (reader->at < reader->end && *reader->at != quote) {
        uint32_t point = (uint8_t)*reader->at++;
        bool is_escape = point == '\\' && reader->at < reader->end;
        point = is_escape ? read_escape(reader) : point;
        is_number &= point >= '0' && point <= '9';
        if (is_quoted && point < 0x80 && is_among((char)point, special)) {
            put(reader, '\\');
            put(reader, (uint8_t)escaped[strchr(special, (int)point) - special]);
        } else if (is_escape) {
            put_utf8(reader, point);
        } else {
            put(reader, point);
        }
    }
    if (reader->at == reader->end) {
        return false;
    }
    reader->at++;

    /* JSON's keys are strings even where they stand for numbers, as those of class names do. */
    if (is_quoted && is_number && reader->length > start + 1 && peek(reader) == ':') {
        memmove(reader->spelled + start, reader->spelled + start + 1, --reader->length - start);
    } else if (is_quoted) {
        put(reader, '\'');
    }
    return true;
}

static void read_word(dictionary_reader *reader)
{
    static const char words[][2][6] = {{"true", "True"}, {"false", "False"}, {"null", "None"}};
    const char *word = reader->at++;
    while (reader->at < reader->end && !is_among(*reader->at, " \t\r\n,:{}[]()'\"")) {
        reader->at++;
    }

    size_t length = (size_t)(reader->at - word);
    for (size_t i = 0; i < APN_COUNT(words); i++) {
        if (length == strlen(words[i][0]) && memcmp(word, words[i][0], length) == 0) {
            word = words[i][1];
        }
    }
    memcpy(reader->spelled + reader->length, word, length);
    reader->length += length;
}

/* Reads up to the colon, comma or brace that ends a key or a value. */
static bool read_part(dictionary_reader *reader)
{
    if (is_among(peek(reader), "'\"")) {
        return read_string(reader, false);
    }

    for (size_t depth = 0;;) {
        char letter = peek(reader);
        if (letter == 0 || (depth == 0 && is_among(letter, ",:}])"))) {
            return letter != 0;
        }

        if (is_among(letter, "'\"")) {
            if (!read_string(reader, true)) {
                return false;
            }
        } else if (is_among(letter, ",:{}[]()")) {
            depth += is_among(letter, "{[(");
            depth -= is_among(letter, "}])");
            put(reader, (uint8_t)*reader->at++);
            if (is_among(letter, ",:")) {
                put(reader, ' ');
            }
        } else {
            read_word(reader);
        }
    }
}

/* Without a graph it only checks the text. */
static apunn_status read_entries(dictionary_reader reader, apn_graph *graph, bool *is_valid)
{
    *is_valid = false;
    for (int count = 0; !accept(&reader, '}'); count++) {
        reader.length = 0;
        if (!read_part(&reader) || !accept(&reader, ':')) {
            return APUNN_OK;
        }

        size_t key = reader.length;
        if (!read_part(&reader) || !(accept(&reader, ',') || peek(&reader) == '}')) {
            return APUNN_OK;
        }
        if (graph && count < APN_MAX_FACTS) {
            APN_TRY(apn_graph_add_metadata(graph, reader.spelled, key, reader.spelled + key,
                                           reader.length - key));
        }
    }
    *is_valid = peek(&reader) == 0;
    return APUNN_OK;
}

apunn_status apn_read_dictionary(apn_graph *graph, const char *text, size_t length, bool *found)
{
    size_t mark = length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    dictionary_reader reader = {text + mark, text + length, NULL, 0};
    *found = accept(&reader, '{');
    if (!*found) {
        return APUNN_OK;
    }

    bool is_valid;
    reader.spelled = apn_alloc_raw(length, 2);
    APN_TRY(reader.spelled ? read_entries(reader, NULL, &is_valid) : APUNN_ERROR_MEMORY);
    apunn_status status = is_valid ? read_entries(reader, graph, &is_valid) : APUNN_OK;
    apn_free(reader.spelled);
    return status;
}
