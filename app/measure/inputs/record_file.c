#include "measure/inputs/record.h"

#include "base/utf8.h"
#include "files/input.h"
#include "files/jsonl.h"
#include "measure/inputs/record_table.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

typedef struct {
    const record_reader *reader;
    data_record form; /* what holds for every record, and the line under way */
    size_t count;
    bool text_is_prompt;
} reading;

static bool wants_more(const reading *self) {
    return !self->reader->limit || self->count < self->reader->limit;
}

/* Beside a prompt, "text" may be anything, even its answer. So it is the prompt only in a file that
 * starts without another. */
static sb_status name_the_text(reading *self, data_record *next, sb_error *error) {
    if (self->count == 0)
        self->text_is_prompt =
            !record_find(next, question_names) && !record_find(next, conversation_names);
    json_t *text = self->text_is_prompt && !record_find(next, question_names)
                       ? record_take(next, NAMES("text"))
                       : NULL;
    bool failed = text && (json_object_set(next->all, "prompt", text) != 0 ||
                           json_object_set(next->members, "prompt", text) != 0);
    return failed ? SB_FAIL_NOMEM(error) : SB_OK;
}

static sb_status take_value(reading *self, const json_t *value, sb_error *error) {
    data_record next = self->form;
    sb_status status = record_from_json(value, &next, error);
    if (status == SB_OK && (status = name_the_text(self, &next, error)) == SB_OK)
        status = self->reader->take(self->reader->context, &next, error);
    record_free(&next);
    self->count++;
    return status;
}

/* A list is one conversation if it holds messages, and else many records. */
static sb_status take_json(reading *self, const jsonl_record *line, sb_error *error) {
    const json_t *value = line->value;
    if (!value)
        return SB_FAIL(error, SB_ERR_FORMAT, "%s", line->problem.message);
    if (!json_is_array(value) || json_object_get(json_array_get(value, 0), "role"))
        return take_value(self, value, error);
    for (size_t i = 0; i < json_array_size(value) && wants_more(self); i++)
        SB_TRY(take_value(self, json_array_get(value, i), error));
    return SB_OK;
}

static sb_status take_text(reading *self, const jsonl_record *line, sb_error *error) {
    if (sb_utf8_valid_prefix(line->text, line->length) < line->length)
        return SB_FAIL(error, SB_ERR_FORMAT, "%s", line->problem.message);
    json_t *text = json_stringn(line->text, line->length);
    sb_status status = text ? take_value(self, text, error) : SB_FAIL_NOMEM(error);
    json_decref(text);
    return status;
}

/* Takes over `input`. The first line says whether they are JSON or text. */
static sb_status read_lines(reading *self, text_input *input, sb_error *error) {
    jsonl_reader *lines;
    SB_TRY(jsonl_open_input(input, &lines, error));
    sb_status status = SB_OK;
    bool is_json = true;
    for (jsonl_record line; status == SB_OK && wants_more(self) && jsonl_next(lines, &line);) {
        if (self->count == 0 && self->reader->may_be_text)
            is_json = *line.text == '{' || json_is_string(line.value) || json_is_array(line.value);
        self->form.line = line.line;
        status = (is_json ? take_json : take_text)(self, &line, error);
    }
    if (status == SB_OK) {
        self->form.line = 0;
        status = jsonl_status(lines, error);
    }
    jsonl_close(lines);
    return status;
}

static sb_status read_table(reading *self, text_input *input, const table_layout *layout,
                            sb_error *error) {
    const char *text;
    size_t length;
    SB_TRY(input_peek_all(input, &text, &length, error));
    self->form =
        (data_record){.from_table = true, .has_decimal_commas = layout->dialect.delimiter == ';'};
    json_t *rows = json_array();
    sb_status status = rows ? record_table_read(text, length, layout, rows, &self->form.line, error)
                            : SB_FAIL_NOMEM(error);
    for (size_t i = 0; status == SB_OK && i < json_array_size(rows) && wants_more(self); i++) {
        const json_t *row = json_array_get(rows, i);
        self->form.line = (uint64_t)json_integer_value(json_object_get(row, "line"));
        status = take_value(self, json_object_get(row, "value"), error);
    }
    json_decref(rows);
    return status;
}

static bool is_named_as_table(const char *path) {
    const char *ending = strrchr(path, '.');
    return ending && (strcasecmp(ending, ".csv") == 0 || strcasecmp(ending, ".tsv") == 0);
}

/* Leaves `header_line` 0 for a file of lines. Without a known header, the first row of a table
 * could be names as well as a prompt, so that is refused. */
static sb_status survey(reading *self, const char *path, text_input *input, table_layout *layout,
                        sb_error *error) {
    size_t length;
    const char *start = input_peek_start(input, TABLE_START_BYTES, &length);
    char first = start[strspn(start, " \t\r\n")];
    *layout = (table_layout){0};
    SB_TRY(input_status(input, error));
    if (strncmp(start, "PK\3\4", 4) == 0 || strncmp(start, "PAR1", 4) == 0)
        return SB_FAIL(error, SB_ERR_FORMAT, "%s is %s: save it as CSV or JSON Lines",
                       input_name(path), start[1] == 'K' ? "a workbook or an archive" : "Parquet");
    if (!first || first == '{' || first == '[')
        return SB_OK;
    SB_TRY(record_table_survey(start, length, layout, error));
    bool may_be_lines = !is_named_as_table(path) && !layout->is_regular &&
                        (self->reader->may_be_text || first == '"');
    if (may_be_lines && layout->may_be_prose) /* as "Question, if I may: why?" */
        layout->header_line = 0;
    if (layout->header_line || may_be_lines)
        return SB_OK;
    self->form.line = 1;
    return SB_FAIL(error, SB_ERR_FORMAT,
                   "this is no JSON, and no header of a table that names a column \"prompt\" or "
                   "\"question\"");
}

sb_status record_file_read(const char *path, const record_reader *reader, sb_error *error) {
    text_input *input;
    SB_TRY(input_open(path, &input, error));
    reading self = {.reader = reader};
    table_layout layout;
    sb_status status = survey(&self, path, input, &layout, error);
    if (status == SB_OK && !layout.header_line) {
        status = read_lines(&self, input, error);
    } else {
        status = status == SB_OK ? read_table(&self, input, &layout, error) : status;
        input_close(input);
    }
    if (status != SB_OK && self.form.line)
        sb_error_prefix(error, "%s, line %" PRIu64, input_name(path), self.form.line);
    if (status == SB_OK && !self.count)
        return SB_FAIL(error, SB_ERR_FORMAT, "%s has no %s", input_name(path), reader->plural);
    return status;
}
