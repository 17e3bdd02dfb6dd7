/* For tables of strings that a stranger chose. Without the key, they cannot be chosen to collide.
 * It differs from run to run, so nothing may depend on the order of such a table. */
#ifndef SB_BASE_KEYED_HASH_H
#define SB_BASE_KEYED_HASH_H

#include <stddef.h>
#include <stdint.h>

uint64_t sb_keyed_hash_new_key(void);
uint64_t sb_keyed_hash(uint64_t key, const void *bytes, size_t length);

#endif
