/* Tells what the last lines of an audit log are, and hashes them, as their bytes go by. */
#ifndef SB_AUDIT_LINES_H
#define SB_AUDIT_LINES_H

#include "audit/log.h"
#include "json/nesting.h"

#include <openssl/evp.h>

typedef enum {
    AUDIT_LINE_BLANK,
    AUDIT_LINE_RECORD,       /* one object, which has a `previous` */
    AUDIT_LINE_BEGUN,        /* it begins as a record does */
    AUDIT_LINE_JOINED_BY_CR, /* several lines, which end in CR alone */
    AUDIT_LINE_OTHER,
} audit_line_kind;

typedef struct {
    audit_line_kind kind;
    audit_link link; /* what the line after a record holds */
} audit_line;

/* Of one line, not counting the white space around it. */
typedef struct {
    sb_nesting nesting;
    size_t length, key_matched;
    bool begins_otherwise, has_previous, has_more_than_object, after_cr, has_inner_cr;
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

#endif
