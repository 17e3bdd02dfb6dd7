#include "audit/lines.h"

#include "base/error.h"

#include <openssl/sha.h>
#include <string.h>

static const char record_start[] = "{\"version\":", previous_key[] = "\"previous\":\"";
static const char byte_order_mark[] = "\xEF\xBB\xBF";

static void begin_line(audit_lines *lines) {
    lines->progress = (audit_line_progress){0};
    lines->failed |= !lines->hash || !EVP_DigestInit_ex(lines->hash, EVP_sha256(), NULL);
}

audit_lines audit_lines_begin(void) {
    audit_lines lines = {.hash = EVP_MD_CTX_new()};
    begin_line(&lines);
    return lines;
}

static void look_for_previous(audit_line_progress *line, char c) {
    if (line->key_matched && c == previous_key[line->key_matched])
        line->key_matched++;
    else
        line->key_matched = c == '"' && !line->nesting.in_string && line->nesting.depth == 1;
    if (line->key_matched == strlen(previous_key)) {
        line->has_previous = true;
        line->key_matched = 0;
    }
}

/* Returns whether the byte counts towards the hash. */
static bool take_byte(audit_line_progress *line, char c) {
    bool is_space = sb_is_json_space(c);
    line->has_inner_cr |= line->after_cr && !is_space;
    line->after_cr |= c == '\r' && line->length;
    if (!line->nesting.depth) {
        if (is_space || (!line->length && c && strchr(byte_order_mark, c)))
            return false;
        line->has_more_than_object |= line->length || c != '{';
    }
    if (line->length < strlen(record_start))
        line->begins_otherwise |= c != record_start[line->length];
    if (!is_space || line->nesting.in_string)
        look_for_previous(line, c);
    sb_nesting_step(&line->nesting, c);
    line->length++;
    return true;
}

static void add_to_line(audit_lines *lines, const char *bytes, size_t length) {
    size_t from = 0, to = 0;
    for (size_t at = 0; at < length; at++) {
        if (take_byte(&lines->progress, bytes[at])) {
            from = to ? from : at;
            to = at + 1;
        }
    }
    lines->failed |= !EVP_DigestUpdate(lines->hash, bytes + from, to - from);
}

static audit_line_kind kind_of(const audit_line_progress *line) {
    if (!line->length)
        return AUDIT_LINE_BLANK;
    if (line->has_previous && !line->nesting.depth && !line->has_more_than_object)
        return AUDIT_LINE_RECORD;
    if (line->has_inner_cr)
        return AUDIT_LINE_JOINED_BY_CR;
    return line->begins_otherwise ? AUDIT_LINE_OTHER : AUDIT_LINE_BEGUN;
}

static audit_line end_line(audit_lines *lines) {
    audit_line line = {.kind = kind_of(&lines->progress)};
    unsigned char hash[SHA256_DIGEST_LENGTH];
    lines->failed = lines->failed || !EVP_DigestFinal_ex(lines->hash, hash, NULL);
    if (!lines->failed && line.kind == AUDIT_LINE_RECORD)
        sha256_format(hash, line.link.hex);
    return line;
}

void audit_lines_add(audit_lines *lines, const char *bytes, size_t length) {
    for (const char *end = bytes + length; !lines->failed;) {
        const char *newline = memchr(bytes, '\n', (size_t)(end - bytes));
        add_to_line(lines, bytes, (size_t)((newline ? newline : end) - bytes));
        if (!newline)
            return;
        audit_line line = end_line(lines);
        if (line.kind != AUDIT_LINE_BLANK)
            lines->whole = line;
        begin_line(lines);
        bytes = newline + 1;
    }
}

sb_status audit_lines_end(audit_lines *lines, sb_error *error) {
    lines->unended = end_line(lines);
    EVP_MD_CTX_free(lines->hash);
    return lines->failed ? SB_FAIL_NOMEM(error) : SB_OK;
}
