#include "measure/probe/ties.h"

#include "base/utf8.h"
#include "files/report_values.h"
#include "measure/inputs/prompts.h"
#include "measure/statistics.h"

#include <math.h>
#include <string.h>

enum { TOP_LOGPROBS = 2 };

static json_t *spell(sb_string token) {
    if (sb_utf8_valid_prefix(token.bytes, token.length) == token.length)
        return json_stringn(token.bytes, token.length);
    sb_buffer text = {0};
    for (size_t i = 0; i < token.length; i++)
        sb_buffer_printf(&text, "<0x%02X>", (uint8_t)token.bytes[i]);
    return report_take_string(&text);
}

/* The whole characters that the token completes. The start of the next waits in `pending`. */
static json_t *take_characters(sb_buffer *pending, sb_string token, bool is_last) {
    sb_buffer text = {0};
    sb_buffer_append(pending, token.bytes, token.length);
    size_t used =
        sb_utf8_append_repaired(&text, sb_buffer_text(pending), pending->length, !is_last);
    sb_buffer_drop_front(pending, used);
    text.failed |= pending->failed;
    return report_take_string(&text);
}

/* On an exact tie, or after a penalty, the server may list another token first. */
static json_t *describe_tie(const answer_token *token, size_t index, double chance) {
    const token_candidate *rival =
        &token->top[sb_strings_equal(token->top[0].text, token->chosen.text)];
    return json_pack("{s:I, s:o, s:o, s:o, s:o}", "position", (json_int_t)index + 1, "token",
                     spell(token->chosen.text), "runner_up", spell(rival->text), "gap",
                     report_number(token_gap(token)), "flip_chance", report_number(chance));
}

json_t *ties_describe(const json_t *prompt, const endpoint_answer *answer,
                      const tie_options *options) {
    json_t *tokens = json_array(), *gaps = json_array(), *ties = json_array();
    sb_buffer pending = {0};
    double survival = options->noise > 0 ? 1 : (double)NAN;
    for (size_t i = 0; i < answer->token_count; i++) {
        const answer_token *token = &answer->tokens[i];
        double gap = token_gap(token);
        double chance = options->noise > 0 ? flip_chance(gap, options->noise) : (double)NAN;
        survival *= isfinite(gap) ? 1 - chance : 1;
        tokens = report_append(
            tokens, take_characters(&pending, token->chosen.text, i + 1 == answer->token_count));
        gaps = report_append(gaps, report_number(gap));
        if (gap < options->threshold)
            ties = report_append(ties, describe_tie(token, i, chance));
    }
    sb_buffer_free(&pending);
    return json_pack("{s:s, s:o, s:o, s:o, s:o, s:o}", "prompt", prompt_text(prompt), "text",
                     report_string(answer->text.bytes, answer->text.length), "flip_chance",
                     report_number(1 - survival), "ties", ties, "tokens", tokens, "gaps", gaps);
}

static sb_status check_gaps(const endpoint_answer *answers, size_t count, sb_error *error) {
    bool has_text = false;
    for (size_t i = 0; i < count; i++) {
        if (answers[i].token_count && answers[i].tokens[0].top_count >= 2)
            return SB_OK;
        has_text |= answers[i].output.length > 0;
    }
    return SB_FAIL(error, SB_ERR_ARGUMENT,
                   has_text ? "the server gives no top logprobs, so near-ties cannot be seen; "
                              "`samebits probe` can work from the text"
                            : "the answer is empty");
}

static sb_status ask(endpoint *target, const json_t *prompts, endpoint_round *round,
                     const tie_options *options, json_t **report, sb_error *error) {
    SB_TRY(endpoint_round_allocate(round, error));
    for (size_t i = 0; i < round->count; i++)
        round->queries[i] = (endpoint_query){.prompt = json_array_get(prompts, i),
                                             .max_tokens = options->max_tokens,
                                             .top_logprobs = TOP_LOGPROBS,
                                             .must_repeat = true};
    SB_TRY(endpoint_begin(target, round->count, options->max_tokens, error));
    sb_status status = endpoint_ask(target, round, error);
    size_t count = 0;
    while (count < round->count && round->answers[count].answered)
        count++;
    if (count == 0)
        return status;
    SB_TRY(check_gaps(round->answers, count, error));

    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        list = report_append(list,
                             ties_describe(round->queries[i].prompt, &round->answers[i], options));
    endpoint_facts facts = endpoint_describe(target);
    *report = json_pack("{s:o, s:s, s:o, s:o, s:o}", "url",
                        facts.url ? report_string(facts.url, strlen(facts.url)) : json_null(),
                        "model", facts.model, "threshold", report_number(options->threshold),
                        "noise", report_number(options->noise > 0 ? options->noise : (double)NAN),
                        "answers", list);
    return *report ? status : SB_FAIL_NOMEM(error);
}

sb_status ties_find(const endpoint_options *where, const json_t *prompts,
                    const tie_options *options, json_t **report, sb_error *error) {
    *report = NULL;
    endpoint *target;
    sb_status status = endpoint_new(where, &target, error);
    endpoint_round round = {.count = json_array_size(prompts)};
    if (status == SB_OK && where->max_requests && round.count > where->max_requests) {
        observer_note(where->observer, "--max-requests covers the first %u of the %zu prompts",
                      where->max_requests, round.count);
        round.count = where->max_requests;
    }
    if (status == SB_OK)
        status = ask(target, prompts, &round, options, report, error);
    endpoint_round_free(&round);
    endpoint_free(target);
    return status;
}
