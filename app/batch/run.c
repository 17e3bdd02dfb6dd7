#include "base/alloc.h"
#include "base/clock.h"
#include "batch/batch.h"
#include "batch/input.h"
#include "batch/resume.h"

#include <inttypes.h>

enum {
    /* Results wait for a slow one before them, so that the engine stays full; this bounds them. */
    WINDOW_LINES = 16384,
    WINDOW_BYTES = 64 << 20,
    REPORTED_ERRORS = 20,
};

typedef struct pending_line {
    struct pending_line *next;         /* in input order */
    struct pending_line *next_running; /* among those with an exchange */
    uint64_t number;
    sb_batch_request *request; /* these two are NULL once the line is finished, */
    sb_exchange *exchange;
    char *result; /* and this is then NULL if memory ran out */
    size_t length;
} pending_line;

typedef struct {
    const batch_options *options;
    batch_summary *summary;
    model_session session;
    batch_input input;
    batch_output output;
    batch_resume resume;
    bool input_ended, has_begun;
    sb_error input_failure; /* reported once the lines before it are written */

    pending_line *oldest, *newest, *running;
    size_t pending_count, running_count, held_bytes;
    progress_bar bar;
} batch;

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
    sb_batch_result(run->session.service, line->request, reply, &line->result, &line->length, NULL);
    run->held_bytes += line->length;
    count_line(run, reply ? reply->status : 0);
    const char *problem = reply ? reply->error_message : sb_batch_request_problem(line->request);
    if (problem && line->result && run->summary->failed <= REPORTED_ERRORS)
        observer_note(run->options->observer, "%s:%" PRIu64 ": %s", input_name(run->options->input),
                      line->number, problem);
    release_work(line);
}

static sb_status begin_output(batch *run, sb_error *error) {
    if (run->has_begun)
        return SB_OK;
    run->has_begun = true;
    uint64_t kept;
    SB_TRY(batch_resume_finish(&run->resume, &kept, error));
    run->bar = progress_start(run->options->observer, "batch", "lines", run->summary->lines,
                              jsonl_count(run->options->input));
    return batch_output_begin(&run->output, kept, error);
}

/* Takes over `request`, whatever the result. */
static sb_status start_line(batch *run, sb_batch_request *request, sb_error *error) {
    pending_line *line = SB_NEW(pending_line);
    if (!line) {
        sb_batch_request_free(request);
        return SB_FAIL_NOMEM(error);
    }
    *line = (pending_line){.number = run->input.record.line, .request = request};
    *(run->oldest ? &run->newest->next : &run->oldest) = line;
    run->newest = line;
    run->pending_count++;
    SB_TRY(begin_output(run, error));
    if (sb_batch_request_problem(request)) {
        finish_line(run, line, NULL);
        return SB_OK;
    }
    SB_TRY(sb_batch_start(run->session.service, request, &line->exchange, error));
    line->next_running = run->running;
    run->running = line;
    run->running_count++;
    return SB_OK;
}

static sb_status take_request(batch *run, sb_error *error) {
    sb_batch_request *request;
    batch_input_next(&run->input, &request, &run->input_failure);
    run->input_ended = !request;
    if (!request)
        return SB_OK;
    sb_batch_earlier_line earlier = {0};
    sb_status status =
        run->has_begun ? SB_OK : batch_resume_take(&run->resume, request, &earlier, error);
    if (status == SB_OK && !earlier.text.length)
        return start_line(run, request, error);
    run->summary->resumed++;
    count_line(run, earlier.status);
    sb_batch_request_free(request);
    return status;
}

/* A second batch waits behind the first, so that a place that falls free is filled at once. */
static bool wants_more(const batch *run) {
    size_t max_batch = sb_engine_describe(run->session.engine)->options.max_batch;
    if (run->input_ended || run->pending_count == 0)
        return !run->input_ended;
    return run->running_count < 2 * max_batch && run->pending_count < WINDOW_LINES &&
           run->held_bytes < WINDOW_BYTES && jsonl_is_ready(run->input.lines);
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

static void drop_oldest(batch *run) {
    pending_line *line = run->oldest;
    run->oldest = line->next;
    run->pending_count--;
    run->held_bytes -= line->length;
    release_work(line);
    sb_free(line->result);
    sb_free(line);
}

static sb_status write_oldest(batch *run, sb_error *error) {
    const pending_line *line = run->oldest;
    sb_error cause;
    progress_clear(&run->bar);
    sb_status status = line->result ? batch_output_write(&run->output, run->options->print,
                                                         line->result, line->length, &cause)
                                    : SB_FAIL(&cause, SB_ERR_NOMEM, "%s:%" PRIu64 ": out of memory",
                                              input_name(run->options->input), line->number);
    if (status == SB_OK)
        return SB_OK;
    return SB_FAIL(error, status, "%s%s", cause.message,
                   run->output.is_file ? "; --resume goes on from here" : "");
}

static sb_status answer_lines(batch *run, sb_error *error) {
    while (!run->input_ended || run->oldest) {
        while (wants_more(run))
            SB_TRY(take_request(run, error));
        sb_engine_step(run->session.engine);
        collect(run);
        for (; run->oldest && !run->oldest->request; drop_oldest(run))
            SB_TRY(write_oldest(run, error));
        progress_update(&run->bar, run->summary->lines);
    }
    if (run->input_failure.status != SB_OK)
        return SB_FAIL(error, run->input_failure.status, "%s", run->input_failure.message);
    return begin_output(run, error);
}

/* The files are opened before the model, so that a slip in a path costs no wait. */
static sb_status prepare(batch *run, sb_error *error) {
    const batch_options *options = run->options;
    SB_TRY(batch_input_open(options->input, &run->input, error));
    SB_TRY(batch_output_open(options->output, options->input, options->mode, &run->output, error));
    batch_resume *resume = &run->resume;
    resume->observer = options->observer;
    resume->path = options->mode == OUTPUT_RESUME && run->output.is_file ? options->output : NULL;
    SB_TRY(sb_batch_keeper_open(resume->path, &resume->keeper, error));
    model_settings model = options->model;
    model.for_older_rules = sb_batch_keeper_default_context(resume->keeper) != 0;
    SB_TRY(session_open(&model, SESSION_SERVICE, &run->session, error));
    resume->service = run->session.service;
    return sb_batch_keeper_admit_service(resume->keeper, resume->service, error);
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
    while (run.oldest)
        drop_oldest(&run);
    batch_resume_free(&run.resume);
    session_close(&run.session);
    batch_input_close(&run.input);
    return status == SB_OK ? closed : status;
}
