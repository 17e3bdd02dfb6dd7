#include "base/hash.h"

#include <assert.h>
#include <inttypes.h>
#include <stdalign.h>
#include <stdio.h>
#include <time.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
              "numbers are hashed as they lie in memory");
static_assert(sizeof(sb_hasher) >= sizeof(XXH3_state_t) + alignof(XXH3_state_t) - 1,
              "sb_hasher must hold xxHash's state");

static XXH3_state_t *state_of(sb_hasher *hasher) {
    return (XXH3_state_t *)(hasher->storage + -(uintptr_t)hasher->storage % alignof(XXH3_state_t));
}

static sb_digest digest_of(XXH128_hash_t hash) {
    return (sb_digest){.high = hash.high64, .low = hash.low64};
}

sb_digest sb_hash(const void *bytes, size_t length) {
    return digest_of(XXH3_128bits(bytes, length));
}

/* It need only be unknown to whoever wrote the file. */
uint64_t sb_keyed_hash_new_key(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return XXH3_64bits_withSeed(&now, sizeof now, (uintptr_t)&now);
}

uint64_t sb_keyed_hash(uint64_t key, const void *bytes, size_t length) {
    return XXH3_64bits_withSeed(bytes, length, key);
}

void sb_hasher_start(sb_hasher *hasher) {
    XXH3_128bits_reset(state_of(hasher));
}

void sb_hasher_add(sb_hasher *hasher, const void *bytes, size_t length) {
    XXH3_128bits_update(state_of(hasher), bytes, length);
}

void sb_hasher_add_u32(sb_hasher *hasher, uint32_t value) {
    sb_hasher_add(hasher, &value, sizeof value);
}

void sb_hasher_add_u64(sb_hasher *hasher, uint64_t value) {
    sb_hasher_add(hasher, &value, sizeof value);
}

void sb_hasher_add_digest(sb_hasher *hasher, sb_digest digest) {
    sb_hasher_add_u64(hasher, digest.low);
    sb_hasher_add_u64(hasher, digest.high);
}

void sb_hasher_add_field(sb_hasher *hasher, const void *bytes, size_t length) {
    sb_hasher_add_u64(hasher, length);
    sb_hasher_add(hasher, bytes, length);
}

sb_digest sb_hasher_digest(sb_hasher *hasher) {
    return digest_of(XXH3_128bits_digest(state_of(hasher)));
}

void sb_digest_format(sb_digest digest, char text[SB_DIGEST_TEXT_SIZE]) {
    snprintf(text, SB_DIGEST_TEXT_SIZE, "%016" PRIx64 "%016" PRIx64, digest.high, digest.low);
}
