/* From a conversation to a prompt's ids, with the knowledge of who wrote which part of it. This is
 * what a chat request uses in the place of sb_text_render_chat() and sb_text_encode(). */
#ifndef SB_TEXT_PROMPT_H
#define SB_TEXT_PROMPT_H

#include "samebits/text.h"
#include "text/spans.h"
#include "json/json.h"

/* All of sb_text_load() but what src/chat/ adds with sb_text_amend(). */
sb_status sb_text_read(const char *path, const sb_text_options *options, sb_text **out,
                       sb_error *error);

/* Puts the name of a format of calls or reasoning into the hash, and adds and removes end tokens
 * for it. Any of those may be NULL, or no added token. */
sb_status sb_text_amend(sb_text *text, const char *format, const char *const end_tokens[2],
                        const char *no_end_token, sb_error *error);

/* SB_NO_TOKEN if there is none, or `content` is NULL. */
sb_token sb_text_added_token(const sb_text *text, const char *content);

/* Start from {0}. */
typedef struct {
    sb_buffer text;
    sb_spans spans; /* by offset */
} sb_rendering;

/* `spans` are addresses in the strings and keys of `variables`, which is an object. Free
 * `rendering` even after a failure. */
sb_status sb_text_render_spans(const sb_text *text, const json_t *variables, const char *date,
                               sb_spans spans, sb_rendering *rendering, sb_error *error);

/* Drops all from `length` on. With `trim`, also the white space before it, as Python's rstrip. */
void sb_rendering_cut(sb_rendering *rendering, size_t length, bool trim);

void sb_rendering_free(sb_rendering *rendering);

typedef struct {
    bool add_special; /* as SB_ENCODE_ADD_SPECIAL */
    bool is_chat;     /* it gets the one BOS that a GGUF file asks for */
    sb_spans spans;   /* by offset */
    size_t limit;     /* the work stops once there are more tokens than this */
} sb_prompt_rules;

/* As sb_text_encode(). Past the limit it gives SB_ERR_LIMIT, with a *count above the limit. */
sb_status sb_text_encode_prompt(const sb_text *text, const char *input, size_t length,
                                const sb_prompt_rules *rules, sb_token **tokens, size_t *count,
                                sb_error *error);

#endif
