#include "grammar/interner.h"

#include "base/hash.h"

#include <string.h>

enum { FIRST_SLOT_COUNT = 32, ENTRY_WORK = 32 };

static bool grow_slots(sb_interner *interner) {
    size_t count = interner->slot_count ? 2 * interner->slot_count : FIRST_SLOT_COUNT;
    uint32_t *slots = sb_alloc_zeroed(count, sizeof *slots);
    if (!slots)
        return false;
    for (uint32_t id = 0; id < interner->entries.count; id++) {
        size_t slot = interner->entries.items[id].hash & (count - 1);
        while (slots[slot])
            slot = (slot + 1) & (count - 1);
        slots[slot] = id + 1;
    }
    sb_free(interner->slots);
    interner->slots = slots;
    interner->slot_count = count;
    return true;
}

bool sb_intern(sb_effort *effort, sb_interner *interner, const void *key, size_t size,
               uint32_t *id) {
    if (!sb_effort_spend(effort, 1 + size / 8))
        return false;
    if (2 * interner->entries.count >= interner->slot_count && !grow_slots(interner))
        return sb_effort_out_of_memory(effort);

    key = size ? key : "";
    uint32_t hash = (uint32_t)sb_hash(key, size).low;
    size_t slot = hash & (interner->slot_count - 1);
    for (; interner->slots[slot]; slot = (slot + 1) & (interner->slot_count - 1)) {
        *id = interner->slots[slot] - 1;
        const sb_interned *entry = &interner->entries.items[*id];
        if (entry->hash == hash && entry->size == size && memcmp(entry->key, key, size) == 0)
            return true;
    }

    if (!sb_effort_spend(effort, ENTRY_WORK + size))
        return false;
    const char *copy = sb_arena_strndup(&interner->keys, key, size);
    if (!copy)
        return sb_effort_out_of_memory(effort);
    *id = (uint32_t)interner->entries.count;
    if (!SB_PUSH(effort, interner->entries, (sb_interned){copy, (uint32_t)size, hash, 0}))
        return false;
    interner->slots[slot] = *id + 1;
    return true;
}

/* The newest key is on no other's way to its slot, so keys go newest first. */
void sb_interner_truncate(sb_interner *interner, size_t count) {
    for (; interner->entries.count > count; interner->entries.count--) {
        size_t id = interner->entries.count - 1, mask = interner->slot_count - 1;
        size_t slot = interner->entries.items[id].hash & mask;
        while (interner->slots[slot] != id + 1)
            slot = (slot + 1) & mask;
        interner->slots[slot] = 0;
    }
}

void sb_interner_free(sb_interner *interner) {
    sb_free(interner->entries.items);
    sb_free(interner->slots);
    sb_arena_free(&interner->keys);
    *interner = (sb_interner){0};
}
