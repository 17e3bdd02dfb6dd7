#include "batch/input.h"

sb_status batch_input_open(const char *path, batch_input *input, sb_error *error) {
    *input = (batch_input){0};
    SB_TRY(jsonl_open(path, &input->lines, error));
    return sb_batch_ids_create(&input->ids, error);
}

void batch_input_close(batch_input *input) {
    jsonl_close(input->lines);
    sb_batch_ids_free(input->ids);
}

sb_status batch_input_next(batch_input *input, sb_batch_request **request, sb_error *error) {
    jsonl_record *record = &input->record;
    *request = NULL;
    if (!jsonl_next_text(input->lines, record))
        return jsonl_status(input->lines, error);
    return sb_batch_request_read(input->ids, record->text, record->length, record->line,
                                 &record->problem, request, error);
}
