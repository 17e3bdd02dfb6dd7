#include "batch/batch.h"
#include "batch/input.h"

static sb_status check_lines(batch_input *input, batch_printer *print, batch_summary *summary,
                             sb_error *error) {
    for (;; summary->lines++) {
        sb_batch_request *request;
        SB_TRY(batch_input_next(input, &request, error));
        if (!request)
            return SB_OK;
        summary->failed += sb_batch_request_problem(request) != NULL;
        char *line;
        size_t length;
        sb_status status = sb_batch_request_save(request, &line, &length, error);
        sb_batch_request_free(request);
        SB_TRY(status);
        print(line, length);
        sb_free(line);
    }
}

sb_status batch_check(const batch_options *options, batch_summary *summary, sb_error *error) {
    *summary = (batch_summary){0};
    batch_input input;
    sb_status status = batch_input_open(options->input, &input, error);
    if (status == SB_OK)
        status = check_lines(&input, options->print, summary, error);
    batch_input_close(&input);
    return status;
}
