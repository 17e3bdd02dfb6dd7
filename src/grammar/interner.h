/* Numbers distinct keys from 0, in the order in which they arrive. Start from {0}. */
#ifndef SB_GRAMMAR_INTERNER_H
#define SB_GRAMMAR_INTERNER_H

#include "grammar/effort.h"

typedef struct {
    const void *key; /* a copy, aligned for any type, which never moves */
    uint32_t size, hash;
    uint32_t value; /* the caller's; it starts as 0 */
} sb_interned;

typedef struct {
    SB_LIST(sb_interned) entries;
    uint32_t *slots; /* an entry's number plus one, or 0 */
    size_t slot_count;
    sb_arena keys;
} sb_interner;

/* Sets *id to the key's number. False on failure. */
bool sb_intern(sb_effort *effort, sb_interner *interner, const void *key, size_t size,
               uint32_t *id);

/* Forgets all keys but the first `count`. */
void sb_interner_truncate(sb_interner *interner, size_t count);
void sb_interner_free(sb_interner *interner);

#endif
