/* The requests of a batch's input file. */
#ifndef SB_BATCH_INPUT_H
#define SB_BATCH_INPUT_H

#include "files/jsonl.h"
#include "samebits/batch.h"

typedef struct {
    jsonl_reader *lines;
    sb_batch_ids *ids;
    jsonl_record record; /* the last that was read */
} batch_input;

/* Call batch_input_close() even after a failure. */
sb_status batch_input_open(const char *path, batch_input *input, sb_error *error);
void batch_input_close(batch_input *input);

/* *request is NULL at the end, and after a failure. */
sb_status batch_input_next(batch_input *input, sb_batch_request **request, sb_error *error);

#endif
