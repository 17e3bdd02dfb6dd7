/* An Aho-Corasick automaton over a set of strings: a byte of text costs the same however many and
 * however long they are. Create it, add the strings, and finish. */
#ifndef SB_BASE_STRING_FINDER_H
#define SB_BASE_STRING_FINDER_H

#include <stddef.h>
#include <stdint.h>

typedef struct sb_string_finder sb_string_finder;

/* For strings of this many bytes in all, each of which takes 32. NULL without memory; release it
 * with sb_free(). */
sb_string_finder *sb_string_finder_create(size_t total_length);

/* Strings are numbered from 0, and none may be empty. Of two equal ones, the first is found. */
void sb_string_finder_add(sb_string_finder *finder, const char *bytes, size_t length);
void sb_string_finder_finish(sb_string_finder *finder);

/* About the end of the text so far. Start from {0}. */
typedef struct {
    uint32_t node;
    uint32_t open_length;  /* of the longest end that is the start of a string */
    uint32_t match_length; /* of the longest end that is a whole one; 0: none */
    uint32_t match_index;
} sb_finder_state;

sb_finder_state sb_string_finder_advance(const sb_string_finder *finder, sb_finder_state state,
                                         char byte);

#endif
