/* A batch's input and output, paired by custom_id. */
#include "audit/verify_sources.h"

#include "base/alloc.h"
#include "base/util.h"
#include "batch/line.h"
#include "files/input.h"

#include <stdio.h>
#include <string.h>

enum { DIGITS_SIZE = 24 };

typedef struct {
    const verify_reader *reader;
    batch_id_set seen;
    json_t *unanswered; /* custom_id: [the input's line number, what `batch` made of the line] */
    uint64_t inputs, outputs, last_input_line;
} batch;

static bool is_batch_output(const json_t *line) {
    return json_object_get(line, "custom_id") && json_object_get(line, "response");
}

/* As in `batch`, a number counts as its digits. NULL if it is neither that nor a string. */
static const char *custom_id_text(const json_t *line, char digits[DIGITS_SIZE]) {
    const json_t *id = json_object_get(line, "custom_id");
    if (!json_is_integer(id))
        return json_string_value(id);
    snprintf(digits, DIGITS_SIZE, "%" JSON_INTEGER_FORMAT, json_integer_value(id));
    return digits;
}

/* It may hold NULs. */
static size_t custom_id_length(const json_t *line, const char *text) {
    return SB_MAX(json_string_length(json_object_get(line, "custom_id")), text ? strlen(text) : 0);
}

/* A bad or repeated line got an error line in the output, and has no answer to check. */
static exit_status remember_input(void *state, const char *path, const jsonl_record *line) {
    (void)path;
    batch *files = state;
    files->inputs++;
    files->last_input_line = line->line;
    batch_request request;
    bool failed = batch_request_read(line, "", &files->seen, &request, NULL) != SB_OK;
    if (!failed && !request.error_code) {
        char digits[DIGITS_SIZE];
        sb_buffer sent = {0};
        batch_request_append(&sent, &request);
        const char *id = custom_id_text(line->value, digits);
        failed = sent.failed ||
                 json_object_setn_new(
                     files->unanswered, id, custom_id_length(line->value, id),
                     json_pack("[I, s%]", (json_int_t)line->line, sent.bytes, sent.length)) != 0;
        sb_buffer_free(&sent);
    }
    json_decref(request.custom_id);
    return failed ? report_no_memory() : EXIT_OK;
}

static exit_status read_output(void *state, const char *path, const jsonl_record *line) {
    batch *files = state;
    char digits[DIGITS_SIZE];
    verify_item item = {
        .path = input_name(path), .line = line->line, .id = custom_id_text(line->value, digits)};
    size_t id_length = custom_id_length(line->value, item.id);
    const json_t *input = item.id ? json_object_getn(files->unanswered, item.id, id_length) : NULL;
    sb_buffer pair = {0};
    files->outputs += !line->is_cut_short;
    if (line->is_cut_short) {
        verify_set_finding(&item, RESULT_UNREADABLE, NULL,
                           "the output ends inside this line; `batch --resume` goes on from there");
    } else if (!is_batch_output(line->value)) {
        verify_set_finding(&item, RESULT_UNREADABLE, NULL,
                           line->value ? "this is not a line of a batch's output"
                                       : line->problem.message);
    } else if (!sb_json_member(line->value, "response")) {
        verify_set_finding(&item, RESULT_INCOMPLETE, NULL,
                           "an error line, with no answer to check");
    } else if (!input) {
        verify_set_finding(&item, RESULT_DIFFERS, "custom_id",
                           "no input line is left for this answer");
    } else {
        sb_buffer_printf(&pair, "{\"input\":%s,\"output\":%s}",
                         json_string_value(json_array_get(input, 1)), line->text);
        item.body = pair.bytes;
        item.length = pair.length;
        json_object_deln(files->unanswered, item.id, id_length);
    }
    exit_status status =
        pair.failed ? report_no_memory() : files->reader->take(files->reader->context, &item);
    sb_buffer_free(&pair);
    return status;
}

exit_status verify_read_batch(const verify_reader *reader, const char *input, const char *output) {
    batch files = {.reader = reader, .unanswered = json_object()};
    if (!files.unanswered)
        return report_no_memory();
    exit_status status = verify_each_line(input, jsonl_open, remember_input, &files);
    if (status == EXIT_OK)
        status = verify_each_line(output, jsonl_open_replies, read_output, &files);

    const char *id;
    const json_t *entry;
    json_object_foreach (files.unanswered, id, entry) {
        verify_item item = {.path = input_name(input),
                            .line = (uint64_t)json_integer_value(json_array_get(entry, 0)),
                            .id = id};
        verify_set_finding(&item, RESULT_DIFFERS, "custom_id",
                           "the output has no reply to this request");
        if (status == EXIT_OK)
            status = reader->take(reader->context, &item);
    }
    if (status == EXIT_OK && files.outputs + json_object_size(files.unanswered) < files.inputs) {
        verify_item item = {.path = input_name(input), .line = files.last_input_line};
        verify_set_finding(&item, RESULT_DIFFERS, "custom_id",
                           "the output lacks the error line of a bad request");
        status = reader->take(reader->context, &item);
    }
    json_decref(files.unanswered);
    sb_free(files.seen.slots);
    return status;
}
