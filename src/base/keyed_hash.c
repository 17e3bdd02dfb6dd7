#include "base/keyed_hash.h"

#include <time.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* It need only be unknown to whoever wrote the file. */
uint64_t sb_keyed_hash_new_key(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return XXH3_64bits_withSeed(&now, sizeof now, (uintptr_t)&now);
}

uint64_t sb_keyed_hash(uint64_t key, const void *bytes, size_t length) {
    return XXH3_64bits_withSeed(bytes, length, key);
}
