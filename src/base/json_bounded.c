#include "base/json_bounded.h"

enum { VALUE_LIMIT = 1 << 21 };

sb_status sb_json_parse_bounded(const char *text, size_t length, json_t **out, sb_error *error) {
    *out = NULL;
    size_t marks = 0; /* one of these comes before each value of an array or an object */
    for (size_t i = 0; i < length; i++)
        marks += text[i] == ',' || text[i] == '[' || text[i] == '{';
    if (marks > VALUE_LIMIT)
        return SB_FAIL(error, SB_ERR_LIMIT, "it has more than %d commas and opening brackets",
                       VALUE_LIMIT);
    return sb_json_parse(text, length, out, error);
}
