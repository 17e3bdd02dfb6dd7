/* JSON values are jansson's, but their text is read and written here. Prompts need the spelling of
 * Python's json.dumps, which jansson's is not. Its parser refuses integers beyond 64 bits, which
 * schemas hold, and drops a byte from a string when an allocation fails. */
#ifndef SB_JSON_JSON_H
#define SB_JSON_JSON_H

#include "base/buffer.h"

#include <jansson.h>

/* Parses any JSON value. It skips a BOM, allows \u0000 in strings, reads half of a
 * surrogate pair as U+FFFD, and an integer beyond 64 bits as a real. Equal integers may be one
 * value, so never set one in place. Release *out with json_decref(). */
sb_status sb_json_parse(const char *text, size_t length, json_t **out, sb_error *error);

typedef struct {
    size_t max_nesting; /* of arrays and objects; 0 leaves it to the parser's own limit */

    /* For JSON that is passed on, and must lose nothing. Half of a surrogate pair stays, in the
     * three bytes that UTF-8 would give it, and a number that is no plain 64-bit integer keeps its
     * spelling. Write such a value in a style that is `verbatim` too. */
    bool verbatim;

    /* Python writes Infinity, which is no JSON. See sb_json_is_infinity(). */
    bool allows_infinity;
} sb_json_reading;

sb_status sb_json_parse_with(const char *text, size_t length, sb_json_reading how, json_t **out,
                             sb_error *error);

/* To jansson a spelled number is a string, behind a byte that no text has. NULL without memory. */
json_t *sb_json_spelled(const char *spelling, size_t length);

/* NULL for any other value. */
const char *sb_json_spelling(const json_t *value);

/* sb_json_parse() for a model's files. A parsed value can take 70 times the bytes of its text, so
 * too many of them are SB_ERR_LIMIT. It allows Infinity. */
sb_status sb_json_parse_bounded(const char *text, size_t length, json_t **out, sb_error *error);

/* The same for a file. Messages name the path. */
sb_status sb_json_read_file(const char *path, json_t **out, sb_error *error);

/* The member, or NULL if it is absent or null. */
json_t *sb_json_member(const json_t *object, const char *key);

/* Whether `value` is exactly this string. */
bool sb_json_is_text(const json_t *value, const char *text);

/* jansson has no infinity, so it is held as transformers spells it: {"__float__": "Infinity"}. */
json_t *sb_json_infinity(void); /* NULL without memory */
bool sb_json_is_infinity(const json_t *value);

/* "a string", "an array" and so on, for messages. */
const char *sb_json_type_name(const json_t *value);

/* The arguments of Python's json.dumps. NULL stands for the compact form, with "," and ":". */
typedef struct {
    const char *item_separator, *key_separator;
    const char *indent; /* NULL: one line */
    bool ensure_ascii, sort_keys;
    bool verbatim; /* for what was read so */
} sb_json_style;

/* Writes what json.dumps writes. */
void sb_json_write(sb_buffer *buffer, const json_t *value, const sb_json_style *style);

/* Writes a quoted string, with U+FFFD for bytes that are not UTF-8. */
void sb_json_write_string(sb_buffer *buffer, const char *bytes, size_t length, bool ensure_ascii);

#endif
