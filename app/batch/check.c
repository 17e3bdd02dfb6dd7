#include "batch/check.h"

#include "base/alloc.h"
#include "batch/line.h"
#include "files/terminal.h"

#include <inttypes.h>

static void append_request(sb_buffer *line, const batch_request *request) {
    sb_buffer_append_text(line, "{\"custom_id\":");
    sb_json_write(line, request->custom_id, NULL);
    sb_buffer_printf(line, ",\"url\":\"%s\",\"default_seed\":%" PRId64 ",\"body\":", request->url,
                     request->seed);
    sb_json_write(line, request->body, NULL);
    sb_buffer_append_text(line, "}\n");
}

static exit_status check_record(const jsonl_record *record, batch_id_set *seen, uint64_t *bad) {
    batch_request request;
    sb_buffer line = {0};
    bool has_memory = batch_request_read(record, "", seen, &request, NULL) == SB_OK;
    if (has_memory && request.error_code)
        batch_line_append(&line, &request, NULL, NULL);
    else if (has_memory)
        append_request(&line, &request);
    has_memory &= !line.failed;
    if (has_memory)
        terminal_write_json(stdout, line.bytes, line.length);
    *bad += request.error_code != NULL;
    json_decref(request.custom_id);
    sb_buffer_free(&line);
    return has_memory ? EXIT_OK : report_no_memory();
}

exit_status batch_check(const char *input_path) {
    sb_error error;
    jsonl_reader *reader;
    if (jsonl_open(input_path, &reader, &error) != SB_OK)
        return report_error(&error);
    batch_id_set seen = {0};
    uint64_t lines = 0, bad = 0;
    exit_status status = EXIT_OK;
    for (jsonl_record record; status == EXIT_OK && jsonl_next(reader, &record); lines++)
        status = check_record(&record, &seen, &bad);
    if (status == EXIT_OK && jsonl_status(reader, &error) != SB_OK)
        status = report_error(&error);
    else if (status == EXIT_OK && bad)
        status = report_bad_input("%" PRIu64 " of %" PRIu64 " lines are bad", bad, lines);
    jsonl_close(reader);
    sb_free(seen.slots);
    return status;
}
