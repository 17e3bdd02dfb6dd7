/* A table whose header names the members of a record in each row. */
#ifndef SB_MEASURE_INPUTS_RECORD_TABLE_H
#define SB_MEASURE_INPUTS_RECORD_TABLE_H

#include "files/table.h"
#include "measure/inputs/record.h"

typedef struct {
    table_dialect dialect;
    uint64_t header_line; /* 0 if no row names a column of prompts */
    bool may_be_prose;    /* that row has spaces after its commas, and none like it follows */
    bool is_regular;      /* it starts with bare names over a row of as many cells */
} table_layout;

enum { TABLE_START_BYTES = 16 << 10 };

/* Goes by the start of the file, which may end anywhere. */
sb_status record_table_survey(const char *start, size_t length, table_layout *out, sb_error *error);

/* Appends to `records` an object for each row under the header: its "line", and as "value" its
 * cells that are not empty, by name. After a failure, *line is where it lies. */
sb_status record_table_read(const char *text, size_t length, const table_layout *layout,
                            json_t *records, uint64_t *line, sb_error *error);

#endif
