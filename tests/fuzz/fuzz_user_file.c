/* The files that users give to commands. Parts: a digit that picks one of the readers below, and
 * the file. What a command writes from a file that it accepted must read back as the same. */
#include "support/fuzz.h"

#include "api/service.h"
#include "audit/log.h"
#include "audit/sources.h"
#include "base/alloc.h"
#include "base/utf8.h"
#include "files/input.h"
#include "measure/agree/agreement.h"
#include "measure/agree/cases.h"
#include "measure/flips/fliprate.h"
#include "measure/inputs/prompts.h"
#include "proxy/cassette.h"
#include "proxy/difference.h"
#include "proxy/request.h"
#include "samebits/batch.h"

#include <limits.h>
#include <stdio.h>

static const char *write_json(const char *name, const json_t *value) {
    sb_buffer text = {0};
    sb_json_write(&text, value, NULL);
    const char *path = fuzz_write(name, fuzz_bytes(&text));
    sb_buffer_free(&text);
    return path;
}

/* ---- JSON, against jansson's parser ---- */

static bool json(sb_string file) {
    json_t *ours, *again;
    json_error_t fault;
    sb_error error = {0};
    bool is_json = fuzz_succeeded(sb_json_parse(file.bytes, file.length, &ours, &error), &error);
    json_t *theirs = json_loadb(file.bytes, file.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &fault);
    /* We alone take a byte-order mark, a huge integer or half of a surrogate pair, and jansson
     * alone some stray NULs. */
    bool may_differ = theirs ? memchr(file.bytes, '\0', file.length) != NULL
                             : json_error_code(&fault) == json_error_numeric_overflow ||
                                   strstr(fault.text, "invalid Unicode") ||
                                   (file.length && file.bytes[0] == '\xEF');
    require(may_differ || (is_json ? json_equal(ours, theirs) : !theirs), error.message);
    json_decref(theirs);
    if (!is_json)
        return false;
    sb_buffer text = {0};
    sb_json_write(&text, ours, &(sb_json_style){",", ":", .ensure_ascii = file.length % 2});
    require(sb_json_parse(text.bytes, text.length, &again, NULL) == SB_OK, text.bytes);
    require(json_equal(ours, again), text.bytes);
    sb_buffer_free(&text);
    json_decref(again);
    json_decref(ours);
    return true;
}

/* ---- Text and JSON Lines, in any encoding ---- */

static void append_unit(sb_buffer *out, uint32_t unit) {
    sb_buffer_append(out, (uint8_t[]){(uint8_t)unit, (uint8_t)(unit >> 8)}, 2);
}

/* As PowerShell would: in UTF-16, with a byte-order mark and CRLF. */
static const char *save_on_windows(const char *text, size_t length) {
    sb_buffer saved = {0};
    append_unit(&saved, 0xFEFF);
    for (size_t at = 0; at < length;) {
        if (text[at] == '\n' && (at == 0 || text[at - 1] != '\r'))
            append_unit(&saved, '\r');
        int32_t character;
        at += sb_utf8_decode(text + at, length - at, &character);
        if (character > 0xFFFF)
            append_unit(&saved, 0xD800 + (uint32_t)((character - 0x10000) >> 10));
        append_unit(&saved,
                    (uint32_t)(character > 0xFFFF ? 0xDC00 | (character & 0x3FF) : character));
    }
    const char *path = fuzz_write("saved", fuzz_bytes(&saved));
    sb_buffer_free(&saved);
    return path;
}

/* Each record's line and value. It says whether there are some, and all are good. */
static bool list_records(const char *path, sb_buffer *list) {
    jsonl_reader *reader;
    sb_error error = {0};
    if (!fuzz_succeeded(jsonl_open(path, &reader, &error), &error))
        return false;
    bool are_good = true;
    uint64_t line = 1;
    for (jsonl_record record; jsonl_next(reader, &record); line = record.line) {
        require(record.line >= line, record.text);
        are_good &= record.value || fuzz_succeeded(record.problem.status, &record.problem);
        sb_buffer_printf(list, "\n%zu ", (size_t)record.line);
        if (record.value)
            sb_json_write(list, record.value, NULL);
    }
    are_good &= fuzz_succeeded(jsonl_status(reader, &error), &error);
    jsonl_close(reader);
    return are_good && list->length;
}

static bool lines(sb_string file) {
    sb_buffer found = {0}, after_saving = {0};
    char *text;
    size_t length;
    sb_error error = {0};
    const char *path = fuzz_write("file", file);
    bool are_good = list_records(path, &found);
    if (fuzz_succeeded(input_read_text(path, &text, &length, &error), &error)) {
        fuzz_require_utf8(text, length);
        if (length > 1 && text[0] && text[1] &&
            *text != '\xEF') { /* or the copy would start like another encoding */
            list_records(save_on_windows(text, length), &after_saving);
            require(fuzz_same(&found, &after_saving), sb_buffer_text(&after_saving));
        }
    }
    sb_free(text);
    sb_buffer_free(&found);
    sb_buffer_free(&after_saving);
    return are_good;
}

