#include "ops/kv_pool.h"

#include "base/alloc.h"

#include <assert.h>
#include <string.h>

static_assert((int)SB_PAGE_TOKENS == (int)SB_PANEL, "a page's keys are one panel");

/* Puts a layer after the `bytes` of each kind that those before it take, and adds its own. */
static sb_kv_layout lay_out(sb_type type, const sb_kv_layer *layer, size_t bytes[SB_KV_KINDS]) {
    sb_kv_layout layout = {.shape = *layer,
                           .kind = layer->window ? SB_KV_WINDOWS : SB_KV_PAGES,
                           .keys_bytes = sb_panel_bytes(type, layer->key_size)};
    size_t value_panels = layer->values_in_keys ? 0 : sb_divide_up(layer->value_size, SB_PANEL);
    layout.head_bytes = layout.keys_bytes + value_panels * sb_panel_bytes(type, SB_PAGE_TOKENS);
    layout.offset = bytes[layout.kind];
    bytes[layout.kind] += layer->heads * layout.head_bytes;
    for (size_t i = 0; i < SB_LAYER_STATES; i++) {
        layout.states[i].offset = bytes[SB_KV_STATES];
        layout.states[i].floats = layer->state_floats[i];
        bytes[SB_KV_STATES] +=
            sb_round_up(layer->state_floats[i] * sizeof(float), SB_STATE_ALIGNMENT);
    }
    return layout;
}

size_t sb_kv_bytes(const sb_kv_shape *shape, sb_kv_kind kind) {
    size_t bytes[SB_KV_KINDS] = {0};
    for (uint32_t i = 0; i < shape->layer_count; i++)
        lay_out(shape->type, &shape->layers[i], bytes);
    return bytes[kind];
}

size_t sb_kv_page_bytes(const sb_kv_shape *shape) {
    return sb_kv_bytes(shape, SB_KV_PAGES) + sb_kv_bytes(shape, SB_KV_WINDOWS);
}

uint32_t sb_kv_widest_window(const sb_kv_shape *shape) {
    uint32_t widest = 0;
    for (uint32_t i = 0; i < shape->layer_count; i++) {
        if (shape->layers[i].heads)
            widest = SB_MAX(widest, shape->layers[i].window);
    }
    return widest;
}

sb_kv_pool *sb_kv_pool_create(const sb_kv_shape *shape, uint32_t pages) {
    sb_kv_pool *pool = sb_alloc_zeroed(1, sizeof *pool + shape->layer_count * sizeof *pool->layers);
    if (!pool)
        return NULL;
    pool->type = shape->type;
    pool->value_panel_bytes = sb_panel_bytes(shape->type, SB_PAGE_TOKENS);
    pool->layer_count = shape->layer_count;
    size_t bytes[SB_KV_KINDS] = {0};
    for (uint32_t i = 0; i < shape->layer_count; i++)
        pool->layers[i] = lay_out(shape->type, &shape->layers[i], bytes);
    for (sb_kv_kind kind = 0; kind < SB_KV_KINDS; kind++) {
        pool->units[kind].bytes = bytes[kind];
        if (!sb_kv_pool_grow(pool, kind, kind == SB_KV_STATES ? pages > 0 : pages)) {
            sb_kv_pool_free(pool);
            return NULL;
        }
    }
    return pool;
}

void sb_kv_pool_free(sb_kv_pool *pool) {
    if (!pool)
        return;
    for (sb_kv_units *units = pool->units; units < pool->units + SB_KV_KINDS; units++) {
        for (size_t i = 0; i < units->block_count; i++)
            sb_free(units->blocks[i]);
        sb_free(units->blocks);
        sb_free(units->addresses);
    }
    for (uint32_t layer = 0; layer < pool->layer_count; layer++)
        for (size_t state = 0; state < SB_LAYER_STATES; state++)
            for (size_t input = 0; input < SB_STATE_INPUTS; input++)
                sb_free(pool->layers[layer].states[state].journal[input].values);
    sb_free(pool);
}

