#include "server/metrics.h"

#include "base/alloc.h"
#include "base/util.h"

#include <inttypes.h>

static const double bounds[HISTOGRAM_BOUNDS] = {
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 600};

static void histogram_observe(histogram *into, double seconds) {
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && seconds > bounds[bucket])
        bucket++;
    into->counts[bucket]++;
    into->sum += seconds;
}

static sb_status make_label(const char *name, char **label, sb_error *error) {
    sb_buffer text = {0};
    sb_buffer_append_text(&text, "model=\"");
    for (; *name; name++) {
        if (*name == '"' || *name == '\\' || *name == '\n')
            sb_buffer_append_byte(&text, '\\');
        sb_buffer_append(&text, *name == '\n' ? "n" : name, 1);
    }
    sb_buffer_append_byte(&text, '"');
    return sb_buffer_take(&text, label, NULL, error);
}

sb_status metrics_init(metrics *self, const model_lineup *models, sb_error *error) {
    *self = (metrics){.models = sb_alloc_zeroed(models->member_count, sizeof *self->models)};
    if (!self->models)
        return SB_FAIL_NOMEM(error);
    self->model_count = models->member_count;
    for (size_t i = 0; i < self->model_count; i++) {
        self->models[i].member = &models->members[i];
        SB_TRY(make_label(models->members[i].name, &self->models[i].label, error));
    }
    return SB_OK;
}

void metrics_free(metrics *self) {
    for (size_t i = 0; i < self->model_count; i++)
        sb_free(self->models[i].label);
    sb_free(self->models);
}

void metrics_observe(metrics *self, const sb_openai *service, duration_kind kind, double seconds) {
    model_metrics *model = self->models;
    while (model->member->entry.service != service)
        model++;
    histogram_observe(&model->durations[kind], seconds);
}

static void write_heading(sb_buffer *text, const char *name, const char *type, const char *help) {
    sb_buffer_printf(text, "# HELP samebits_%s %s\n# TYPE samebits_%s %s\n", name, help, name,
                     type);
}

/* A sample's line up to its value. A lone model's samples have no label. */
static void write_series(sb_buffer *text, const metrics *server, const model_metrics *model,
                         const char *name, const char *suffix) {
    sb_buffer_printf(text, "samebits_%s%s", name, suffix);
    if (server->model_count > 1)
        sb_buffer_printf(text, "{%s}", model->label);
    sb_buffer_append_byte(text, ' ');
}

static void write_histogram(sb_buffer *text, const metrics *server, const model_metrics *model,
                            const char *name, const histogram *values) {
    uint64_t count = 0;
    for (size_t i = 0; i <= HISTOGRAM_BOUNDS; i++) {
        count += values->counts[i];
        sb_buffer_printf(text, "samebits_%s_bucket{", name);
        if (server->model_count > 1)
            sb_buffer_printf(text, "%s,", model->label);
        if (i < HISTOGRAM_BOUNDS)
            sb_buffer_printf(text, "le=\"%g\"} %" PRIu64 "\n", bounds[i], count);
        else
            sb_buffer_printf(text, "le=\"+Inf\"} %" PRIu64 "\n", count);
    }
    write_series(text, server, model, name, "_sum");
    sb_buffer_printf(text, "%.6f\n", values->sum);
    write_series(text, server, model, name, "_count");
    sb_buffer_printf(text, "%" PRIu64 "\n", count);
}

static void write_histograms(sb_buffer *text, const metrics *server) {
    static const struct {
        const char *name, *help;
    } kinds[DURATIONS] = {
        [REQUEST_SECONDS] = {"request_duration_seconds",
                             "From a request's arrival to the end of its answer."},
        [FIRST_TOKEN_SECONDS] = {"time_to_first_token_seconds",
                                 "From a request's arrival to its first token."},
        [TOKEN_SECONDS] = {"time_per_output_token_seconds",
                           "A request's mean time between tokens."},
    };
    for (size_t kind = 0; kind < DURATIONS; kind++) {
        write_heading(text, kinds[kind].name, "histogram", kinds[kind].help);
        for (const model_metrics *model = server->models;
             model < server->models + server->model_count; model++)
            write_histogram(text, server, model, kinds[kind].name, &model->durations[kind]);
    }
}

typedef struct {
    const char *name, *type;
    uint64_t value;
    const char *help;
} number;

enum { MOST_ENGINE_NUMBERS = 32 };

typedef struct {
    const model_metrics *model;
    const sb_engine_info *info;
    number numbers[MOST_ENGINE_NUMBERS]; /* ends with {0} */
} engine_reading;

