#include "text/tokenizer/pretokenizer.h"

#include "base/util.h"
#include "text/unicode/unicode.h"

typedef struct {
    const sb_split_step *steps_end;
    bool is_first;
    sb_piece_sink *take_word;
    void *context;
    sb_error *error;
} splitting;

sb_status sb_pretokenizer_add(sb_pretokenizer *pretokenizer, sb_split_step step, sb_error *error) {
    if (pretokenizer->count == SB_COUNT(pretokenizer->steps))
        return SB_FAIL(error, SB_ERR_LIMIT, "more than %zu steps", pretokenizer->count);
    if (step.prefix == SB_PREFIX_FIRST && pretokenizer->count > 0)
        return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                       "prepend_scheme \"first\" after another step is not supported");
    pretokenizer->steps[pretokenizer->count++] = step;
    return SB_OK;
}

static const sb_split_step between_spaces = {.kind = SB_SPLIT_SPACES,
                                             .delimiter = SB_DELIMITER_REMOVED};

sb_status sb_pretokenizer_add_bert(sb_pretokenizer *pretokenizer, sb_error *error) {
    sb_split_step punctuation = {.kind = SB_SPLIT_PUNCTUATION, .delimiter = SB_DELIMITER_ISOLATED};
    SB_TRY(sb_pretokenizer_add(pretokenizer, between_spaces, error));
    return sb_pretokenizer_add(pretokenizer, punctuation, error);
}

sb_status sb_pretokenizer_add_marked_words(sb_pretokenizer *pretokenizer, sb_prefix_rule prefix,
                                           sb_error *error) {
    const sb_literal mark = SB_LITERAL(SB_SPACE_MARK);
    sb_split_step marks = {.kind = SB_SPLIT_MARK_SPACES, .prefix = prefix, .literal = mark};
    sb_split_step words = {
        .kind = SB_SPLIT_LITERAL, .delimiter = SB_DELIMITER_MERGED_WITH_NEXT, .literal = mark};
    SB_TRY(sb_pretokenizer_add(pretokenizer, between_spaces, error));
    SB_TRY(sb_pretokenizer_add(pretokenizer, marks, error));
    return sb_pretokenizer_add(pretokenizer, words, error);
}

static sb_status run_steps(const splitting *job, const sb_split_step *step, const char *start,
                           const char *end);

static sb_status split_by_pattern(const splitting *job, const sb_split_step *step,
                                  const char *start, const char *end) {
    for (const char *stop; start < end; start = stop) {
        stop = sb_pattern_match(step->pattern, start, end);
        SB_TRY(run_steps(job, step + 1, start, stop));
    }
    return SB_OK;
}

/* The next delimiter, or an empty piece at `end`. */
static sb_string find_delimiter(const sb_split_step *step, const char *at, const char *end) {
    if (step->kind == SB_SPLIT_LITERAL) {
        at = sb_literal_find(&step->literal, at, end);
        return (sb_string){at, at < end ? step->literal.length : 0};
    }
    bool by_trait = step->kind == SB_SPLIT_PUNCTUATION;
    unsigned wanted = by_trait                        ? SB_TRAIT_BERT_PUNCTUATION
                      : step->kind == SB_SPLIT_SPACES ? SB_CLASS_SPACE
                                                      : SB_CLASS_DIGIT;
    while (at < end) {
        sb_character character =
            by_trait ? sb_character_traits_at(at, end) : sb_character_at(at, end);
        if (character.classes & wanted)
            return sb_piece_between(at, character.end);
        at = character.end;
    }
    return (sb_string){end, 0};
}

/* Passes on what lies between *start and `at`, and starts a new piece. */
static sb_status cut(const splitting *job, const sb_split_step *step, const char **start,
                     const char *at) {
    const char *previous = *start;
    *start = at;
    return run_steps(job, step + 1, previous, at);
}

static sb_status split_at_delimiters(const splitting *job, const sb_split_step *step,
                                     const char *start, const char *end) {
    sb_delimiter_rule rule = step->delimiter;
    for (const char *at = start; at < end;) {
        sb_string delimiter = find_delimiter(step, at, end);
        bool follows_delimiter = delimiter.bytes == at;
        if (rule == SB_DELIMITER_CONTIGUOUS && !follows_delimiter)
            SB_TRY(cut(job, step, &start, at));
        if (rule == SB_DELIMITER_CONTIGUOUS ? !follows_delimiter
                                            : rule != SB_DELIMITER_MERGED_WITH_PREVIOUS)
            SB_TRY(cut(job, step, &start, delimiter.bytes));
        at = delimiter.bytes + delimiter.length;
        if (rule == SB_DELIMITER_REMOVED)
            start = at;
        else if (rule == SB_DELIMITER_ISOLATED || rule == SB_DELIMITER_MERGED_WITH_PREVIOUS)
            SB_TRY(cut(job, step, &start, at));
    }
    return cut(job, step, &start, end);
}

static sb_status mark_spaces(const splitting *job, const sb_split_step *step, sb_string text) {
    const sb_literal *mark = &step->literal;
    bool wants_prefix =
        step->prefix == SB_PREFIX_ALWAYS || (step->prefix == SB_PREFIX_FIRST && job->is_first);
    bool has_prefix = text.bytes[0] == ' ' || sb_string_starts_with(text, sb_literal_piece(mark));
    sb_buffer marked = {0};
    if (wants_prefix && !has_prefix)
        sb_buffer_append(&marked, mark->bytes, mark->length);
    sb_append_replacing(&marked, text, &SB_LITERAL(" "), mark);
    sb_status status = marked.failed
                           ? SB_FAIL_NOMEM(job->error)
                           : run_steps(job, step + 1, marked.bytes, marked.bytes + marked.length);
    sb_buffer_free(&marked);
    return status;
}

static sb_status run_steps(const splitting *job, const sb_split_step *step, const char *start,
                           const char *end) {
    if (start == end)
        return SB_OK;
    if (step == job->steps_end)
        return job->take_word(job->context, sb_piece_between(start, end));
    switch (step->kind) {
    case SB_SPLIT_PATTERN:
        return split_by_pattern(job, step, start, end);
    case SB_SPLIT_MARK_SPACES:
        return mark_spaces(job, step, sb_piece_between(start, end));
    default:
        return split_at_delimiters(job, step, start, end);
    }
}

sb_status sb_pretokenizer_split(const sb_pretokenizer *pretokenizer, sb_string text, bool is_first,
                                sb_piece_sink *take_word, void *context, sb_error *error) {
    splitting job = {pretokenizer->steps + pretokenizer->count, is_first, take_word, context,
                     error};
    return run_steps(&job, pretokenizer->steps, text.bytes, text.bytes + text.length);
}

void sb_pretokenizer_hash(const sb_pretokenizer *pretokenizer, sb_hasher *hasher) {
    sb_hasher_add_u64(hasher, pretokenizer->count);
    for (size_t i = 0; i < pretokenizer->count; i++) {
        const sb_split_step *step = &pretokenizer->steps[i];
        sb_hasher_add_u32(hasher, step->kind);
        sb_hasher_add_u32(hasher, step->pattern);
        sb_hasher_add_u32(hasher, step->delimiter);
        sb_hasher_add_u32(hasher, step->prefix);
        sb_literal_hash(&step->literal, hasher);
    }
}
