#ifndef SB_TEXT_VOCABULARY_H
#define SB_TEXT_VOCABULARY_H

#include "samebits/text.h"

enum { SB_NO_TOKEN = -1 };

/* Empty for an id that has logits but no text. */
static inline sb_string sb_token_bytes(const sb_vocabulary *vocabulary, sb_token token) {
    if ((uint32_t)token >= vocabulary->count)
        return (sb_string){"", 0};
    const uint32_t *offsets = &vocabulary->offsets[token];
    return (sb_string){vocabulary->bytes + offsets[0], offsets[1] - offsets[0]};
}

static inline bool sb_token_is_special(const sb_vocabulary *vocabulary, sb_token token) {
    return (uint32_t)token < vocabulary->count && (vocabulary->flags[token] & SB_TOKEN_SPECIAL);
}

#endif
