/* The cases of the operations that read or write keys and values. */
#include "ops/cuda/check.h"
#include "ops/front.h"

enum { TILES = 5, KERNELS = 2 * TILES, SPANS = 3, MOST_PAGES = 300 };

static uint32_t tile_of(const sb_exam *exam) {
    return exam->round % TILES ? 2u << exam->round % TILES : SB_PLAIN_QUERIES;
}

static sb_type pool_type(uint32_t turn) {
    return turn % 2 ? SB_TYPE_F32 : SB_TYPE_F16;
}

/* Some sequences in shuffled pages. */
typedef struct {
    sb_span spans[SPANS];
    uint32_t pages[MOST_PAGES];
    size_t rows;
    sb_attention attention;
} sequences;

static void write_positions(sb_exam *exam, sb_attention attention, const sb_kv_layer *layer,
                            sb_span span, sb_exam_values kind) {
    attention.spans = &span;
    attention.span_count = 1;
    size_t rows = span.row_count, heads = layer->heads;
    sb_tensor *k = sb_exam_input(exam, rows, heads * layer->key_size, kind);
    sb_tensor *v = sb_exam_input(exam, rows, heads * layer->value_size, kind);
    sb_op_write_kv(exam->device, &attention, k, layer->values_in_keys ? NULL : v);
}

/* Writes what comes before each span. In the pages that it reads, infinities and NaNs lie before
 * its window and after that. */
static bool lay_out(sb_exam *exam, sequences *of, sb_type type, const sb_kv_layer *layer,
                    sb_exam_values kind) {
    uint32_t pages = 0;
    for (sb_span *span = of->spans; span < of->spans + SPANS && span->row_count; span++) {
        span->pages = of->pages + pages;
        pages += (uint32_t)sb_divide_up(span->first_position + span->row_count, SB_PAGE_TOKENS);
        of->rows += span->row_count;
        of->attention.span_count++;
    }
    for (uint32_t i = 0; i < pages; i++) {
        uint32_t other = sb_exam_between(exam, 0, i);
        of->pages[i] = of->pages[other];
        of->pages[other] = i;
    }
    of->attention.spans = of->spans;
    of->attention.window = layer->window;
    of->attention.pool = sb_exam_pool(exam, type, *layer, pages, 0);
    for (size_t i = 0; of->attention.pool && i < of->attention.span_count; i++) {
        sb_span span = of->spans[i];
        uint32_t position = span.first_position, window = layer->window;
        uint32_t first = window && position >= window ? position + 1 - window : 0;
        uint32_t before = first % SB_PAGE_TOKENS, after = -position % SB_PAGE_TOKENS;
        write_positions(exam, of->attention, layer, (sb_span){first - before, before, span.pages},
                        SB_EXAM_EXTREME);
        write_positions(exam, of->attention, layer, (sb_span){first, position - first, span.pages},
                        kind);
        write_positions(exam, of->attention, layer, (sb_span){position, after, span.pages},
                        SB_EXAM_EXTREME);
    }
    return of->attention.pool != NULL;
}

typedef struct {
    sb_kv_layer layer;
    uint32_t group;
    sb_span spans[SPANS];
    float soft_cap;
    bool has_sinks;
    sb_exam_values kind; /* of the keys and values */
} attention_shape;

