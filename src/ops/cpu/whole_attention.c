/* Everything here is transposed, so that each of a panel's lanes is one query. The softmax then
 * runs down the lanes and never across them, and its weights are a panel for the second product.
 * Keys go in splits anchored at the sequence's start, under a running maximum. */
#include "ops/whole_attention.h"

#include "ops/cpu/internal.h"

#include <float.h>
#include <math.h>
#include <string.h>

typedef float lanes[SB_PANEL];

/* Up to SB_PANEL consecutive queries of a sequence. */
typedef struct {
    size_t first_row, length; /* of the sequence */
    size_t first, count;      /* positions */
} query_block;

typedef struct {
    const sb_device *device;
    const sb_whole_attention *attention;
    sb_tensor *y;
    const sb_tensor *q, *k, *v;
    size_t size, heads, group, split_keys;
    const query_block *blocks;
    size_t block_count;
    float *columns; /* of v, each head's followed by one of ones, which sums the weights */
    size_t column_stride;
    lanes *thread_memory;
    size_t thread_rows;
} attention_plan;

typedef struct {
    size_t first, end;
} range;

/* A cache line of each column. */
static void transpose_values(void *context, size_t index, uint32_t thread) {
    (void)thread;
    const attention_plan *plan = context;
    size_t first = index * SB_CACHE_LINE_FLOATS, width = plan->v->width;
    size_t count = SB_MIN((size_t)SB_CACHE_LINE_FLOATS, plan->v->rows - first);
    const float *from = sb_tensor_row(plan->v, first);
    float *to = plan->columns + first;
    for (size_t head = 0; head < width / plan->size; head++, to += plan->column_stride) {
        for (size_t j = 0; j < plan->size; j++, from++, to += plan->column_stride)
            for (size_t i = 0; i < count; i++)
                to[i] = from[i * width];
        for (size_t i = 0; i < count; i++)
            to[i] = 1;
    }
}

/* A head's part of one row lies far from the next row's, so the processor does not foresee it. */
static void prefetch_head(const sb_tensor *x, const query_block *block, size_t head, size_t size) {
    for (size_t i = 0; i < block->count; i++)
        for (size_t j = 0; j < size; j += SB_CACHE_LINE_FLOATS)
            __builtin_prefetch(sb_tensor_row(x, block->first_row + block->first + i) + head * size +
                               j);
}

static void gather_queries(const attention_plan *plan, const query_block *block, size_t head,
                           lanes *restrict queries) {
    size_t size = plan->size;
    float scale = plan->attention->scale;
    if (block->count < SB_PANEL)
        memset(queries, 0, size * sizeof *queries);
    for (size_t i = 0; i < block->count; i++) {
        const float *q = sb_tensor_row(plan->q, block->first_row + block->first + i) + head * size;
        for (size_t j = 0; j < size; j++)
            queries[j][i] = q[j] * scale;
    }
}

static void score_keys(const attention_plan *plan, const float *keys, size_t count,
                       const lanes *queries, lanes *scores) {
    sb_tile tile = {.x_stride = plan->k->width * sizeof(float),
                    .rows = count,
                    .panel = (const uint8_t *)queries,
                    .next = (const uint8_t *)queries,
                    .y = *scores,
                    .y_stride = SB_PANEL};
    for (; tile.first < plan->size; tile.first += SB_BLOCK) {
        tile.x = keys + tile.first;
        tile.depth = SB_MIN((size_t)SB_BLOCK, plan->size - tile.first);
        tile.fold = tile.first ? SB_FOLD_CONTINUE : SB_FOLD_SET;
        plan->device->kernels.multiply[SB_TYPE_F32](&tile);
    }
}

/* T5's buckets: one for each distance below 8, and then two for each doubling. */
static size_t bucket_of(size_t key, size_t query) {
    static const uint8_t starts[] = {1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91};
    size_t distance = key > query ? key - query : query - key, bucket = SB_COUNT(starts);
    while (bucket && distance < starts[bucket - 1])
        bucket--;
    return key > query ? SB_DISTANCE_BUCKETS / 2 + bucket : bucket;
}

