#ifndef SB_CLI_HELP_H
#define SB_CLI_HELP_H

#include "cli/usage.h"

/* Prints a command's --help. */
void help_print(const usage *syntax);

/* How a language spells the ASCII characters that are special in it; NULL for the others. */
typedef const char *help_escapes[128];
void help_print_escaped(const char *text, const help_escapes escapes);

#endif
