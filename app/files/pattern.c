#include "files/pattern.h"

#include "base/error.h"
#include "base/utf8.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { MESSAGE_SIZE = 128 };

sb_status pattern_compile(const char *source, pattern **out, sb_error *error) {
    int fault;
    PCRE2_SIZE offset;
    *out = pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED,
                         PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C, &fault, &offset, NULL);
    if (*out)
        return SB_OK;
    PCRE2_UCHAR cause[MESSAGE_SIZE];
    pcre2_get_error_message(fault, cause, sizeof cause);
    return SB_FAIL(error, SB_ERR_ARGUMENT, "'%s' is not a regular expression: %s at offset %zu",
                   source, (const char *)cause, (size_t)offset);
}

void pattern_free(pattern *compiled) {
    pcre2_code_free(compiled);
}

static pattern_match read_match(const PCRE2_SIZE *offsets, size_t groups) {
    for (size_t i = 1; i < groups; i++)
        if (offsets[2 * i] != PCRE2_UNSET)
            return (pattern_match){offsets[0], offsets[1], offsets[2 * i], offsets[2 * i + 1]};
    return (pattern_match){offsets[0], offsets[1], offsets[0], offsets[1]};
}

sb_status pattern_search(const pattern *compiled, const char *text, size_t length,
                         void (*found)(void *context, pattern_match match), void *context,
                         sb_error *error) {
    /* Checked here, or PCRE2 would check the rest of the text again for every match. */
    if (sb_utf8_valid_prefix(text, length) < length)
        return SB_FAIL(error, SB_ERR_FORMAT, "a text to search is not UTF-8");
    pcre2_match_data *data = pcre2_match_data_create_from_pattern(compiled, NULL);
    if (!data)
        return SB_FAIL_NOMEM(error);
    int result;
    size_t from = 0;
    uint32_t options = PCRE2_NO_UTF_CHECK;
    while ((result = pcre2_match(compiled, (PCRE2_SPTR)text, length, from, options, data, NULL)) >
           0) {
        pattern_match match = read_match(pcre2_get_ovector_pointer(data), (size_t)result);
        found(context, match);
        from = match.end;
        options |= PCRE2_NOTEMPTY_ATSTART;
    }
    pcre2_match_data_free(data);
    if (result == PCRE2_ERROR_NOMATCH)
        return SB_OK;
    PCRE2_UCHAR cause[MESSAGE_SIZE];
    pcre2_get_error_message(result, cause, sizeof cause);
    return SB_FAIL(error, SB_ERR_LIMIT, "a regular expression gave up: %s", (const char *)cause);
}

static void keep_last(void *context, pattern_match match) {
    pattern_matches *found = context;
    *found = (pattern_matches){found->count + 1, match};
}

sb_status pattern_find_last(const pattern *compiled, const char *text, size_t length,
                            pattern_matches *out, sb_error *error) {
    *out = (pattern_matches){0};
    return pattern_search(compiled, text, length, keep_last, out, error);
}
