#include "batch/batch.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "files/jsonl.h"
#include "samebits/batch.h"

#include <inttypes.h>

enum {
    /* Results wait for a slow one before them, so that the engine stays full; this bounds them. */
    WINDOW_LINES = 16384,
    WINDOW_BYTES = 64 << 20,
    RECHECKS = 64, /* in the engine at once */
    REPORTED_ERRORS = 20,
};

typedef struct pending_line {
    struct pending_line *next;         /* in input order */
    struct pending_line *next_running; /* among those with an exchange */
    uint64_t number;
    sb_batch_request *request; /* these two are NULL once the line is finished, */
    sb_exchange *exchange;
    char *result; /* and this is then NULL if memory ran out, or the GPU failed */
    size_t length;
    int earlier_status; /* of a recheck, whose number is in the output */
} pending_line;

typedef struct {
    const batch_options *options;
    batch_summary *summary;
    model_session session;
    sb_catalog_entry entries[SESSION_MOST_MEMBERS];
    sb_catalog models; /* the model and its adapters */
    jsonl_reader *input;
    sb_batch_ids *ids;
    sb_batch_request *request; /* the next, from the line with this number */
    uint64_t number;
    bool input_ended;
    sb_error input_failure; /* reported once the lines before it are written */
    batch_output output;
    sb_batch_keeper *keeper;

    pending_line *oldest, *newest, *running;
    size_t pending_count, running_count, held_bytes;
    progress_bar bar;
} batch;

static sb_status open_input(batch *run, sb_error *error) {
    SB_TRY(jsonl_open(run->options->input, &run->input, error));
    return sb_batch_ids_create(&run->ids, error);
}

/* Whether there is a next request. It reads one if none is waiting. */
static bool has_request(batch *run) {
    jsonl_record line;
    if (run->request || run->input_ended)
        return run->request;
    if (jsonl_next_text(run->input, &line)) {
        run->number = line.line;
        sb_batch_request_read(run->ids, line.text, line.length, line.line, &line.problem,
                              &run->request, &run->input_failure);
    } else {
        jsonl_status(run->input, &run->input_failure);
    }
    run->input_ended = !run->request;
    return run->request;
}

static void drop_request(batch *run) {
    sb_batch_request_free(run->request);
    run->request = NULL;
}

static sb_status input_outcome(const batch *run, sb_error *error) {
    const sb_error *failure = &run->input_failure;
    return failure->status ? SB_FAIL(error, failure->status, "%s", failure->message) : SB_OK;
}

static void count_line(batch *run, int status) {
    run->summary->lines++;
    run->summary->failed += status != 200;
    run->summary->has_server_error |= status >= 500;
}

static void release_work(pending_line *line) {
    sb_exchange_free(line->exchange);
    sb_batch_request_free(line->request);
    line->exchange = NULL;
    line->request = NULL;
}

/* `reply` is NULL for a bad line. */
static void finish_line(batch *run, pending_line *line, const sb_reply *reply) {
    sb_batch_result_among(run->models, line->request, reply, &line->result, &line->length, NULL);
    run->held_bytes += line->length;
    count_line(run, reply ? reply->status : 0);
    const char *problem = reply ? reply->error_message : sb_batch_request_problem(line->request);
    if (problem && line->result && run->summary->failed <= REPORTED_ERRORS)
        observer_note(run->options->observer, "%s:%" PRIu64 ": %s", input_name(run->options->input),
                      line->number, problem);
    release_work(line);
}

static sb_status add_line(batch *run, uint64_t number, sb_error *error) {
    pending_line *line = SB_NEW(pending_line);
    if (!line)
        return SB_FAIL_NOMEM(error);
    line->number = number;
    *(run->oldest ? &run->newest->next : &run->oldest) = line;
    run->newest = line;
    run->pending_count++;
    return SB_OK;
}

static void drop_oldest(batch *run) {
    pending_line *line = run->oldest;
    run->oldest = line->next;
    run->pending_count--;
    run->held_bytes -= line->length;
    release_work(line);
    sb_free(line->result);
    sb_free(line);
}

/* ---- The lines of an earlier run ---- */

static sb_status finish_rechecks(batch *run, size_t left, sb_error *error) {
    for (; run->oldest && run->pending_count > left; drop_oldest(run)) {
        const pending_line *line = run->oldest;
        sb_status status = sb_batch_recheck_finish(line->exchange, line->earlier_status, error);
        if (status != SB_OK) {
            sb_error_prefix(error, "%s:%" PRIu64, run->output.name, line->number);
            return status;
        }
    }
    return SB_OK;
}

static sb_status start_recheck(batch *run, const sb_batch_earlier_line *line, sb_error *error) {
    if (!run->oldest)
        observer_note(run->options->observer,
                      "%s is from release " SB_RULES_1_RELEASE
                      ", so its lines are computed again before they are kept",
                      run->output.name);
    SB_TRY(finish_rechecks(run, RECHECKS - 1, error));
    SB_TRY(add_line(run, line->number, error));
    run->newest->earlier_status = line->status;
    return sb_batch_recheck_start(run->session.service, run->request, line->text.bytes,
                                  line->text.length, line->status, &run->newest->exchange, error);
}

