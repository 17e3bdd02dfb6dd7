/* Reads the command line into the targets of a command's options. */
#ifndef SB_CLI_OPTIONS_H
#define SB_CLI_OPTIONS_H

#include "cli/report.h"
#include "cli/usage.h"

/* `words` follow the command's name, and are reordered. Returns false after a message about bad
 * usage. */
bool options_parse(const usage *syntax, char **words, arguments *out);

/* For a value that goes into JSON. NULL passes, and a failure is reported. */
exit_status options_check_utf8(const char *name, const char *value);

/* The text of an operand, or of stdin if it is NULL or "-". It is checked to be UTF-8, and a
 * failure is reported. Release *text with sb_free(). */
exit_status options_read_text(const char *operand, char **text, size_t *length);

#endif
