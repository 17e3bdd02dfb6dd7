#include "text/files/steps/steps.h"

#include "base/utf8.h"
#include "base/util.h"

enum { NESTING_LIMIT = 8 };

sb_status sb_json_read_flag(const json_t *object, const char *key, bool *flag, sb_error *error) {
    const json_t *value = sb_json_member(object, key);
    if (value && !json_is_boolean(value))
        return SB_FAIL(error, SB_ERR_FORMAT, "%s must be true or false, not %s", key,
                       sb_json_type_name(value));
    if (value)
        *flag = json_is_true(value);
    return SB_OK;
}

sb_status sb_step_read_literal(sb_step_reader *in, const json_t *object, const char *key,
                               sb_literal *out) {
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

sb_status sb_step_read_character(sb_step_reader *in, const json_t *step, const char *key,
                                 sb_literal *out) {
    SB_TRY(sb_step_read_literal(in, step, key, out));
    if (sb_utf8_count(out->bytes, out->length) != 1)
        return SB_FAIL(in->error, SB_ERR_FORMAT, "%s must be one character", key);
    return SB_OK;
}

sb_status sb_step_read_choice(sb_step_reader *in, const json_t *step, const char *key,
                              const char *const *names, unsigned *choice) {
    const json_t *value = sb_json_member(step, key);
    for (*choice = 0; names[*choice]; ++*choice)
        if (sb_json_is_text(value, names[*choice]))
            return SB_OK;
    return SB_FAIL(in->error, SB_ERR_UNSUPPORTED, "%s \"%.*s\" is not supported", key,
                   SB_PIECE_ARGUMENTS(sb_piece_of_json(value)));
}

sb_status sb_step_read_replacement(sb_step_reader *in, const json_t *step, sb_literal *from,
                                   sb_literal *to) {
    const json_t *pattern = sb_json_member(step, "pattern");
    if (sb_json_member(pattern, "Regex"))
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED, "a Regex pattern is not supported");
    SB_TRY(sb_step_read_literal(in, pattern, "String", from));
    return sb_step_read_literal(in, step, "content", to);
}

sb_status sb_step_read_metaspace(sb_step_reader *in, const json_t *step, sb_literal *mark,
                                 sb_prefix_rule *prefix) {
    static const char *const schemes[] = {"never", "first", "always", NULL};
    unsigned scheme = SB_PREFIX_ALWAYS;
    bool add_prefix_space = true; /* what older files have instead of a scheme */
    if (sb_json_member(step, "prepend_scheme"))
        SB_TRY(sb_step_read_choice(in, step, "prepend_scheme", schemes, &scheme));
    SB_TRY(sb_json_read_flag(step, "add_prefix_space", &add_prefix_space, in->error));
    *prefix = add_prefix_space ? (sb_prefix_rule)scheme : SB_PREFIX_NEVER;
    return sb_step_read_character(in, step, "replacement", mark);
}

static sb_status refuse_step(sb_step_reader *in, const sb_step_section *part, const json_t *type) {
    if (!json_is_string(type))
        return SB_FAIL(in->error, SB_ERR_FORMAT, "a step of the %s has no type", part->key);
    sb_buffer supported = {0};
    for (const sb_step_kind *kind = part->kinds; kind->type; kind++)
        sb_buffer_printf(&supported, "%s, ", kind->type);
    sb_error_set(in->error, SB_ERR_UNSUPPORTED,
                 "the %s \"%.*s\" is not supported (supported: %sSequence)", part->key,
                 SB_PIECE_ARGUMENTS(sb_piece_of_json(type)), sb_buffer_text(&supported));
    sb_buffer_free(&supported);
    return SB_ERR_UNSUPPORTED;
}

static sb_status read_step(sb_step_reader *in, const sb_step_section *part, const json_t *step,
                           unsigned depth) {
    const json_t *type = sb_json_member(step, "type");
    for (const sb_step_kind *kind = part->kinds; kind->type; kind++) {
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
    static const sb_step_section *const sections[] = {&sb_normalizer_steps, &sb_pretokenizer_steps,
                                                      &sb_processor_steps, &sb_decoder_steps};
    for (size_t i = 0; i < SB_COUNT(sections); i++) {
        sb_step_reader in = {.tokenizer = tokenizer, .error = error};
        const json_t *step = sb_json_member(root, sections[i]->key);
        if (step)
            SB_TRY(read_step(&in, sections[i], step, 0));
    }
    /* Without one, `tokenizers` puts a space between tokens, so no token has a text of its own. */
    if (!sb_json_member(root, "decoder"))
        return SB_FAIL(error, SB_ERR_UNSUPPORTED, "a tokenizer with no decoder is not supported");
    return SB_OK;
}
