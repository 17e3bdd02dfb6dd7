/* The layout of the KV pool. A page is [layer][KV head], and for each of those, panels. The keys
 * are one panel, whose outputs are the page's positions and whose inputs are the key's dimensions.
 * The values are the other way round, in as many panels as their size takes. A slot is
 * [layer][state].
 */
#ifndef SB_OPS_KV_POOL_H
#define SB_OPS_KV_POOL_H

#include "ops/attention.h"
#include "ops/internal.h"
#include "ops/state_walk.h"

enum { SB_STATE_ALIGNMENT = 64 };

typedef struct {
    size_t offset, floats;
    sb_tensor journal[SB_STATE_INPUTS]; /* the inputs of the last pass's guesses */
} sb_state_layout;

typedef struct {
    sb_kv_layer shape;
    sb_kv_kind kind; /* of its pages */
    size_t offset, keys_bytes, head_bytes;
    sb_state_layout states[SB_LAYER_STATES];
} sb_kv_layout;

typedef struct {
    size_t bytes; /* of each */
    uint8_t **addresses;
    void **blocks; /* one for each time that they grew; the units lie in them */
    size_t count, capacity, block_count, block_capacity;
} sb_kv_units;

struct sb_kv_pool {
    sb_type type;
    size_t value_panel_bytes;
    sb_kv_units units[SB_KV_KINDS];
    uint32_t layer_count;
    sb_kv_layout layers[];
};

static inline const uint32_t *sb_kv_table(const sb_kv_layout *layout, const sb_span *span) {
    return layout->kind == SB_KV_WINDOWS && span->window_pages ? span->window_pages : span->pages;
}

static inline uint8_t *sb_kv_keys(const sb_kv_pool *pool, const sb_kv_layout *layout, uint32_t page,
                                  size_t head) {
    return pool->units[layout->kind].addresses[page] + layout->offset + head * layout->head_bytes;
}

/* The two halves of sb_op_attention(). */
void sb_kv_write(sb_device *device, const sb_attention *attention, const sb_tensor *k,
                 const sb_tensor *v);
void sb_attend(sb_device *device, sb_tensor *y, const sb_tensor *q, const sb_attention *attention);

#endif