bool sb_kv_pool_grow(sb_kv_pool *pool, sb_kv_kind kind, uint32_t count) {
    sb_kv_units *units = &pool->units[kind];
    if (count <= units->count || !units->bytes)
        return true;
    if (!SB_RESERVE(units->addresses, units->capacity, count) ||
        !SB_RESERVE(units->blocks, units->block_capacity, units->block_count + 1))
        return false;
    uint8_t *block = sb_alloc_aligned(count - units->count, units->bytes);
    if (!block)
        return false;
    units->blocks[units->block_count++] = block;
    for (; units->count < count; block += units->bytes)
        units->addresses[units->count++] = block;
    return true;
}

void sb_kv_pool_copy(sb_kv_pool *pool, sb_kv_kind kind, uint32_t to, uint32_t from) {
    const sb_kv_units *units = &pool->units[kind];
    if (units->bytes)
        memmove(units->addresses[to], units->addresses[from], units->bytes);
}

/* A key is a column of the keys' panel. */
static void write_key(const sb_device *device, sb_type type, void *panel, size_t column,
                      const float *key, size_t size) {
    if (type == SB_TYPE_F32) {
        for (size_t i = 0; i < size; i++)
            ((float *)panel)[i * SB_PANEL + column] = key[i];
        return;
    }
    for (size_t first = 0; first < size; first += SB_PANEL) {
        uint16_t narrowed[SB_PANEL];
        size_t count = SB_MIN((size_t)SB_PANEL, size - first);
        device->kernels.narrow_to_f16(narrowed, key + first, count);
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)panel)[(first + i) * SB_PANEL + column] = narrowed[i];
    }
}

/* A value is a row of each of the values' panels, padded with zeros. */
static void write_value(const sb_device *device, sb_type type, uint8_t *panels, size_t row,
                        const float *value, size_t size) {
    size_t element = type == SB_TYPE_F32 ? sizeof(float) : sizeof(uint16_t);
    for (size_t first = 0; first < size; first += SB_PANEL) {
        uint8_t *line = panels + (first + row) * SB_PANEL * element;
        size_t count = SB_MIN((size_t)SB_PANEL, size - first);
        if (type == SB_TYPE_F32)
            memcpy(line, value + first, count * element);
        else
            device->kernels.narrow_to_f16((uint16_t *)line, value + first, count);
        if (count < SB_PANEL)
            memset(line + count * element, 0, (SB_PANEL - count) * element);
    }
}

typedef struct {
    const sb_attention *attention;
    const sb_tensor *k, *v;
} writing;

/* Threads take whole heads, since neighbouring positions share cache lines. */
static void write_head(const sb_device *device, const void *context, size_t head) {
    const writing *step = context;
    const sb_attention *attention = step->attention;
    const sb_kv_pool *pool = attention->pool;
    const sb_kv_layout *layout = &pool->layers[attention->layer];
    size_t row = 0, key_size = layout->shape.key_size, value_size = layout->shape.value_size;
    for (size_t s = 0; s < attention->span_count; s++) {
        const sb_span *span = &attention->spans[s];
        const uint32_t *pages = sb_kv_table(layout, span);
        for (size_t i = 0; i < span->row_count; i++, row++) {
            size_t position = span->first_position + i, in_page = position % SB_PAGE_TOKENS;
            uint8_t *keys = sb_kv_keys(pool, layout, pages[position / SB_PAGE_TOKENS], head);
            write_key(device, pool->type, keys, in_page,
                      sb_tensor_row(step->k, row) + head * key_size, key_size);
            if (!layout->shape.values_in_keys)
                write_value(device, pool->type, keys + layout->keys_bytes, in_page,
                            sb_tensor_row(step->v, row) + head * value_size, value_size);
        }
    }
}

void sb_kv_write(sb_device *device, const sb_attention *attention, const sb_tensor *k,
                 const sb_tensor *v) {
    enum { MISS_COST = 16 }; /* each dimension of a key lands in a cache line of its own */
    const sb_kv_layer *shape = &attention->pool->layers[attention->layer].shape;
    sb_device_for_rows(device, shape->heads, k->rows * shape->key_size * MISS_COST, write_head,
                       &(writing){attention, k, v});
}
