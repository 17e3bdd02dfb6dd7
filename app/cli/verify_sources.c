#include "cli/verify_sources.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/util.h"
#include "cli/batch_line.h"
#include "io/input.h"
#include "io/jsonl.h"
#include "io/saved_lines.h"
#include "server/audit.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_FOLDER_DEPTH = 16, DIGITS_SIZE = 24 };

typedef exit_status line_handler(void *state, const char *path, const jsonl_record *line);

static exit_status for_each_line(const char *path, line_handler *handle, void *state) {
    sb_error error;
    jsonl_reader *lines;
    if (jsonl_open(path, &lines, &error) != SB_OK)
        return report_error(&error);
    exit_status status = EXIT_OK;
    for (jsonl_record line; status == EXIT_OK && jsonl_next(lines, &line);)
        status = handle(state, path, &line);
    if (status == EXIT_OK && jsonl_status(lines, &error) != SB_OK)
        status = report_error(&error);
    jsonl_close(lines);
    return status;
}

static void set_finding(verify_item *item, verify_result finding, const char *field,
                        const char *message) {
    item->finding = finding;
    item->field = field;
    item->message = message;
}

static bool is_batch_output(const json_t *line) {
    return json_object_get(line, "custom_id") && json_object_get(line, "response");
}

/* ---- Exchange records ---- */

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
        set_finding(item, RESULT_DIFFERS, "previous",
                    "the chain is broken: the record before this one was rewritten, and more than "
                    "its spacing changed; use the log as it was written, or --no-chain");
    else if (file->started)
        set_finding(item, RESULT_DIFFERS, "previous",
                    "the chain is broken: the line before this one was changed or removed");
    else if (jsonl_count(path) > 1)
        set_finding(item, RESULT_DIFFERS, "previous",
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
        set_finding(&item, RESULT_INCOMPLETE, NULL,
                    "the log ends inside this record, whose reply was never completed");
    } else if (!line->value) {
        set_finding(&item, RESULT_UNREADABLE, NULL, line->problem.message);
    } else if (!json_object_get(line->value, "url")) {
        set_finding(&item, RESULT_UNREADABLE, NULL, "this is not an exchange record");
    } else if (obstacle) {
        set_finding(&item, RESULT_INCOMPLETE, NULL, obstacle);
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

static exit_status read_file(const verify_reader *reader, const char *path) {
    record_file file = {.reader = reader, .expected = audit_link_first()};
    exit_status status = for_each_line(path, read_record, &file);
    if (file.logged > 1 && !file.chained && !reader->ignore_chain)
        report_note("%s has no chain, so a removed line would not show", input_name(path));
    return status;
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

static bool has_json_name(const char *path) {
    const char *extension = strrchr(path, '.');
    return extension && (strcmp(extension, ".json") == 0 || strcmp(extension, ".jsonl") == 0);
}

static exit_status read_folder(const verify_reader *reader, const char *folder, int depth) {
    if (depth > MAX_FOLDER_DEPTH)
        return report_bad_input("%s: folders are nested more than %d deep", folder,
                                MAX_FOLDER_DEPTH);
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, alphasort);
    if (count < 0) {
        sb_error error;
        sb_error_from_errno(&error, "read", folder);
        return report_error(&error);
    }
    exit_status status = EXIT_OK;
    for (int i = 0; i < count && status == EXIT_OK; i++) {
        char *path = sb_path_join(folder, entries[i]->d_name);
        if (!path)
            status = report_no_memory();
        else if (sb_path_is_folder(path))
            status = read_folder(reader, path, depth + 1);
        else if (has_json_name(path))
            status = read_file(reader, path);
        sb_free(path);
    }
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return status;
}

/* ---- A batch ---- */

typedef struct {
    const verify_reader *reader;
    batch_id_set seen;
    json_t *unanswered; /* custom_id: [the input's line number, what `batch` made of the line] */
    uint64_t inputs, outputs, last_input_line;
} batch;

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

/* The seed is written out, so that an answer cannot bring one of its own choosing. */
static void append_as_sent(sb_buffer *out, const batch_request *request) {
    json_t *body = json_copy((json_t *)request->body);
    if (!sb_json_member(body, "seed"))
        out->failed |= json_object_set_new(body, "seed", json_integer(request->seed)) != 0;
    json_t *line = json_pack("{s:O, s:s, s:o}", "custom_id", request->custom_id, "url",
                             request->url, "body", body);
    if (line)
        sb_json_write(out, line, NULL);
    out->failed |= !line;
    json_decref(line);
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
        append_as_sent(&sent, &request);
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
        set_finding(&item, RESULT_UNREADABLE, NULL,
                    "the output ends inside this line; `batch --resume` goes on from there");
    } else if (!is_batch_output(line->value)) {
        set_finding(&item, RESULT_UNREADABLE, NULL,
                    line->value ? "this is not a line of a batch's output" : line->problem.message);
    } else if (!sb_json_member(line->value, "response")) {
        set_finding(&item, RESULT_INCOMPLETE, NULL, "an error line, with no answer to check");
    } else if (!input) {
        set_finding(&item, RESULT_DIFFERS, "custom_id", "no input line is left for this answer");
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

static exit_status read_batch(const verify_reader *reader, const char *input, const char *output) {
    batch files = {.reader = reader, .unanswered = json_object()};
    if (!files.unanswered)
        return report_no_memory();
    exit_status status = for_each_line(input, remember_input, &files);
    if (status == EXIT_OK)
        status = for_each_line(output, read_output, &files);

    const char *id;
    const json_t *entry;
    json_object_foreach (files.unanswered, id, entry) {
        verify_item item = {.path = input_name(input),
                            .line = (uint64_t)json_integer_value(json_array_get(entry, 0)),
                            .id = id};
        set_finding(&item, RESULT_DIFFERS, "custom_id", "the output has no reply to this request");
        if (status == EXIT_OK)
            status = reader->take(reader->context, &item);
    }
    if (status == EXIT_OK && files.outputs + json_object_size(files.unanswered) < files.inputs) {
        verify_item item = {.path = input_name(input), .line = files.last_input_line};
        set_finding(&item, RESULT_DIFFERS, "custom_id",
                    "the output lacks the error line of a bad request");
        status = reader->take(reader->context, &item);
    }
    json_decref(files.unanswered);
    sb_free(files.seen.slots);
    return status;
}

/* Only a regular file can be read twice. */
static bool first_record_has(const char *path, const char *member) {
    struct stat file;
    jsonl_reader *lines;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode) || jsonl_open(path, &lines, NULL) != SB_OK)
        return false;
    jsonl_record first;
    bool holds = jsonl_next(lines, &first) && json_object_get(first.value, "custom_id") &&
                 json_object_get(first.value, member);
    jsonl_close(lines);
    return holds;
}

exit_status verify_read(const verify_reader *reader, char *const *paths, size_t count) {
    /* An output that cannot be read is known by its input, so that its own fault is reported. */
    if (count == 2 &&
        (first_record_has(paths[1], "response") || first_record_has(paths[0], "body")))
        return read_batch(reader, paths[0], paths[1]);
    if (count == 2 && first_record_has(paths[0], "response"))
        return read_batch(reader, paths[1], paths[0]);
    exit_status status = EXIT_OK;
    for (size_t i = 0; i < count && status == EXIT_OK; i++)
        status = sb_path_is_folder(paths[i]) ? read_folder(reader, paths[i], 0)
                                             : read_file(reader, paths[i]);
    return status;
}
