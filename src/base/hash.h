/* XXH3-128. Numbers enter as little-endian bytes. */
#ifndef SB_BASE_HASH_H
#define SB_BASE_HASH_H

#include "samebits/base.h"

/* Room for xxHash's state at any alignment. It may live on the stack or in any allocation, but
 * must not be moved or copied once started. */
typedef struct {
    unsigned char storage[576 + 63];
} sb_hasher;

sb_digest sb_hash(const void *bytes, size_t length);

/* For tables of strings that a stranger chose. Without the key, they cannot be chosen to collide.
 * It differs from run to run, so nothing may depend on the order of such a table. */
uint64_t sb_keyed_hash_new_key(void);
uint64_t sb_keyed_hash(uint64_t key, const void *bytes, size_t length);

void sb_hasher_start(sb_hasher *hasher);
void sb_hasher_add(sb_hasher *hasher, const void *bytes, size_t length);
void sb_hasher_add_u32(sb_hasher *hasher, uint32_t value);
void sb_hasher_add_u64(sb_hasher *hasher, uint64_t value);
void sb_hasher_add_digest(sb_hasher *hasher, sb_digest digest); /* low half, then high */
/* The length as 64 bits, then the bytes, so that neighbouring fields cannot run together. */
void sb_hasher_add_field(sb_hasher *hasher, const void *bytes, size_t length);
/* More may be added afterwards. */
sb_digest sb_hasher_digest(sb_hasher *hasher);

static inline bool sb_digest_equal(sb_digest a, sb_digest b) {
    return a.high == b.high && a.low == b.low;
}

#endif
