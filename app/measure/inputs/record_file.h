/* A file of prompts or cases: JSON records, a table with a header, or lines of text. */
#ifndef SB_MEASURE_INPUTS_RECORD_FILE_H
#define SB_MEASURE_INPUTS_RECORD_FILE_H

#include "measure/inputs/record.h"

typedef struct {
    bool may_be_text; /* a file that is neither JSON nor a table has a prompt on each line */
    size_t limit;     /* the first so many; 0: all */
    sb_status (*take)(void *context, data_record *next, sb_error *error);
    void *context;
} record_reader;

/* From a file or stdin ("-"). The first failure ends it, and its message gains the line. */
sb_status record_file_read(const char *path, const record_reader *reader, sb_error *error);

#endif
