#include "json/json.h"

#include "base/alloc.h"
#include "base/file.h"

#include <string.h>

enum { FILE_LIMIT = 256 << 20, VALUE_LIMIT = 1 << 21 };

static const char SPELLING_MARK = '\xFF';

sb_status sb_json_parse_bounded(const char *text, size_t length, json_t **out, sb_error *error) {
    *out = NULL;
    size_t marks = 0; /* one of these comes before each value of an array or an object */
    for (size_t i = 0; i < length; i++)
        marks += text[i] == ',' || text[i] == '[' || text[i] == '{';
    if (marks > VALUE_LIMIT)
        return SB_FAIL(error, SB_ERR_LIMIT, "it has more than %d commas and opening brackets",
                       VALUE_LIMIT);
    return sb_json_parse_with(text, length, (sb_json_reading){.allows_infinity = true}, out, error);
}

sb_status sb_json_read_file(const char *path, json_t **out, sb_error *error) {
    char *text;
    size_t length;
    *out = NULL;
    SB_TRY(sb_file_read(path, FILE_LIMIT, &text, &length, error));
    sb_status status = sb_json_parse_bounded(text, length, out, error);
    sb_free(text);
    if (status != SB_OK)
        sb_error_prefix(error, "%s", path);
    return status;
}

json_t *sb_json_infinity(void) {
    return json_pack("{ss}", "__float__", "Infinity");
}

bool sb_json_is_infinity(const json_t *value) {
    return sb_json_is_text(json_object_get(value, "__float__"), "Infinity");
}

json_t *sb_json_spelled(const char *spelling, size_t length) {
    sb_buffer text = {0};
    sb_buffer_append_byte(&text, SPELLING_MARK);
    sb_buffer_append(&text, spelling, length);
    json_t *number = text.failed ? NULL : json_stringn_nocheck(text.bytes, text.length);
    sb_buffer_free(&text);
    return number;
}

const char *sb_json_spelling(const json_t *value) {
    const char *text = json_string_value(value);
    return text && *text == SPELLING_MARK ? text + 1 : NULL;
}

json_t *sb_json_member(const json_t *object, const char *key) {
    json_t *member = json_object_get(object, key);
    return json_is_null(member) ? NULL : member;
}

bool sb_json_is_text(const json_t *value, const char *text) {
    return json_is_string(value) && json_string_length(value) == strlen(text) &&
           strcmp(json_string_value(value), text) == 0;
}

const char *sb_json_type_name(const json_t *value) {
    static const char *const names[] = {
        [JSON_OBJECT] = "an object",   [JSON_ARRAY] = "an array", [JSON_STRING] = "a string",
        [JSON_INTEGER] = "an integer", [JSON_REAL] = "a number",  [JSON_TRUE] = "a boolean",
        [JSON_FALSE] = "a boolean",    [JSON_NULL] = "null",
    };
    return value ? names[json_typeof(value)] : "nothing";
}
