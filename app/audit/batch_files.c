/* A batch's input and output, paired by custom_id. */
#include "audit/sources.h"
#include "samebits/batch.h"

#include <stdio.h>
#include <string.h>

enum { DIGITS_SIZE = 24 };

typedef struct {
    const verify_reader *reader;
    const char *input, *output;
    sb_batch_ids *ids;
    json_t *unanswered; /* custom_id: [the input's line number, what `batch` made of the line] */
    uint64_t inputs, outputs, last_input_line;
} batch;

/* As in `batch`, a number counts as its digits. NULL bytes if it is neither that nor a string. */
static sb_string custom_id_of(const json_t *line, char digits[DIGITS_SIZE]) {
    const json_t *id = json_object_get(line, "custom_id");
    if (!json_is_integer(id))
        return (sb_string){json_string_value(id), json_string_length(id)};
    snprintf(digits, DIGITS_SIZE, "%" JSON_INTEGER_FORMAT, json_integer_value(id));
    return (sb_string){digits, strlen(digits)};
}

/* A bad or repeated line got an error line in the output, and has no answer to check. */
static sb_status remember_input(void *state, const jsonl_record *line, sb_error *error) {
    batch *files = state;
    files->inputs++;
    files->last_input_line = line->line;
    sb_batch_request *request;
    SB_TRY(sb_batch_request_read(files->ids, line->text, line->length, line->line, &line->problem,
                                 &request, error));
    char digits[DIGITS_SIZE], *sent = NULL;
    sb_status status = sb_batch_request_problem(request)
                           ? SB_OK
                           : sb_batch_request_with_seed(request, &sent, NULL, error);
    sb_string id = custom_id_of(line->value, digits);
    if (sent && json_object_setn_new(files->unanswered, id.bytes, id.length,
                                     json_pack("[I, s]", (json_int_t)line->line, sent)) != 0)
        status = SB_FAIL_NOMEM(error);
    sb_free(sent);
    sb_batch_request_free(request);
    return status;
}

static sb_status read_output(void *state, const jsonl_record *line, sb_error *error) {
    batch *files = state;
    char digits[DIGITS_SIZE];
    sb_string id = custom_id_of(line->value, digits);
    verify_item item = {.path = input_name(files->output), .line = line->line, .id = id.bytes};
    const json_t *input = json_object_getn(files->unanswered, id.bytes, id.length);
    sb_buffer pair = {0};
    files->outputs += !line->is_cut_short;
    if (line->is_cut_short) {
        verify_set_finding(&item, SB_VERDICT_UNREADABLE, NULL,
                           "the output ends inside this line; `batch --resume` goes on from there");
    } else if (!json_object_get(line->value, "custom_id") ||
               !json_object_get(line->value, "response")) {
        verify_set_finding(&item, SB_VERDICT_UNREADABLE, NULL,
                           line->value ? "this is not a line of a batch's output"
                                       : line->problem.message);
    } else if (!sb_json_member(line->value, "response")) {
        verify_set_finding(&item, SB_VERDICT_INCOMPLETE, NULL,
                           "an error line, with no answer to check");
    } else if (!input) {
        verify_set_finding(&item, SB_VERDICT_DIFFERS, "custom_id",
                           "no input line is left for this answer");
    } else {
        sb_buffer_printf(&pair, "{\"input\":%s,\"output\":%s}",
                         json_string_value(json_array_get(input, 1)), line->text);
        item.body = pair.bytes;
        item.length = pair.length;
        json_object_deln(files->unanswered, id.bytes, id.length);
    }
    sb_status status = pair.failed ? SB_FAIL_NOMEM(error)
                                   : files->reader->take(files->reader->context, &item, error);
    sb_buffer_free(&pair);
    return status;
}

static sb_status read_both(batch *files, sb_error *error) {
    SB_TRY(sb_batch_ids_create(&files->ids, error));
    SB_TRY(jsonl_each(jsonl_open, files->input, remember_input, files, error));
    SB_TRY(jsonl_each(jsonl_open_replies, files->output, read_output, files, error));

    verify_item place = {.path = input_name(files->input)};
    const json_t *entry;
    json_object_foreach (files->unanswered, place.id, entry) {
        place.line = (uint64_t)json_integer_value(json_array_get(entry, 0));
        SB_TRY(verify_take_difference(files->reader, place, "custom_id",
                                      "the output has no reply to this request", error));
    }
    if (files->outputs + json_object_size(files->unanswered) >= files->inputs)
        return SB_OK;
    place = (verify_item){.path = place.path, .line = files->last_input_line};
    return verify_take_difference(files->reader, place, "custom_id",
                                  "the output lacks the error line of a bad request", error);
}

sb_status verify_read_batch(const verify_reader *reader, const char *input, const char *output,
                            sb_error *error) {
    batch files = {reader, input, output, .unanswered = json_object()};
    sb_status status = files.unanswered ? read_both(&files, error) : SB_FAIL_NOMEM(error);
    json_decref(files.unanswered);
    sb_batch_ids_free(files.ids);
    return status;
}