static void attend(sb_exam *exam, const attention_shape *shape, sb_type type) {
    const sb_kv_layer *layer = &shape->layer;
    size_t heads = (size_t)layer->heads * shape->group;
    sequences of = {{shape->spans[0], shape->spans[1], shape->spans[2]},
                    .attention = {.scale = 0.3f, .soft_cap = shape->soft_cap}};
    if (!lay_out(exam, &of, type, layer, shape->kind))
        return;
    if (shape->has_sinks)
        of.attention.sinks = sb_exam_input(exam, 1, heads, SB_EXAM_ORDINARY);
    size_t key_width = (size_t)layer->heads * layer->key_size;
    sb_tensor *q = sb_exam_input(exam, of.rows, shape->group * key_width,
                                 exam->round % 2 ? SB_EXAM_EXTREME : SB_EXAM_FINITE);
    sb_tensor *k = sb_exam_input(exam, of.rows, key_width, shape->kind);
    sb_tensor *v =
        sb_exam_input(exam, of.rows, (size_t)layer->heads * layer->value_size, shape->kind);
    sb_tensor *y = sb_exam_output(exam), *projected = sb_exam_output(exam);
    size_t width = heads * layer->value_size;
    bool projects = width % SB_GROUP == 0 && exam->round >= KERNELS;
    sb_matrix *output = projects ? sb_exam_matrix(exam, SB_TYPE_Q8_0, 3, width) : NULL;
    sb_op_attention(exam->device, y, q, k, layer->values_in_keys ? NULL : v, &of.attention);
    if (projects) { /* whose input the attention prepares */
        sb_op_linear(exam->device, &(sb_projection){projected, output}, 1, y);
        sb_exam_compare(exam, "its projection", projected);
    }
    sb_exam_compare(exam, "the attention", y);
}

/* Each kernel takes each shape. The first is for start-up. */
static const attention_shape tiled_shapes[] = {
    {{1, 8, 8, .window = 70}, 3, {{262, 4}}, .has_sinks = true},
    {{2, 40, 37}, 3, {{250, 13}, {0, 1}, {520, 2}}, .soft_cap = 4},
    {{1, 16, 64, .window = 45}, 5, {{286, 17}, {0, 3}}, .kind = SB_EXAM_FINITE},
    {{1, 72, 64, .values_in_keys = true}, 20, {{287, 2}, {3, 1}}},
    {{1, 8, 288, .window = 3}, 1, {{250, 40}}, .has_sinks = true, .kind = SB_EXAM_EXTREME},
};

static void tiles(sb_exam *exam) {
    uint32_t shape = exam->round / KERNELS % SB_COUNT(tiled_shapes);
    bool is_latent = tiled_shapes[shape].layer.values_in_keys; /* tuned only in f16 */
    sb_type type = pool_type(is_latent ? 0 : exam->round / TILES);
    sb_kernel_name kernel = sb_attention_kernel(tile_of(exam), type);
    bool is_apart = (exam->round + exam->round / KERNELS) % 2;
    sb_forced_forms forms = {.queries = tile_of(exam),
                             .splitting = is_apart ? SB_SPLITS_APART : SB_SPLITS_TOGETHER};
    uint64_t before = sb_exam_force(exam, forms, kernel.text);
    attend(exam, &tiled_shapes[shape], type);
    sb_exam_expect_launch(exam, kernel.text, before);
}

/* In the forms that the host picks. One has more splits than a warp folds at a time. */
static void any_shape(sb_exam *exam) {
    static const attention_shape shapes[] = {
        {{2, 5, 3}, 2, {{255, 3}, {0, 2}}, .soft_cap = 2, .has_sinks = true},
        {{1, 8, 4}, 2, {{8800, 1}, {40, 1}}},
        {{2, 32, 32}, 4, {{240, 37}, {300, 1}, {0, 2}}},
        {{1, 24, 10, .values_in_keys = true, .window = 300}, 2, {{700, 3}}},
        {{1, 576, 512, .values_in_keys = true}, 20, {{40, 1}}},
        {{1, 8, 8, .window = 1}, 1, {{255, 2}}, .kind = SB_EXAM_EXTREME},
    };
    attend(exam, &shapes[exam->round / 2 % SB_COUNT(shapes)], pool_type(exam->round));
}

