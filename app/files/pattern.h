/* A regular expression that the user wrote, in Perl's syntax, over UTF-8. Any number of threads may
 * search with one. */
#ifndef SB_FILES_PATTERN_H
#define SB_FILES_PATTERN_H

#include "samebits/base.h"

typedef struct pcre2_real_code_8 pattern;

/* A mistake in it is SB_ERR_ARGUMENT. */
sb_status pattern_compile(const char *source, pattern **out, sb_error *error);
void pattern_free(pattern *compiled);

/* Offsets in the text. The group is the first that took part, or else the whole match. */
typedef struct {
    size_t start, end, group_start, group_end;
} pattern_match;

/* Calls `found` for each match in turn. The text must be valid UTF-8. A search that backtracks
 * without end is SB_ERR_LIMIT. */
sb_status pattern_search(const pattern *compiled, const char *text, size_t length,
                         void (*found)(void *context, pattern_match match), void *context,
                         sb_error *error);

typedef struct {
    size_t count;
    pattern_match last;
} pattern_matches;

sb_status pattern_find_last(const pattern *compiled, const char *text, size_t length,
                            pattern_matches *out, sb_error *error);

#endif
