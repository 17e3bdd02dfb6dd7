/* The flags with which `serve` and `proxy` let web pages and other host names in. */
#ifndef SB_CLI_GUARD_FLAGS_H
#define SB_CLI_GUARD_FLAGS_H

#include "cli/options.h"
#include "net/guard.h"

/* Start from {0}. */
typedef struct {
    option_texts origins, hosts;
} guard_flags;

typedef struct {
    option entries[3];
} guard_option_table;

guard_option_table guard_flags_options(guard_flags *flags);

/* *out borrows from `flags`. A failure is reported. */
exit_status guard_flags_rules(const guard_flags *flags, guard_rules *out);

#endif
