#include "embed/embed.h"

#include "embed/npy.h"
#include "files/input.h"
#include "json/emit.h"

#include <inttypes.h>
#include <string.h>

/* The engine computes one job while the next is read and the last is written. */
enum { JOB_TEXTS = 128, JOB_BYTES = 1 << 20, JOBS_AT_ONCE = 3, LONGEST_LINE_MIB = 16 };

typedef struct {
    const embed_options *options;
    model_session session;
    npy_file array;
    progress_bar bar;

    text_input *lines; /* NULL if the texts are operands */
    sb_buffer bytes;   /* of the next job's texts */
    bool input_ended;
    sb_error input_failure; /* reported once the texts before it are written */

    sb_job *jobs[JOBS_AT_ONCE];
    uint64_t jobs_submitted, jobs_written, texts_submitted, texts_written;
} stream;

static void blame_text(stream *run, size_t index) {
    sb_error_prefix(&run->input_failure, "%s%" PRIu64, run->lines ? "stdin:" : "text ",
                    run->texts_submitted + index + 1);
    run->input_ended = true;
}

/* Appends it to `bytes`, without its line ending. */
static bool read_line(stream *run, size_t index) {
    size_t start = run->bytes.length;
    int byte;
    while ((byte = input_take(run->lines)) != INPUT_END && byte != '\n' && !run->bytes.failed) {
        if (run->bytes.length - start >= (size_t)LONGEST_LINE_MIB << 20) {
            sb_error_set(&run->input_failure, SB_ERR_LIMIT,
                         "the line is longer than %d MiB: put each text on a line of its own",
                         LONGEST_LINE_MIB);
            blame_text(run, index);
            return false;
        }
        sb_buffer_append_byte(&run->bytes, (char)byte);
    }
    bool has_bytes = run->bytes.length > start;
    if (has_bytes && run->bytes.bytes[run->bytes.length - 1] == '\r')
        sb_buffer_truncate(&run->bytes, run->bytes.length - 1);
    /* Python ends a line there and `wc -l` does not, so either reading would shift someone's rows.
     */
    if (memchr(sb_buffer_text(&run->bytes) + start, '\r', run->bytes.length - start)) {
        sb_error_set(&run->input_failure, SB_ERR_FORMAT,
                     "the line has a carriage return inside it: make that a line feed or a space");
        blame_text(run, index);
        return false;
    }
    return byte == '\n' || (input_status(run->lines, &run->input_failure) == SB_OK && has_bytes);
}

static bool read_text(stream *run, size_t index) {
    if (run->lines)
        return read_line(run, index);
    if (run->texts_submitted + index == run->options->text_count)
        return false;
    sb_buffer_append_text(&run->bytes, run->options->texts[run->texts_submitted + index]);
    return true;
}

static bool input_waits(const stream *run) {
    return run->lines && !input_is_ready(run->lines);
}

/* It stops early where a pipe has no more yet, since the writer may wait for these answers. */
static size_t read_texts(stream *run, sb_embed_input inputs[JOB_TEXTS]) {
    size_t count = 0, at = 0;
    sb_buffer_truncate(&run->bytes, 0);
    while (count < JOB_TEXTS && run->bytes.length < JOB_BYTES && !(count && input_waits(run))) {
        size_t start = run->bytes.length;
        if ((run->input_ended = !read_text(run, count)))
            break;
        inputs[count++] = (sb_embed_input){.text.length = run->bytes.length - start};
    }
    for (size_t i = 0; i < count; at += inputs[i++].text.length)
        inputs[i].text.bytes = sb_buffer_text(&run->bytes) + at;
    return count;
}

static sb_status submit_next(stream *run, sb_error *error) {
    sb_embed_input inputs[JOB_TEXTS];
    sb_embed_request request = run->options->request;
    request.inputs = inputs;
    request.input_count = read_texts(run, inputs);
    request.group = 1; /* so that the jobs end in order */
    if (run->bytes.failed)
        return SB_FAIL_NOMEM(error);
    for (size_t refused; request.input_count; request.input_count = refused) {
        sb_error cause;
        if (sb_embed_submit(run->session.engine, run->session.text, &request, &refused,
                            &run->jobs[run->jobs_submitted % JOBS_AT_ONCE], &cause) == SB_OK) {
            run->jobs_submitted++;
            run->texts_submitted += request.input_count;
            break;
        }
        if (refused == request.input_count)
            return SB_FAIL(error, cause.status, "%s", cause.message);
        sb_error_set(&run->input_failure, cause.status, "%s%s", cause.message,
                     cause.status == SB_ERR_LIMIT && !request.truncate ? " (--truncate)" : "");
        blame_text(run, refused);
    }
    return SB_OK;
}

