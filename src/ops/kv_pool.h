/* The layout of the KV pool: [page][layer][KV head], and for each of those, panels. The keys are
 * one panel, whose outputs are the page's positions and whose inputs are the head's dimensions. The
 * values are the other way round, in as many panels as the head's size takes. */
#ifndef SB_OPS_KV_POOL_H
#define SB_OPS_KV_POOL_H

#include "ops/attention.h"
#include "ops/internal.h"

struct sb_kv_pool {
    sb_kv_shape shape;
    size_t keys_bytes, value_panel_bytes, head_bytes, page_bytes;
    uint8_t **pages;
    void **blocks; /* one for each time that it grew; the pages lie in them */
    size_t page_count, page_capacity, block_count, block_capacity;
};

static inline uint8_t *sb_kv_keys(const sb_kv_pool *pool, uint32_t page, uint32_t layer,
                                  size_t head) {
    return pool->pages[page] + ((size_t)layer * pool->shape.kv_heads + head) * pool->head_bytes;
}

/* The two halves of sb_op_attention(). */
void sb_kv_write(sb_device *device, const sb_attention *attention, const sb_tensor *k,
                 const sb_tensor *v);
void sb_attend(sb_device *device, sb_tensor *y, const sb_tensor *q, const sb_attention *attention);

#endif
