#ifndef SB_BASE_JSON_BOUNDED_H
#define SB_BASE_JSON_BOUNDED_H

#include "base/json.h"

/* sb_json_parse() for a model's files. A parsed value can take 70 times the bytes of its text, so
 * too many of them are SB_ERR_LIMIT. */
sb_status sb_json_parse_bounded(const char *text, size_t length, json_t **out, sb_error *error);

#endif