static sb_status print_lines(const stream *run, const sb_embeddings *results, sb_error *error) {
    sb_buffer line = {0};
    bool printed = true;
    for (size_t i = 0; i < results->count && printed; i++) {
        sb_buffer_truncate(&line, 0);
        sb_emit_object(&line, NULL);
        sb_emit_integer(&line, "index", (int64_t)(run->texts_written + i));
        sb_emit_integer(&line, "tokens", results->token_counts[i]);
        sb_emit_digest(&line, "digest", results->digests[i]);
        sb_emit_floats(&line, "embedding", results->values + i * results->dimensions,
                       results->dimensions);
        sb_buffer_append_text(&line, "}\n");
        printed = !line.failed && run->options->print(line.bytes, line.length);
    }
    bool failed = line.failed;
    sb_buffer_free(&line);
    if (failed)
        return SB_FAIL_NOMEM(error);
    return printed ? SB_OK : SB_FAIL(error, SB_ERR_CANCELLED, "the output has stopped");
}

static sb_status write_oldest(stream *run, sb_error *error) {
    sb_job **job = &run->jobs[run->jobs_written++ % JOBS_AT_ONCE];
    sb_event event;
    sb_job_wait(*job, &event);
    if (event.error)
        return SB_FAIL(error, event.error->status, "%s", event.error->message);
    const sb_embeddings *results = sb_job_embeddings(*job);
    if (run->options->output) {
        SB_TRY(npy_append(&run->array, results->values, results->count, error));
    } else {
        progress_clear(&run->bar);
        SB_TRY(print_lines(run, results, error));
    }
    progress_update(&run->bar, run->texts_written += results->count);
    sb_job_free(*job);
    *job = NULL;
    return SB_OK;
}

static sb_status embed_all(stream *run, sb_error *error) {
    run->bar = progress_start(run->options->observer, "embed", "texts", 0, 0);
    while (!run->input_ended || run->jobs_written < run->jobs_submitted) {
        uint64_t running = run->jobs_submitted - run->jobs_written;
        bool reads = !run->input_ended && running < JOBS_AT_ONCE && !(running && input_waits(run));
        SB_TRY(reads ? submit_next(run, error) : write_oldest(run, error));
    }
    const sb_error *failure = &run->input_failure;
    if (failure->status)
        return SB_FAIL(error, failure->status, "%s", failure->message);
    return run->options->output ? npy_finish(&run->array, error) : SB_OK;
}

/* The output is opened before the model, so that a slip in its path costs no wait. */
static sb_status prepare(stream *run, sb_error *error) {
    const embed_options *options = run->options;
    if (options->output)
        SB_TRY(npy_open(&run->array, options->output, options->overwrite, error));
    if (!options->text_count)
        SB_TRY(input_open("-", &run->lines, error));
    SB_TRY(session_open(&options->model, SESSION_MODEL, &run->session, error));
    const sb_model_info *model = sb_model_describe(run->session.model);
    SB_TRY(session_require_kind(&run->session, SB_MODEL_EMBEDDER, error));
    uint32_t dimensions = options->request.dimensions;
    run->array.columns = dimensions ? dimensions : model->dimensions;
    SB_TRY(session_add_engine(&run->session, &options->model, error));
    return sb_engine_start(run->session.engine, error);
}

sb_status embed_run(const embed_options *options, sb_error *error) {
    stream run = {.options = options};
    sb_status status = prepare(&run, error);
    if (status == SB_OK)
        status = embed_all(&run, error);
    progress_clear(&run.bar);
    if (status != SB_OK && npy_abandon(&run.array))
        observer_note(options->observer, "the first %" PRIu64 " vectors are kept in %s",
                      run.array.rows, run.array.partial_path.bytes);
    for (size_t i = 0; i < JOBS_AT_ONCE; i++)
        sb_job_free(run.jobs[i]);
    session_close(&run.session);
    input_close(run.lines);
    sb_buffer_free(&run.bytes);
    npy_free(&run.array);
    return status;
}