/* A bias depends on the distance alone, so each key's are the next key's, moved by one lane. */
static void add_biases(const attention_plan *plan, size_t first_query, size_t head, range keys,
                       lanes *restrict scores) {
    const float *table = plan->attention->distance_bias->values + head;
    size_t count = keys.end - keys.first;
    float biases[SB_BLOCK + SB_PANEL] = {0};
    for (size_t i = 0; i < count + SB_PANEL; i++)
        biases[i] = table[bucket_of(keys.end - 1, first_query + i) * plan->heads];
    for (size_t key = 0; key < count; key++)
        for (size_t i = 0; i < SB_PANEL; i++)
            scores[key][i] += biases[count - 1 - key + i];
}

/* How far a query sees, behind it and ahead. */
static size_t reach(const attention_plan *plan, bool ahead) {
    if (ahead && plan->attention->causal)
        return 0;
    return plan->attention->window ? plan->attention->window - 1 : UINT32_MAX;
}

static bool hides_keys(const attention_plan *plan) {
    return plan->attention->window || plan->attention->causal;
}

static void mask(const attention_plan *plan, size_t first_query, range keys, lanes *scores) {
    size_t behind = reach(plan, false), ahead = reach(plan, true);
    for (size_t key = keys.first; key < keys.end; key++, scores++) {
        for (size_t i = 0; i < SB_PANEL && first_query + i + ahead < key; i++)
            (*scores)[i] = -INFINITY;
        for (size_t i = SB_PANEL; i-- > 0 && first_query + i > key + behind;)
            (*scores)[i] = -INFINITY;
    }
}

/* Raises each query's maximum, turns its scores into weights under that, and rescales its totals.
 */
static void weigh(const attention_plan *plan, lanes *restrict scores, size_t count,
                  float *restrict maxima, lanes *restrict totals) {
    lanes most, factors;
    memcpy(most, maxima, sizeof most);
    for (size_t key = 0; key < count; key++)
        for (size_t i = 0; i < SB_PANEL; i++)
            most[i] = most[i] > scores[key][i] ? most[i] : scores[key][i];
    for (size_t key = 0; key < count; key++)
        for (size_t i = 0; i < SB_PANEL; i++)
            scores[key][i] -= most[i];
    plan->device->kernels.softmax_weights(*scores, *scores, count * SB_PANEL, 0);

    for (size_t i = 0; i < SB_PANEL; i++)
        factors[i] = maxima[i] - most[i];
    plan->device->kernels.softmax_weights(factors, factors, SB_PANEL, 0);
    for (size_t j = 0; j <= plan->size; j++)
        for (size_t i = 0; i < SB_PANEL; i++)
            totals[j][i] *= factors[i];
    memcpy(maxima, most, sizeof most);
}

static void add_values(const attention_plan *plan, const float *columns, size_t count,
                       const lanes *weights, lanes *totals) {
    sb_tile tile = {.x = columns,
                    .x_stride = plan->column_stride * sizeof(float),
                    .rows = plan->size + 1,
                    .panel = (const uint8_t *)weights,
                    .depth = count,
                    .next = (const uint8_t *)weights,
                    .y = *totals,
                    .y_stride = SB_PANEL,
                    .fold = SB_FOLD_ADD};
    plan->device->kernels.multiply[SB_TYPE_F32](&tile);
}

static void write_results(const attention_plan *plan, const query_block *block, size_t head,
                          lanes *restrict totals) {
    size_t size = plan->size;
    lanes sums;
    memcpy(sums, totals[size], sizeof sums);
    for (size_t j = 0; j < size; j++)
        for (size_t i = 0; i < SB_PANEL; i++)
            totals[j][i] /= sums[i];
    for (size_t i = 0; i < block->count; i++) {
        float *y = sb_tensor_row(plan->y, block->first_row + block->first + i) + head * size;
        for (size_t j = 0; j < size; j++)
            y[j] = totals[j][i];
    }
}

