/* Writes compact JSON straight into a buffer, with the commas in their places. Inside an array, and
 * for the outermost value, `key` is NULL. */
#ifndef SB_JSON_EMIT_H
#define SB_JSON_EMIT_H

#include "base/strings.h"
#include "json/json.h"

/* Starts a value that the caller appends. */
void sb_emit_key(sb_buffer *out, const char *key);

void sb_emit_object(sb_buffer *out, const char *key);
void sb_emit_object_end(sb_buffer *out);
void sb_emit_array(sb_buffer *out, const char *key);
void sb_emit_array_end(sb_buffer *out);

void sb_emit_raw(sb_buffer *out, const char *key, const char *json);
void sb_emit_bool(sb_buffer *out, const char *key, bool value);
void sb_emit_integer(sb_buffer *out, const char *key, int64_t value);
void sb_emit_float(sb_buffer *out, const char *key, float value);
void sb_emit_string(sb_buffer *out, const char *key, sb_string string);
void sb_emit_text(sb_buffer *out, const char *key, const char *text); /* NULL is null */
void sb_emit_digest(sb_buffer *out, const char *key, sb_digest digest);
void sb_emit_floats(sb_buffer *out, const char *key, const float *values, size_t count);
void sb_emit_tokens(sb_buffer *out, const char *key, const sb_token *tokens, size_t count);

/* `value`, or if it is NULL the JSON text `otherwise`. */
void sb_emit_json(sb_buffer *out, const char *key, const json_t *value, const char *otherwise);

/* Writes what `scratch` holds as a string, passes on its failure, and frees it. */
void sb_emit_scratch(sb_buffer *out, const char *key, sb_buffer *scratch);

#endif
