/* CSV and TSV as spreadsheets save them, with commas, semicolons or tabs. */
#ifndef SB_FILES_TABLE_H
#define SB_FILES_TABLE_H

#include "json/json.h"

typedef struct {
    char delimiter; /* 0 for a single column */
    bool is_padded; /* spaces around a cell are no part of it, as in "a, b" */
} table_dialect;

/* Appends to `rows` an object for each row that is not empty: its "line", from 1, and its "cells",
 * an array of strings with LF for every line end. After a failure, *line is where the bad row
 * starts, and the rows before it are there. */
sb_status table_parse(const char *text, size_t length, table_dialect dialect, json_t *rows,
                      uint64_t *line, sb_error *error);

#endif
