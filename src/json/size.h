/* How much JSON holds. A parsed value can take 70 times the bytes of its text, so text from a
 * stranger is measured first, which takes no memory. */
#ifndef SB_JSON_SIZE_H
#define SB_JSON_SIZE_H

#include <jansson.h>

typedef struct {
    size_t depth;
    size_t values; /* all but the token ids */
    /* Runs of digits in the outermost object's own arrays, and in arrays of those. */
    size_t token_ids;
} sb_json_size;

/* If the text is not JSON, no more than this is parsed before the fault. */
sb_json_size sb_json_measure(const char *text, size_t length);

/* It and all that is in it; 0 for NULL. */
size_t sb_json_count_values(const json_t *value);

#endif
