/* The steps of a tokenizer.json: its normalizer, pre_tokenizer, post_processor and decoder. */
#ifndef SB_TEXT_FILES_JSON_STEPS_H
#define SB_TEXT_FILES_JSON_STEPS_H

#include "text/tokenizer/tokenizer.h"
#include "json/json.h"

/* A step or option that is not implemented is SB_ERR_UNSUPPORTED, with its name. */
sb_status sb_tokenizer_read_steps(sb_tokenizer *tokenizer, const json_t *root, sb_error *error);

/* Leaves *flag as it is when the member is absent or null. */
sb_status sb_json_read_flag(const json_t *object, const char *key, bool *flag, sb_error *error);

/* Empty if the value is not a string. */
static inline sb_string sb_piece_of_json(const json_t *value) {
    return json_is_string(value) ? (sb_string){json_string_value(value), json_string_length(value)}
                                 : (sb_string){"", 0};
}

/* An id that the vocabulary may or may not have, or SB_NO_TOKEN. */
static inline sb_token sb_token_of_json(const json_t *value) {
    json_int_t id = json_is_integer(value) ? json_integer_value(value) : SB_NO_TOKEN;
    return id >= 0 && id <= INT32_MAX ? (sb_token)id : SB_NO_TOKEN;
}

#endif
