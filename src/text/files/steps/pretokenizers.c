#include "text/files/steps/steps.h"

/* Words stay plain bytes here, so no step could see them spelled in ByteLevel's alphabet. */
static sb_status refuse_after_byte_level(sb_step_reader *in) {
    if (in->tokenizer->bpe.byte_level)
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED, "a step after ByteLevel is not supported");
    return SB_OK;
}

static sb_status add_split(sb_step_reader *in, sb_split_step split) {
    SB_TRY(refuse_after_byte_level(in));
    return sb_pretokenizer_add(&in->tokenizer->pretokenizer, split, in->error);
}

static sb_status split_byte_level(sb_step_reader *in, const json_t *step) {
    bool add_prefix_space = true, use_regex = true;
    SB_TRY(refuse_after_byte_level(in));
    SB_TRY(sb_json_read_flag(step, "add_prefix_space", &add_prefix_space, in->error));
    SB_TRY(sb_json_read_flag(step, "use_regex", &use_regex, in->error));
    sb_split_step prefix = {
        .kind = SB_SPLIT_MARK_SPACES, .prefix = SB_PREFIX_ALWAYS, .literal = SB_LITERAL(" ")};
    sb_split_step words = {.kind = SB_SPLIT_PATTERN, .pattern = SB_PATTERN_GPT2};
    if (add_prefix_space)
        SB_TRY(add_split(in, prefix));
    if (use_regex)
        SB_TRY(add_split(in, words));
    in->tokenizer->bpe.byte_level = true;
    return SB_OK;
}

static sb_status split_digits(sb_step_reader *in, const json_t *step) {
    bool individual = false;
    SB_TRY(sb_json_read_flag(step, "individual_digits", &individual, in->error));
    sb_delimiter_rule rule = individual ? SB_DELIMITER_ISOLATED : SB_DELIMITER_CONTIGUOUS;
    return add_split(in, (sb_split_step){.kind = SB_SPLIT_DIGITS, .delimiter = rule});
}

static sb_status split_metaspace(sb_step_reader *in, const json_t *step) {
    sb_split_step mark = {.kind = SB_SPLIT_MARK_SPACES};
    bool splits = true;
    SB_TRY(sb_step_read_metaspace(in, step, &mark.literal, &mark.prefix));
    SB_TRY(sb_json_read_flag(step, "split", &splits, in->error));
    SB_TRY(add_split(in, mark));
    sb_split_step split = {.kind = SB_SPLIT_LITERAL,
                           .delimiter = SB_DELIMITER_MERGED_WITH_NEXT,
                           .literal = mark.literal};
    return splits ? add_split(in, split) : SB_OK;
}

static sb_status split_at_pattern(sb_step_reader *in, const json_t *step) {
    static const char *const behaviors[] = {"Isolated",           "Contiguous",     "Removed",
                                            "MergedWithPrevious", "MergedWithNext", NULL};
    const json_t *pattern = sb_json_member(step, "pattern");
    const json_t *regex = sb_json_member(pattern, "Regex");
    unsigned behavior;
    bool invert = false;
    SB_TRY(sb_step_read_choice(in, step, "behavior", behaviors, &behavior));
    SB_TRY(sb_json_read_flag(step, "invert", &invert, in->error));

    sb_split_step split = {.kind = regex ? SB_SPLIT_PATTERN : SB_SPLIT_LITERAL};
    if (regex)
        SB_TRY(sb_pattern_find(sb_piece_of_json(regex), &split.pattern, in->error));

    /* Where a pattern leaves no text unmatched, there are two ways to ask for its matches. */
    bool keeps_matches =
        behavior == SB_DELIMITER_ISOLATED ||
        (behavior == SB_DELIMITER_REMOVED && invert && sb_pattern_covers_text(split.pattern));
    if (regex ? !keeps_matches : invert)
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED,
                       "behavior \"%s\" with invert %s is not supported for a %s",
                       behaviors[behavior], invert ? "true" : "false", regex ? "Regex" : "String");
    if (!regex) {
        split.delimiter = (sb_delimiter_rule)behavior;
        SB_TRY(sb_step_read_literal(in, pattern, "String", &split.literal));
    }
    return add_split(in, split);
}

static sb_status split_bert(sb_step_reader *in, const json_t *step) {
    (void)step;
    SB_TRY(refuse_after_byte_level(in));
    return sb_pretokenizer_add_bert(&in->tokenizer->pretokenizer, in->error);
}

static sb_status split_at_spaces(sb_step_reader *in, const json_t *step) {
    (void)step;
    return add_split(in,
                     (sb_split_step){.kind = SB_SPLIT_SPACES, .delimiter = SB_DELIMITER_REMOVED});
}

const sb_step_section sb_pretokenizer_steps = {
    "pre_tokenizer",
    "pretokenizers",
    {{"BertPreTokenizer", split_bert},
     {"ByteLevel", split_byte_level},
     {"Digits", split_digits},
     {"Metaspace", split_metaspace},
     {"Split", split_at_pattern},
     {"WhitespaceSplit", split_at_spaces}},
};
