#include "files/table.h"

#include "base/utf8.h"
#include "files/report_values.h"

#include <csv.h>

typedef struct {
    json_t *rows, *cells;
    uint64_t row_line;
    bool has_text, row_ended;
    sb_error failure;
} parse;

static void take_cell(void *bytes, size_t length, void *context) {
    parse *self = context;
    const char *text = length ? bytes : "";
    size_t valid = sb_utf8_valid_prefix(text, length);
    if (valid < length) {
        sb_error_set(&self->failure, SB_ERR_FORMAT,
                     "byte 0x%02X is not UTF-8: save the file as UTF-8", (uint8_t)text[valid]);
        return;
    }
    for (size_t i = 0; i < length; i++)
        self->has_text |= (uint8_t)text[i] > ' ';
    self->cells = report_append(self->cells, json_stringn_nocheck(text, length));
}

static void take_row(int terminator, void *context) {
    (void)terminator;
    parse *self = context;
    json_t *row = json_pack("{s:I, s:o}", "line", (json_int_t)self->row_line, "cells", self->cells);
    bool is_kept = self->has_text && self->failure.status == SB_OK;
    if (!row || (is_kept && json_array_append(self->rows, row) != 0))
        sb_error_set(&self->failure, SB_ERR_NOMEM, "out of memory");
    json_decref(row);
    self->cells = json_array();
    self->has_text = false;
    self->row_ended = true;
}

static int is_never_padding(unsigned char byte) {
    (void)byte;
    return 0;
}

/* A byte at a time, to count the lines, and to be strict only inside quotes: 5" in a bare cell
 * means what it says, but a quote that is never closed would swallow the rows after it. */
static void feed(parse *self, struct csv_parser *parser, const char *text, size_t length) {
    uint64_t line = 1;
    for (size_t at = 0; at < length && self->failure.status == SB_OK; at++) {
        if (text[at] == '\r' && at + 1 < length && text[at + 1] == '\n')
            continue;
        char byte = (char)(text[at] == '\r' ? '\n' : text[at]);
        csv_set_opts(parser, CSV_REPALL_NL | (parser->quoted ? CSV_STRICT : 0));
        if (csv_parse(parser, &byte, 1, take_cell, take_row, self) != 1) {
            if (csv_error(parser) == CSV_EPARSE)
                sb_error_set(&self->failure, SB_ERR_FORMAT,
                             "text follows the quote that closes a cell: quote all of the cell, "
                             "and double the quotes inside it");
            else
                sb_error_set(&self->failure, SB_ERR_NOMEM, "out of memory");
        }
        line += byte == '\n';
        if (self->row_ended && self->failure.status == SB_OK)
            self->row_line = line;
        self->row_ended = false;
    }
    csv_set_opts(parser, CSV_STRICT | CSV_STRICT_FINI);
    if (self->failure.status == SB_OK && csv_fini(parser, take_cell, take_row, self) != 0)
        sb_error_set(&self->failure, SB_ERR_FORMAT, "a quote opens a cell and is never closed");
}

sb_status table_parse(const char *text, size_t length, table_dialect dialect, json_t *rows,
                      uint64_t *line, sb_error *error) {
    parse self = {.rows = rows, .cells = json_array(), .row_line = 1};
    struct csv_parser parser;
    csv_init(&parser, 0);
    csv_set_delim(&parser, (unsigned char)dialect.delimiter);
    if (!dialect.is_padded)
        csv_set_space_func(&parser, is_never_padding);
    feed(&self, &parser, text, length);
    csv_free(&parser);
    json_decref(self.cells);
    *line = self.row_line;
    if (error && self.failure.status != SB_OK)
        *error = self.failure;
    return self.failure.status;
}
