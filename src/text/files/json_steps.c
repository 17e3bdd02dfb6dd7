#include "text/files/tokenizer_json.h"

#include "base/utf8.h"
#include "base/util.h"

enum { NESTING_LIMIT = 8 };

/* A decoder's steps are folded into sb_decoder, which holds only if they come in this order. */
typedef enum { NO_DECODER, REPLACED, BYTES_READ, FUSED, DECODED } decoder_stage;

typedef struct {
    sb_tokenizer *tokenizer;
    decoder_stage stage;
    bool has_template;
    sb_error *error;
} reader;

typedef struct {
    const char *type;
    sb_status (*read)(reader *in, const json_t *step);
} step_kind;

typedef struct {
    const char *key, *sequence_key;
    step_kind kinds[7]; /* ends with an empty one */
} section;

sb_status sb_json_read_flag(const json_t *object, const char *key, bool *flag, sb_error *error) {
    const json_t *value = sb_json_member(object, key);
    if (value && !json_is_boolean(value))
        return SB_FAIL(error, SB_ERR_FORMAT, "%s must be true or false, not %s", key,
                       sb_json_type_name(value));
    if (value)
        *flag = json_is_true(value);
    return SB_OK;
}

static sb_status read_literal(reader *in, const json_t *object, const char *key, sb_literal *out) {
    const json_t *value = sb_json_member(object, key);
    if (!json_is_string(value))
        return SB_FAIL(in->error, SB_ERR_FORMAT, "%s must be a string, not %s", key,
                       sb_json_type_name(value));
    sb_string text = sb_piece_of_json(value);
    if (text.length == 0 || text.length > sizeof out->bytes)
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED,
                       "%s of %zu bytes is not supported (supported: 1 to %zu)", key, text.length,
                       sizeof out->bytes);
    memcpy(out->bytes, text.bytes, text.length);
    out->length = (uint8_t)text.length;
    return SB_OK;
}

static sb_status read_character(reader *in, const json_t *step, const char *key, sb_literal *out) {
    SB_TRY(read_literal(in, step, key, out));
    if (sb_utf8_count(out->bytes, out->length) != 1)
        return SB_FAIL(in->error, SB_ERR_FORMAT, "%s must be one character", key);
    return SB_OK;
}

/* `names` ends with NULL. */
static sb_status read_choice(reader *in, const json_t *step, const char *key,
                             const char *const *names, unsigned *choice) {
    const json_t *value = sb_json_member(step, key);
    for (*choice = 0; names[*choice]; ++*choice)
        if (sb_json_is_text(value, names[*choice]))
            return SB_OK;
    return SB_FAIL(in->error, SB_ERR_UNSUPPORTED, "%s \"%.*s\" is not supported", key,
                   SB_PIECE_ARGUMENTS(sb_piece_of_json(value)));
}

static sb_status read_replacement(reader *in, const json_t *step, sb_literal *from,
                                  sb_literal *to) {
    const json_t *pattern = sb_json_member(step, "pattern");
    if (sb_json_member(pattern, "Regex"))
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED, "a Regex pattern is not supported");
    SB_TRY(read_literal(in, pattern, "String", from));
    return read_literal(in, step, "content", to);
}

static sb_status read_metaspace(reader *in, const json_t *step, sb_literal *mark,
                                sb_prefix_rule *prefix) {
    static const char *const schemes[] = {"never", "first", "always", NULL};
    unsigned scheme = SB_PREFIX_ALWAYS;
    bool add_prefix_space = true; /* what older files have instead of a scheme */
    if (sb_json_member(step, "prepend_scheme"))
        SB_TRY(read_choice(in, step, "prepend_scheme", schemes, &scheme));
    SB_TRY(sb_json_read_flag(step, "add_prefix_space", &add_prefix_space, in->error));
    *prefix = add_prefix_space ? (sb_prefix_rule)scheme : SB_PREFIX_NEVER;
    return read_character(in, step, "replacement", mark);
}

