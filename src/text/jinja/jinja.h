/* The part of Jinja that chat templates use, as transformers sets it up: see
 * docs/reference/tokenizers-and-templates.md. */
#ifndef SB_TEXT_JINJA_JINJA_H
#define SB_TEXT_JINJA_JINJA_H

#include "text/spans.h"
#include "json/json.h"

/* Appends the rendered text. `variables` is an object, and `date` ("2025-09-10", or NULL) is what
 * strftime_now sees. Bad syntax is SB_ERR_FORMAT, Jinja that is not implemented SB_ERR_UNSUPPORTED,
 * an exception while rendering SB_ERR_ARGUMENT, and too much work or memory SB_ERR_LIMIT.
 * It follows the spans `given`, which are addresses in the variables' strings and keys.
 * *found gets their offsets in the output: release its items with sb_free(). */
sb_status sb_jinja_render(const char *source, size_t length, const json_t *variables,
                          const char *date, sb_spans given, sb_buffer *output, sb_spans *found,
                          sb_error *error);

#endif
