/* A file of exchange records, with its chain if it is an audit log. */
#include "audit/verify_sources.h"

#include "base/util.h"
#include "files/input.h"

#include <string.h>

typedef struct {
    const verify_reader *reader;
    bool started, chained;
    uint64_t logged; /* records that name their engine, as those of an audit log do */
    uint64_t last_line;
} record_file;

/* Why a cassette cannot be recomputed, or NULL. A proxy records any path, not only answers. */
static const char *cassette_obstacle(const json_t *record) {
    static const char *const answering[] = {"/v1/chat/completions", "/v1/completions",
                                            "/v1/responses"};
    const char *url = json_string_value(json_object_get(record, "url"));
    if (!url || !json_object_get(record, "method") || json_object_get(record, "engine"))
        return NULL;
    if (json_is_true(json_object_get(record, "scrubbed")))
        return "the cassette was scrubbed, so it cannot be computed again";
    const json_t *response = json_object_get(record, "response");
    if (json_integer_value(json_object_get(record, "status")) > 200 &&
        !json_object_get(response, "error") && !json_object_get(response, "choices") &&
        !json_object_get(response, "output"))
        return "the request failed, so there is no answer to check";
    size_t length = strcspn(url, "?");
    for (size_t i = 0; i < SB_COUNT(answering); i++)
        if (length == strlen(answering[i]) && strncmp(url, answering[i], length) == 0 &&
            sb_json_is_text(json_object_get(record, "method"), "POST"))
            return NULL;
    return "this request generates no answer";
}

static void check_link(record_file *file, const jsonl_record *line, verify_item *item) {
    const json_t *previous = sb_json_member(line->value, "previous");
    file->chained |= previous != NULL;
    if (!file->chained || !file->reader->chain)
        return;
    const char *problem =
        verify_chain_check(file->reader->chain, previous, item->path, !file->started);
    if (problem)
        verify_set_finding(item, RESULT_DIFFERS, "previous", problem);
}

static exit_status read_record(void *state, const char *path, const jsonl_record *line) {
    record_file *file = state;
    if (!file->started && json_object_get(line->value, "custom_id"))
        return report_bad_input("%s belongs to a batch; give its two files, as in `samebits verify "
                                "-m MODEL IN.jsonl OUT.jsonl`",
                                input_name(path));
    verify_item item = {.path = input_name(path), .line = line->line};
    verify_chain *chain = file->reader->chain;
    const char *obstacle = cassette_obstacle(line->value);
    bool is_torn = line->is_cut_short && (file->chained || (chain && chain->is_open));
    if (chain && verify_chain_begin_line(chain, line) != SB_OK)
        return report_no_memory();
    /* The server writes a record again if its file was moved away at that very moment. */
    if (chain && !file->started && verify_chain_repeats(chain))
        return EXIT_OK;
    if (is_torn) {
        verify_set_finding(&item, RESULT_INCOMPLETE, NULL,
                           "the log ends inside this record, whose reply was never completed");
    } else if (!line->value) {
        verify_set_finding(&item, RESULT_UNREADABLE, NULL, line->problem.message);
    } else if (!json_object_get(line->value, "url")) {
        verify_set_finding(&item, RESULT_UNREADABLE, NULL, "this is not an exchange record");
    } else if (obstacle) {
        verify_set_finding(&item, RESULT_INCOMPLETE, NULL, obstacle);
    } else {
        item.id =
            json_string_value(json_object_get(json_object_get(line->value, "response"), "id"));
        item.engine = sb_json_member(line->value, "engine");
        file->logged += item.engine != NULL;
        item.body = line->text;
        item.length = line->length;
        check_link(file, line, &item);
    }
    file->started = true;
    file->last_line = line->line;
    if (chain && !is_torn)
        verify_chain_end_line(chain, file->chained);
    return file->reader->take(file->reader->context, &item);
}

exit_status verify_read_records(const verify_reader *reader, const char *path) {
    record_file file = {.reader = reader};
    exit_status status = verify_each_line(path, jsonl_open_replies, read_record, &file);
    if (status != EXIT_OK || !reader->chain)
        return status;
    if (file.logged > 1 && !file.chained)
        report_note("%s has no chain, so a removed line would not show", input_name(path));
    if (!file.chained || !verify_chain_is_back_at_start(reader->chain))
        return EXIT_OK;
    verify_item item = {.path = input_name(path), .line = file.last_line};
    verify_set_finding(&item, RESULT_DIFFERS, "previous",
                       "the first file goes on from this line: give the files oldest first");
    return reader->take(reader->context, &item);
}