static sb_status normalize_nfc(reader *in, const json_t *step) {
    (void)step;
    sb_normalizer_step nfc = {.kind = SB_NORMALIZE_NFC};
    return sb_normalizer_add(&in->tokenizer->normalizer, nfc, in->error);
}

static sb_status normalize_prepend(reader *in, const json_t *step) {
    sb_normalizer_step prepend = {.kind = SB_NORMALIZE_PREPEND};
    SB_TRY(read_literal(in, step, "prepend", &prepend.to));
    return sb_normalizer_add(&in->tokenizer->normalizer, prepend, in->error);
}

static sb_status normalize_replace(reader *in, const json_t *step) {
    sb_normalizer_step replace = {.kind = SB_NORMALIZE_REPLACE};
    SB_TRY(read_replacement(in, step, &replace.from, &replace.to));
    return sb_normalizer_add(&in->tokenizer->normalizer, replace, in->error);
}

/* Words stay plain bytes here, so no step could see them spelled in ByteLevel's alphabet. */
static sb_status refuse_after_byte_level(reader *in) {
    if (in->tokenizer->bpe.byte_level)
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED, "a step after ByteLevel is not supported");
    return SB_OK;
}

static sb_status add_split(reader *in, sb_split_step split) {
    SB_TRY(refuse_after_byte_level(in));
    return sb_pretokenizer_add(&in->tokenizer->pretokenizer, split, in->error);
}

static sb_status split_byte_level(reader *in, const json_t *step) {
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

static sb_status split_digits(reader *in, const json_t *step) {
    bool individual = false;
    SB_TRY(sb_json_read_flag(step, "individual_digits", &individual, in->error));
    sb_delimiter_rule rule = individual ? SB_DELIMITER_ISOLATED : SB_DELIMITER_CONTIGUOUS;
    return add_split(in, (sb_split_step){.kind = SB_SPLIT_DIGITS, .delimiter = rule});
}

static sb_status split_metaspace(reader *in, const json_t *step) {
    sb_split_step mark = {.kind = SB_SPLIT_MARK_SPACES};
    bool splits = true;
    SB_TRY(read_metaspace(in, step, &mark.literal, &mark.prefix));
    SB_TRY(sb_json_read_flag(step, "split", &splits, in->error));
    SB_TRY(add_split(in, mark));
    sb_split_step split = {.kind = SB_SPLIT_LITERAL,
                           .delimiter = SB_DELIMITER_MERGED_WITH_NEXT,
                           .literal = mark.literal};
    return splits ? add_split(in, split) : SB_OK;
}

static sb_status split_at_pattern(reader *in, const json_t *step) {
    static const char *const behaviors[] = {"Isolated",           "Contiguous",     "Removed",
                                            "MergedWithPrevious", "MergedWithNext", NULL};
    const json_t *pattern = sb_json_member(step, "pattern");
    const json_t *regex = sb_json_member(pattern, "Regex");
    unsigned behavior;
    bool invert = false;
    SB_TRY(read_choice(in, step, "behavior", behaviors, &behavior));
    SB_TRY(sb_json_read_flag(step, "invert", &invert, in->error));

    /* The patterns leave no text unmatched, so there are two ways to ask for their matches. */
    bool keeps_matches =
        behavior == SB_DELIMITER_ISOLATED || (behavior == SB_DELIMITER_REMOVED && invert);
    if (regex ? !keeps_matches : invert)
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED,
                       "behavior \"%s\" with invert %s is not supported for a %s",
                       behaviors[behavior], invert ? "true" : "false", regex ? "Regex" : "String");
    sb_split_step split = {.kind = regex ? SB_SPLIT_PATTERN : SB_SPLIT_LITERAL};
    if (regex) {
        SB_TRY(sb_pattern_find(sb_piece_of_json(regex), &split.pattern, in->error));
    } else {
        split.delimiter = (sb_delimiter_rule)behavior;
        SB_TRY(read_literal(in, pattern, "String", &split.literal));
    }
    return add_split(in, split);
}

