#include "audit/chain.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "json/view.h"

#include <ctype.h>
#include <inttypes.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>

#define LINK_KEY "previous"
#define LINK_START "\"" LINK_KEY "\":\""
#define RECORD_ENDING "," LINK_START "%s\"}\n"

/* ---- Links ---- */

audit_link audit_link_first(void) {
    audit_link link = {{0}};
    memset(link.hex, '0', sizeof link.hex - 1);
    return link;
}

audit_link audit_link_after(const char *line, size_t length) {
    sb_string text = sb_view_of(line, length);
    audit_link link;
    sha256_hex(text.bytes, text.length, link.hex);
    return link;
}

sb_status audit_record_link(char **record, size_t *length, const audit_link *previous,
                            sb_error *error) {
    size_t room = sizeof RECORD_ENDING + sizeof previous->hex, brace = *length - 1;
    char *line = sb_realloc(*record, *length + room, 1);
    if (!line)
        return SB_FAIL_NOMEM(error);
    *record = line;
    *length = brace + (size_t)snprintf(line + brace, room, RECORD_ENDING, previous->hex);
    return SB_OK;
}

bool audit_record_is_linked(const json_t *record) {
    return sb_json_member(record, LINK_KEY);
}

/* ---- Where a chain ends ---- */

static const char record_start[] = "{\"version\":", link_start[] = LINK_START;

static void begin_line(audit_lines *lines) {
    lines->progress = (audit_line_progress){0};
    lines->failed |= !lines->hash || !EVP_DigestInit_ex(lines->hash, EVP_sha256(), NULL);
}

audit_lines audit_lines_begin(void) {
    audit_lines lines = {.hash = EVP_MD_CTX_new()};
    begin_line(&lines);
    return lines;
}

static void look_for_link(audit_line_progress *line, char c) {
    const sb_nesting *nesting = &line->shape.nesting;
    if (line->key_matched && c == link_start[line->key_matched])
        line->key_matched++;
    else
        line->key_matched = c == '"' && !nesting->in_string && nesting->depth == 1;
    if (line->key_matched == strlen(link_start)) {
        line->has_link = true;
        line->key_matched = 0;
    }
}

/* Returns whether the byte counts towards the hash. */
static bool take_byte(audit_line_progress *line, char c) {
    bool is_space = sb_is_json_space(c), is_outside = !line->shape.nesting.depth;
    if (!line->length && (is_space || (c && strchr(SB_UTF8_BOM, c))))
        return false;
    if (!is_space || line->shape.nesting.in_string)
        look_for_link(line, c);
    sb_line_shape_step(&line->shape, c);
    if (is_outside && is_space)
        return false;
    line->has_more_than_object |= is_outside && (line->length || c != '{');
    if (line->length < strlen(record_start))
        line->begins_otherwise |= c != record_start[line->length];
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
    if (line->has_link && !line->shape.nesting.depth && !line->has_more_than_object)
        return AUDIT_LINE_RECORD;
    if (line->shape.is_several)
        return AUDIT_LINE_SEVERAL;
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

/* ---- Checking a chain ---- */

static bool read_link(const char *hex, audit_link *link) {
    size_t length = sizeof link->hex - 1;
    if (!hex || strlen(hex) != length || strspn(hex, "0123456789abcdefABCDEF") != length)
        return false;
    for (size_t i = 0; i <= length; i++)
        link->hex[i] = (char)tolower((unsigned char)hex[i]);
    return true;
}

static bool is_hash_of(const audit_link *link, const audit_chain_line *line) {
    return link->hex[0] && (strcmp(link->hex, line->as_written.hex) == 0 ||
                            strcmp(link->hex, line->if_compact.hex) == 0);
}

bool audit_chain_expect(audit_chain *chain, const char *hex) {
    return read_link(hex, &chain->expected);
}

void audit_chain_forget(audit_chain *chain) {
    chain->is_open = false;
    chain->start = (audit_link){0};
}

/* Without the white space between its tokens. Nothing is appended if it has none. */
static void append_compacted(sb_buffer *out, const char *json, size_t length) {
    size_t kept_from = 0;
    sb_nesting nesting = {0};
    for (size_t at = 0; at < length; at++) {
        sb_nesting_step(&nesting, json[at]);
        if (!nesting.in_string && sb_is_json_space(json[at])) {
            sb_buffer_append(out, json + kept_from, at - kept_from);
            kept_from = at + 1;
        }
    }
    if (kept_from)
        sb_buffer_append(out, json + kept_from, length - kept_from);
}

sb_status audit_chain_begin_line(audit_chain *chain, const jsonl_record *line, sb_error *error) {
    chain->current = (audit_chain_line){.as_written = audit_link_after(line->text, line->length),
                                        .line = line->line};
    sb_buffer compact = {0};
    if (line->value)
        append_compacted(&compact, line->text, line->length);
    if (compact.length)
        chain->current.if_compact = audit_link_after(compact.bytes, compact.length);
    sb_status status = compact.failed ? SB_FAIL_NOMEM(error) : SB_OK;
    sb_buffer_free(&compact);
    return status;
}

bool audit_chain_repeats(const audit_chain *chain) {
    return chain->is_open && is_hash_of(&chain->current.as_written, &chain->last);
}

void audit_chain_end_line(audit_chain *chain, bool is_chained) {
    chain->last = chain->current;
    chain->is_open = is_chained;
    chain->lines_after_expected += chain->reached_expected;
    chain->reached_expected |= is_hash_of(&chain->expected, &chain->last);
}

const char *audit_chain_check(audit_chain *chain, const json_t *record, const char *file,
                              bool is_first_of_file) {
    audit_link link = {0};
    if (!read_link(json_string_value(json_object_get(record, LINK_KEY)), &link))
        return "the chain is broken: `previous` is not a hash";
    if (is_first_of_file && strcmp(link.hex, audit_link_first().hex) == 0) {
        if (chain->is_open)
            observer_note(chain->observer,
                          "%s begins a new chain, so nothing ties it to the file before", file);
        return NULL;
    }
    if (is_first_of_file && !chain->is_open) {
        observer_note(chain->observer,
                      "%s does not begin where its log did, but after the line with the hash %s",
                      file, link.hex);
        chain->start = link;
        return NULL;
    }
    if (is_hash_of(&link, &chain->last))
        return NULL;
    if (is_first_of_file)
        return "there is a gap in the chain: records are missing between the file before and this "
               "one, or the files are not given oldest first";
    if (chain->last.if_compact.hex[0])
        return "the chain is broken: the record before this one was rewritten, and more than its "
               "spacing changed; use the log as it was written, or --no-chain";
    return "the chain is broken: the line before this one was changed or removed";
}

bool audit_chain_is_back_at_start(const audit_chain *chain) {
    return is_hash_of(&chain->start, &chain->last);
}

const char *audit_chain_finish(const audit_chain *chain) {
    if (chain->expected.hex[0] && !chain->reached_expected)
        return "no line has the hash that --last-hash gives: the log's end was cut off or changed";
    if (chain->lines_after_expected)
        observer_note(chain->observer,
                      "--last-hash does not vouch for the last %" PRIu64 " of the lines",
                      chain->lines_after_expected);
    return NULL;
}
