/* The paged KV pool, and causal attention over it. */
#ifndef SB_OPS_ATTENTION_H
#define SB_OPS_ATTENTION_H

#include "math/formats.h"
#include "ops/tensor.h"

enum { SB_PAGE_TOKENS = 32 };

typedef struct {
    sb_type type; /* F32 or F16 */
    uint32_t layers, kv_heads, head_size;
} sb_kv_shape;

/* A page holds SB_PAGE_TOKENS positions of every layer. Who owns which page is the engine's
 * business. Memory is touched only when a page is written. */
typedef struct sb_kv_pool sb_kv_pool;

size_t sb_kv_page_bytes(const sb_kv_shape *shape);
sb_kv_pool *sb_kv_pool_create(const sb_kv_shape *shape, uint32_t pages); /* NULL without memory */
void sb_kv_pool_free(sb_kv_pool *pool);

/* Makes it at least this many pages, and moves none. Returns false without memory. */
bool sb_kv_pool_grow(sb_kv_pool *pool, uint32_t pages);
void sb_kv_pool_copy_page(sb_kv_pool *pool, uint32_t to, uint32_t from);

/* Consecutive rows of a step that are consecutive positions of one sequence. */
typedef struct {
    uint32_t first_position, row_count;
    const uint32_t *pages; /* position p lies in pages[p / SB_PAGE_TOKENS] */
} sb_span;

typedef struct {
    sb_kv_pool *pool;
    const sb_span *spans; /* they cover the rows in order */
    size_t span_count;
    uint32_t layer;
    uint32_t window; /* keys that a query sees, its own included; 0: all */
    float scale;
    float soft_cap; /* of the scaled scores; 0: none */
} sb_attention;

/* Writes all rows of k and v to the pool, and only then attends, reading them back from there. */
void sb_op_attention(sb_device *device, sb_tensor *y, const sb_tensor *q, const sb_tensor *k,
                     const sb_tensor *v, const sb_attention *attention);

#endif
