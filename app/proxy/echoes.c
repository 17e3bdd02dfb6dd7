#include "proxy/echoes.h"

#include "base/alloc.h"

#include <string.h>

enum { FEWEST_BITS = 8, SLOTS_PER_SECRET = 4, TAIL = sizeof(uint64_t) };

/* A secret is filed under its last bytes, since keys of one kind begin alike. */
typedef struct echo_slot {
    uint64_t tail;
    size_t start, size; /* in the known values; the size is 0 in a free slot */
} echo_slot;

static uint64_t tail_before(const char *end) {
    uint64_t tail;
    memcpy(&tail, end - TAIL, TAIL);
    return tail;
}

static size_t first_slot(const echo_index *index, uint64_t tail) {
    return (size_t)((tail * UINT64_C(0x9E3779B97F4A7C15)) >> (64 - index->bits));
}

static size_t next_slot(const echo_index *index, size_t at) {
    return (at + 1) & (((size_t)1 << index->bits) - 1);
}

static bool is_at(const echo_index *index, const echo_slot *slot, const char *start) {
    return memcmp(index->known->values.bytes + slot->start, start, slot->size) == 0;
}

static void insert(echo_index *index, size_t start, size_t size) {
    const char *secret = index->known->values.bytes + start;
    uint64_t tail = tail_before(secret + size);
    size_t at = first_slot(index, tail);
    for (; index->slots[at].size; at = next_slot(index, at))
        if (index->slots[at].size == size && is_at(index, &index->slots[at], secret))
            return;
    index->slots[at] = (echo_slot){tail, start, size};
}

bool echo_index_build(const secrets *known, echo_index *out) {
    *out = (echo_index){.known = known, .bits = FEWEST_BITS};
    if (!known || !known->values.length || known->values.failed)
        return !known || !known->values.failed;
    const sb_buffer *values = &known->values;
    size_t count = 0;
    for (size_t at = 0; at < values->length; at += strlen(values->bytes + at) + 1)
        count++;
    while ((size_t)1 << out->bits < count * SLOTS_PER_SECRET)
        out->bits++;
    if (!(out->slots = sb_alloc_zeroed((size_t)1 << out->bits, sizeof *out->slots)))
        return false;
    for (size_t at = 0, size; at < values->length; at += size + 1) {
        size = strlen(values->bytes + at);
        insert(out, at, size);
    }
    return true;
}

void echo_index_free(echo_index *index) {
    sb_free(index->slots);
    index->slots = NULL;
}

void echoes_find(const echo_index *index, const char *text, size_t length, secret_visitor *visit,
                 void *context) {
    for (size_t end = TAIL; index->slots && end <= length; end++) {
        uint64_t tail = tail_before(text + end);
        for (size_t at = first_slot(index, tail); index->slots[at].size;
             at = next_slot(index, at)) {
            const echo_slot *slot = &index->slots[at];
            if (slot->tail == tail && slot->size <= end &&
                is_at(index, slot, text + end - slot->size))
                visit(context, text + end - slot->size, text + end);
        }
    }
}