/* ---- A batch, whose output must serve --resume and `verify` ---- */

static const sb_openai service = {.model_name = "name",
                                  .engine_info =
                                      &(sb_engine_info){.fingerprint = "", .options.context = 1}};

/* The result is made from a copy of the request, as on a cluster. */
static void add_result(const sb_batch_request *request, sb_buffer *output) {
    const sb_reply answer = {.status = 200, .body = {"{}", 2}};
    sb_batch_request *copy;
    char *saved, *line;
    size_t length;
    require(sb_batch_request_save(request, &saved, &length, NULL) == SB_OK, "");
    require(sb_batch_request_restore(saved, length, &copy, NULL) == SB_OK, saved);
    require(sb_batch_result(&service, copy, &answer, &line, &length, NULL) == SB_OK, saved);
    sb_buffer_append(output, line, length);
    sb_batch_request_free(copy);
    sb_free(saved);
    sb_free(line);
}

/* Answers the requests, or with a keeper finds each one's result. Returns how many are good. */
static size_t pass_over_batch(const char *path, sb_batch_keeper *keeper, sb_buffer *output) {
    jsonl_reader *reader;
    sb_batch_ids *ids;
    sb_error error = {0};
    size_t good = 0;
    if (jsonl_open(path, &reader, NULL) != SB_OK)
        return 0;
    require(sb_batch_ids_create(&ids, NULL) == SB_OK, "");
    for (jsonl_record record; jsonl_next_text(reader, &record);) {
        sb_batch_request *request;
        require(sb_batch_request_read(ids, record.text, record.length, record.line, &record.problem,
                                      &request, NULL) == SB_OK,
                "");
        sb_batch_earlier_line line;
        if (keeper)
            require(sb_batch_keeper_take(keeper, request, &line, &error) == SB_OK &&
                        line.text.length && !line.needs_recheck,
                    error.message);
        else
            add_result(request, output);
        good += !sb_batch_request_problem(request);
        sb_batch_request_free(request);
    }
    sb_status status = jsonl_status(reader, NULL);
    jsonl_close(reader);
    sb_batch_ids_free(ids);
    return status == SB_OK ? good : 0;
}

static sb_status count_answer(void *count, const verify_item *item, sb_error *error) {
    (void)error;
    require(item->finding <= SB_VERDICT_INCOMPLETE, item->message);
    *(size_t *)count += item->body != NULL;
    return SB_OK;
}

static bool batch(sb_string file) {
    char input[PATH_MAX];
    snprintf(input, sizeof input, "%s", fuzz_write("file", file));
    sb_buffer output = {0};
    size_t answered = pass_over_batch(input, NULL, &output), paired = 0;
    char *paths[] = {input, (char *)fuzz_write("output", fuzz_bytes(&output))};
    sb_batch_keeper *keeper;
    require(sb_batch_keeper_open(paths[1], &keeper, NULL) == SB_OK, output.bytes);
    pass_over_batch(input, keeper, NULL);
    sb_batch_keeper_free(keeper);
    if (answered)
        verify_read(&(verify_reader){.take = count_answer, .context = &paired}, paths, 2, NULL);
    require(paired == answered, output.bytes);
    sb_buffer_free(&output);
    return answered;
}

/* ---- The measuring commands ---- */

static bool prompts(sb_string file) {
    json_t *list;
    sb_error error = {0};
    if (!fuzz_succeeded(prompts_read(fuzz_write("file", file), 0, &list, &error), &error))
        return false;
    for (size_t i = 0; i < json_array_size(list); i++)
        require(prompt_text(json_array_get(list, i)), "");
    json_decref(list);
    return true;
}

static bool results(sb_string file) {
    json_t *read, *report = NULL;
    sb_error error = {0};
    const char *path = fuzz_write("file", file);
    bool are_results = fuzz_succeeded(agreement_read(path, true, &read, &error), &error);
    if (are_results && fuzz_succeeded(agreement_compare(path, path, &report, &error), &error))
        require(json_is_false(json_object_get(report, "significant")),
                "they differ from themselves");
    json_decref(report);
    json_decref(read);
    return are_results;
}

static bool grade(case_set *set, const char *text) {
    sb_string span = {text, sb_utf8_valid_prefix(text, strlen(text))};
    endpoint_answer answer = {.text = span, .output = span, .finish_reason = "", .fingerprint = ""};
    sb_error error = {0};
    for (size_t i = 0; i < json_array_size(set->entries); i++)
        if (!fuzz_succeeded(cases_add_answer(set, i, 0, &answer, &error), &error))
            return false;
    return true;
}

