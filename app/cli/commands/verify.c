#include "audit/verify_sources.h"
#include "base/util.h"
#include "cli/commands.h"
#include "files/input.h"
#include "files/terminal.h"
#include "models/registry.h"

#include <inttypes.h>
#include <string.h>

/* Records in the engine at once. Their results are reported in the order of the files. */
enum { WINDOW = 64, WINDOW_BYTES = 64 << 20 };

static const char *const result_names[RESULT_COUNT] = {
    "match", "tokens_match", "incomplete", "differs", "other_model", "older_rules", "unreadable"};

typedef struct {
    sb_exchange *exchange; /* NULL if reading settled it */
    json_t *report;
    verify_result result;
    size_t bytes;
} pending_record;

typedef struct {
    model_settings given;
    bool json, strict;
    verify_chain chain;

    model_registry models;
    model_session *session; /* for the records in the window */

    pending_record window[WINDOW];
    uint64_t started, finished, counts[RESULT_COUNT];
    size_t held_bytes;
    bool recomputed;
    json_t *reports; /* with --json */
    progress_bar progress;
} verifier;

static verify_result result_named(const char *name) {
    verify_result result = 0;
    while (result < RESULT_UNREADABLE && !(name && strcmp(name, result_names[result]) == 0))
        result++;
    return result;
}

/* What recomputing found outranks a broken chain, unless it found nothing wrong. */
static exit_status merge_verdict(pending_record *record) {
    sb_reply reply;
    do
        reply = sb_exchange_wait(record->exchange);
    while (!reply.done);
    if (reply.status >= 500) {
        report_note("%s", reply.error_message);
        return EXIT_FAILED;
    }
    json_t *verdict = NULL;
    if (reply.status == 200)
        sb_json_parse(reply.body.bytes, reply.body.length, &verdict, NULL);
    else
        verdict = json_pack("{s:s, s:s}", "result", result_names[RESULT_UNREADABLE], "message",
                            reply.error_message);
    if (!verdict)
        return report_no_memory();

    verify_result result = result_named(report_text(verdict, "result"));
    bool failed = false;
    if (record->result == RESULT_MATCH || result == RESULT_DIFFERS) {
        record->result = result;
        json_object_del(record->report, "field");
        failed = json_object_update(record->report, verdict) != 0;
    }
    json_decref(verdict);
    return failed ? report_no_memory() : EXIT_OK;
}

static void print_finding(verifier *self, const json_t *report) {
    const char *id = report_text(report, "id"), *message = report_text(report, "message");
    progress_clear(&self->progress);
    terminal_printf(
        stdout, "%s:%" JSON_INTEGER_FORMAT ": %s: %s%s%s%s\n", report_text(report, "file"),
        json_integer_value(json_object_get(report, "line")), report_text(report, "result"),
        message ? message : "", id ? " (" : "", id ? id : "", id ? ")" : "");
}

static void release_oldest(verifier *self) {
    pending_record *record = &self->window[self->finished++ % WINDOW];
    sb_exchange_free(record->exchange);
    json_decref(record->report);
    self->held_bytes -= record->bytes;
}

static exit_status finish_oldest(verifier *self) {
    pending_record *record = &self->window[self->finished % WINDOW];
    exit_status status = record->exchange ? merge_verdict(record) : EXIT_OK;
    if (status == EXIT_OK) {
        self->counts[record->result]++;
        self->recomputed |= json_is_true(json_object_get(record->report, "recomputed"));
        if (self->json && json_array_append(self->reports, record->report) != 0)
            status = report_no_memory();
        else if (!self->json && record->result != RESULT_MATCH)
            print_finding(self, record->report);
    }
    release_oldest(self);
    progress_update(&self->progress, self->finished);
    return status;
}

static exit_status finish_all(verifier *self) {
    exit_status status = EXIT_OK;
    while (status == EXIT_OK && self->finished < self->started)
        status = finish_oldest(self);
    return status;
}

/* A name that this release does not know gives the default, and so `other_model`. */
static int choice_named(const option_choice *choices, const json_t *name) {
    while (choices->name && !sb_json_is_text(name, choices->name))
        choices++;
    return choices->value;
}

