#include "text/files/json_cursor.h"

#include "base/utf8.h"
#include "base/util.h"
#include "json/escape.h"
#include "json/nesting.h"

static void fail(sb_json_cursor *cursor, const char *expected) {
    if (!cursor->expected)
        cursor->expected = expected;
}

/* The next character that counts, or NUL after a fault. */
static char peek(sb_json_cursor *cursor) {
    if (cursor->expected)
        return '\0';
    while (sb_is_json_space(*cursor->at))
        cursor->at++;
    return *cursor->at;
}

bool sb_json_cursor_accept(sb_json_cursor *cursor, char punctuation) {
    bool is_next = peek(cursor) == punctuation;
    cursor->at += is_next;
    return is_next;
}

void sb_json_cursor_expect(sb_json_cursor *cursor, const char *punctuation) {
    if (!sb_json_cursor_accept(cursor, *punctuation))
        fail(cursor, punctuation);
}

bool sb_json_cursor_next(sb_json_cursor *cursor, const char brackets[2], size_t index) {
    if (index == 0)
        sb_json_cursor_expect(cursor, brackets[0] == '[' ? "[" : "{");
    if (sb_json_cursor_accept(cursor, brackets[1]))
        return false;
    if (index > 0 && !sb_json_cursor_accept(cursor, ','))
        fail(cursor, "a comma or a closing bracket");
    return !cursor->expected;
}

static uint32_t read_escape(sb_json_cursor *cursor) {
    uint32_t code_point = 0;
    size_t length =
        sb_json_read_escape(cursor->at, strnlen(cursor->at, SB_JSON_LONGEST_ESCAPE), &code_point);
    if (!length)
        fail(cursor, "a valid escape, with surrogates in pairs");
    cursor->at += length;
    return code_point;
}

sb_string sb_json_cursor_string(sb_json_cursor *cursor) {
    if (!sb_json_cursor_accept(cursor, '"'))
        fail(cursor, "a string");
    char *start = cursor->at, *end = start;
    while (!cursor->expected && *cursor->at != '"') {
        if (*cursor->at == '\\') {
            uint32_t code_point = read_escape(cursor);
            end += cursor->expected ? 0 : sb_utf8_encode(code_point, end);
        } else if ((uint8_t)*cursor->at < ' ') {
            fail(cursor, "the end of a string");
        } else {
            *end++ = *cursor->at++;
        }
    }
    cursor->at += !cursor->expected;
    return sb_piece_between(start, end);
}

int32_t sb_json_cursor_number(sb_json_cursor *cursor) {
    char first = peek(cursor);
    if (first < '0' || first > '9')
        fail(cursor, "a whole number from 0 up");
    int64_t value = 0;
    for (; !cursor->expected && *cursor->at >= '0' && *cursor->at <= '9'; cursor->at++)
        value = SB_MIN(value * 10 + (*cursor->at - '0'), INT32_MAX);
    return (int32_t)value;
}

sb_string sb_json_cursor_skip(sb_json_cursor *cursor) {
    char first = peek(cursor), *start = cursor->at, *at = start;
    if (first == '"' || first == '[' || first == '{') {
        sb_nesting nesting = {0};
        do
            sb_nesting_step(&nesting, *at++);
        while (*at && (nesting.depth || nesting.in_string));
    } else if (first) {
        at += strcspn(at, ",]}");
    }
    if (at == start)
        fail(cursor, "a value");
    cursor->at = at;
    return sb_piece_between(start, at);
}

sb_status sb_json_cursor_status(const sb_json_cursor *cursor, sb_error *error) {
    if (!cursor->expected)
        return SB_OK;
    return SB_FAIL(error, SB_ERR_FORMAT, "invalid JSON at byte %zu: expected %s%s",
                   (size_t)(cursor->at - cursor->start), cursor->expected,
                   *cursor->at ? "" : ", but the file ends");
}
