#include "base/alloc.h"
#include "base/clock.h"
#include "base/util.h"
#include "batch/check.h"
#include "batch/output.h"
#include "cli/commands.h"
#include "files/input.h"
#include "models/session.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    /* Results wait for a slow one before them, so that the engine stays full; this bounds them. */
    WINDOW_LINES = 16384,
    WINDOW_BYTES = 64 << 20,
    REPORTED_ERRORS = 20,
};

typedef struct pending_line {
    struct pending_line *next;         /* in input order */
    struct pending_line *next_running; /* among those with an exchange */
    batch_request request;
    sb_exchange *exchange;
    sb_buffer result; /* `failed` if memory ran out, in the request or in writing this */
} pending_line;

typedef struct {
    const model_session *session;
    const char *input_path;
    jsonl_reader *reader;
    batch_output output;
    batch_engine engine;
    batch_keeper keeper;
    batch_id_set seen;
    bool input_ended, has_begun;

    pending_line *oldest, *newest, *running;
    size_t pending_count, running_count, held_bytes;

    progress_bar bar;
    uint64_t finished, failed;
    exit_status worst; /* of the lines */
} batch_run;

static void free_line(pending_line *line) {
    sb_exchange_free(line->exchange);
    json_decref(line->request.custom_id);
    sb_buffer_free(&line->result);
    sb_free(line);
}

static void count_outcome(batch_run *run, exit_status outcome) {
    run->finished++;
    run->failed += outcome != EXIT_OK;
    run->worst = SB_MAX(run->worst, outcome);
}

/* `reply` is NULL for a line that could not be sent. */
static void finish_line(batch_run *run, pending_line *line, const sb_reply *reply) {
    line->result.failed = reply && batch_reply_lacked_memory(reply);
    batch_line_append(&line->result, &line->request, reply, &run->engine);
    run->held_bytes += line->result.length;
    const char *problem = reply ? reply->error_message : line->request.problem.message;
    count_outcome(run, batch_line_outcome(reply));
    if (problem && !line->result.failed && run->failed <= REPORTED_ERRORS) {
        progress_clear(&run->bar);
        report_note("%s:%" PRIu64 ": %s", input_name(run->input_path), line->request.line, problem);
    }
    sb_exchange_free(line->exchange);
    line->exchange = NULL;
}

static exit_status begin_output(batch_run *run) {
    if (run->has_begun)
        return EXIT_OK;
    run->has_begun = true;
    exit_status status = batch_keeper_finish(&run->keeper);
    if (status != EXIT_OK)
        return status;
    run->bar =
        progress_start(&console, "batch", "lines", run->finished, jsonl_count(run->input_path));
    return batch_output_begin(&run->output);
}

static exit_status start_line(batch_run *run, pending_line *line) {
    *(run->oldest ? &run->newest->next : &run->oldest) = line;
    run->newest = line;
    run->pending_count++;
    exit_status status = begin_output(run);
    if (status != EXIT_OK)
        return status;
    if (line->request.error_code) {
        finish_line(run, line, NULL);
        return EXIT_OK;
    }
    sb_error error;
    if (batch_request_start(&line->request, run->session->service, &line->exchange, &error) !=
        SB_OK)
        return report_error(&error);
    line->next_running = run->running;
    run->running = line;
    run->running_count++;
    return EXIT_OK;
}

static exit_status take_record(batch_run *run, const jsonl_record *record) {
    pending_line *line = SB_NEW(pending_line);
    if (!line)
        return report_no_memory();
    sb_error error;
    bool is_done = false;
    exit_status status = EXIT_OK, outcome = EXIT_OK;
    if (batch_request_read(record, run->engine.fingerprint, &run->seen, &line->request, &error) !=
        SB_OK)
        status = report_error(&error);
    else if (!run->has_begun)
        status =
            batch_output_recall(&run->output, &run->keeper, &line->request, &is_done, &outcome);
    if (status == EXIT_OK && !is_done)
        return start_line(run, line);
    count_outcome(run, outcome);
    free_line(line);
    return status;
}

