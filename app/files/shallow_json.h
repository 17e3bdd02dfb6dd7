/* A file that we write around someone's JSON must stay under the parser's own limit on nesting, or
 * it could never be read back. Indenting also costs two bytes a level on every line. */
#ifndef SB_FILES_SHALLOW_JSON_H
#define SB_FILES_SHALLOW_JSON_H

#include "json/json.h"

enum { SHALLOW_JSON_DEPTH = 128 };

bool shallow_json_fits(const json_t *value);

/* Reads verbatim. NULL for a text that is not JSON, or is nested deeper. */
json_t *shallow_json_parse(const char *text, size_t length);

/* The reverse, without white space. */
void shallow_json_write(sb_buffer *out, const json_t *value);

#endif
