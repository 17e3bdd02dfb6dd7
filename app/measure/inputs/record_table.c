#include "measure/inputs/record_table.h"

#include "files/report_values.h"

#include <string.h>

enum { MOST_TITLE_ROWS = 8, MOST_TITLE_CELLS = 2 };

static const char *const structured_names[] = {
    "messages", "conversations", "conversation",    "turns", "choices", "options",
    "tools",    "tool_choice",   "response_format", "stop",  NULL};

static const json_t *cells_of(const json_t *row) {
    return json_object_get(row, "cells");
}

static uint64_t line_of(const json_t *row) {
    return (uint64_t)json_integer_value(json_object_get(row, "line"));
}

static const char *cell_text(const json_t *cells, size_t column) {
    const char *text = json_string_value(json_array_get(cells, column));
    return text ? text : "";
}

static bool is_blank(const char *text) {
    return !text[strspn(text, " \t\n")];
}

static size_t count_filled(const json_t *cells) {
    size_t filled = 0;
    for (size_t i = 0; i < json_array_size(cells); i++)
        filled += !is_blank(cell_text(cells, i));
    return filled;
}

/* NULL without memory. */
static json_t *column_names(const json_t *cells) {
    json_t *names = json_array();
    for (size_t i = 0; i < json_array_size(cells); i++) {
        sb_buffer name = {0};
        record_append_name(&name, cell_text(cells, i));
        names = report_append(names, report_take_string(&name));
    }
    return names;
}

static bool names_prompts(const json_t *names) {
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = cell_text(names, i);
        if (sb_is_among(name, question_names) || sb_is_among(name, conversation_names) ||
            strcmp(name, "text") == 0)
            return true;
    }
    return false;
}

static bool is_regular(const json_t *rows) {
    const json_t *cells = cells_of(json_array_get(rows, 0));
    for (size_t i = 0; i < json_array_size(cells); i++)
        if (strpbrk(cell_text(cells, i), " .!?") || strspn(cell_text(cells, i), "0123456789"))
            return false;
    return json_array_size(cells) > 1 &&
           json_array_size(cells) == json_array_size(cells_of(json_array_get(rows, 1)));
}

static bool is_padded(const json_t *cells) {
    for (size_t i = 1; i < json_array_size(cells); i++)
        if (*cell_text(cells, i) != ' ')
            return false;
    return json_array_size(cells) > 1;
}

/* A line of a list of prompts can split at its commas into cells, of which one is "input". */
static bool may_be_prose(const json_t *rows, size_t header) {
    const json_t *cells = cells_of(json_array_get(rows, header));
    bool has_sentence = false;
    for (size_t i = 0; i < json_array_size(cells); i++)
        has_sentence |= strpbrk(cell_text(cells, i), ".:!?") != NULL;
    size_t below = json_array_size(cells_of(json_array_get(rows, header + 1)));
    return is_padded(cells) && (header || has_sentence || below < json_array_size(cells));
}

/* A title or Excel's "sep=;" may lie above it. */
static sb_status find_header(const json_t *rows, char delimiter, table_layout *out, size_t *columns,
                             sb_error *error) {
    for (size_t i = 0; i < json_array_size(rows) && i <= MOST_TITLE_ROWS; i++) {
        const json_t *row = json_array_get(rows, i), *cells = cells_of(row);
        json_t *names = column_names(cells);
        if (!names)
            return SB_FAIL_NOMEM(error);
        bool found = names_prompts(names) && (!i || json_array_size(cells) > 1);
        json_decref(names);
        if (found && json_array_size(cells) > *columns) {
            *columns = json_array_size(cells);
            out->dialect = (table_dialect){(char)(*columns > 1 ? delimiter : 0), is_padded(cells)};
            out->header_line = line_of(row);
            out->may_be_prose = may_be_prose(rows, i);
        }
        if (found)
            break;
    }
    return SB_OK;
}

sb_status record_table_survey(const char *start, size_t length, table_layout *out,
                              sb_error *error) {
    *out = (table_layout){0};
    size_t columns = 0;
    sb_status status = SB_OK;
    for (const char *delimiter = "\t,;|"; *delimiter && status == SB_OK; delimiter++) {
        json_t *rows = json_array();
        uint64_t line;
        if (!rows || table_parse(start, length, (table_dialect){.delimiter = *delimiter}, rows,
                                 &line, NULL) == SB_ERR_NOMEM)
            status = SB_FAIL_NOMEM(error);
        else
            status = find_header(rows, *delimiter, out, &columns, error);
        out->is_regular |= is_regular(rows);
        json_decref(rows);
    }
    return status;
}