/* Rows within the budget and over it, with many tied merits. */
static void indexed(sb_exam *exam) {
    static const sb_index_budget budgets[] = {{4, 3}, {2, 140}, {8, 1}};
    static const sb_span spans[][SPANS] = {{{13, 5}}, {{277, 8}, {700, 1}, {0, 3}}, {{600, 9}}};
    uint32_t turn = exam->round / 2 % SB_COUNT(budgets);
    sb_index_budget budget = budgets[turn];
    sb_kv_layer layer = {1, 8, 8};
    sequences of = {{spans[turn][0], spans[turn][1], spans[turn][2]}, .attention = {.scale = 0.3f}};
    if (!lay_out(exam, &of, pool_type(exam->round), &layer, SB_EXAM_TIES))
        return;
    sb_tensor *index_q =
        sb_exam_input(exam, of.rows, 16, exam->round % 2 ? SB_EXAM_EXTREME : SB_EXAM_TIES);
    sb_tensor *q = sb_exam_input(exam, of.rows, 24, SB_EXAM_ORDINARY);
    sb_tensor *k = sb_exam_input(exam, of.rows, 8, SB_EXAM_TIES);
    sb_tensor *v = sb_exam_input(exam, of.rows, 8, SB_EXAM_ORDINARY);
    sb_tensor *choices = sb_exam_output(exam), *y = sb_exam_output(exam);
    sb_op_write_kv(exam->device, &of.attention, k, v);
    /* The one layer is its own index, so it has been written already. */
    if (sb_tensor_shape(exam->device, choices, of.rows, budget.chosen))
        sb_table(exam->device)
            ->choose_groups(exam->device, choices, index_q, &of.attention, budget);
    sb_op_indexed_attention(exam->device, y, q, k, v, choices, &of.attention, budget);
    sb_exam_compare(exam, "the attention", y);
}

static void whole(sb_exam *exam) {
    static const struct {
        sb_span spans[2];
        uint32_t size, window, group;
        bool causal, has_bias;
        sb_exam_values kind; /* of the values */
    } shapes[] = {
        {{{0, 5}, {0, 1}}, 8, 3, 1, .has_bias = true},
        {{{0, 261}, {0, 2}}, 8, 0, 1, .has_bias = true},
        {{{0, 3}, {0, 270}}, 8, 20, 1},
        {{{0, 35}, {0, 33}}, 40, 0, 3, .causal = true},
        {{{0, 37}, {0, 4}}, 8, 2, 1, .kind = SB_EXAM_EXTREME},
    };
    size_t turn = exam->round / TILES % SB_COUNT(shapes), group = shapes[turn].group;
    size_t rows = shapes[turn].spans[0].row_count + shapes[turn].spans[1].row_count;
    size_t kv_heads = rows < 100 ? 2 : 1, width = kv_heads * shapes[turn].size;
    sb_whole_attention attention = {
        shapes[turn].spans, 2, shapes[turn].size, shapes[turn].window, shapes[turn].causal, 0.3f};
    if (shapes[turn].has_bias)
        attention.distance_bias =
            sb_exam_input(exam, SB_DISTANCE_BUCKETS, kv_heads * group, SB_EXAM_ORDINARY);
    sb_tensor *q = sb_exam_input(exam, rows, group * width, SB_EXAM_EXTREME);
    sb_tensor *k = sb_exam_input(exam, rows, width, SB_EXAM_ORDINARY);
    sb_tensor *v = sb_exam_input(exam, rows, width, shapes[turn].kind);
    sb_tensor *y = sb_exam_output(exam);
    sb_kernel_name kernel = sb_attention_kernel(tile_of(exam), SB_TYPE_F32);
    uint64_t before = sb_exam_force(exam, (sb_forced_forms){.queries = tile_of(exam)}, kernel.text);
    sb_op_whole_attention(exam->device, y, q, k, v, &attention);
    sb_exam_compare(exam, "the attention", y);
    sb_exam_expect_launch(exam, kernel.text, before);
}

const sb_cuda_case sb_cuda_attention_cases[] = {
    {"attention", tiles, KERNELS, KERNELS *SB_COUNT(tiled_shapes)},
    {"attention of any shape", any_shape, 0, 12},
    {"indexed attention", indexed, 2, 6},
    {"whole attention", whole, TILES, 5 * TILES},
    {0},
};
