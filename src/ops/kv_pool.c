#include "ops/kv_pool.h"

#include "base/alloc.h"

#include <assert.h>
#include <string.h>

static_assert((int)SB_PAGE_TOKENS == (int)SB_PANEL, "a page's keys are one panel");

static sb_kv_pool lay_out(const sb_kv_shape *shape) {
    sb_kv_pool pool = {
        .shape = *shape,
        .keys_bytes = sb_panel_bytes(shape->type, shape->head_size),
        .value_panel_bytes = sb_panel_bytes(shape->type, SB_PAGE_TOKENS),
    };
    pool.head_bytes =
        pool.keys_bytes + sb_divide_up(shape->head_size, SB_PANEL) * pool.value_panel_bytes;
    pool.page_bytes = pool.head_bytes * shape->kv_heads * shape->layers;
    return pool;
}

size_t sb_kv_page_bytes(const sb_kv_shape *shape) {
    return lay_out(shape).page_bytes;
}

sb_kv_pool *sb_kv_pool_create(const sb_kv_shape *shape, uint32_t pages) {
    sb_kv_pool *pool = SB_NEW(sb_kv_pool);
    if (!pool)
        return NULL;
    *pool = lay_out(shape);
    if (sb_kv_pool_grow(pool, pages))
        return pool;
    sb_kv_pool_free(pool);
    return NULL;
}

void sb_kv_pool_free(sb_kv_pool *pool) {
    if (!pool)
        return;
    for (size_t i = 0; i < pool->block_count; i++)
        sb_free(pool->blocks[i]);
    sb_free(pool->blocks);
    sb_free(pool->pages);
    sb_free(pool);
}

bool sb_kv_pool_grow(sb_kv_pool *pool, uint32_t pages) {
    if (pages <= pool->page_count)
        return true;
    if (!SB_RESERVE(pool->pages, pool->page_capacity, pages) ||
        !SB_RESERVE(pool->blocks, pool->block_capacity, pool->block_count + 1))
        return false;
    uint8_t *block = sb_alloc_aligned(pages - pool->page_count, pool->page_bytes);
    if (!block)
        return false;
    pool->blocks[pool->block_count++] = block;
    for (; pool->page_count < pages; block += pool->page_bytes)
        pool->pages[pool->page_count++] = block;
    return true;
}

void sb_kv_pool_copy_page(sb_kv_pool *pool, uint32_t to, uint32_t from) {
    memmove(sb_kv_keys(pool, to, 0, 0), sb_kv_keys(pool, from, 0, 0), pool->page_bytes);
}

/* Up to SB_PANEL dimensions of one position: a column of the keys, and a row of one value panel. */
static void write_f32(float *keys, float *values, const float *k, const float *v, size_t count) {
    for (size_t i = 0; i < count; i++)
        keys[i * SB_PANEL] = k[i];
    for (size_t i = 0; i < SB_PANEL; i++)
        values[i] = i < count ? v[i] : 0;
}

static void write_f16(const sb_kernels *kernels, uint16_t *keys, uint16_t *values, const float *k,
                      const float *v, size_t count) {
    uint16_t narrowed[SB_PANEL];
    kernels->narrow_to_f16(narrowed, k, count);
    for (size_t i = 0; i < count; i++)
        keys[i * SB_PANEL] = narrowed[i];
    kernels->narrow_to_f16(values, v, count);
    for (size_t i = count; i < SB_PANEL; i++)
        values[i] = 0;
}

typedef struct {
    const sb_attention *attention;
    const sb_tensor *k, *v;
} writing;

static void write_position(const sb_device *device, const sb_kv_pool *pool, uint8_t *keys,
                           size_t slot, const float *k, const float *v) {
    uint8_t *values = keys + pool->keys_bytes;
    for (size_t first = 0; first < pool->shape.head_size; first += SB_PANEL) {
        size_t count = SB_MIN((size_t)SB_PANEL, pool->shape.head_size - first);
        size_t key_at = first * SB_PANEL + slot, value_at = (first + slot) * SB_PANEL;
        if (pool->shape.type == SB_TYPE_F32)
            write_f32((float *)keys + key_at, (float *)values + value_at, k + first, v + first,
                      count);
        else
            write_f16(&device->kernels, (uint16_t *)keys + key_at, (uint16_t *)values + value_at,
                      k + first, v + first, count);
    }
}

/* Threads take whole heads, since neighbouring positions share cache lines. */
static void write_head(const sb_device *device, const void *context, size_t head) {
    const writing *step = context;
    const sb_attention *attention = step->attention;
    size_t row = 0, offset = head * attention->pool->shape.head_size;
    for (size_t s = 0; s < attention->span_count; s++) {
        const sb_span *span = &attention->spans[s];
        for (size_t i = 0; i < span->row_count; i++, row++) {
            size_t position = span->first_position + i;
            uint8_t *keys = sb_kv_keys(attention->pool, span->pages[position / SB_PAGE_TOKENS],
                                       attention->layer, head);
            write_position(device, attention->pool, keys, position % SB_PAGE_TOKENS,
                           sb_tensor_row(step->k, row) + offset,
                           sb_tensor_row(step->v, row) + offset);
        }
    }
}

void sb_kv_write(sb_device *device, const sb_attention *attention, const sb_tensor *k,
                 const sb_tensor *v) {
    enum { MISS_COST = 16 }; /* each dimension of a key lands in a cache line of its own */
    const sb_kv_shape *shape = &attention->pool->shape;
    sb_device_for_rows(device, shape->kv_heads, k->rows * shape->head_size * MISS_COST, write_head,
                       &(writing){attention, k, v});
}
