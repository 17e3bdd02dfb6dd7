#include "text/files/steps/steps.h"

/* A decoder's steps are folded into sb_decoder, which holds only if they come in this order. */
typedef enum { NO_DECODER, REPLACED, BYTES_READ, FUSED, DECODED } decoder_stage;

/* For a step that may follow any stage from `earliest` to `latest`. */
static sb_status advance_decoder(sb_step_reader *in, decoder_stage earliest, decoder_stage latest,
                                 decoder_stage next) {
    if (in->stage < earliest || in->stage > latest)
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED,
                       "not supported at this place (supported: ByteLevel, Metaspace or WordPiece "
                       "alone, or Replace, ByteFallback, Fuse and Strip in that order)");
    in->stage = next;
    return SB_OK;
}

static sb_status decode_byte_level(sb_step_reader *in, const json_t *step) {
    (void)step;
    in->tokenizer->decoder.byte_level = true;
    return advance_decoder(in, NO_DECODER, NO_DECODER, DECODED);
}

static sb_status decode_metaspace(sb_step_reader *in, const json_t *step) {
    sb_decoder *decoder = &in->tokenizer->decoder;
    sb_prefix_rule prefix;
    SB_TRY(sb_step_read_metaspace(in, step, &decoder->from, &prefix));
    decoder->to = SB_LITERAL(" ");
    decoder->trims_first_token = prefix != SB_PREFIX_NEVER;
    return advance_decoder(in, NO_DECODER, NO_DECODER, DECODED);
}

static sb_status decode_replace(sb_step_reader *in, const json_t *step) {
    SB_TRY(sb_step_read_replacement(in, step, &in->tokenizer->decoder.from,
                                    &in->tokenizer->decoder.to));
    return advance_decoder(in, NO_DECODER, NO_DECODER, REPLACED);
}

static sb_status decode_byte_fallback(sb_step_reader *in, const json_t *step) {
    (void)step;
    in->tokenizer->decoder.byte_fallback = true;
    return advance_decoder(in, NO_DECODER, REPLACED, BYTES_READ);
}

static sb_status decode_fuse(sb_step_reader *in, const json_t *step) {
    (void)step;
    return advance_decoder(in, NO_DECODER, FUSED, FUSED);
}

static sb_status decode_strip(sb_step_reader *in, const json_t *step) {
    json_int_t start = json_integer_value(sb_json_member(step, "start"));
    if (json_integer_value(sb_json_member(step, "stop")) != 0)
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED, "a stop other than 0 is not supported");
    if (start < 0 || start > INT32_MAX)
        return SB_FAIL(in->error, SB_ERR_FORMAT, "start is out of range");
    in->tokenizer->decoder.strip_count = (uint32_t)start;
    SB_TRY(sb_step_read_character(in, step, "content", &in->tokenizer->decoder.strip));
    return advance_decoder(in, FUSED, FUSED, DECODED);
}

static sb_status decode_word_pieces(sb_step_reader *in, const json_t *step) {
    sb_decoder *decoder = &in->tokenizer->decoder;
    decoder->tidies_spaces = true;
    SB_TRY(sb_step_read_literal(in, step, "prefix", &decoder->joiner));
    SB_TRY(sb_json_read_flag(step, "cleanup", &decoder->tidies_spaces, in->error));
    return advance_decoder(in, NO_DECODER, NO_DECODER, DECODED);
}

const sb_step_section sb_decoder_steps = {
    "decoder",
    "decoders",
    {{"ByteLevel", decode_byte_level},
     {"Metaspace", decode_metaspace},
     {"WordPiece", decode_word_pieces},
     {"Replace", decode_replace},
     {"ByteFallback", decode_byte_fallback},
     {"Fuse", decode_fuse},
     {"Strip", decode_strip}},
};
