/* One spelling for JSON values that mean the same. The ids in saved results depend on it, so it
 * cannot change. */
#ifndef SB_FILES_CANONICAL_JSON_H
#define SB_FILES_CANONICAL_JSON_H

#include "json/json.h"

/* A deep copy in which whole numbers are integers, since JavaScript writes 1 where Python writes
 * 1.0. NULL without memory, or for NULL. */
json_t *canonical_json_copy(const json_t *value);

/* Compact, with sorted names. NULL fails the buffer. */
void canonical_json_write(sb_buffer *out, const json_t *value);

#endif
