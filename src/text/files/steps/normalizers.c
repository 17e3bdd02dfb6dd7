#include "text/files/steps/steps.h"

static sb_status add(sb_step_reader *in, sb_normalizer_step step) {
    return sb_normalizer_add(&in->tokenizer->normalizer, step, in->error);
}

static sb_status normalize_nfc(sb_step_reader *in, const json_t *step) {
    (void)step;
    return add(in, (sb_normalizer_step){.kind = SB_NORMALIZE_NFC});
}

static sb_status normalize_nfd(sb_step_reader *in, const json_t *step) {
    (void)step;
    return add(in, (sb_normalizer_step){.kind = SB_NORMALIZE_NFD});
}

static sb_status normalize_case(sb_step_reader *in, const json_t *step) {
    (void)step;
    return add(in, (sb_normalizer_step){.kind = SB_NORMALIZE_LOWER_CASE});
}

static sb_status normalize_prepend(sb_step_reader *in, const json_t *step) {
    sb_normalizer_step prepend = {.kind = SB_NORMALIZE_PREPEND};
    SB_TRY(sb_step_read_literal(in, step, "prepend", &prepend.to));
    return add(in, prepend);
}

static sb_status normalize_replace(sb_step_reader *in, const json_t *step) {
    bool of_spaces =
        sb_json_is_text(sb_json_member(sb_json_member(step, "pattern"), "Regex"), " {2,}");
    sb_normalizer_step replace = {.kind = of_spaces ? SB_NORMALIZE_REPLACE_SPACES
                                                    : SB_NORMALIZE_REPLACE};
    SB_TRY(of_spaces ? sb_step_read_literal(in, step, "content", &replace.to)
                     : sb_step_read_replacement(in, step, &replace.from, &replace.to));
    return add(in, replace);
}

static sb_status normalize_strip(sb_step_reader *in, const json_t *step) {
    bool left = false, right = false;
    SB_TRY(sb_json_read_flag(step, "strip_left", &left, in->error));
    SB_TRY(sb_json_read_flag(step, "strip_right", &right, in->error));
    if (left)
        SB_TRY(add(in, (sb_normalizer_step){.kind = SB_NORMALIZE_STRIP_LEFT}));
    return right ? add(in, (sb_normalizer_step){.kind = SB_NORMALIZE_STRIP_RIGHT}) : SB_OK;
}

static sb_status normalize_bert(sb_step_reader *in, const json_t *step) {
    sb_bert_options options = {true, true, true, true};
    SB_TRY(sb_json_read_flag(step, "clean_text", &options.cleans, in->error));
    SB_TRY(sb_json_read_flag(step, "handle_chinese_chars", &options.spaces_ideographs, in->error));
    SB_TRY(sb_json_read_flag(step, "lowercase", &options.lowers_case, in->error));
    options.strips_accents = options.lowers_case;
    SB_TRY(sb_json_read_flag(step, "strip_accents", &options.strips_accents, in->error));
    return sb_normalizer_add_bert(&in->tokenizer->normalizer, options, in->error);
}

static bool append_from_base64(sb_buffer *bytes, sb_string text) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    while (text.length && text.bytes[text.length - 1] == '=')
        text.length--;
    uint32_t bits = 0;
    for (size_t i = 0; i < text.length; i++) {
        const char *digit = memchr(digits, text.bytes[i], sizeof digits - 1);
        if (!digit)
            return false;
        bits = (bits & 0xFF) << 6 | (uint32_t)(digit - digits);
        if (i % 4)
            sb_buffer_append_byte(bytes, (char)(bits >> (6 - i % 4 * 2)));
    }
    return true;
}

static sb_status normalize_by_map(sb_step_reader *in, const json_t *step) {
    sb_normalizer *normalizer = &in->tokenizer->normalizer;
    if (normalizer->map.compiled.length)
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED, "a second one is not supported");
    if (!append_from_base64(&normalizer->map.compiled,
                            sb_piece_of_json(sb_json_member(step, "precompiled_charsmap"))))
        return SB_FAIL(in->error, SB_ERR_FORMAT, "precompiled_charsmap is not base64");
    return sb_normalizer_add_map(normalizer, in->error);
}

const sb_step_section sb_normalizer_steps = {
    "normalizer",
    "normalizers",
    {{"NFC", normalize_nfc},
     {"NFD", normalize_nfd},
     {"BertNormalizer", normalize_bert},
     {"Lowercase", normalize_case},
     {"Precompiled", normalize_by_map},
     {"Prepend", normalize_prepend},
     {"Replace", normalize_replace},
     {"Strip", normalize_strip}},
};