/* The output changes only once all that it holds has been judged. */
static sb_status keep_earlier_lines(batch *run, sb_error *error) {
    for (sb_batch_earlier_line line; has_request(run); drop_request(run)) {
        SB_TRY(sb_batch_keeper_take(run->keeper, run->request, &line, error));
        if (!line.text.length)
            break;
        if (line.needs_recheck)
            SB_TRY(start_recheck(run, &line, error));
        count_line(run, line.status);
        run->summary->resumed++;
    }
    SB_TRY(input_outcome(run, error));
    SB_TRY(finish_rechecks(run, 0, error));
    uint64_t kept;
    SB_TRY(sb_batch_keeper_finish(run->keeper, &kept, error));
    return batch_output_begin(&run->output, kept, error);
}

/* ---- The rest ---- */

static sb_status start_line(batch *run, sb_error *error) {
    SB_TRY(add_line(run, run->number, error));
    pending_line *line = run->newest;
    line->request = run->request;
    run->request = NULL;
    if (sb_batch_request_problem(line->request)) {
        finish_line(run, line, NULL);
        return SB_OK;
    }
    line->next_running = run->running;
    run->running = line;
    run->running_count++;
    return sb_batch_start_among(run->models, line->request, &line->exchange, error);
}

/* A second batch waits behind the first, so that a place that falls free is filled at once. */
static bool wants_more(const batch *run) {
    size_t max_batch = sb_engine_describe(run->session.engine)->options.max_batch;
    return !run->pending_count ||
           (run->running_count < 2 * max_batch && run->pending_count < WINDOW_LINES &&
            run->held_bytes < WINDOW_BYTES && jsonl_is_ready(run->input));
}

static void collect(batch *run) {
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

static sb_status explain_missing_result(const batch *run, const pending_line *line,
                                        sb_error *error) {
    SB_TRY(sb_engine_health(run->session.engine, error));
    return SB_FAIL(error, SB_ERR_NOMEM, "%s:%" PRIu64 ": out of memory",
                   input_name(run->options->input), line->number);
}

static sb_status write_oldest(batch *run, sb_error *error) {
    const pending_line *line = run->oldest;
    sb_error cause;
    progress_clear(&run->bar);
    sb_status status = line->result ? batch_output_write(&run->output, run->options->print,
                                                         line->result, line->length, &cause)
                                    : explain_missing_result(run, line, &cause);
    if (status == SB_OK)
        return SB_OK;
    return SB_FAIL(error, status, "%s%s", cause.message,
                   run->output.is_file ? "; --resume goes on from here" : "");
}

static sb_status answer_lines(batch *run, sb_error *error) {
    SB_TRY(keep_earlier_lines(run, error));
    run->bar = progress_start(run->options->observer, "batch", "lines", run->summary->lines,
                              jsonl_count(run->options->input));
    while (!run->input_ended || run->oldest) {
        while (wants_more(run) && has_request(run))
            SB_TRY(start_line(run, error));
        sb_engine_step(run->session.engine);
        collect(run);
        for (; run->oldest && !run->oldest->request; drop_oldest(run))
            SB_TRY(write_oldest(run, error));
        progress_update(&run->bar, run->summary->lines);
    }
    return input_outcome(run, error);
}

/* The files are opened before the model, so that a slip in a path costs no wait. */
static sb_status prepare(batch *run, sb_error *error) {
    const batch_options *options = run->options;
    SB_TRY(open_input(run, error));
    SB_TRY(batch_output_open(options->output, options->input, options->mode, &run->output, error));
    bool resumes = options->mode == OUTPUT_RESUME && run->output.is_file;
    SB_TRY(sb_batch_keeper_open(resumes ? options->output : NULL, &run->keeper, error));
    model_settings model = options->model;
    model.for_older_rules = sb_batch_keeper_default_context(run->keeper) != 0;
    model.picks_adapters = true;
    SB_TRY(session_open(&model, SESSION_SERVICE, &run->session, error));
    session_member members[SESSION_MOST_MEMBERS];
    run->models = (sb_catalog){run->entries, session_list_members(&run->session, &model, members)};
    for (size_t i = 0; i < run->models.count; i++)
        run->entries[i] = members[i].entry;
    return sb_batch_keeper_admit_models(run->keeper, run->models, error);
}

static void release(batch *run) {
    while (run->oldest)
        drop_oldest(run);
    drop_request(run);
    session_close(&run->session);
    sb_batch_keeper_free(run->keeper);
    sb_batch_ids_free(run->ids);
    jsonl_close(run->input);
}

sb_status batch_run(const batch_options *options, batch_summary *summary, sb_error *error) {
    *summary = (batch_summary){0};
    batch run = {.options = options, .summary = summary, .output = {.descriptor = -1}};
    sb_status status = prepare(&run, error);
    double start = sb_clock_seconds();
    if (status == SB_OK) {
        status = answer_lines(&run, error);
        summary->engine = sb_engine_read_counters(run.session.engine);
    }
    progress_clear(&run.bar);
    sb_status closed = batch_output_close(&run.output, status == SB_OK ? error : NULL);
    summary->seconds = sb_clock_seconds() - start;
    release(&run);
    return status == SB_OK ? closed : status;
}

static sb_status print_requests(batch *run, sb_error *error) {
    SB_TRY(open_input(run, error));
    for (; has_request(run); drop_request(run)) {
        char *line;
        size_t length;
        SB_TRY(sb_batch_request_save(run->request, &line, &length, error));
        run->options->print(line, length);
        sb_free(line);
        count_line(run, sb_batch_request_problem(run->request) ? 0 : 200);
    }
    return input_outcome(run, error);
}

sb_status batch_check(const batch_options *options, batch_summary *summary, sb_error *error) {
    *summary = (batch_summary){0};
    batch run = {.options = options, .summary = summary};
    sb_status status = print_requests(&run, error);
    release(&run);
    return status;
}
