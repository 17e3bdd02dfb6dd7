/* jansson's own parser does not survive a failed allocation: it drops a byte from the token that it
 * is reading and goes on, or blames the text. The parse_* functions return NULL after a fault. */
#include "json/json.h"

#include "base/alloc.h"
#include "base/fpenv.h"
#include "base/utf8.h"
#include "base/util.h"
#include "json/escape.h"
#include "json/nesting.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 2048, MAX_EXCERPT = 16 };

/* A long text holds each of these integers once, since a value of its own takes 32 bytes, and token
 * ids and a logprob's bytes come by the million. */
enum { SHARED_INTEGERS = 1000, LONG_TEXT = 1 << 16 };

typedef struct {
    const char *start, *at, *end;
    const char *expected; /* what `at` lacks; a fault without it is a lack of memory */
    sb_buffer scratch;    /* a stack: the keys that wait for their values, then the current token */
    json_t **integers;    /* the shared ones, as far as they were met; NULL in a short text */
    bool verbatim, allows_infinity;
    size_t max_nesting;
} parser;

static json_t *parse_value(parser *p, int depth);

static json_t *refuse(parser *p, const char *expected) {
    p->expected = expected;
    return NULL;
}

static bool accept(parser *p, char c) {
    bool is_next = p->at < p->end && *p->at == c;
    p->at += is_next;
    return is_next;
}

static bool accept_word(parser *p, const char *word) {
    size_t length = strlen(word);
    bool is_next = (size_t)(p->end - p->at) >= length && memcmp(p->at, word, length) == 0;
    p->at += is_next ? length : 0;
    return is_next;
}

static void skip_blanks(parser *p) {
    while (p->at < p->end && sb_is_json_space(*p->at))
        p->at++;
}

static bool accept_mark(parser *p, char mark) {
    skip_blanks(p);
    return accept(p, mark);
}

static bool expect_mark(parser *p, char mark, const char *expected) {
    return accept_mark(p, mark) || refuse(p, expected);
}

static void push_plain_text(parser *p) {
    const char *start = p->at;
    while (p->at < p->end && (uint8_t)*p->at >= ' ' && *p->at != '"' && *p->at != '\\')
        p->at++;
    size_t length = (size_t)(p->at - start), valid = sb_utf8_valid_prefix(start, length);
    p->at = start + valid;
    sb_buffer_append(&p->scratch, start, valid);
}

/* From after the opening quote. */
static bool push_string(parser *p, bool is_key) {
    for (push_plain_text(p); !accept(p, '"'); push_plain_text(p)) {
        if (p->at == p->end || (uint8_t)*p->at < ' ')
            return refuse(p, "the end of a string");
        if (*p->at != '\\')
            return refuse(p, "UTF-8");
        uint32_t code_point;
        size_t length = sb_json_read_any_escape(p->at, (size_t)(p->end - p->at), &code_point);
        if (!length)
            return refuse(p, "a valid escape");
        if (sb_is_surrogate(code_point) && !p->verbatim)
            code_point = SB_REPLACEMENT_CHARACTER;
        if (is_key && !code_point)
            return refuse(p, "a key without a NUL");
        sb_utf8_append(&p->scratch, code_point);
        p->at += length;
    }
    return !p->scratch.failed;
}

static json_t *parse_string(parser *p) {
    size_t base = p->scratch.length;
    if (!push_string(p, false))
        return NULL;
    json_t *string = json_stringn_nocheck(p->scratch.bytes + base, p->scratch.length - base);
    sb_buffer_truncate(&p->scratch, base);
    return string;
}

/* Passes over one or more digits, and gives their value, or UINT64_MAX for a larger one. */
static bool read_digits(parser *p, uint64_t *value) {
    const char *start = p->at;
    for (*value = 0; p->at < p->end && *p->at >= '0' && *p->at <= '9'; p->at++)
        *value = *value < UINT64_MAX / 10 ? *value * 10 + (uint64_t)(*p->at - '0') : UINT64_MAX;
    return p->at > start || refuse(p, "a digit");
}

