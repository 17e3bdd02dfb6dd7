#include "files/shallow_json.h"

static bool fits_in(const json_t *value, unsigned levels) {
    if (levels == 0)
        return !json_is_array(value) && !json_is_object(value);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!fits_in(json_array_get(value, i), levels - 1))
            return false;
    const char *name;
    const json_t *member;
    json_object_foreach ((json_t *)value, name, member)
        if (!fits_in(member, levels - 1))
            return false;
    return true;
}

bool shallow_json_fits(const json_t *value) {
    return fits_in(value, SHALLOW_JSON_DEPTH);
}

json_t *shallow_json_parse(const char *text, size_t length) {
    json_t *value;
    sb_json_parse_with(text, length, (sb_json_reading){SHALLOW_JSON_DEPTH, true}, &value, NULL);
    return value;
}

void shallow_json_write(sb_buffer *out, const json_t *value) {
    static const sb_json_style compact = {
        .item_separator = ",", .key_separator = ":", .verbatim = true};
    sb_json_write(out, value, &compact);
}