/* It adjusts offsets, and leaves ids alone. */
static sb_status process_byte_level(reader *in, const json_t *step) {
    (void)in;
    (void)step;
    return SB_OK;
}

static sb_status add_template_tokens(reader *in, const json_t *step, const json_t *item,
                                     sb_token_list *list) {
    enum { TOKEN_LIMIT = 256 };
    sb_string name = sb_piece_of_json(sb_json_member(sb_json_member(item, "SpecialToken"), "id"));
    const json_t *ids =
        sb_json_member(sb_json_member(sb_json_member(step, "special_tokens"), name.bytes), "ids");
    if (!json_is_array(ids))
        return SB_FAIL(in->error, SB_ERR_FORMAT, "special_tokens has no ids for \"%.*s\"",
                       SB_PIECE_ARGUMENTS(name));
    if (list->count + json_array_size(ids) > TOKEN_LIMIT)
        return SB_FAIL(in->error, SB_ERR_LIMIT, "more than %d tokens on one side", TOKEN_LIMIT);
    for (size_t i = 0; i < json_array_size(ids); i++)
        sb_token_list_add(list, sb_token_of_json(json_array_get(ids, i)));
    return SB_OK;
}

static sb_status process_template(reader *in, const json_t *step) {
    if (in->has_template)
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED, "a second template is not supported");
    in->has_template = true;
    const json_t *single = sb_json_member(step, "single");
    size_t texts = 0;
    for (size_t i = 0; i < json_array_size(single); i++) {
        const json_t *item = json_array_get(single, i);
        sb_token_list *side = texts ? &in->tokenizer->after : &in->tokenizer->before;
        if (sb_json_is_text(sb_json_member(sb_json_member(item, "Sequence"), "id"), "A"))
            texts++;
        else
            SB_TRY(add_template_tokens(in, step, item, side));
    }
    if (texts != 1)
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED, "single must hold the text exactly once");
    return SB_OK;
}

/* For a step that may follow any stage from `earliest` to `latest`. */
static sb_status advance_decoder(reader *in, decoder_stage earliest, decoder_stage latest,
                                 decoder_stage next) {
    if (in->stage < earliest || in->stage > latest)
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED,
                       "not supported at this place (supported: ByteLevel alone, Metaspace alone, "
                       "or Replace, ByteFallback, Fuse and Strip in that order)");
    in->stage = next;
    return SB_OK;
}

static sb_status decode_byte_level(reader *in, const json_t *step) {
    (void)step;
    in->tokenizer->decoder.byte_level = true;
    return advance_decoder(in, NO_DECODER, NO_DECODER, DECODED);
}

static sb_status decode_metaspace(reader *in, const json_t *step) {
    sb_decoder *decoder = &in->tokenizer->decoder;
    sb_prefix_rule prefix;
    SB_TRY(read_metaspace(in, step, &decoder->from, &prefix));
    decoder->to = SB_LITERAL(" ");
    decoder->trims_first_token = prefix != SB_PREFIX_NEVER;
    return advance_decoder(in, NO_DECODER, NO_DECODER, DECODED);
}

static sb_status decode_replace(reader *in, const json_t *step) {
    SB_TRY(read_replacement(in, step, &in->tokenizer->decoder.from, &in->tokenizer->decoder.to));
    return advance_decoder(in, NO_DECODER, NO_DECODER, REPLACED);
}

static sb_status decode_byte_fallback(reader *in, const json_t *step) {
    (void)step;
    in->tokenizer->decoder.byte_fallback = true;
    return advance_decoder(in, NO_DECODER, REPLACED, BYTES_READ);
}

static sb_status decode_fuse(reader *in, const json_t *step) {
    (void)step;
    return advance_decoder(in, NO_DECODER, FUSED, FUSED);
}

