/* A file of exchange records, with its chain if it is an audit log. */
#include "cli/verify_sources.h"

#include "base/util.h"
#include "io/input.h"
#include "io/saved_lines.h"
#include "server/audit.h"

#include <string.h>

typedef struct {
    const verify_reader *reader;
    audit_link expected, expected_if_compact; /* after the record before */
    bool started, chained, was_spaced;
    uint64_t logged; /* records that name their engine, as those of an audit log do */
} record_file;

static void check_chain(record_file *file, const jsonl_record *line, const char *path,
                        verify_item *item) {
    const json_t *previous = sb_json_member(line->value, "previous");
    file->chained |= previous != NULL;
    if (!file->chained || file->reader->ignore_chain ||
        sb_json_is_text(previous, file->expected.hex) ||
        (file->was_spaced && sb_json_is_text(previous, file->expected_if_compact.hex)))
        return;
    if (file->was_spaced)
        verify_set_finding(
            item, RESULT_DIFFERS, "previous",
            "the chain is broken: the record before this one was rewritten, and more than "
            "its spacing changed; use the log as it was written, or --no-chain");
    else if (file->started)
        verify_set_finding(item, RESULT_DIFFERS, "previous",
                           "the chain is broken: the line before this one was changed or removed");
    else if (jsonl_count(path) > 1)
        verify_set_finding(item, RESULT_DIFFERS, "previous",
                           "the start of the log is missing; use --no-chain for an excerpt");
    else /* One record, or a pipe, is how people hand over an excerpt. */
        report_note("%s does not begin where its log did", input_name(path));
}

/* The server writes no white space between tokens, so indenting a log loses nothing. */
static bool remember_links(record_file *file, const jsonl_record *line) {
    sb_buffer compact = {0};
    if (file->chained && line->value)
        saved_lines_append_compact(&compact, line->text, line->length);
    file->expected = audit_link_after(line->text, line->length);
    file->was_spaced = compact.length && compact.length < line->length;
    if (file->was_spaced)
        file->expected_if_compact = audit_link_after(compact.bytes, compact.length);
    bool remembered = !compact.failed;
    sb_buffer_free(&compact);
    return remembered;
}

/* Why a cassette cannot be recomputed, or NULL. A proxy records any path, not only answers. */
static const char *cassette_obstacle(const json_t *record) {
    static const char *const answering[] = {"/v1/chat/completions", "/v1/completions",
                                            "/v1/responses"};
    const char *url = json_string_value(json_object_get(record, "url"));
    if (!url || !json_object_get(record, "method") || json_object_get(record, "engine"))
        return NULL;
    if (json_is_true(json_object_get(record, "scrubbed")))
        return "the request was scrubbed, so it cannot be asked again";
    size_t length = strcspn(url, "?");
    for (size_t i = 0; i < SB_COUNT(answering); i++)
        if (length == strlen(answering[i]) && strncmp(url, answering[i], length) == 0 &&
            sb_json_is_text(json_object_get(record, "method"), "POST"))
            return NULL;
    return "this request generates no answer";
}

static exit_status read_record(void *state, const char *path, const jsonl_record *line) {
    record_file *file = state;
    if (!file->started && json_object_get(line->value, "custom_id"))
        return report_bad_input("%s belongs to a batch; give its two files, as in `samebits verify "
                                "-m MODEL IN.jsonl OUT.jsonl`",
                                input_name(path));
    verify_item item = {.path = input_name(path), .line = line->line};
    const char *obstacle = cassette_obstacle(line->value);
    if (line->is_cut_short && file->chained) {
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
        check_chain(file, line, path, &item);
    }
    file->started = true;
    if (!remember_links(file, line))
        return report_no_memory();
    return file->reader->take(file->reader->context, &item);
}

exit_status verify_read_records(const verify_reader *reader, const char *path) {
    record_file file = {.reader = reader, .expected = audit_link_first()};
    exit_status status = verify_each_line(path, read_record, &file);
    if (file.logged > 1 && !file.chained && !reader->ignore_chain)
        report_note("%s has no chain, so a removed line would not show", input_name(path));
    return status;
}
