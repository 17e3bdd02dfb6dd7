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

static void apply_step(const sb_normalizer_step *step, sb_piece text, sb_buffer *output) {
    switch (step->kind) {
    case SB_NORMALIZE_NFC:
        sb_unicode_append_nfc(output, text.bytes, text.length);
        break;
    case SB_NORMALIZE_PREPEND:
        sb_buffer_append(output, step->to.bytes, step->to.length);
        sb_buffer_append(output, text.bytes, text.length);
        break;
    case SB_NORMALIZE_REPLACE:
        sb_append_replacing(output, text, &step->from, &step->to);
        break;
    }
}

/* Known beforehand, since one replacement can multiply a text's length by 15. */
static size_t length_after_replacing(const sb_normalizer_step *step, sb_piece text) {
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

sb_status sb_normalizer_apply(const sb_normalizer *normalizer, sb_piece *text, sb_buffer scratch[2],
                              sb_error *error) {
    size_t original_length = text->length;
    for (size_t i = 0; i < normalizer->count; i++) {
        const sb_normalizer_step *step = &normalizer->steps[i];
        if (step->kind == SB_NORMALIZE_REPLACE)
            SB_TRY(check_growth(length_after_replacing(step, *text), original_length, error));
        sb_buffer *output = &scratch[i % 2];
        sb_buffer_truncate(output, 0);
        apply_step(step, *text, output);
        if (output->failed)
            return SB_FAIL_NOMEM(error);
        SB_TRY(check_growth(output->length, original_length, error));
        *text = sb_piece_of_buffer(output);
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
