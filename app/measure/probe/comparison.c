#include "measure/probe/comparison.h"

#include "base/utf8.h"
#include "base/util.h"

#include <math.h>

enum { FIRST_UNSPACED = 0x2E80 }; /* Chinese and Japanese put no spaces between words */

size_t word_length(const char *text, size_t length) {
    size_t end = 0;
    while (end < length && (uint8_t)text[end] <= ' ')
        end++;
    for (int32_t character = 0;
         end < length && (uint8_t)text[end] > ' ' && character < FIRST_UNSPACED;)
        end += sb_utf8_decode(text + end, length - end, &character);
    return end;
}

static double logprob_change(const token_candidate *a, const token_candidate *b) {
    double change = b && sb_strings_equal(a->text, b->text) ? fabs(a->logprob - b->logprob) : 0;
    return isfinite(change) ? change : 0;
}

double compare_tokens(const answer_token *a, const answer_token *b) {
    double largest = logprob_change(&a->chosen, &b->chosen);
    for (size_t i = 0; i < a->top_count; i++) {
        /* Two candidates may be spelled alike, so the same rank is tried first. */
        bool same_rank = i < b->top_count && sb_strings_equal(a->top[i].text, b->top[i].text);
        const token_candidate *match = same_rank ? &b->top[i] : token_find(b, a->top[i].text);
        largest = fmax(largest, logprob_change(&a->top[i], match));
    }
    return largest;
}

/* How many of the reference's tokens or words lie within the text that both begin with. */
static size_t shared_by_text(const endpoint_answer *reference, const endpoint_answer *other) {
    sb_string a = reference->output;
    size_t common = shared_prefix_length(a, other->output), count = 0;
    size_t most = reference->token_count ? reference->token_count : SIZE_MAX;
    for (size_t end = 0; count < most && end < a.length; count++) {
        end += reference->token_count ? reference->tokens[count].chosen.text.length
                                      : word_length(a.bytes + end, a.length - end);
        if (end > common)
            break;
    }
    return count;
}

comparison compare_answers(const endpoint_answer *reference, const endpoint_answer *other) {
    size_t both = SB_MIN(reference->token_count, other->token_count);
    size_t shared = answers_shared_tokens(reference, other);
    comparison result = {.splits = !sb_strings_equal(reference->output, other->output)};
    if (!result.splits && reference->token_count)
        result.shared = reference->token_count;
    else
        result.shared = shared < both ? shared : shared_by_text(reference, other);

    /* A stream may cut the same text into other tokens, which do not compare. */
    result.positions = SB_MIN(both, shared + result.splits);
    for (size_t i = 0; i < result.positions; i++) {
        double error = compare_tokens(&reference->tokens[i], &other->tokens[i]);
        result.mean_error += error / (double)result.positions;
        result.largest_error = fmax(result.largest_error, error);
    }
    return result;
}

double comparison_text_distance(comparison difference) {
    return difference.splits ? 1 / (1 + (double)difference.shared) : 0;
}

/* Logprobs measure noise at every token and a split only once, so the split just breaks ties. */
double comparison_distance(comparison difference) {
    return difference.mean_error + 1e-9 * comparison_text_distance(difference);
}