static void resume(case_set *set) {
    json_t *settings = json_object(), *saved = agreement_results(settings, set->entries), *read;
    sb_error error = {0};
    require(saved && agreement_read(write_json("results", saved), true, &read, &error) == SB_OK,
            error.message);
    require(cases_resume(set, json_object_get(read, "cases"), &error) == SB_OK, error.message);
    require(json_equal(set->entries, json_object_get(read, "cases")), "");
    json_decref(read);
    json_decref(saved);
    json_decref(settings);
}

/* A further part is the answer to every case. */
static bool cases(sb_string input) {
    case_set set;
    case_options options = {.runs = 1, .system = input.length % 2 ? "a" : NULL};
    sb_error error = {0};
    const char *path = fuzz_write("file", fuzz_next_part(&input));
    char *answer = fuzz_text(input);
    bool are_graded =
        fuzz_succeeded(cases_read(path, &options, &set, &error), &error) && grade(&set, answer);
    if (are_graded)
        resume(&set);
    cases_free(&set);
    sb_free(answer);
    return are_graded;
}

/* NULL if the file is refused. Otherwise it is written anew. */
static json_t *report_on_gaps(const char *path) {
    gap_log log = {0};
    flip_rate rate;
    json_t *report = NULL;
    sb_error error = {0};
    if (fuzz_succeeded(gap_file_read(path, &log, &error), &error) &&
        fuzz_succeeded(flip_rate_estimate(&log, &rate, &error), &error)) {
        report = flip_report(&log, &rate, 100);
        require(report && gap_file_write(path, &log, &error) == SB_OK, error.message);
    }
    gap_log_free(&log);
    return report;
}

static bool gaps(sb_string file) {
    const char *path = fuzz_write("file", file);
    json_t *report = report_on_gaps(path);
    if (!report)
        return false;
    json_t *again = report_on_gaps(path);
    require(json_equal(report, again), "");
    json_decref(again);
    json_decref(report);
    return true;
}

/* ---- The servers ---- */

static bool cassette(sb_string file) {
    static const char *const ignored[] = {"user", "messages[].name", "a.*[0]"};
    json_t *record;
    sb_error error = {0};
    if (!fuzz_succeeded(cassette_read(fuzz_write("file", file), &record, &error), &error) ||
        !record)
        return false;
    http_response reply;
    request_key whole, reduced;
    match_rules rules = {.ignored = ignored, .ignored_count = SB_COUNT(ignored)};
    require(cassette_render(record, &reply, &error) == SB_OK &&
                key_of(record, &(match_rules){0}, &whole, &error) == SB_OK &&
                key_of(record, &rules, &reduced, &error) == SB_OK,
            error.message);
    require(!memchr(reply.headers.bytes, '\n', reply.headers.length), reply.headers.bytes);

    sb_buffer difference = {0};
    difference_explain(&difference, whole.value, reduced.value);
    require((difference.length == 0) == (strcmp(whole.hash, reduced.hash) == 0), difference.bytes);
    sb_buffer_free(&difference);
    json_decref(whole.value);
    json_decref(reduced.value);
    http_response_free(&reply);
    json_decref(record);
    return true;
}

typedef struct {
    bool is_damaged, ends_well;
} log_verdict;

static sb_status judge_line(void *context, const verify_item *item, sb_error *error) {
    (void)error;
    log_verdict *verdict = context;
    verdict->is_damaged |= item->finding == SB_VERDICT_UNREADABLE;
    verdict->ends_well =
        item->finding == SB_VERDICT_MATCH && item->id && !strcmp(item->id, "appended");
    return SB_OK;
}

static bool audit(sb_string file) {
    audit_log *log;
    sb_error error = {0};
    fuzz_write("file.torn", (sb_string){0});
    char *path = (char *)fuzz_write("file", file);
    if (!fuzz_succeeded(audit_log_open(path, NULL, &log, &error), &error))
        return false;
    char *record = sb_strdup("{\"url\":\"/\",\"response\":{\"id\":\"appended\"}}");
    require(audit_log_append(log, &record, strlen(record), &error) == SB_OK, error.message);
    sb_free(record);
    audit_log_close(log);
    log_verdict verdict = {0};
    audit_chain chain = {0};
    verify_reader reader = {judge_line, &verdict, &chain, NULL};
    if (verify_read(&reader, &path, 1, NULL) == SB_OK)
        require(verdict.ends_well || verdict.is_damaged, "the new record is not in the chain");
    return true;
}

bool fuzz_input(sb_string input) {
    static fuzz_reader *const readers[] = {json,  lines, batch,    prompts, results,
                                           cases, gaps,  cassette, audit};
    return fuzz_dispatch(readers, SB_COUNT(readers), input);
}