/* The flags that were given, and the record's settings for those that were not. A record's
 * context is applied to it alone, so that needs no engine of its own. */
static model_settings flags_for(const verifier *self, const json_t *engine) {
    model_settings flags = self->given;
    if (!flags.model)
        flags.model = report_text(engine, "model");
    if (!flags.dtype)
        flags.dtype = choice_named(dtype_choices, json_object_get(engine, "dtype"));
    if (!flags.numerics)
        flags.numerics = choice_named(numerics_choices, json_object_get(engine, "numerics"));
    flags.template_source = report_text(engine, "chat_template");
    /* The server that wrote the record may have had higher limits than the defaults. */
    flags.service = (sb_openai_options){
        .max_prompts = 1 << 20, .max_depth = 1024 + 8, .reads_any_record = true};
    return flags;
}

static exit_status load_model_for(verifier *self, const verify_item *item) {
    model_settings flags = flags_for(self, item->engine);
    if (!flags.model)
        return report_bad_input("%s:%" PRIu64 " names no model; give one with -m", item->path,
                                item->line);
    if (!registry_has(&self->models, &flags)) {
        exit_status status = finish_all(self);
        if (status != EXIT_OK)
            return status;
        if (!self->given.model)
            report_note("loading %s, which %s:%" PRIu64 " names (-m gives another)", flags.model,
                        item->path, item->line);
    }
    registry_release(self->session);
    sb_error error;
    sb_status status = registry_acquire(&self->models, &flags, &self->session, &error);
    return status == SB_OK ? EXIT_OK : report_error(&error);
}

/* A path, or a message that quotes bad input, need not be UTF-8. */
static json_t *repaired_text(const char *text) {
    return report_string(text, strlen(text));
}

static exit_status take_item(void *context, const verify_item *item) {
    verifier *self = context;
    exit_status status = item->body ? load_model_for(self, item) : EXIT_OK;
    while (status == EXIT_OK &&
           (self->started - self->finished == WINDOW ||
            (self->held_bytes && self->held_bytes + item->length > WINDOW_BYTES)))
        status = finish_oldest(self);
    if (status != EXIT_OK)
        return status;

    pending_record *record = &self->window[self->started++ % WINDOW];
    *record = (pending_record){.result = item->finding, .bytes = item->length};
    self->held_bytes += item->length;
    record->report = json_pack(
        "{s:o, s:I, s:s*, s:s, s:s*, s:o}", "file", repaired_text(item->path), "line",
        (json_int_t)item->line, "id", item->id, "result", result_names[item->finding], "field",
        item->field, "message", repaired_text(item->message ? item->message : ""));
    if (!record->report ||
        (item->body && sb_exchange_start(self->session->service, "/v1/verify", item->body,
                                         item->length, NULL, &record->exchange, NULL) != SB_OK))
        return report_no_memory();
    return EXIT_OK;
}

static exit_status print_summary(const verifier *self, verify_result overall) {
    if (self->json) {
        json_t *counts = json_object();
        bool failed = false;
        for (verify_result result = 0; result < RESULT_COUNT; result++)
            failed |= json_object_set_new(counts, result_names[result],
                                          json_integer((json_int_t)self->counts[result])) != 0;
        const char *last_hash = self->chain.is_open ? self->chain.last.as_written.hex : NULL;
        json_t *summary =
            failed ? NULL
                   : json_pack("{s:s, s:O, s:s*, s:O}", "result", result_names[overall], "counts",
                               counts, "last_hash", last_hash, "records", self->reports);
        json_decref(counts);
        return report_json(summary);
    }
    printf("%" PRIu64 " record%s: %" PRIu64 " match", self->finished,
           self->finished == 1 ? "" : "s", self->counts[RESULT_MATCH]);
    for (verify_result result = RESULT_MATCH + 1; result < RESULT_COUNT; result++)
        if (self->counts[result])
            printf(", %" PRIu64 " %s", self->counts[result], result_names[result]);
    putchar('\n');
    return EXIT_OK;
}