static sb_status decode_strip(reader *in, const json_t *step) {
    json_int_t start = json_integer_value(sb_json_member(step, "start"));
    if (json_integer_value(sb_json_member(step, "stop")) != 0)
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED, "a stop other than 0 is not supported");
    if (start < 0 || start > INT32_MAX)
        return SB_FAIL(in->error, SB_ERR_FORMAT, "start is out of range");
    in->tokenizer->decoder.strip_count = (uint32_t)start;
    SB_TRY(read_character(in, step, "content", &in->tokenizer->decoder.strip));
    return advance_decoder(in, FUSED, FUSED, DECODED);
}

static const section sections[] = {
    {"normalizer",
     "normalizers",
     {{"NFC", normalize_nfc}, {"Prepend", normalize_prepend}, {"Replace", normalize_replace}}},
    {"pre_tokenizer",
     "pretokenizers",
     {{"ByteLevel", split_byte_level},
      {"Digits", split_digits},
      {"Metaspace", split_metaspace},
      {"Split", split_at_pattern}}},
    {"post_processor",
     "processors",
     {{"ByteLevel", process_byte_level}, {"TemplateProcessing", process_template}}},
    {"decoder",
     "decoders",
     {{"ByteLevel", decode_byte_level},
      {"Metaspace", decode_metaspace},
      {"Replace", decode_replace},
      {"ByteFallback", decode_byte_fallback},
      {"Fuse", decode_fuse},
      {"Strip", decode_strip}}},
};

static sb_status refuse_step(reader *in, const section *part, const json_t *type) {
    if (!json_is_string(type))
        return SB_FAIL(in->error, SB_ERR_FORMAT, "a step of the %s has no type", part->key);
    sb_buffer supported = {0};
    for (const step_kind *kind = part->kinds; kind->type; kind++)
        sb_buffer_printf(&supported, "%s, ", kind->type);
    sb_error_set(in->error, SB_ERR_UNSUPPORTED,
                 "the %s \"%.*s\" is not supported (supported: %sSequence)", part->key,
                 SB_PIECE_ARGUMENTS(sb_piece_of_json(type)), sb_buffer_text(&supported));
    sb_buffer_free(&supported);
    return SB_ERR_UNSUPPORTED;
}

static sb_status read_step(reader *in, const section *part, const json_t *step, unsigned depth) {
    const json_t *type = sb_json_member(step, "type");
    for (const step_kind *kind = part->kinds; kind->type; kind++) {
        if (!sb_json_is_text(type, kind->type))
            continue;
        sb_status status = kind->read(in, step);
        if (status != SB_OK)
            sb_error_prefix(in->error, "%s %s", part->key, kind->type);
        return status;
    }
    if (!sb_json_is_text(type, "Sequence"))
        return refuse_step(in, part, type);

    const json_t *steps = sb_json_member(step, part->sequence_key);
    if (!json_is_array(steps))
        return SB_FAIL(in->error, SB_ERR_FORMAT, "a Sequence has no %s", part->sequence_key);
    if (depth == NESTING_LIMIT)
        return SB_FAIL(in->error, SB_ERR_LIMIT, "the %s is nested too deeply", part->key);
    for (size_t i = 0; i < json_array_size(steps); i++)
        SB_TRY(read_step(in, part, json_array_get(steps, i), depth + 1));
    return SB_OK;
}

sb_status sb_tokenizer_read_steps(sb_tokenizer *tokenizer, const json_t *root, sb_error *error) {
    reader in = {.tokenizer = tokenizer, .error = error};
    for (size_t i = 0; i < SB_COUNT(sections); i++) {
        const json_t *step = sb_json_member(root, sections[i].key);
        if (step)
            SB_TRY(read_step(&in, &sections[i], step, 0));
    }
    /* Without one, `tokenizers` puts a space between tokens, so no token has a text of its own. */
    if (!sb_json_member(root, "decoder"))
        return SB_FAIL(error, SB_ERR_UNSUPPORTED, "a tokenizer with no decoder is not supported");
    return SB_OK;
}
