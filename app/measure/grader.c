#include "measure/grader.h"

#include "base/util.h"
#include "io/canonical_json.h"
#include "io/report_values.h"

#include <stdlib.h>
#include <string.h>

const char *const grader_names[GRADER_KINDS] = {"auto", "exact", "regex", "number", "json", "none"};

/* A minus is a sign unless it follows a word or a bracket, as in "10-5". Groups of three digits may
 * be set off by a comma, in LaTeX too. */
static const char number_pattern[] =
    "(?:(?<![\\w)])[-\\x{2212}]\\\\?\\$?)?"
    "(?:\\d{1,3}(?:(?:,|\\{,\\}|,\\\\!)\\d{3})+(?!\\d)|\\d+|(?<![\\w.])(?=\\.\\d))"
    "(?:\\.\\d+)?(?:[eE][-+]?\\d{1,2}(?!\\w))?";

static const char gsm8k_mark[] = "#### ";

typedef struct {
    pattern_match last;
    bool found;
} search_result;

static void keep_last(void *context, pattern_match match) {
    *(search_result *)context = (search_result){match, true};
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* Digits stay text, so that numbers too long for a double still compare exactly. */
static json_t *plain_number(const char *text, const char *end) {
    bool is_negative = !is_digit(*text) && *text != '.', in_fraction = false;
    sb_buffer digits = {0}, out = {0};
    long point = 0; /* how many of the digits stand before it */
    for (; text < end && (*text | 0x20) != 'e'; text++) {
        in_fraction |= *text == '.';
        if (is_digit(*text) && (digits.length || *text != '0'))
            sb_buffer_append_byte(&digits, *text);
        if (is_digit(*text))
            point += digits.length ? !in_fraction : -in_fraction;
    }
    point += text < end ? strtol(text + 1, NULL, 10) : 0;
    long count = (long)digits.length;
    while (count && digits.bytes[count - 1] == '0')
        count--;
    point = count ? point : 0;
    sb_buffer_append_text(&out, is_negative && count ? "-" : "");
    for (long i = SB_MIN(point - 1, 0); i < SB_MAX(point, count); i++) {
        sb_buffer_append_text(&out, i == point ? "." : "");
        sb_buffer_append_byte(&out, (char)(i >= 0 && i < count ? digits.bytes[i] : '0'));
    }
    out.failed |= digits.failed;
    sb_buffer_free(&digits);
    return report_take_string(&out);
}

static json_t *trimmed(const char *text, size_t length) {
    while (length && strchr(" \t\r\n", text[length - 1]))
        length--;
    size_t start = SB_MIN(strspn(text, " \t\r\n"), length);
    return json_stringn(text + start, length - start);
}

/* Releases `value`. */
static json_t *canonical_text(json_t *value) {
    sb_buffer text = {0};
    json_t *whole = canonical_json_copy(value);
    canonical_json_write(&text, whole);
    json_decref(whole);
    json_decref(value);
    return report_take_string(&text);
}

/* The whole text, or else the last object or array in it: models add fences and remarks. */
static json_t *find_json(const char *text, size_t length) {
    json_t *last = NULL;
    if (sb_json_parse(text, length, &last, NULL) == SB_OK)
        return canonical_text(last);
    for (size_t at = 0; at < length; at++) {
        if (text[at] != '{' && text[at] != '[')
            continue;
        json_error_t stop;
        json_t *value = json_loadb(text + at, length - at, JSON_DISABLE_EOF_CHECK, &stop);
        if (value) {
            json_decref(last);
            last = value;
        }
        /* Also after a failure: a piece of a broken value is not the answer. */
        at += (size_t)SB_MAX(stop.position, 1) - 1;
    }
    return last ? canonical_text(last) : json_null();
}

sb_status grader_extract(const grader *self, const char *text, size_t length, json_t **answer,
                         sb_error *error) {
    search_result result = {0};
    *answer = NULL;
    if (self->search)
        SB_TRY(pattern_search(self->search, text, length, keep_last, &result, error));
    const char *start = text + result.last.group_start, *end = text + result.last.group_end;
    if (!self->search)
        *answer = self->kind == GRADER_JSON ? find_json(text, length) : trimmed(text, length);
    else if (!result.found)
        *answer = json_null();
    else if (self->kind == GRADER_NUMBER)
        *answer = plain_number(start, end);
    else
        *answer = json_stringn(start, (size_t)(end - start));
    return *answer ? SB_OK : SB_FAIL_NOMEM(error);
}

bool grader_accepts(const grader *self, const json_t *answer) {
    return self->kind == GRADER_REGEX ? json_is_string(answer) : json_equal(answer, self->wanted);
}

static grader_kind kind_for(const json_t *expected) {
    if (!json_is_string(expected))
        return json_is_number(expected) ? GRADER_NUMBER : GRADER_JSON;
    const char *mark = strstr(json_string_value(expected), gsm8k_mark);
    const char *rest = mark ? mark + strlen(gsm8k_mark) : "";
    return *rest && !rest[strspn(rest, "0123456789-,. \r\n")] ? GRADER_NUMBER : GRADER_EXACT;
}

static sb_status read_wanted(grader *self, const json_t *expected, sb_error *error) {
    sb_buffer text = {0};
    if (json_is_string(expected))
        sb_buffer_append(&text, json_string_value(expected), json_string_length(expected));
    else
        sb_json_write(&text, expected, NULL);
    sb_status status = text.failed ? SB_FAIL_NOMEM(error)
                                   : grader_extract(self, sb_buffer_text(&text), text.length,
                                                    &self->wanted, error);
    sb_buffer_free(&text);
    if (status == SB_OK && json_is_null(self->wanted))
        return SB_FAIL(error, SB_ERR_FORMAT, "the expected answer holds no %s",
                       self->kind == GRADER_NUMBER ? "number" : "JSON");
    return status;
}

sb_status grader_prepare(grader_kind kind, const json_t *expected, grader *out, sb_error *error) {
    *out = (grader){.kind = kind == GRADER_AUTO ? kind_for(expected) : kind};
    if (kind == GRADER_NONE)
        return SB_OK;
    if (!expected)
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "a case needs \"expected\" or \"answer\", unless its grader is none");
    if (kind == GRADER_REGEX)
        return json_is_string(expected)
                   ? pattern_compile(json_string_value(expected), &out->search, error)
                   : SB_FAIL(error, SB_ERR_FORMAT, "the regex grader needs a pattern, not %s",
                             sb_json_type_name(expected));
    if (out->kind == GRADER_NUMBER)
        SB_TRY(pattern_compile(number_pattern, &out->search, error));
    return read_wanted(out, expected, error);
}

void grader_free(grader *self) {
    json_decref(self->wanted);
    pattern_free(self->search);
    *self = (grader){0};
}
