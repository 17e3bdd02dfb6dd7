/* A file of exchange records, with its chain if it is an audit log. */
#include "audit/sources.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    const verify_reader *reader;
    const char *name;
    bool started, chained;
    uint64_t logged; /* records that name their engine, as those of an audit log do */
    uint64_t last_line;
} record_file;

/* Why a cassette cannot be recomputed, or NULL. A proxy records any path, not only answers. */
static const char *cassette_obstacle(const json_t *record) {
    const char *url = json_string_value(json_object_get(record, "url"));
    if (!url || !json_object_get(record, "method") || json_object_get(record, "engine"))
        return NULL;
    if (json_is_true(json_object_get(record, "scrubbed")))
        return "the cassette was scrubbed, so it cannot be computed again";
    const json_t *response = json_object_get(record, "response");
    if (json_integer_value(json_object_get(record, "status")) > 200 &&
        !json_object_get(response, "error") && !json_object_get(response, "choices") &&
        !json_object_get(response, "output") && !json_object_get(response, "data") &&
        !json_object_get(response, "results"))
        return "the request failed, so there is no answer to check";
    char path[64];
    snprintf(path, sizeof path, "%.*s", (int)strcspn(url, "?"), url);
    const sb_route *route = sb_openai_route(path);
    bool generates = route && route->generates &&
                     sb_json_is_text(json_object_get(record, "method"), route->method);
    return generates ? NULL : "this request generates no answer";
}

static void check_link(record_file *file, const jsonl_record *line, verify_item *item) {
    file->chained |= audit_record_is_linked(line->value);
    if (!file->chained || !file->reader->chain)
        return;
    const char *problem =
        audit_chain_check(file->reader->chain, line->value, file->name, !file->started);
    if (problem)
        verify_set_finding(item, SB_VERDICT_DIFFERS, "previous", problem);
}

static sb_status read_record(void *state, const jsonl_record *line, sb_error *error) {
    record_file *file = state;
    if (!file->started && json_object_get(line->value, "custom_id"))
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "%s belongs to a batch; give its two files, as in `samebits verify -m MODEL "
                       "IN.jsonl OUT.jsonl`",
                       file->name);
    verify_item item = {.path = file->name, .line = line->line};
    audit_chain *chain = file->reader->chain;
    const char *obstacle = cassette_obstacle(line->value);
    bool is_torn = line->is_cut_short && (file->chained || (chain && chain->is_open));
    if (chain)
        SB_TRY(audit_chain_begin_line(chain, line, error));
    /* The server writes a record again if its file was moved away at that very moment. */
    if (chain && !file->started && audit_chain_repeats(chain))
        return SB_OK;
    if (is_torn) {
        verify_set_finding(&item, SB_VERDICT_INCOMPLETE, NULL,
                           "the log ends inside this record, whose reply was never completed");
    } else if (!line->value) {
        verify_set_finding(&item, SB_VERDICT_UNREADABLE, NULL, line->problem.message);
    } else if (!json_object_get(line->value, "url")) {
        verify_set_finding(&item, SB_VERDICT_UNREADABLE, NULL, "this is not an exchange record");
    } else if (obstacle) {
        verify_set_finding(&item, SB_VERDICT_INCOMPLETE, NULL, obstacle);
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
        audit_chain_end_line(chain, file->chained);
    return file->reader->take(file->reader->context, &item, error);
}

sb_status verify_read_records(const verify_reader *reader, const char *path, sb_error *error) {
    record_file file = {.reader = reader, .name = input_name(path)};
    SB_TRY(jsonl_each(jsonl_open_replies, path, read_record, &file, error));
    if (reader->chain && file.logged > 1 && !file.chained)
        observer_note(reader->observer, "%s has no chain, so a removed line would not show",
                      file.name);
    if (!reader->chain || !file.chained || !audit_chain_is_back_at_start(reader->chain))
        return SB_OK;
    return verify_take_difference(
        reader, (verify_item){.path = file.name, .line = file.last_line}, "previous",
        "the first file goes on from this line: give the files oldest first", error);
}
