#include "files/jsonl.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "json/nesting.h"
#include "json/view.h"

#include <string.h>
#include <sys/stat.h>

enum { RECORD_LIMIT_MIB = 256, LOOKAHEAD_LIMIT = 4096, KEPT_CAPACITY = 16 << 20 };

struct jsonl_reader {
    text_input *input;
    sb_buffer text;
    json_t *value;
    uint64_t line;
    bool of_replies, started, in_array, too_long, out_of_memory;
};

sb_status jsonl_open_input(text_input *input, jsonl_reader **out, sb_error *error) {
    if (!(*out = SB_NEW(jsonl_reader))) {
        input_close(input);
        return SB_FAIL_NOMEM(error);
    }
    **out = (jsonl_reader){.input = input, .line = 1};
    return SB_OK;
}

sb_status jsonl_open(const char *path, jsonl_reader **out, sb_error *error) {
    text_input *input;
    *out = NULL;
    SB_TRY(input_open(path, &input, error));
    return jsonl_open_input(input, out, error);
}

sb_status jsonl_open_replies(const char *path, jsonl_reader **out, sb_error *error) {
    const char *extension = strrchr(path, '.');
    bool is_compressed = extension && strcmp(extension, ".gz") == 0;
    text_input *input;
    *out = NULL;
    SB_TRY((is_compressed ? input_open_gzip : input_open)(path, &input, error));
    SB_TRY(jsonl_open_input(input, out, error));
    (*out)->of_replies = true;
    return SB_OK;
}

void jsonl_close(jsonl_reader *reader) {
    if (!reader)
        return;
    input_close(reader->input);
    sb_buffer_free(&reader->text);
    json_decref(reader->value);
    sb_free(reader);
}

static bool is_line_end(int byte) {
    return byte == '\n' || byte == INPUT_END;
}

static int peek(jsonl_reader *reader, size_t ahead) {
    return input_peek(reader->input, ahead);
}

static int take(jsonl_reader *reader) {
    int byte = input_take(reader->input);
    reader->line += byte == '\n';
    return byte;
}

static int keep(jsonl_reader *reader) {
    int byte = take(reader);
    if (reader->text.length < (size_t)RECORD_LIMIT_MIB << 20 ||
        (reader->of_replies && reader->text.bytes[0] == '{'))
        sb_buffer_append_byte(&reader->text, (char)byte);
    else
        reader->too_long = true;
    return byte;
}

/* Files that were joined with cat may have BOMs inside. */
static void skip_between_records(jsonl_reader *reader) {
    for (;; take(reader)) {
        int byte = peek(reader, 0);
        if (byte == 0xEF && peek(reader, 1) == 0xBB && peek(reader, 2) == 0xBF) {
            take(reader);
            take(reader);
        } else if (reader->in_array && byte == ']') {
            reader->in_array = false;
        } else if (!sb_is_json_space((char)byte) && !(reader->in_array && byte == ',')) {
            return;
        }
    }
}

static bool opens_array_of_records(jsonl_reader *reader) {
    if (peek(reader, 0) != '[')
        return false;
    size_t ahead = 1;
    while (ahead < LOOKAHEAD_LIMIT && sb_is_json_space((char)peek(reader, ahead)))
        ahead++;
    int first = peek(reader, ahead);
    return first == '{' || first == '"' || first == ']';
}

static void keep_rest_of_string(jsonl_reader *reader) {
    while (!is_line_end(peek(reader, 0))) {
        int byte = keep(reader);
        if (byte == '"')
            return;
        if (byte == '\\' && !is_line_end(peek(reader, 0)))
            keep(reader);
    }
}

/* Outside an array, a brace in the first column starts the next record, so that one whose brackets
 * do not match cannot swallow the rest of the file. */
static void keep_balanced(jsonl_reader *reader, size_t depth) {
    for (int byte; (byte = peek(reader, 0)) != INPUT_END;) {
        if (depth == 0 && (byte == ',' || byte == ']' || is_line_end(byte)))
            return;
        if (!reader->in_array && is_line_end(byte) && peek(reader, 1) == '{')
            return;
        keep(reader);
        if (byte == '"')
            keep_rest_of_string(reader);
        else if (byte == '{' || byte == '[')
            depth++;
        else if ((byte == '}' || byte == ']') && (depth == 0 || --depth == 0))
            return;
    }
}

