/* One spelling for each number, with all of its digits. */
#ifndef SB_PROXY_NUMBERS_H
#define SB_PROXY_NUMBERS_H

#include "json/json.h"

/* From what sb_json_spelling() gives: an integer, since JavaScript writes 1 where Python writes
 * 1.0, or else a spelled number laid out as Python's are. NULL without memory. */
json_t *number_canonical(const char *spelling);

/* The same for the nearest double, in the fewest digits that give it. */
json_t *number_canonical_rounded(const char *spelling);

#endif
