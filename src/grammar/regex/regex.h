/* Regular expressions, in the dialect of docs/reference/schemas.md. */
#ifndef SB_GRAMMAR_REGEX_REGEX_H
#define SB_GRAMMAR_REGEX_REGEX_H

#include "grammar/dfa.h"

/* The texts in which `pattern` finds a match. Fails with SB_ERR_ARGUMENT, SB_ERR_UNSUPPORTED or
 * SB_ERR_LIMIT. */
sb_dfa sb_regex_compile(sb_effort *effort, sb_string pattern);

/* The texts that contain `word`. Their one accepting state is reached as it first ends. */
sb_dfa sb_regex_containing(sb_effort *effort, sb_string word);

#endif
