/* Follows an audit log's chain of hashes, line by line and from one file to the next. */
#ifndef SB_AUDIT_VERIFY_CHAIN_H
#define SB_AUDIT_VERIFY_CHAIN_H

#include "audit/log.h"
#include "files/jsonl.h"

typedef struct {
    /* The server writes no white space between tokens, so indenting a log loses nothing. */
    audit_link as_written, if_compact;
    uint64_t line;
} verify_link;

/* Start from {0}. */
typedef struct {
    verify_link last, current; /* the hashes of the line before, and of this one */
    bool is_open;              /* the line before is part of a chain */
    audit_link start;          /* what the first line goes on from; empty if that is zeros */

    audit_link expected; /* of a line that must be among those read; may be empty */
    bool reached_expected;
    uint64_t lines_after_expected;
} verify_chain;

/* False if `hex` is no SHA-256. */
bool verify_chain_expect(verify_chain *chain, const char *hex);

/* The next line will follow from none. */
void verify_chain_forget(verify_chain *chain);

/* For each line: begin, check its `previous`, and end. Fails only for lack of memory. */
sb_status verify_chain_begin_line(verify_chain *chain, const jsonl_record *line);
bool verify_chain_repeats(const verify_chain *chain);
void verify_chain_end_line(verify_chain *chain, bool is_chained);

/* NULL, or how the chain is broken. It notes on stderr where a chain begins. */
const char *verify_chain_check(verify_chain *chain, const json_t *previous, const char *file,
                               bool is_first_of_file);

/* Whether the line before is the one that the very first goes on from. */
bool verify_chain_is_back_at_start(const verify_chain *chain);

/* NULL, or why the expected line is missed. */
const char *verify_chain_finish(const verify_chain *chain);

#endif
