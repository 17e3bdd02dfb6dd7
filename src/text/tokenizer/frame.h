/* The tokens that a model expects around a text or a pair of texts. Start from {0}. */
#ifndef SB_TEXT_TOKENIZER_FRAME_H
#define SB_TEXT_TOKENIZER_FRAME_H

#include "text/tokenizer/pieces.h"

/* In the place of a token. */
enum { SB_FIRST_TEXT = -2, SB_SECOND_TEXT = -3 };

typedef struct {
    sb_token_list tokens, types; /* a type for each token */
} sb_frame;

typedef struct {
    sb_frame single, pair; /* a frame that is empty cannot be used */
    bool cuts_start;       /* of a text that is too long, and not its end */
} sb_frames;

/* The tokens of the usual frames, each of which may be SB_NO_TOKEN. */
typedef struct {
    sb_token open, close;
    sb_token between; /* after the first text's `close` */
    uint8_t second_type;
} sb_frame_style;

#define SB_BERT_FRAMES(cls, sep) ((sb_frame_style){cls, sep, SB_NO_TOKEN, 1})
#define SB_ROBERTA_FRAMES(cls, sep) ((sb_frame_style){cls, sep, sep, 0})

void sb_frame_add(sb_frame *frame, sb_token token, uint8_t type);
void sb_frame_clear(sb_frame *frame);

/* Replaces both frames. */
void sb_frames_set(sb_frames *frames, sb_frame_style style);

/* Whether an allocation has failed. */
bool sb_frames_failed(const sb_frames *frames);

void sb_frames_hash(const sb_frames *frames, sb_hasher *hasher);
void sb_frames_free(sb_frames *frames);

#endif
