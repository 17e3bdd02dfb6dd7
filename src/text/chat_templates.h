/* A model's chat templates. Start from {0}, fill it, and from then on any thread may use it. */
#ifndef SB_TEXT_CHAT_TEMPLATES_H
#define SB_TEXT_CHAT_TEMPLATES_H

#include "base/hash.h"
#include "text/spans.h"
#include "json/json.h"

typedef struct {
    char *source; /* NULL: there is none */
    size_t length;
} sb_chat_template;

typedef struct {
    sb_chat_template standard; /* the one named "default" */
    sb_chat_template tool_use;
} sb_chat_templates;

/* Copies in the template called `name`: "default" or "tool_use". No conversation can select any
 * other, so those are ignored. The source is not parsed until it is rendered. */
sb_status sb_chat_templates_set(sb_chat_templates *templates, const char *name, const char *source,
                                size_t length, sb_error *error);

/* Makes `source` the one template, and takes it for a file's text: a BOM and the kind
 * of line end do not count. */
sb_status sb_chat_templates_replace(sb_chat_templates *templates, const char *source,
                                    sb_error *error);

/* Reads a Hugging Face folder's chat_template.jinja and additional_chat_templates/, or else the
 * "chat_template" of its parsed tokenizer_config.json, which may be NULL. Finding none is fine. */
sb_status sb_chat_templates_load(sb_chat_templates *templates, const char *folder,
                                 const json_t *tokenizer_config, sb_error *error);

void sb_chat_templates_free(sb_chat_templates *templates);

/* The source of the template that a conversation gets, or NULL. */
const char *sb_chat_templates_pick(const sb_chat_templates *templates, bool with_tools);

void sb_chat_templates_hash(const sb_chat_templates *templates, sb_hasher *hasher);

/* As sb_text_render_chat(). `special_tokens` is an object such as {"bos_token": "<s>"}, or NULL;
 * `variables` win over it. A template that calls raise_exception gives SB_ERR_ARGUMENT. */
sb_status sb_chat_templates_render(const sb_chat_templates *templates, const json_t *special_tokens,
                                   const char *variables, size_t variables_length, const char *date,
                                   char **output, size_t *length, sb_error *error);

/* The same from parsed variables, following spans as sb_jinja_render() does. */
sb_status sb_chat_templates_render_spans(const sb_chat_templates *templates,
                                         const json_t *special_tokens, const json_t *given,
                                         const char *date, sb_spans spans, sb_buffer *output,
                                         sb_spans *found, sb_error *error);

#endif