/* From after the whole part, which begins at `start`. strtod gets the digits without their point,
 * which is the one thing that a locale changes. */
static json_t *parse_real(parser *p, const char *start) {
    size_t base = p->scratch.length;
    sb_buffer_append(&p->scratch, start, (size_t)(p->at - start));
    int64_t exponent = 0;
    uint64_t digits;
    if (accept(p, '.')) {
        const char *fraction = p->at;
        if (!read_digits(p, &digits))
            return NULL;
        sb_buffer_append(&p->scratch, fraction, (size_t)(p->at - fraction));
        exponent -= p->at - fraction;
    }
    if (accept(p, 'e') || accept(p, 'E')) {
        bool negative = !accept(p, '+') && accept(p, '-');
        if (!read_digits(p, &digits))
            return NULL;
        exponent += (negative ? -1 : 1) * (int64_t)SB_MIN(digits, (uint64_t)1 << 48);
    }
    sb_buffer_printf(&p->scratch, "e%" PRId64, exponent);
    if (p->scratch.failed)
        return NULL;
    double value = p->verbatim ? 0 : strtod(p->scratch.bytes + base, NULL);
    sb_buffer_truncate(&p->scratch, base);
    if (p->verbatim)
        return sb_json_spelled(start, (size_t)(p->at - start));
    if (isfinite(value))
        return json_real(value);
    p->at = start;
    return refuse(p, "a number that fits 64 bits");
}

static json_t *shared_integer(parser *p, uint64_t value) {
    if (!p->integers[value])
        p->integers[value] = json_integer((json_int_t)value);
    return json_incref(p->integers[value]);
}

static void free_shared_integers(parser *p) {
    for (size_t i = 0; p->integers && i < SHARED_INTEGERS; i++)
        json_decref(p->integers[i]);
    sb_free(p->integers);
}

static json_t *parse_number(parser *p) {
    const char *start = p->at;
    bool negative = accept(p, '-');
    uint64_t whole = 0;
    if (!accept(p, '0') && !read_digits(p, &whole))
        return NULL;
    bool goes_on = p->at < p->end && (*p->at == '.' || *p->at == 'e' || *p->at == 'E');
    if (goes_on || whole > (uint64_t)INT64_MAX + negative || (p->verbatim && negative && !whole))
        return parse_real(p, start);
    if (p->integers && !negative && whole < SHARED_INTEGERS)
        return shared_integer(p, whole);
    return json_integer((json_int_t)(negative ? 0 - whole : whole));
}

static bool add_item(parser *p, json_t *array, int depth) {
    return json_array_append_new(array, parse_value(p, depth)) == 0;
}

static bool add_member(parser *p, json_t *object, int depth) {
    size_t base = p->scratch.length;
    if (!expect_mark(p, '"', "a key in double quotes") || !push_string(p, true) ||
        !expect_mark(p, ':', "a colon"))
        return false;
    size_t length = p->scratch.length - base;
    json_t *value = parse_value(p, depth);
    bool added = json_object_setn_new_nocheck(object, p->scratch.bytes + base, length, value) == 0;
    sb_buffer_truncate(&p->scratch, base);
    return added;
}

/* From after the opening bracket. It takes over `container`. */
static json_t *parse_contents(parser *p, json_t *container, int depth) {
    bool is_array = json_is_array(container), added;
    char closing = is_array ? ']' : '}';
    if (!container || accept_mark(p, closing))
        return container;
    do
        added = (is_array ? add_item : add_member)(p, container, depth + 1);
    while (added && accept_mark(p, ','));
    if (added && expect_mark(p, closing, is_array ? "a comma or ]" : "a comma or }"))
        return container;
    json_decref(container);
    return NULL;
}

