#include "audit/verify_chain.h"

#include "cli/report.h"
#include "files/saved_lines.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static bool read_link(const char *hex, audit_link *link) {
    size_t length = sizeof link->hex - 1;
    if (!hex || strlen(hex) != length || strspn(hex, "0123456789abcdefABCDEF") != length)
        return false;
    for (size_t i = 0; i <= length; i++)
        link->hex[i] = (char)tolower((unsigned char)hex[i]);
    return true;
}

static bool is_hash_of(const audit_link *link, const verify_link *line) {
    return link->hex[0] && (strcmp(link->hex, line->as_written.hex) == 0 ||
                            strcmp(link->hex, line->if_compact.hex) == 0);
}

bool verify_chain_expect(verify_chain *chain, const char *hex) {
    return read_link(hex, &chain->expected);
}

void verify_chain_forget(verify_chain *chain) {
    chain->is_open = false;
    chain->start = (audit_link){0};
}

sb_status verify_chain_begin_line(verify_chain *chain, const jsonl_record *line) {
    chain->current =
        (verify_link){.as_written = audit_link_after(line->text, line->length), .line = line->line};
    if (!line->value || saved_lines_is_compact(line->text, line->length))
        return SB_OK;
    sb_buffer compact = {0};
    saved_lines_append_compact(&compact, line->text, line->length);
    chain->current.if_compact = audit_link_after(sb_buffer_text(&compact), compact.length);
    sb_status status = compact.failed ? SB_ERR_NOMEM : SB_OK;
    sb_buffer_free(&compact);
    return status;
}

bool verify_chain_repeats(const verify_chain *chain) {
    return chain->is_open && is_hash_of(&chain->current.as_written, &chain->last);
}

void verify_chain_end_line(verify_chain *chain, bool is_chained) {
    chain->last = chain->current;
    chain->is_open = is_chained;
    chain->lines_after_expected += chain->reached_expected;
    chain->reached_expected |= is_hash_of(&chain->expected, &chain->last);
}

const char *verify_chain_check(verify_chain *chain, const json_t *previous, const char *file,
                               bool is_first_of_file) {
    audit_link link = {0};
    if (!read_link(json_string_value(previous), &link))
        return "the chain is broken: `previous` is not a hash";
    if (is_first_of_file && strcmp(link.hex, audit_link_first().hex) == 0) {
        if (chain->is_open)
            report_note("%s begins a new chain, so nothing ties it to the file before", file);
        return NULL;
    }
    if (is_first_of_file && !chain->is_open) {
        report_note("%s does not begin where its log did, but after the line with the hash %s",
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

bool verify_chain_is_back_at_start(const verify_chain *chain) {
    return is_hash_of(&chain->start, &chain->last);
}

const char *verify_chain_finish(const verify_chain *chain) {
    if (chain->expected.hex[0] && !chain->reached_expected)
        return "no line has the hash that --last-hash gives: the log's end was cut off or changed";
    if (chain->lines_after_expected)
        report_note("--last-hash does not vouch for the last %" PRIu64 " of the lines",
                    chain->lines_after_expected);
    return NULL;
}