/* A second batch waits behind the first, so that a place that falls free is filled at once. */
static bool wants_more(const batch_run *run) {
    size_t max_batch = sb_engine_describe(run->session->engine)->options.max_batch;
    if (run->input_ended || run->pending_count == 0)
        return !run->input_ended;
    return run->running_count < 2 * max_batch && run->pending_count < WINDOW_LINES &&
           run->held_bytes < WINDOW_BYTES && jsonl_is_ready(run->reader);
}

static exit_status admit(batch_run *run) {
    exit_status status = EXIT_OK;
    while (status == EXIT_OK && wants_more(run)) {
        jsonl_record record;
        run->input_ended = !jsonl_next(run->reader, &record);
        if (!run->input_ended)
            status = take_record(run, &record);
    }
    return status;
}

static void collect(batch_run *run) {
    for (pending_line **link = &run->running; *link;) {
        pending_line *line = *link;
        sb_reply reply = sb_exchange_pump(line->exchange);
        if (reply.done) {
            finish_line(run, line, &reply);
            *link = line->next_running;
            run->running_count--;
        } else {
            link = &line->next_running;
        }
    }
}

static void drop_oldest(batch_run *run) {
    pending_line *line = run->oldest;
    run->oldest = line->next;
    run->pending_count--;
    run->held_bytes -= line->result.length;
    free_line(line);
}

static exit_status stop_for_memory(const batch_run *run) {
    report_note("%s:%" PRIu64 ": out of memory%s", input_name(run->input_path),
                run->oldest->request.line,
                run->output.is_file ? "; --resume goes on from here" : "");
    return EXIT_FAILED;
}

static exit_status write_finished(batch_run *run) {
    exit_status status = EXIT_OK;
    while (status == EXIT_OK && run->oldest && !run->oldest->exchange) {
        progress_clear(&run->bar);
        status = run->oldest->result.failed
                     ? stop_for_memory(run)
                     : batch_output_write(&run->output, &run->oldest->result);
        drop_oldest(run);
    }
    return status;
}

static exit_status process(batch_run *run) {
    const sb_engine_info *info = sb_engine_describe(run->session->engine);
    run->engine = (batch_engine){run->session->name, info->fingerprint, info->options.context};
    run->keeper = (batch_keeper){.service = run->session->service, .engine = &run->engine};
    exit_status status = EXIT_OK;
    while (status == EXIT_OK && (!run->input_ended || run->oldest)) {
        status = admit(run);
        if (status != EXIT_OK)
            break;
        sb_engine_step(run->session->engine);
        collect(run);
        status = write_finished(run);
        progress_update(&run->bar, run->finished);
    }
    progress_clear(&run->bar);
    while (run->oldest)
        drop_oldest(run);
    sb_error error;
    if (status == EXIT_OK && jsonl_status(run->reader, &error) != SB_OK)
        return report_error(&error);
    return status == EXIT_OK ? begin_output(run) : status;
}

static exit_status summarise(const batch_run *run, double seconds, bool json) {
    sb_engine_counters engine = sb_engine_read_counters(run->session->engine);
    if (run->finished == 0)
        report_note("%s holds no requests", input_name(run->input_path));
    else if (run->failed)
        report_note("%" PRIu64 " of %" PRIu64 " lines failed, and have an error in the output",
                    run->failed, run->finished);
    if (run->finished && !json && isatty(STDERR_FILENO))
        report_note("%" PRIu64 " lines (%" PRIu64 " from before), %" PRIu64
                    " tokens generated in %.1f s",
                    run->finished, run->output.kept_lines, engine.generated_tokens, seconds);
    if (!json)
        return EXIT_OK;
    const report_count counts[] = {
        {"lines", run->finished},
        {"failed", run->failed},
        {"resumed", run->output.kept_lines},
        {"prompt_tokens", engine.prompt_tokens},
        {"generated_tokens", engine.generated_tokens},
        {"steps", engine.steps},
        {"batch_sequences_max", engine.batch_sequences_max},
        {"prefix_cache_hit_tokens", engine.prefix_cache_hit_tokens},
        {"preemptions", engine.preemptions},
        {"draft_accepted_tokens", engine.draft_tokens_accepted},
        {"draft_rejected_tokens", engine.draft_tokens_rejected},
        {0},
    };
    json_t *report = report_add_counts(json_object(), counts);
    return report_json(report_merge(report, json_pack("{s:o}", "seconds", report_number(seconds))));
}

