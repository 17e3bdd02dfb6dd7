#include "text/tokenizer/frame.h"

#include "base/alloc.h"

void sb_frame_add(sb_frame *frame, sb_token token, uint8_t type) {
    sb_token_list_add(&frame->tokens, token);
    sb_token_list_add(&frame->types, type);
}

void sb_frame_clear(sb_frame *frame) {
    frame->tokens.count = frame->types.count = 0;
}

static void add_text(sb_frame *frame, sb_token open, sb_token text, sb_token close, uint8_t type) {
    if (open != SB_NO_TOKEN)
        sb_frame_add(frame, open, type);
    sb_frame_add(frame, text, type);
    if (close != SB_NO_TOKEN)
        sb_frame_add(frame, close, type);
}

void sb_frames_set(sb_frames *frames, sb_frame_style style) {
    sb_frame_clear(&frames->single);
    sb_frame_clear(&frames->pair);
    add_text(&frames->single, style.open, SB_FIRST_TEXT, style.close, 0);
    add_text(&frames->pair, style.open, SB_FIRST_TEXT, style.close, 0);
    add_text(&frames->pair, style.between, SB_SECOND_TEXT, style.close, style.second_type);
}

bool sb_frames_failed(const sb_frames *frames) {
    return frames->single.tokens.failed || frames->single.types.failed ||
           frames->pair.tokens.failed || frames->pair.types.failed;
}

void sb_frames_hash(const sb_frames *frames, sb_hasher *hasher) {
    sb_token_list_hash(&frames->single.tokens, hasher);
    sb_token_list_hash(&frames->single.types, hasher);
    sb_token_list_hash(&frames->pair.tokens, hasher);
    sb_token_list_hash(&frames->pair.types, hasher);
    sb_hasher_add_u32(hasher, frames->cuts_start);
}

void sb_frames_free(sb_frames *frames) {
    sb_free(frames->single.tokens.items);
    sb_free(frames->single.types.items);
    sb_free(frames->pair.tokens.items);
    sb_free(frames->pair.types.items);
    *frames = (sb_frames){0};
}