/* `preparing` requests are on their way to this engine. */
static engine_reading read_engine(const model_metrics *model, uint64_t preparing) {
    sb_engine *engine = model->member->session->engine;
    const sb_engine_info *info = sb_engine_describe(engine);
    sb_engine_counters now = sb_engine_read_counters(engine);
    return (engine_reading){
        model,
        info,
        {
            {"requests_running", "gauge", now.requests_running, "Requests in the engine's batch."},
            {"requests_waiting", "gauge", now.requests_waiting + preparing,
             "Requests waiting for a place in the batch."},
            {"batch_sequences_max", "gauge", now.batch_sequences_max,
             "The most sequences that one step has held."},
            {"kv_tokens_in_use", "gauge", now.kv_tokens_in_use, "KV cache held by requests."},
            {"kv_bytes_in_use", "gauge", now.kv_bytes_in_use,
             "The same in bytes, with recurrent states."},
            {"snapshots_saved_total", "counter", now.snapshots_saved,
             "Recurrent states put in the prefix cache."},
            {"snapshots_restored_total", "counter", now.snapshots_restored,
             "Recurrent states taken from it."},
            {"kv_tokens", "gauge", info->options.kv_tokens, "The size of the KV pool."},
            {"steps_total", "counter", now.steps, "Forward passes."},
            {"mixed_steps_total", "counter", now.mixed_steps,
             "Forward passes with both prompt and decode rows."},
            {"prompt_tokens_total", "counter", now.prompt_tokens, "Tokens in prompts."},
            {"generated_tokens_total", "counter", now.generated_tokens, "Tokens generated."},
            {"embedded_inputs_total", "counter", now.embedded_inputs,
             "Texts that got a vector, or documents a score."},
            {"prefix_cache_hit_tokens_total", "counter", now.prefix_cache_hit_tokens,
             "Tokens found in the prefix cache."},
            {"preemptions_total", "counter", now.preemptions,
             "Sequences that gave up their KV cache, to be recomputed."},
            {"draft_accepted_tokens_total", "counter", now.draft_tokens_accepted,
             "Drafted tokens that were right, and each saved a step."},
            {"draft_rejected_tokens_total", "counter", now.draft_tokens_rejected,
             "Drafted tokens that were computed in vain."},
            {"draft_model_accepted_tokens_total", "counter", now.draft_model_tokens_accepted,
             "Those of the accepted tokens that the draft model guessed."},
            {"draft_model_rejected_tokens_total", "counter", now.draft_model_tokens_rejected,
             "Those of the rejected tokens that the draft model guessed."},
            {"draft_model_rows_total", "counter", now.draft_model_rows,
             "Rows that the draft model computed."},
            {"verified_tokens_total", "counter", now.proposed_tokens_accepted,
             "Tokens of records that /v1/verify found right."},
        }};
}

/* An engine is counted under its session's model, whatever else runs on it. */
static void write_engines(sb_buffer *text, const metrics *server) {
    engine_reading engines[MODEL_LIST_MOST];
    size_t count = 0;
    for (const model_metrics *model = server->models; model < server->models + server->model_count;
         model++)
        if (model->member->entry.service == model->member->session->service)
            engines[count++] =
                read_engine(model, server->model_count == 1 ? server->requests_preparing : 0);

    write_heading(text, "info", "gauge", "What each model computes with.");
    for (size_t i = 0; i < count; i++) {
        const sb_engine_info *info = engines[i].info;
        sb_buffer_printf(text,
                         "samebits_info{fingerprint=\"%s\",numerics=\"%s\",kernels=\"%s\",release="
                         "\"%s\",%s} 1\n",
                         engines[i].model->member->fingerprint, info->numerics, info->kernels,
                         sb_version(), engines[i].model->label);
    }
    for (size_t row = 0; count && engines[0].numbers[row].name; row++) {
        const number *first = &engines[0].numbers[row];
        write_heading(text, first->name, first->type, first->help);
        for (size_t i = 0; i < count; i++) {
            write_series(text, server, engines[i].model, first->name, "");
            sb_buffer_printf(text, "%" PRIu64 "\n", engines[i].numbers[row].value);
        }
    }
}

static void write_server(sb_buffer *text, const metrics *server, recorder_counts audit) {
    const number numbers[] = {
        {"requests_in_progress", "gauge", server->requests_in_progress,
         "Requests that count towards --max-queue."},
        {"requests_preparing", "gauge", server->requests_preparing,
         "Requests that are being read, and have no model yet."},
        {"stalled_streams_total", "counter", server->stalled_streams,
         "Streams that had to wait for a slow reader."},
        {"audit_records_total", "counter", audit.records, "Records written to the audit log."},
        {"audit_failures_total", "counter", audit.failures, "Records that could not be written."},
        {"audit_commits_total", "counter", audit.commits, "Groups of records that shared a sync."},
        {"audit_records_waiting", "gauge", audit.waiting, "Records that their replies wait for."},
    };
    for (size_t i = 0; i < SB_COUNT(numbers); i++) {
        write_heading(text, numbers[i].name, numbers[i].type, numbers[i].help);
        sb_buffer_printf(text, "samebits_%s %" PRIu64 "\n", numbers[i].name, numbers[i].value);
    }
}

void metrics_write(sb_buffer *text, const metrics *server, const httpd *http,
                   const recorder *audit) {
    write_engines(text, server);
    write_server(text, server, audit ? recorder_count(audit) : (recorder_counts){0});

    write_heading(text, "http_responses_total", "counter",
                  "Replies by status; 499 is a client that left.");
    for (int status = 0; status < HTTPD_STATUS_LIMIT; status++)
        if (httpd_replies(http, status))
            sb_buffer_printf(text, "samebits_http_responses_total{status=\"%d\"} %" PRIu64 "\n",
                             status, httpd_replies(http, status));

    write_histograms(text, server);
}