static void trim_end(sb_buffer *text) {
    size_t length = text->length;
    while (length > 0 && sb_is_json_space(text->bytes[length - 1]))
        length--;
    sb_buffer_truncate(text, length);
}

/* Collects the text of the next record, and returns the line where it starts, or 0 at the end. */
static uint64_t scan(jsonl_reader *reader) {
    if (reader->text.capacity > KEPT_CAPACITY)
        sb_buffer_free(&reader->text);
    sb_buffer_truncate(&reader->text, 0);
    reader->too_long = false;
    skip_between_records(reader);
    if (!reader->started && opens_array_of_records(reader)) {
        take(reader);
        reader->in_array = true;
        skip_between_records(reader);
    }
    reader->started = true;
    if (peek(reader, 0) == INPUT_END)
        return 0;

    uint64_t line = reader->line;
    if (reader->in_array) {
        keep_balanced(reader, 0);
    } else {
        while (!is_line_end(peek(reader, 0)))
            keep(reader);
        trim_end(&reader->text);
        if (reader->text.length == 1 && reader->text.bytes[0] == '{')
            keep_balanced(reader, 1);
    }
    trim_end(&reader->text);
    return line;
}

static sb_status parse(jsonl_reader *reader, const jsonl_record *record, bool wants_value,
                       sb_error *problem) {
    if (reader->text.failed)
        return SB_FAIL_NOMEM(problem);
    if (reader->too_long)
        return SB_FAIL(problem, SB_ERR_LIMIT, "the record is larger than %d MiB", RECORD_LIMIT_MIB);
    size_t valid = sb_utf8_valid_prefix(record->text, record->length);
    if (valid < record->length)
        return SB_FAIL(problem, SB_ERR_FORMAT, "byte 0x%02X is not UTF-8: save the file as UTF-8",
                       (unsigned char)record->text[valid]);
    /* Only parsing tells whether an array that lacks its end was cut inside this record. */
    if (!wants_value && !(reader->in_array && peek(reader, 0) == INPUT_END))
        return SB_OK;
    return (reader->of_replies ? sb_json_parse_outline : sb_json_parse)(
        record->text, record->length, &reader->value, problem);
}

static bool next(jsonl_reader *reader, jsonl_record *record, bool wants_value) {
    json_decref(reader->value);
    reader->value = NULL;
    uint64_t line = scan(reader);
    if (jsonl_status(reader, NULL) != SB_OK || (!line && !reader->in_array))
        return false;
    *record = (jsonl_record){.text = sb_buffer_text(&reader->text),
                             .length = reader->text.length,
                             .line = line ? line : reader->line};
    if (!line)
        sb_error_set(&record->problem, SB_ERR_FORMAT, "the input ends before its array does");
    else if (parse(reader, record, wants_value, &record->problem) == SB_ERR_NOMEM)
        reader->out_of_memory = true;
    record->value = reader->value;
    record->is_cut_short = record->problem.status != SB_OK && peek(reader, 0) == INPUT_END;
    if (record->is_cut_short)
        reader->in_array = false;
    return !reader->out_of_memory;
}

bool jsonl_next(jsonl_reader *reader, jsonl_record *record) {
    return next(reader, record, true);
}

bool jsonl_next_text(jsonl_reader *reader, jsonl_record *record) {
    return next(reader, record, false);
}

sb_status jsonl_each(jsonl_opener *open, const char *path, jsonl_handler *handle, void *state,
                     sb_error *error) {
    jsonl_reader *reader;
    SB_TRY(open(path, &reader, error));
    sb_status status = SB_OK;
    for (jsonl_record record; status == SB_OK && jsonl_next(reader, &record);)
        status = handle(state, &record, error);
    if (status == SB_OK)
        status = jsonl_status(reader, error);
    jsonl_close(reader);
    return status;
}

bool jsonl_is_ready(const jsonl_reader *reader) {
    return input_is_ready(reader->input);
}

sb_status jsonl_status(const jsonl_reader *reader, sb_error *error) {
    return reader->out_of_memory ? SB_FAIL_NOMEM(error) : input_status(reader->input, error);
}

uint64_t jsonl_count(const char *path) {
    struct stat facts;
    jsonl_reader *reader;
    if (strcmp(path, "-") == 0 || stat(path, &facts) != 0 || !S_ISREG(facts.st_mode) ||
        jsonl_open(path, &reader, NULL) != SB_OK)
        return 0;
    uint64_t count = 0;
    while (scan(reader))
        count++;
    jsonl_close(reader);
    return count;
}
