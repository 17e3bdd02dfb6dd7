#include "json/size.h"

#include "base/util.h"
#include "json/nesting.h"

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* Part of a number, or of true, false or null. */
static bool is_in_word(char c) {
    return is_digit(c) || (c >= 'a' && c <= 'z') || c == '-' || c == '+' || c == '.' || c == 'E';
}

static const char *skip_string(const char *at, const char *end) {
    sb_nesting nesting = {0};
    do
        sb_nesting_step(&nesting, *at++);
    while (at < end && nesting.in_string);
    return at;
}

static const char *skip_while(bool (*fits)(char), const char *at, const char *end) {
    while (at < end && fits(*at))
        at++;
    return at;
}

sb_json_size sb_json_measure(const char *text, size_t length) {
    sb_json_size size = {0};
    size_t objects = 0, arrays = 0; /* that are open */
    for (size_t i = 0; i < length;) {
        const char *at = text + i, *end = text + length, *next = at + 1;
        if (*at == '"') {
            next = skip_while(sb_is_json_space, skip_string(at, end), end);
            size.values += next == end || *next != ':';
        } else if (is_in_word(*at)) {
            next = skip_while(is_in_word, at, end);
            bool is_id = objects == 1 && arrays && skip_while(is_digit, at, end) == next;
            size.token_ids += is_id;
            size.values += !is_id;
        } else if (*at == '{' || *at == '[') {
            objects += *at == '{';
            arrays += *at == '[';
            size.values++;
            size.depth = SB_MAX(size.depth, objects + arrays);
        } else {
            objects -= *at == '}' && objects;
            arrays -= *at == ']' && arrays;
        }
        i = (size_t)(next - text);
    }
    return size;
}

size_t sb_json_count_values(const json_t *value) {
    size_t count = value != NULL;
    for (size_t i = 0; i < json_array_size(value); i++)
        count += sb_json_count_values(json_array_get(value, i));
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)value, key, member) {
        count += sb_json_count_values(member);
    }
    return count;
}
