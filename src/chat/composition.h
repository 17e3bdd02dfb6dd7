/* Puts together the strings and JSON values that a template is given, with a span on each text that
 * the conversation brought. After a failure any value may be NULL, so a caller checks once. */
#ifndef SB_CHAT_COMPOSITION_H
#define SB_CHAT_COMPOSITION_H

#include "text/spans.h"
#include "json/json.h"

typedef struct {
    sb_spans *spans;
    bool nothing_is_literal, failed;
    sb_buffer text;    /* the string being put together */
    size_t text_spans; /* how many of the spans, at the end, are offsets into it */
} sb_composition;

/* Makes all of a value's strings and keys literal, and returns it. */
json_t *sb_compose_literal(sb_composition *c, json_t *value, uint32_t source);

void sb_compose_text(sb_composition *c, sb_string text, uint32_t source, bool literal);

/* Appends `value` as literal JSON, and takes it over. */
void sb_compose_json(sb_composition *c, json_t *value, uint32_t source);

/* Appends `separator` if the text has grown past `start`. */
void sb_compose_separator(sb_composition *c, size_t start, const char *separator);

/* Gives the text as a string, and starts another. */
json_t *sb_compose_take(sb_composition *c);

#endif
