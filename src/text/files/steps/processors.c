#include "text/files/steps/steps.h"

enum { SIDE_TOKEN_LIMIT = 256 };

/* It adjusts offsets, and leaves ids alone. */
static sb_status process_byte_level(sb_step_reader *in, const json_t *step) {
    (void)in;
    (void)step;
    return SB_OK;
}

static sb_status refuse_second_template(sb_step_reader *in) {
    if (in->stage++)
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED, "a second template is not supported");
    return SB_OK;
}

static sb_status read_type(sb_step_reader *in, const json_t *item, uint8_t *type) {
    json_int_t value = json_integer_value(sb_json_member(item, "type_id"));
    if (value < 0 || value > UINT8_MAX)
        return SB_FAIL(in->error, SB_ERR_LIMIT, "a type_id is not from 0 to %d", UINT8_MAX);
    *type = (uint8_t)value;
    return SB_OK;
}

/* *side counts the tokens since the last text. */
static sb_status add_template_tokens(sb_step_reader *in, const json_t *step, const json_t *item,
                                     sb_frame *frame, size_t *side) {
    sb_string name = sb_piece_of_json(sb_json_member(item, "id"));
    const json_t *ids =
        sb_json_member(sb_json_member(sb_json_member(step, "special_tokens"), name.bytes), "ids");
    if (!json_is_array(ids))
        return SB_FAIL(in->error, SB_ERR_FORMAT, "special_tokens has no ids for \"%.*s\"",
                       SB_PIECE_ARGUMENTS(name));
    *side += json_array_size(ids);
    if (*side > SIDE_TOKEN_LIMIT)
        return SB_FAIL(in->error, SB_ERR_LIMIT, "more than %d tokens on one side",
                       SIDE_TOKEN_LIMIT);
    uint8_t type;
    SB_TRY(read_type(in, item, &type));
    for (size_t i = 0; i < json_array_size(ids); i++)
        sb_frame_add(frame, sb_token_of_json(json_array_get(ids, i)), type);
    return SB_OK;
}

static sb_status read_frame(sb_step_reader *in, const json_t *step, bool is_pair, sb_frame *frame) {
    const char *key = is_pair ? "pair" : "single";
    const json_t *items = sb_json_member(step, key);
    size_t uses[2] = {0}, side = 0;
    sb_frame_clear(frame);
    for (size_t i = 0; i < json_array_size(items) && uses[0] < 2 && uses[1] < 2; i++) {
        const json_t *item = json_array_get(items, i), *text = sb_json_member(item, "Sequence");
        bool is_second = is_pair && sb_json_is_text(sb_json_member(text, "id"), "B");
        if (!is_second && !sb_json_is_text(sb_json_member(text, "id"), "A")) {
            SB_TRY(
                add_template_tokens(in, step, sb_json_member(item, "SpecialToken"), frame, &side));
            continue;
        }
        uint8_t type;
        SB_TRY(read_type(in, text, &type));
        sb_frame_add(frame, is_second ? SB_SECOND_TEXT : SB_FIRST_TEXT, type);
        uses[is_second]++;
        side = 0;
    }
    if (uses[0] != 1 || uses[1] != is_pair)
        return SB_FAIL(in->error, SB_ERR_UNSUPPORTED, "%s must hold the text exactly once", key);
    return SB_OK;
}

static sb_status process_template(sb_step_reader *in, const json_t *step) {
    sb_frames *frames = &in->tokenizer->frames;
    SB_TRY(refuse_second_template(in));
    /* Most models never see a pair, so a fault there fails only pairs. */
    if (read_frame(&(sb_step_reader){.tokenizer = in->tokenizer}, step, true, &frames->pair) !=
        SB_OK)
        sb_frame_clear(&frames->pair);
    return read_frame(in, step, false, &frames->single);
}

static sb_status process_cls_and_sep(sb_step_reader *in, const json_t *step, bool is_roberta) {
    sb_token cls = sb_token_of_json(json_array_get(sb_json_member(step, "cls"), 1));
    sb_token sep = sb_token_of_json(json_array_get(sb_json_member(step, "sep"), 1));
    if (cls == SB_NO_TOKEN || sep == SB_NO_TOKEN)
        return SB_FAIL(in->error, SB_ERR_FORMAT, "cls and sep must each be a token and its id");
    sb_frames_set(&in->tokenizer->frames,
                  is_roberta ? SB_ROBERTA_FRAMES(cls, sep) : SB_BERT_FRAMES(cls, sep));
    return refuse_second_template(in);
}

static sb_status process_bert(sb_step_reader *in, const json_t *step) {
    return process_cls_and_sep(in, step, false);
}

static sb_status process_roberta(sb_step_reader *in, const json_t *step) {
    return process_cls_and_sep(in, step, true);
}

const sb_step_section sb_processor_steps = {
    "post_processor",
    "processors",
    {{"BertProcessing", process_bert},
     {"ByteLevel", process_byte_level},
     {"RobertaProcessing", process_roberta},
     {"TemplateProcessing", process_template}},
};