/* The files are opened before the model, so that a slip in a path costs no wait. */
static exit_status run_batch(const model_settings *flags, const char *input_path,
                             const char *output_path, batch_output_mode mode, bool json) {
    sb_error error;
    model_session session = {0};
    batch_run run = {.session = &session, .input_path = input_path};
    if (jsonl_open(input_path, &run.reader, &error) != SB_OK)
        return report_error(&error);
    exit_status status = batch_output_open(output_path, input_path, mode, &run.output);
    model_settings settings = *flags;
    if (status == EXIT_OK)
        status = batch_output_is_older(&run.output, &settings.for_older_rules);
    if (status == EXIT_OK && session_open(&settings, SESSION_SERVICE, &session, &error) != SB_OK)
        status = report_error(&error);
    double start = sb_clock_seconds();
    if (status == EXIT_OK)
        status = process(&run);
    exit_status closed = batch_output_close(&run.output);
    if (status == EXIT_OK)
        status = closed;
    if (status == EXIT_OK)
        status = summarise(&run, sb_clock_seconds() - start, json && !run.output.is_stdout);
    batch_keeper_free(&run.keeper);
    session_close(&session);
    jsonl_close(run.reader);
    sb_free(run.seen.slots);
    return status == EXIT_OK ? run.worst : status;
}

int command_batch(char **argv) {
    model_settings model = {0};
    const char *output = NULL;
    bool resume = false, overwrite = false, check = false, json = false;
    const option options[] = {
        {"output", "FILE", "where the results go (default: stdout)", .letter = 'o',
         .text = &output},
        {"resume", NULL, "keep the whole lines of an earlier run, and do the rest",
         .flag = &resume},
        {"overwrite", NULL, "replace an output file that exists", .flag = &overwrite},
        {"check", NULL, "load no model: print each line as it is understood, or its error",
         .flag = &check},
        {"json", NULL, "with -o, print a summary as JSON", .flag = &json},
        {0},
    };
    const usage syntax = {
        .synopsis = "batch -m MODEL [OPTIONS] IN.jsonl [-o OUT.jsonl]",
        .about = "Answers a file of OpenAI batch lines, or stdin for -, in input order. The output "
                 "is the same byte for byte on any machine. A bad line gets an error line, the "
                 "rest still run, and the exit status is 2.",
        .example =
            "echo '{\"custom_id\": \"a\", \"method\": \"POST\", \"url\": \"/v1/completions\",' \\\n"
            "     '\"body\": {\"prompt\": \"Once upon a time\"}}' > in.jsonl\n"
            "samebits batch -m openai-community/gpt2 in.jsonl -o out.jsonl",
        .options = options,
        .model = &model,
        .min_operands = 1,
        .max_operands = 1,
    };
    arguments given;
    if (!options_parse(&syntax, argv, &given))
        return given.exit;
    if (check && (output || resume || overwrite))
        return report_bad_input("--check prints to stdout, and writes no results");
    if (check)
        return batch_check(given.operands[0]);
    if (resume && overwrite)
        return report_bad_input("--resume keeps the output and --overwrite replaces it: pick one");
    batch_output_mode mode = resume ? OUTPUT_RESUME : overwrite ? OUTPUT_OVERWRITE : OUTPUT_NEW;
    return run_batch(&model, given.operands[0], output, mode, json);
}