static json_t *parse_value(parser *p, int depth) {
    skip_blanks(p);
    if (depth > MAX_DEPTH)
        return refuse(p, "values nested at most 2048 deep");
    if ((size_t)depth > p->max_nesting && p->at < p->end && (*p->at == '{' || *p->at == '['))
        return refuse(p, "arrays and objects that are nested less deeply");
    if (accept(p, '"'))
        return parse_string(p);
    if (accept(p, '{'))
        return parse_contents(p, json_object(), depth);
    if (accept(p, '['))
        return parse_contents(p, json_array(), depth);
    if (p->at < p->end && (*p->at == '-' || (*p->at >= '0' && *p->at <= '9')))
        return parse_number(p);
    if (accept_word(p, "true"))
        return json_true();
    if (accept_word(p, "false"))
        return json_false();
    if (p->allows_infinity && accept_word(p, "Infinity"))
        return sb_json_infinity();
    return accept_word(p, "null") ? json_null() : refuse(p, "a value");
}

static void describe_place(const parser *p, sb_buffer *out) {
    size_t line = 1;
    const char *line_start = p->start;
    for (const char *c = p->start; c < p->at; c++) {
        if (*c == '\n') {
            line++;
            line_start = c + 1;
        }
    }
    if (line > 1)
        sb_buffer_printf(out, "line %zu, ", line);
    sb_buffer_printf(out, "column %zu",
                     sb_utf8_count(line_start, (size_t)(p->at - line_start)) + 1);
}

static void describe_what_follows(const parser *p, sb_buffer *out) {
    int length = 0;
    while (length < MAX_EXCERPT && length < p->end - p->at && (uint8_t)p->at[length] >= ' ' &&
           (uint8_t)p->at[length] <= '~')
        length++;
    if (length)
        sb_buffer_printf(out, "not '%.*s'", length, p->at);
    else if (p->at < p->end)
        sb_buffer_printf(out, "not the byte 0x%02X", (uint8_t)*p->at);
    else
        sb_buffer_append_text(out, "but the text ends");
}

static sb_status report_fault(parser *p, sb_error *error) {
    if (!p->expected)
        return SB_FAIL_NOMEM(error);
    sb_buffer *message = &p->scratch;
    sb_buffer_truncate(message, 0);
    describe_place(p, message);
    sb_buffer_printf(message, ": expected %s, ", p->expected);
    describe_what_follows(p, message);
    return message->failed ? SB_FAIL_NOMEM(error)
                           : SB_FAIL(error, SB_ERR_FORMAT, "invalid JSON at %s", message->bytes);
}

sb_status sb_json_parse_with(const char *text, size_t length, sb_json_reading how, json_t **out,
                             sb_error *error) {
    parser p = {.at = length ? text : "",
                .verbatim = how.verbatim,
                .allows_infinity = how.allows_infinity,
                .max_nesting = how.max_nesting ? how.max_nesting : MAX_DEPTH};
    p.end = p.at + length;
    accept_word(&p, SB_UTF8_BOM);
    p.start = p.at;
    *out = NULL;
    if (length >= LONG_TEXT && !(p.integers = sb_alloc_zeroed(SHARED_INTEGERS, sizeof(json_t *))))
        return SB_FAIL_NOMEM(error);
    sb_fpenv saved = sb_fpenv_enter();
    *out = parse_value(&p, 1);
    sb_fpenv_leave(saved);
    if (*out)
        skip_blanks(&p);
    if (*out && p.at < p.end) {
        json_decref(*out);
        *out = refuse(&p, "nothing after the value");
    }
    sb_status status = *out ? SB_OK : report_fault(&p, error);
    sb_buffer_free(&p.scratch);
    free_shared_integers(&p);
    return status;
}

sb_status sb_json_parse(const char *text, size_t length, json_t **out, sb_error *error) {
    return sb_json_parse_with(text, length, (sb_json_reading){0}, out, error);
}
