#include "files/canonical_json.h"

#include <math.h>

static bool is_whole(double number) {
    return number == floor(number) && fabs(number) < 0x1p63;
}

json_t *canonical_json_copy(const json_t *value) {
    if (json_is_real(value) && is_whole(json_real_value(value)))
        return json_integer((json_int_t)json_real_value(value));
    json_t *copy = json_copy((json_t *)value), *member;
    bool failed = false;
    for (size_t i = 0; i < json_array_size(value); i++)
        failed |= json_array_set_new(copy, i, canonical_json_copy(json_array_get(value, i))) != 0;
    const char *name;
    json_object_foreach ((json_t *)value, name, member)
        failed |= json_object_set_new(copy, name, canonical_json_copy(member)) != 0;
    if (!failed)
        return copy;
    json_decref(copy);
    return NULL;
}

void canonical_json_write(sb_buffer *out, const json_t *value) {
    static const sb_json_style sorted = {
        .item_separator = ",", .key_separator = ":", .sort_keys = true};
    out->failed |= !value;
    sb_json_write(out, value, &sorted);
}
