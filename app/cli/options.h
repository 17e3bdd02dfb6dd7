/* Reads the command line into the targets of a command's options. */
#ifndef SB_CLI_OPTIONS_H
#define SB_CLI_OPTIONS_H

#include "cli/report.h"
#include "cli/usage.h"

/* argv[0] is the command's name, and the rest is reordered. Returns false if the command should end
 * now, after --help or after a message about bad usage:
 *
 *     if (!options_parse(&syntax, argv, &given))
 *         return given.exit;
 */
bool options_parse(const usage *syntax, char **argv, arguments *out);

/* For a value that goes into JSON. NULL passes, and a failure is reported. */
exit_status options_check_utf8(const char *name, const char *value);

/* The text of an operand, or of stdin if it is NULL or "-". It is checked to be UTF-8, and a
 * failure is reported. Release *text with sb_free(). */
exit_status options_read_text(const char *operand, char **text, size_t *length);

#endif