static sb_status check_names(const json_t *names, sb_error *error) {
    for (size_t i = 0; i < json_array_size(names); i++)
        for (size_t j = 0; j < i && *cell_text(names, i); j++)
            if (json_equal(json_array_get(names, i), json_array_get(names, j)))
                return SB_FAIL(error, SB_ERR_FORMAT, "two columns are named \"%s\"",
                               cell_text(names, i));
    return SB_OK;
}

/* A cell is a text, unless its column takes a list, an object or a number and it holds one. */
static sb_status read_cell(const char *name, json_t *cell, json_t **out, sb_error *error) {
    const char *text = json_string_value(cell) + strspn(json_string_value(cell), " ");
    bool may_be_list = sb_is_among(name, structured_names) || sb_is_among(name, expected_names);
    bool is_messages = strncmp(text, "[{", 2) == 0 && strstr(text, "\"role\"");
    *out = NULL;
    if (may_be_list && (strncmp(text, "['", 2) == 0 || strncmp(text, "[{'", 3) == 0 ||
                        strncmp(text, "{'", 2) == 0))
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "\"%s\" holds a value as Python prints it: write it as JSON", name);
    if ((may_be_list && (*text == '[' || *text == '{')) || is_messages ||
        sb_is_among(name, sampling_names))
        if (sb_json_parse(text, strlen(text), out, NULL) == SB_ERR_NOMEM)
            return SB_FAIL_NOMEM(error);
    if (!*out)
        *out = json_incref(cell);
    return SB_OK;
}

static sb_status read_row(const json_t *names, const json_t *cells, json_t *value,
                          sb_error *error) {
    for (size_t i = 0; i < json_array_size(cells); i++) {
        const char *name = cell_text(names, i);
        /* A first column without a name is an index, as pandas writes it. */
        if (is_blank(cell_text(cells, i)) || (!*name && !i))
            continue;
        if (!*name)
            return SB_FAIL(error, SB_ERR_FORMAT,
                           "cell %zu has no name in the header: put quotes around a text that "
                           "holds the delimiter",
                           i + 1);
        json_t *member;
        SB_TRY(read_cell(name, json_array_get(cells, i), &member, error));
        if (json_object_set_new(value, name, member) != 0)
            return SB_FAIL_NOMEM(error);
    }
    return SB_OK;
}

static sb_status read_rows(const json_t *rows, size_t header, json_t *records, uint64_t *line,
                           sb_error *error) {
    const json_t *titles = cells_of(json_array_get(rows, header));
    json_t *names = column_names(titles);
    sb_status status = names ? check_names(names, error) : SB_FAIL_NOMEM(error);
    for (size_t i = header + 1; status == SB_OK && i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        if (json_equal(cells_of(row), titles)) /* Files that were joined repeat it. */
            continue;
        *line = line_of(row);
        json_t *value = json_object();
        status = value ? read_row(names, cells_of(row), value, error) : SB_FAIL_NOMEM(error);
        if (status == SB_OK &&
            json_array_append_new(
                records, json_pack("{s:I, s:O}", "line", (json_int_t)*line, "value", value)) != 0)
            status = SB_FAIL_NOMEM(error);
        json_decref(value);
    }
    json_decref(names);
    return status;
}

sb_status record_table_read(const char *text, size_t length, const table_layout *layout,
                            json_t *records, uint64_t *line, sb_error *error) {
    json_t *rows = json_array();
    sb_status status =
        rows ? table_parse(text, length, layout->dialect, rows, line, error) : SB_FAIL_NOMEM(error);
    size_t header = 0;
    for (; status == SB_OK && header < json_array_size(rows); header++) {
        const json_t *row = json_array_get(rows, header);
        if ((*line = line_of(row)) >= layout->header_line)
            break;
        if (count_filled(cells_of(row)) > MOST_TITLE_CELLS)
            status = SB_FAIL(error, SB_ERR_FORMAT, "this row lies above the header");
    }
    if (status == SB_OK)
        status = read_rows(rows, header, records, line, error);
    json_decref(rows);
    return status;
}
