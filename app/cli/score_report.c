#include "cli/score_report.h"

#include "base/alloc.h"
#include "files/terminal.h"
#include "measure/statistics.h"

#include <math.h>
#include <string.h>

typedef struct {
    estimate divergence, agreement;
    double median, percentile_99, largest; /* of the divergences */
} comparison;

static estimate perplexity(const float *logprobs, size_t count) {
    estimate mean = statistics_mean(logprobs, count);
    return (estimate){exp(-mean.value), exp(-mean.high), exp(-mean.low)};
}

static bool compare(const text_scores *scores, comparison *result) {
    size_t count = scores->scored;
    float *sorted = sb_memdup(scores->divergences, count, sizeof *sorted);
    if (!sorted)
        return false;
    statistics_sort(sorted, count);
    *result = (comparison){.divergence = statistics_mean(scores->divergences, count),
                           .agreement = statistics_share(scores->agreements, count),
                           .median = statistics_quantile(sorted, count, 0.5),
                           .percentile_99 = statistics_quantile(sorted, count, 0.99),
                           .largest = (double)sorted[count - 1]};
    if (result->divergence.low < 0)
        result->divergence.low = 0;
    sb_free(sorted);
    return true;
}

static json_t *model_json(const model_session *session, const float *logprobs, size_t count) {
    json_t *report = json_pack("{s:o, s:s, s:s, s:o}", "model",
                               report_string(session->name, strlen(session->name)), "dtype",
                               sb_model_describe(session->model)->dtype, "fingerprint",
                               sb_engine_describe(session->engine)->fingerprint, "mean_logprob",
                               report_number(statistics_mean(logprobs, count).value));
    return report_merge(report, statistics_json("perplexity", perplexity(logprobs, count)));
}

static json_t *comparison_json(const text_scores *scores) {
    comparison result;
    if (!compare(scores, &result))
        return NULL;
    json_t *report =
        json_pack("{s:o, s:o, s:o, s:o}", "against",
                  model_json(scores->reference, scores->reference_logprobs, scores->scored),
                  "kl_median", report_number(result.median), "kl_p99",
                  report_number(result.percentile_99), "kl_max", report_number(result.largest));
    report = report_merge(report, statistics_json("kl_divergence", result.divergence));
    return report_merge(report, statistics_json("top1_agreement", result.agreement));
}

/* The two arrays line up, with null for a token that has nothing before it in its window. */
static json_t *tokens_json(const text_scores *scores) {
    json_t *ids = json_array(), *logprobs = json_array();
    json_t *report = json_pack("{s:o, s:o}", "token_ids", ids, "logprobs", logprobs);
    for (size_t position = 0, i = 0; report && position < scores->token_count; position++) {
        bool is_scored = i < scores->scored && scores->positions[i] == position;
        if (json_array_append_new(ids, json_integer(scores->tokens[position])) ||
            json_array_append_new(logprobs, is_scored ? report_number((double)scores->logprobs[i++])
                                                      : json_null())) {
            json_decref(report);
            return NULL;
        }
    }
    return report;
}

exit_status score_print_json(const text_scores *scores) {
    char digest[SB_DIGEST_TEXT_SIZE];
    sb_digest_format(scores->digest, digest);
    const report_count counts[] = {{"tokens", scores->token_count},
                                   {"scored_tokens", scores->scored},
                                   {"window", scores->window},
                                   {"stride", scores->stride},
                                   {0}};
    json_t *report = model_json(scores->session, scores->logprobs, scores->scored);
    report = report_merge(report_add_counts(report, counts), json_pack("{s:s}", "digest", digest));
    if (scores->reference)
        report = report_merge(report, comparison_json(scores));
    return report_json(report_merge(report, tokens_json(scores)));
}

static void print_token_table(const text_scores *scores) {
    const sb_vocabulary *vocabulary = sb_text_vocabulary(scores->session->text);
    printf("position\tid\tlogprob\t%stoken\n", scores->reference ? "against\tkl\t" : "");
    sb_buffer text = {0};
    for (size_t i = 0; i < scores->scored; i++) {
        sb_token token = scores->tokens[scores->positions[i]];
        printf("%zu\t%d\t%.9g\t", scores->positions[i], (int)token, (double)scores->logprobs[i]);
        if (scores->reference)
            printf("%.9g\t%.6g\t", (double)scores->reference_logprobs[i],
                   (double)scores->divergences[i]);
        const uint32_t *offsets = vocabulary->offsets + token;
        sb_buffer_truncate(&text, 0);
        sb_json_write_string(&text, vocabulary->bytes + offsets[0], offsets[1] - offsets[0], false);
        terminal_write_json(stdout, text.bytes, text.length);
        putchar('\n');
    }
    sb_buffer_free(&text);
}

static void print_estimate(const char *label, estimate figure) {
    if (isnan(figure.low))
        report_row(label, "%.6g", figure.value);
    else
        report_row(label, "%.6g (95%%: %.4g to %.4g)", figure.value, figure.low, figure.high);
}

static void print_model(const char *label, const model_session *session, const float *logprobs,
                        size_t count) {
    report_row(label, "%s, %s", session->name, sb_model_describe(session->model)->dtype);
    print_estimate("perplexity", perplexity(logprobs, count));
}

exit_status score_print_text(const text_scores *scores, bool per_token) {
    if (per_token) {
        print_token_table(scores);
        return EXIT_OK;
    }
    char digest[SB_DIGEST_TEXT_SIZE];
    sb_digest_format(scores->digest, digest);
    report_row("tokens", "%zu of %zu scored, in windows of %u every %u", scores->scored,
               scores->token_count, scores->window, scores->stride);
    print_model("model", scores->session, scores->logprobs, scores->scored);
    report_row("digest", "%s", digest);
    if (!scores->reference)
        return EXIT_OK;

    comparison result;
    if (!compare(scores, &result))
        return report_no_memory();
    putchar('\n');
    print_model("against", scores->reference, scores->reference_logprobs, scores->scored);
    print_estimate("KL divergence", result.divergence);
    report_row("", "median %.4g, 99th percentile %.4g, largest %.4g", result.median,
               result.percentile_99, result.largest);
    print_estimate("top-1 agreement", result.agreement);
    return EXIT_OK;
}