static exit_status status_for(const verifier *self, verify_result worst) {
    if (worst == RESULT_UNREADABLE)
        return EXIT_BAD_INPUT;
    if (worst == RESULT_DIFFERS || worst == RESULT_OTHER_MODEL || worst == RESULT_OLDER_RULES)
        return EXIT_DIFFERENT;
    if (!self->recomputed)
        report_note("no record holds an answer, so nothing was recomputed");
    return !self->recomputed || (self->strict && worst != RESULT_MATCH) ? EXIT_DIFFERENT : EXIT_OK;
}

static exit_status conclude(const verifier *self) {
    static const verify_result worst_first[] = {
        RESULT_DIFFERS,    RESULT_OTHER_MODEL,  RESULT_OLDER_RULES, RESULT_UNREADABLE,
        RESULT_INCOMPLETE, RESULT_TOKENS_MATCH, RESULT_MATCH};
    for (size_t i = 0; i < SB_COUNT(worst_first); i++) {
        verify_result worst = worst_first[i];
        if (!self->counts[worst])
            continue;
        bool is_empty_match = !self->recomputed && worst <= RESULT_TOKENS_MATCH;
        exit_status status = print_summary(self, is_empty_match ? RESULT_INCOMPLETE : worst);
        return status == EXIT_OK ? status_for(self, worst) : status;
    }
    return report_bad_input("there are no records to verify");
}

static exit_status check_tail(verifier *self, const char *path) {
    const char *problem = verify_chain_finish(&self->chain);
    verify_item item = {.path = input_name(path), .line = self->chain.last.line};
    verify_set_finding(&item, RESULT_DIFFERS, "last_hash", problem);
    return problem ? take_item(self, &item) : EXIT_OK;
}

int command_verify(char **argv) {
    verifier self = {0};
    const char *last_hash = NULL;
    bool ignore_chain = false;
    const option options[] = {
        {"strict", NULL, "exit with 1 unless every record is a match", .flag = &self.strict},
        {"last-hash", "HEX", "the SHA-256 of a line that the log must reach", .text = &last_hash},
        {"no-chain", NULL, "do not check `previous`, as for lines picked from a log",
         .flag = &ignore_chain},
        {"json", NULL, "print every record's result as JSON", .flag = &self.json},
        {0},
    };
    const usage syntax = {
        .synopsis = "verify [-m MODEL] [OPTIONS] FILE_OR_FOLDER...",
        .about = "Recomputes the answers in audit logs, in files of exchange records, or in a "
                 "batch's input and output files. Give the files of one log oldest first. The "
                 "model and its settings are those that each record names, unless flags give "
                 "others. Exits with 1 if a record differs or cannot be checked, or if none holds "
                 "an answer.",
        .example = "samebits verify audit.jsonl.2.gz audit.jsonl.1 audit.jsonl\n"
                   "samebits verify -m HuggingFaceTB/SmolLM2-135M-Instruct in.jsonl out.jsonl",
        .options = options,
        .model = &self.given,
        .min_operands = 1,
        .max_operands = SIZE_MAX,
    };
    arguments given;
    if (!options_parse(&syntax, argv, &given))
        return given.exit;
    if (last_hash && ignore_chain)
        return report_bad_input("--last-hash needs the chain that --no-chain ignores: pick one");
    if (last_hash && !verify_chain_expect(&self.chain, last_hash))
        return report_bad_input("--last-hash must be a SHA-256, which has 64 hex digits");
    if (!(self.reports = json_array()))
        return report_no_memory();

    self.progress = progress_start(&console, "verifying", "records", 0, 0);
    verify_reader reader = {take_item, &self, ignore_chain ? NULL : &self.chain};
    exit_status status = verify_read(&reader, given.operands, given.operand_count);
    if (status == EXIT_OK)
        status = check_tail(&self, given.operands[given.operand_count - 1]);
    if (status == EXIT_OK)
        status = finish_all(&self);
    progress_clear(&self.progress);
    if (status == EXIT_OK)
        status = conclude(&self);

    while (self.finished < self.started)
        release_oldest(&self);
    registry_release(self.session);
    registry_free(&self.models);
    json_decref(self.reports);
    return status;
}
