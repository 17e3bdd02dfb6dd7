#include "server/metrics.h"

#include "base/util.h"

#include <inttypes.h>

static const double bounds[HISTOGRAM_BOUNDS] = {
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 600};

void histogram_observe(histogram *into, double seconds) {
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && seconds > bounds[bucket])
        bucket++;
    into->counts[bucket]++;
    into->sum += seconds;
}

static void write_heading(sb_buffer *text, const char *name, const char *type, const char *help) {
    sb_buffer_printf(text, "# HELP samebits_%s %s\n# TYPE samebits_%s %s\n", name, help, name,
                     type);
}

static void write_histogram(sb_buffer *text, const char *name, const histogram *values,
                            const char *help) {
    write_heading(text, name, "histogram", help);
    uint64_t count = 0;
    for (size_t i = 0; i < HISTOGRAM_BOUNDS; i++) {
        count += values->counts[i];
        sb_buffer_printf(text, "samebits_%s_bucket{le=\"%g\"} %" PRIu64 "\n", name, bounds[i],
                         count);
    }
    count += values->counts[HISTOGRAM_BOUNDS];
    sb_buffer_printf(text, "samebits_%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, count);
    sb_buffer_printf(text, "samebits_%s_sum %.6f\n", name, values->sum);
    sb_buffer_printf(text, "samebits_%s_count %" PRIu64 "\n", name, count);
}

static void write_numbers(sb_buffer *text, const metrics *server, sb_engine *engine,
                          recorder_counts audit) {
    sb_engine_counters now = sb_engine_read_counters(engine);
    const struct {
        const char *name, *type;
        uint64_t value;
        const char *help;
    } numbers[] = {
        {"requests_in_progress", "gauge", server->requests_in_progress,
         "Requests that count towards --max-queue."},
        {"requests_running", "gauge", now.requests_running, "Requests in the engine's batch."},
        {"requests_waiting", "gauge", now.requests_waiting + server->requests_preparing,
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
        {"kv_tokens", "gauge", sb_engine_describe(engine)->options.kv_tokens,
         "The size of the KV pool."},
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

void metrics_write(sb_buffer *text, const metrics *server, sb_engine *engine, const httpd *http,
                   const recorder *audit) {
    const sb_engine_info *info = sb_engine_describe(engine);
    write_heading(text, "info", "gauge", "What this server computes with.");
    sb_buffer_printf(
        text, "samebits_info{fingerprint=\"%s\",numerics=\"%s\",kernels=\"%s\",release=\"%s\"} 1\n",
        info->fingerprint, info->numerics, info->kernels, sb_version());
    write_numbers(text, server, engine, audit ? recorder_count(audit) : (recorder_counts){0});

    write_heading(text, "http_responses_total", "counter",
                  "Replies by status; 499 is a client that left.");
    for (int status = 0; status < HTTPD_STATUS_LIMIT; status++)
        if (httpd_replies(http, status))
            sb_buffer_printf(text, "samebits_http_responses_total{status=\"%d\"} %" PRIu64 "\n",
                             status, httpd_replies(http, status));

    write_histogram(text, "request_duration_seconds", &server->request_seconds,
                    "From a request's arrival to the end of its answer.");
    write_histogram(text, "time_to_first_token_seconds", &server->first_token_seconds,
                    "From a request's arrival to its first token.");
    write_histogram(text, "time_per_output_token_seconds", &server->token_seconds,
                    "A request's mean time between tokens.");
}
