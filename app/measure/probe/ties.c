#include "measure/probe/ties.h"

#include "base/utf8.h"
#include "files/report_values.h"
#include "measure/flips/chance.h"
#include "measure/inputs/prompts.h"

#include <math.h>

static json_t *spell(text_span token) {
    if (sb_utf8_valid_prefix(token.bytes, token.length) == token.length)
        return json_stringn(token.bytes, token.length);
    sb_buffer text = {0};
    for (size_t i = 0; i < token.length; i++)
        sb_buffer_printf(&text, "<0x%02X>", (uint8_t)token.bytes[i]);
    return report_take_string(&text);
}

/* The whole characters that the token completes. The start of the next waits in `pending`. */
static json_t *take_characters(sb_buffer *pending, text_span token, bool is_last) {
    sb_buffer text = {0};
    sb_buffer_append(pending, token.bytes, token.length);
    size_t used =
        sb_utf8_append_repaired(&text, sb_buffer_text(pending), pending->length, !is_last);
    sb_buffer_drop_front(pending, used);
    text.failed |= pending->failed;
    return report_take_string(&text);
}

/* On an exact tie, or after a penalty, the server may list another token first. */
static json_t *describe_tie(const completion_token *token, size_t index, double chance) {
    const token_candidate *rival = &token->top[span_equal(token->top[0].text, token->chosen.text)];
    return json_pack("{s:I, s:o, s:o, s:o, s:o}", "position", (json_int_t)index + 1, "token",
                     spell(token->chosen.text), "runner_up", spell(rival->text), "gap",
                     report_number(token_gap(token)), "flip_chance", report_number(chance));
}

json_t *ties_describe(const json_t *prompt, const completion *answer, const tie_options *options) {
    json_t *tokens = json_array(), *gaps = json_array(), *ties = json_array();
    sb_buffer pending = {0};
    double survival = options->noise > 0 ? 1 : (double)NAN;
    for (size_t i = 0; i < answer->token_count; i++) {
        const completion_token *token = &answer->tokens[i];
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
