#include "text/tokenizer/normalizer.h"

#include "base/util.h"
#include "text/unicode/unicode.h"

/* Real normalisers at most triple a text, but a chain of replacements grows it exponentially. */
enum { GROWTH_LIMIT = 32 };

sb_status sb_normalizer_add(sb_normalizer *normalizer, sb_normalizer_step step, sb_error *error) {
    if (normalizer->count == SB_COUNT(normalizer->steps))
        return SB_FAIL(error, SB_ERR_LIMIT, "more than %zu steps", normalizer->count);
    normalizer->steps[normalizer->count++] = step;
    return SB_OK;
}

/* Appends what the step makes of the text from *done up to `end`, and returns where that ends. */
static size_t apply_up_to(const sb_normalizer_step *step, sb_string text, size_t *done, size_t end,
                          sb_buffer *output) {
    sb_string part = {text.bytes + *done, end - *done};
    *done = end;
    switch (step->kind) {
    case SB_NORMALIZE_NFC:
        sb_unicode_append_nfc(output, part.bytes, part.length);
        break;
    case SB_NORMALIZE_PREPEND:
        sb_buffer_append(output, part.bytes, part.length);
        break;
    case SB_NORMALIZE_REPLACE:
        sb_append_replacing(output, part, &step->from, &step->to);
        break;
    }
    return output->length;
}

static void apply_step(const sb_normalizer_step *step, sb_string text, sb_spans *spans,
                       sb_buffer *output) {
    if (step->kind == SB_NORMALIZE_PREPEND)
        sb_buffer_append(output, step->to.bytes, step->to.length);
    size_t done = 0;
    for (size_t i = 0; i < spans->count; i++) {
        sb_span *span = &spans->items[i];
        span->start = apply_up_to(step, text, &done, span->start, output);
        span->end = apply_up_to(step, text, &done, span->end, output);
    }
    apply_up_to(step, text, &done, text.length, output);
}

/* Known beforehand, since one replacement can multiply a text's length by 15. */
static size_t length_after_replacing(const sb_normalizer_step *step, sb_string text) {
    size_t length = text.length;
    const char *at = text.bytes, *end = at + text.length;
    for (; (at = sb_literal_find(&step->from, at, end)) < end; at += step->from.length)
        length = length - step->from.length + step->to.length;
    return length;
}

static sb_status check_growth(size_t length, size_t original_length, sb_error *error) {
    if (length / GROWTH_LIMIT > original_length)
        return SB_FAIL(error, SB_ERR_LIMIT,
                       "the normalizer makes the text more than %d times as long", GROWTH_LIMIT);
    return SB_OK;
}

sb_status sb_normalizer_apply(const sb_normalizer *normalizer, sb_string *text, sb_spans *spans,
                              sb_buffer scratch[2], sb_error *error) {
    size_t original_length = text->length;
    for (size_t i = 0; i < normalizer->count; i++) {
        const sb_normalizer_step *step = &normalizer->steps[i];
        if (step->kind == SB_NORMALIZE_REPLACE)
            SB_TRY(check_growth(length_after_replacing(step, *text), original_length, error));
        sb_buffer *output = &scratch[i % 2];
        sb_buffer_truncate(output, 0);
        apply_step(step, *text, spans, output);
        if (output->failed)
            return SB_FAIL_NOMEM(error);
        SB_TRY(check_growth(output->length, original_length, error));
        *text = sb_string_of_buffer(output);
    }
    return SB_OK;
}

void sb_normalizer_hash(const sb_normalizer *normalizer, sb_hasher *hasher) {
    sb_hasher_add_u64(hasher, normalizer->count);
    for (size_t i = 0; i < normalizer->count; i++) {
        sb_hasher_add_u32(hasher, normalizer->steps[i].kind);
        sb_literal_hash(&normalizer->steps[i].from, hasher);
        sb_literal_hash(&normalizer->steps[i].to, hasher);
    }
}
