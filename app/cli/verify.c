#include "base/util.h"
#include "cli/commands.h"
#include "cli/session.h"
#include "cli/verify_sources.h"
#include "io/progress.h"
#include "io/terminal.h"

#include <inttypes.h>
#include <string.h>

/* Records in the engine at once. Their results are reported in the order of the files. */
enum { WINDOW = 64 };

static const char *const result_names[RESULT_COUNT] = {"match", "incomplete", "differs",
                                                       "other_model", "unreadable"};

typedef struct {
    sb_exchange *exchange; /* NULL if reading settled it */
    json_t *report;
    verify_result result;
} pending_record;

typedef struct {
    model_flags given;
    bool json;

    model_session session;
    json_t *loaded_for; /* the `engine` of the record that the session was opened for */

    pending_record window[WINDOW];
    uint64_t started, finished, counts[RESULT_COUNT];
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
}

static exit_status finish_oldest(verifier *self) {
    pending_record *record = &self->window[self->finished % WINDOW];
    exit_status status = record->exchange ? merge_verdict(record) : EXIT_OK;
    if (status == EXIT_OK) {
        self->counts[record->result]++;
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

/* The flags that were given, and the record's settings for those that were not. */
static model_flags flags_for(const verifier *self, const json_t *engine) {
    model_flags flags = self->given;
    json_int_t context = json_integer_value(json_object_get(engine, "context"));
    if (!flags.model)
        flags.model = report_text(engine, "model");
    if (!flags.dtype)
        flags.dtype = choice_named(dtype_choices, json_object_get(engine, "dtype"));
    if (!flags.numerics)
        flags.numerics = choice_named(numerics_choices, json_object_get(engine, "numerics"));
    if (!flags.context && context > 0 && context <= UINT32_MAX)
        flags.context = (uint32_t)context;
    return flags;
}

static bool is_loaded(const verifier *self, const model_flags *wanted) {
    model_flags loaded = flags_for(self, self->loaded_for);
    return self->session.service && strcmp(loaded.model, wanted->model) == 0 &&
           loaded.dtype == wanted->dtype && loaded.numerics == wanted->numerics &&
           loaded.context == wanted->context;
}

static exit_status open_session(verifier *self, model_flags flags) {
    model_session *session = &self->session;
    exit_status status = session_open(&flags, SESSION_MODEL, session);
    if (status != EXIT_OK)
        return status;
    /* A context that this model cannot have is a sign of another model, not of bad usage. */
    if (!self->given.context)
        flags.context = SB_MIN(flags.context, sb_model_describe(session->model)->max_context);
    sb_engine_options options = model_flags_engine_options(&flags);
    sb_error error;
    if (sb_engine_create(session->model, sb_text_vocabulary(session->text), &options,
                         &session->engine, &error) != SB_OK ||
        sb_engine_start(session->engine, &error) != SB_OK)
        return report_error(&error);
    /* The server that wrote the record may have had higher limits than the defaults. */
    return session_add_service(session, &flags,
                               (sb_openai_options){.max_prompts = 1 << 20, .max_depth = 1024 + 8});
}

static exit_status load_model_for(verifier *self, const verify_item *item) {
    model_flags flags = flags_for(self, item->engine);
    if (!flags.model)
        return report_bad_input("%s:%" PRIu64 " names no model; give one with -m", item->path,
                                item->line);
    if (is_loaded(self, &flags))
        return EXIT_OK;
    exit_status status = finish_all(self);
    if (status != EXIT_OK)
        return status;
    session_close(&self->session);
    json_decref(self->loaded_for);
    self->loaded_for = json_deep_copy(item->engine);
    if (item->engine && !self->loaded_for)
        return report_no_memory();
    progress_clear(&self->progress);
    if (!self->given.model)
        report_note("loading %s, which %s:%" PRIu64 " names (-m gives another)", flags.model,
                    item->path, item->line);
    return open_session(self, flags);
}

/* A path, or a message that quotes bad input, need not be UTF-8. */
static json_t *repaired_text(const char *text) {
    return report_string(text, strlen(text));
}

static exit_status take_item(void *context, const verify_item *item) {
    verifier *self = context;
    exit_status status = item->body ? load_model_for(self, item) : EXIT_OK;
    if (status == EXIT_OK && self->started - self->finished == WINDOW)
        status = finish_oldest(self);
    if (status != EXIT_OK)
        return status;

    pending_record *record = &self->window[self->started++ % WINDOW];
    *record = (pending_record){.result = item->finding};
    record->report = json_pack(
        "{s:o, s:I, s:s*, s:s, s:s*, s:o}", "file", repaired_text(item->path), "line",
        (json_int_t)item->line, "id", item->id, "result", result_names[item->finding], "field",
        item->field, "message", repaired_text(item->message ? item->message : ""));
    if (!record->report ||
        (item->body && sb_exchange_start(self->session.service, "/v1/verify", item->body,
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
        json_t *summary = failed ? NULL
                                 : json_pack("{s:s, s:O, s:O}", "result", result_names[overall],
                                             "counts", counts, "records", self->reports);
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

static exit_status conclude(const verifier *self) {
    static const struct {
        verify_result result;
        exit_status status;
    } worst_first[] = {{RESULT_DIFFERS, EXIT_DIFFERENT},
                       {RESULT_OTHER_MODEL, EXIT_DIFFERENT},
                       {RESULT_UNREADABLE, EXIT_BAD_INPUT},
                       {RESULT_INCOMPLETE, EXIT_OK},
                       {RESULT_MATCH, EXIT_OK}};
    for (size_t i = 0; i < SB_COUNT(worst_first); i++) {
        if (!self->counts[worst_first[i].result])
            continue;
        exit_status status = print_summary(self, worst_first[i].result);
        return status == EXIT_OK ? worst_first[i].status : status;
    }
    return report_bad_input("there are no records to verify");
}

int command_verify(char **argv) {
    verifier self = {0};
    verify_reader reader = {.take = take_item, .context = &self};
    const option options[] = {
        {"no-chain", NULL, "do not check `previous`, as for lines picked from a log",
         .flag = &reader.ignore_chain},
        {"json", NULL, "print every record's result as JSON", .flag = &self.json},
        {0},
    };
    const usage syntax = {
        .synopsis = "verify [-m MODEL] [OPTIONS] FILE_OR_FOLDER...",
        .about = "Recomputes the answers in audit logs, in files of exchange records, or in a "
                 "batch's input and output files. The model, dtype, numerics and context are those "
                 "that each record names, unless flags give others. Exits with 1 if a record "
                 "differs or comes from another model.",
        .example = "samebits verify audit.jsonl\n"
                   "samebits verify -m HuggingFaceTB/SmolLM2-135M-Instruct in.jsonl out.jsonl",
        .options = options,
        .model = &self.given,
        .min_operands = 1,
        .max_operands = SIZE_MAX,
    };
    arguments given;
    if (!options_parse(&syntax, argv, &given))
        return given.exit;
    if (!(self.reports = json_array()))
        return report_no_memory();

    self.progress = progress_start("verifying", "records", 0, 0);
    exit_status status = verify_read(&reader, given.operands, given.operand_count);
    if (status == EXIT_OK)
        status = finish_all(&self);
    progress_clear(&self.progress);
    if (status == EXIT_OK)
        status = conclude(&self);

    while (self.finished < self.started)
        release_oldest(&self);
    session_close(&self.session);
    json_decref(self.loaded_for);
    json_decref(self.reports);
    return status;
}
