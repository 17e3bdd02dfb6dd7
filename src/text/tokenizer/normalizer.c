#include "text/tokenizer/normalizer.h"

#include "base/util.h"
#include "text/unicode/unicode.h"

/* Real normalisers seldom triple a text, but a chain of replacements grows it exponentially. */
enum { GROWTH_LIMIT = 32 };

sb_status sb_normalizer_add(sb_normalizer *normalizer, sb_normalizer_step step, sb_error *error) {
    if (normalizer->count == SB_COUNT(normalizer->steps))
        return SB_FAIL(error, SB_ERR_LIMIT, "more than %zu steps", normalizer->count);
    normalizer->steps[normalizer->count++] = step;
    return SB_OK;
}

sb_status sb_normalizer_add_bert(sb_normalizer *normalizer, sb_bert_options options,
                                 sb_error *error) {
    const struct {
        bool is_wanted;
        sb_normalizer_step step;
    } steps[] = {{options.cleans, {.kind = SB_NORMALIZE_CLEAN}},
                 {options.spaces_ideographs, {.kind = SB_NORMALIZE_SPACE_IDEOGRAPHS}},
                 {options.strips_accents, {.kind = SB_NORMALIZE_NFD}},
                 {options.strips_accents, {.kind = SB_NORMALIZE_DROP_ACCENTS}},
                 {options.lowers_case, {.kind = SB_NORMALIZE_LOWER_CASE}}};
    for (size_t i = 0; i < SB_COUNT(steps); i++)
        if (steps[i].is_wanted)
            SB_TRY(sb_normalizer_add(normalizer, steps[i].step, error));
    return SB_OK;
}

sb_status sb_normalizer_add_map(sb_normalizer *normalizer, sb_error *error) {
    SB_TRY(sb_character_map_finish(&normalizer->map, error));
    return sb_normalizer_add(normalizer, (sb_normalizer_step){.kind = SB_NORMALIZE_MAP}, error);
}

/* BERT's steps leave printable ASCII alone, which is most of most texts. */
static void append_filtered(sb_buffer *output, sb_string text, const sb_normalizer_step *step) {
    unsigned dropped = step->kind == SB_NORMALIZE_CLEAN          ? SB_TRAIT_BERT_CONTROL
                       : step->kind == SB_NORMALIZE_DROP_ACCENTS ? SB_TRAIT_BERT_ACCENT
                                                                 : 0;
    unsigned spaced = step->kind == SB_NORMALIZE_SPACE_IDEOGRAPHS ? SB_TRAIT_BERT_IDEOGRAPH : 0;
    const char *copied = text.bytes, *end = text.bytes + text.length;
    for (const char *at = copied, *next; at < end; at = next) {
        next = at + 1;
        if (*at >= ' ' && *at <= '~')
            continue;
        sb_character character = sb_character_traits_at(at, end);
        next = character.end;
        bool is_space =
            step->kind == SB_NORMALIZE_CLEAN && sb_character_at(at, end).classes & SB_CLASS_SPACE;
        if (!is_space && !(character.classes & (dropped | spaced)))
            continue;
        sb_buffer_append(output, copied, (size_t)(at - copied));
        copied = next;
        if (!(character.classes & dropped))
            sb_buffer_append_byte(output, ' ');
        if (character.classes & spaced) {
            sb_buffer_append(output, at, (size_t)(next - at));
            sb_buffer_append_byte(output, ' ');
        }
    }
    sb_buffer_append(output, copied, (size_t)(end - copied));
}

static void append_replacing_spaces(sb_buffer *output, sb_string text, const sb_literal *to) {
    for (const char *at = text.bytes, *end = at + text.length; at < end;) {
        const char *found = sb_literal_find(&SB_LITERAL("  "), at, end);
        sb_buffer_append(output, at, (size_t)(found - at));
        if (found < end)
            sb_buffer_append(output, to->bytes, to->length);
        for (at = found; at < end && *at == ' ';)
            at++;
    }
}

/* One step's way through a text. */
typedef struct {
    const sb_normalizer_step *step;
    const sb_character_map *map;
    const char *at, *end; /* what is left, and is not stripped */
    sb_buffer *output;
} pass;

/* Appends what the step makes of the text up to `stop`, and returns where that ends. */
static size_t apply_up_to(pass *job, const char *stop) {
    const sb_normalizer_step *step = job->step;
    sb_buffer *output = job->output;
    sb_string part = sb_piece_between(job->at, SB_MAX(job->at, SB_MIN(stop, job->end)));
    job->at += part.length;
    switch (step->kind) {
    case SB_NORMALIZE_NFC:
        sb_unicode_append_nfc(output, part.bytes, part.length);
        break;
    case SB_NORMALIZE_NFD:
        sb_unicode_append_nfd(output, part.bytes, part.length);
        break;
    case SB_NORMALIZE_LOWER_CASE:
        sb_unicode_append_lower_case(output, part.bytes, part.length);
        break;
    case SB_NORMALIZE_PREPEND:
    case SB_NORMALIZE_STRIP_LEFT:
    case SB_NORMALIZE_STRIP_RIGHT:
        sb_buffer_append(output, part.bytes, part.length);
        break;
    case SB_NORMALIZE_REPLACE:
        sb_append_replacing(output, part, &step->from, &step->to);
        break;
    case SB_NORMALIZE_REPLACE_SPACES:
        append_replacing_spaces(output, part, &step->to);
        break;
    case SB_NORMALIZE_CLEAN:
    case SB_NORMALIZE_SPACE_IDEOGRAPHS:
    case SB_NORMALIZE_DROP_ACCENTS:
        append_filtered(output, part, step);
        break;
    case SB_NORMALIZE_MAP:
        sb_character_map_append(job->map, part, output);
        break;
    }
    return output->length;
}

static void apply_step(const sb_normalizer_step *step, const sb_character_map *map, sb_string text,
                       sb_spans *spans, sb_buffer *output) {
    pass job = {step, map, text.bytes, text.bytes + text.length, output};
    if (step->kind == SB_NORMALIZE_PREPEND && text.length)
        sb_buffer_append(output, step->to.bytes, step->to.length);
    if (step->kind == SB_NORMALIZE_STRIP_LEFT)
        job.at = sb_skip_classes(job.at, job.end, SB_CLASS_SPACE);
    if (step->kind == SB_NORMALIZE_STRIP_RIGHT)
        job.end = sb_skip_classes_backwards(job.end, job.at, SB_CLASS_SPACE);
    for (size_t i = 0; i < spans->count; i++) {
        sb_span *span = &spans->items[i];
        span->start = apply_up_to(&job, text.bytes + span->start);
        span->end = apply_up_to(&job, text.bytes + span->end);
    }
    apply_up_to(&job, job.end);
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
        apply_step(step, &normalizer->map, *text, spans, output);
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
        if (normalizer->steps[i].kind == SB_NORMALIZE_MAP)
            sb_hasher_add_field(hasher, normalizer->map.compiled.bytes,
                                normalizer->map.compiled.length);
    }
}

void sb_normalizer_free(sb_normalizer *normalizer) {
    sb_buffer_free(&normalizer->map.compiled);
    *normalizer = (sb_normalizer){0};
}