static void attend_block(const attention_plan *plan, const query_block *block, size_t head,
                         uint32_t thread) {
    size_t kv_head = head / plan->group, size = plan->size;
    lanes *queries = plan->thread_memory + thread * plan->thread_rows;
    lanes *totals = queries + size, *scores = totals + size + 1, maxima;
    const float *columns =
        plan->columns + kv_head * (size + 1) * plan->column_stride + block->first_row;
    prefetch_head(plan->q, block, head, size);
    prefetch_head(plan->y, block, head, size);
    gather_queries(plan, block, head, queries);
    memset(totals, 0, (size + 1) * sizeof *totals);
    for (size_t i = 0; i < SB_PANEL; i++)
        maxima[i] = -FLT_MAX;

    size_t end = SB_MIN(block->length, block->first + block->count + reach(plan, true));
    range keys = {block->first - SB_MIN(block->first, reach(plan, false))};
    for (; keys.first < end; keys.first = keys.end) {
        keys.end = SB_MIN(end, sb_round_up(keys.first + 1, plan->split_keys));
        size_t count = keys.end - keys.first;
        score_keys(plan, sb_tensor_row(plan->k, block->first_row + keys.first) + kv_head * size,
                   count, queries, scores);
        if (plan->attention->distance_bias)
            add_biases(plan, block->first, head, keys, scores);
        if (hides_keys(plan))
            mask(plan, block->first, keys, scores);
        weigh(plan, scores, count, maxima, totals);
        add_values(plan, columns + keys.first, count, scores, totals);
    }
    write_results(plan, block, head, totals);
}

/* A hidden key has the weight 0, which does not hide a value that is not finite. A query that may
 * have met one goes again alone, and then meets only the keys that it sees. */
static void attend(void *context, size_t index, uint32_t thread) {
    const attention_plan *plan = context;
    const query_block *block = &plan->blocks[index % plan->block_count];
    size_t head = index / plan->block_count;
    attend_block(plan, block, head, thread);
    for (size_t i = 0; hides_keys(plan) && i < block->count; i++) {
        query_block alone = {block->first_row, block->length, block->first + i, 1};
        const float *y = sb_tensor_row(plan->y, alone.first_row + alone.first) + head * plan->size;
        if (!sb_type_all_finite(SB_TYPE_F32, y, plan->size))
            attend_block(plan, &alone, head, thread);
    }
}

/* With `blocks` NULL it only counts. */
static size_t cut_into_blocks(const sb_whole_attention *attention, query_block *blocks) {
    size_t count = 0, row = 0;
    for (size_t s = 0; s < attention->span_count; row += attention->spans[s++].row_count) {
        size_t length = attention->spans[s].row_count;
        for (size_t first = 0; first < length; first += SB_PANEL, count++)
            if (blocks)
                blocks[count] =
                    (query_block){row, length, first, SB_MIN((size_t)SB_PANEL, length - first)};
    }
    return count;
}

void sb_cpu_whole_attention(sb_device *device, sb_tensor *y, const sb_tensor *q, const sb_tensor *k,
                            const sb_tensor *v, const sb_whole_attention *attention) {
    size_t size = attention->head_size;
    attention_plan plan = {
        .device = device,
        .attention = attention,
        .y = y,
        .q = q,
        .k = k,
        .v = v,
        .size = size,
        .heads = q->width / size,
        .group = q->width / k->width,
        .split_keys = sb_device_block(device, q->rows),
        .block_count = cut_into_blocks(attention, NULL),
        /* An odd number of lines, so that the columns spread over the cache. */
        .column_stride = (sb_divide_up(q->rows, SB_CACHE_LINE_FLOATS) | 1) * SB_CACHE_LINE_FLOATS,
        .thread_rows = 2 * size + 1 + SB_BLOCK,
    };
    query_block *blocks =
        sb_device_scratch(device, SB_SCRATCH_PLAN, plan.block_count, sizeof *blocks);
    plan.columns = sb_device_scratch(device, SB_SCRATCH_SHARED, v->width / size * (size + 1),
                                     plan.column_stride * sizeof(float));
    plan.thread_memory =
        sb_device_scratch(device, SB_SCRATCH_THREADS, sb_pool_threads(device->pool),
                          plan.thread_rows * sizeof(lanes));
    if (!plan.thread_memory)
        return;
    cut_into_blocks(attention, blocks);
    plan.blocks = blocks;
    sb_pool_run(device->pool, sb_divide_up(v->rows, SB_CACHE_LINE_FLOATS), transpose_values, &plan);
    sb_pool_run(device->pool, plan.heads * plan.block_count, attend, &plan);
}
