/* The chain of an audit log. Each record's `previous` is the SHA-256 of the line before it, without
 * a BOM and the white space around it, and the first record's is zeros. */
#ifndef SB_AUDIT_CHAIN_H
#define SB_AUDIT_CHAIN_H

#include "files/jsonl.h"
#include "files/observer.h"
#include "files/sha256.h"
#include "json/saved_lines.h"

#include <openssl/evp.h>

/* ---- Links ---- */

/* A value of `previous`. */
typedef struct {
    char hex[SHA256_HEX_SIZE];
} audit_link;

/* What the first line of a chain holds, and what the line after this one holds. */
audit_link audit_link_first(void);
audit_link audit_link_after(const char *line, size_t length);

/* Adds `previous` and a newline to *record, a JSON object from sb_alloc() that may move. */
sb_status audit_record_link(char **record, size_t *length, const audit_link *previous,
                            sb_error *error);
bool audit_record_is_linked(const json_t *record);

/* ---- Where a chain ends: what the last lines are, and their hashes, as their bytes go by ---- */

typedef enum {
    AUDIT_LINE_BLANK,
    AUDIT_LINE_RECORD,  /* one object, which has a `previous` */
    AUDIT_LINE_BEGUN,   /* it begins as a record does */
    AUDIT_LINE_SEVERAL, /* as in sb_line_shape */
    AUDIT_LINE_OTHER,
} audit_line_kind;

typedef struct {
    audit_line_kind kind;
    audit_link link; /* what the line after a record holds */
} audit_line;

/* Of one line, not counting the white space around it. */
typedef struct {
    sb_line_shape shape;
    size_t length, key_matched;
    bool begins_otherwise, has_link, has_more_than_object;
} audit_line_progress;

typedef struct {
    audit_line whole;   /* the last that has its newline, and is not blank */
    audit_line unended; /* what follows the last newline; set by audit_lines_end() */

    audit_line_progress progress;
    EVP_MD_CTX *hash;
    bool failed;
} audit_lines;

audit_lines audit_lines_begin(void);
void audit_lines_add(audit_lines *lines, const char *bytes, size_t length);

/* Must follow audit_lines_begin(). Fails only for lack of memory. */
sb_status audit_lines_end(audit_lines *lines, sb_error *error);

/* ---- Checking a chain, line by line and from one file to the next ---- */

typedef struct {
    /* The server writes no white space between tokens, so indenting a log loses nothing. */
    audit_link as_written, if_compact;
    uint64_t line;
} audit_chain_line;

/* Set `observer`, and zero the rest. */
typedef struct {
    const observer *observer;       /* is told where a chain begins */
    audit_chain_line last, current; /* the hashes of the line before, and of this one */
    bool is_open;                   /* the line before is part of a chain */
    audit_link start;               /* what the first line goes on from; empty if that is zeros */

    audit_link expected; /* of a line that must be among those read; may be empty */
    bool reached_expected;
    uint64_t lines_after_expected;
} audit_chain;

/* False if `hex` is no SHA-256. */
bool audit_chain_expect(audit_chain *chain, const char *hex);

/* The next line will follow from none. */
void audit_chain_forget(audit_chain *chain);

/* For each line: begin, check its `previous`, and end. Fails only for lack of memory. */
sb_status audit_chain_begin_line(audit_chain *chain, const jsonl_record *line, sb_error *error);
bool audit_chain_repeats(const audit_chain *chain);
void audit_chain_end_line(audit_chain *chain, bool is_chained);

/* NULL, or how the chain is broken. */
const char *audit_chain_check(audit_chain *chain, const json_t *record, const char *file,
                              bool is_first_of_file);

/* Whether the line before is the one that the very first goes on from. */
bool audit_chain_is_back_at_start(const audit_chain *chain);

/* NULL, or why the expected line is missed. */
const char *audit_chain_finish(const audit_chain *chain);

#endif
