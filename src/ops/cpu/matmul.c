/* Tiling and threading for matmuls. Threads share out rows and panels, never the inputs, so neither
 * can reorder a sum. */
#include "ops/cpu/internal.h"

#include <string.h>

enum {
    /* A block of this many rows stays in the second-level cache while a few panels pass by. */
    CHUNK_ROWS = 192,
    PANELS_A_PASS = 4,
    /* With few rows the weights are what costs, so each panel is read from end to end. */
    STREAMING_ROWS = 32,
    /* With fewer still, a whole block ahead is too far: a task's first block would come unfetched,
     * and its last would fetch for another thread. */
    WAITING_ROWS = 3,
    NEAR_AHEAD_BYTES = 1536,
    /* A pass writes a short piece of each row, and the processor does not foresee the next. */
    ROWS_AHEAD = 4,
    ROW_MULTIPLE = 12, /* of every table's tallest patch */
    SUMS_FLOATS = PANELS_A_PASS * CHUNK_ROWS * SB_PANEL,
};

typedef struct {
    sb_product product;
    sb_input_format format;
    size_t block;
    size_t stride; /* bytes of one row's block; prepared activations are [block][row] */
    size_t offset; /* of the prepared activations */
    bool is_prepared_by_another;
} planned_product;

typedef struct {
    const planned_product *part;
    size_t first_row, rows, first_panel, panels;
} matmul_task;

typedef struct {
    const sb_kernels *kernels;
    const planned_product *parts;
    size_t part_count;
    const matmul_task *tasks;
    uint8_t *prepared;
    float *sums;
} matmul_plan;

static uint8_t *prepared_block(const matmul_plan *plan, const planned_product *part,
                               size_t first_input, size_t row) {
    size_t index = first_input / part->block * part->product.rows + row;
    return plan->prepared + part->offset + index * part->stride;
}

/* Row `row` of every part that has so many. */
static void prepare_row(const sb_device *device, const void *context, size_t row) {
    const matmul_plan *plan = context;
    for (const planned_product *part = plan->parts; part < plan->parts + plan->part_count; part++) {
        if (part->is_prepared_by_another || row >= part->product.rows)
            continue;
        size_t inputs = part->product.weight->inputs;
        for (size_t first = 0; first < inputs; first += part->block)
            device->kernels.prepare[part->format](prepared_block(plan, part, first, row),
                                                  part->product.x + row * inputs + first,
                                                  SB_MIN(part->block, inputs - first));
    }
}

static void write_outputs(const sb_product *product, float *restrict y, size_t first, size_t count,
                          float *restrict sums) {
    for (size_t i = 0; product->weight->has_factor && i < count; i++)
        sums[i] *= product->weight->factor;
    if (product->bias)
        for (size_t i = 0; i < count; i++)
            y[first + i] = sums[i] + product->bias[first + i];
    else if (count == SB_PANEL) /* as with few rows, where a call would cost more than the copy */
        memcpy(y + first, sums, SB_PANEL * sizeof *y);
    else
        memcpy(y + first, sums, count * sizeof *y);
}

static void run_pass(const matmul_plan *plan, const matmul_task *task, size_t first_panel,
                     size_t panels, float *sums) {
    const planned_product *part = task->part;
    const sb_matrix *weight = part->product.weight;
    const uint8_t *start = weight->panels + first_panel * weight->panel_bytes;
    sb_tile tile = {.x_stride = part->stride, .rows = task->rows, .y_stride = panels * SB_PANEL};
    for (; tile.first < weight->inputs; tile.first += tile.depth) {
        tile.depth = SB_MIN(part->block, weight->inputs - tile.first);
        tile.x = prepared_block(plan, part, tile.first, task->first_row);
        tile.fold = tile.first ? SB_FOLD_ADD : SB_FOLD_SET;
        size_t here = sb_panel_bytes(weight->type, tile.first);
        size_t after = tile.first + tile.depth < weight->inputs
                           ? sb_panel_bytes(weight->type, tile.first + tile.depth)
                           : panels * weight->panel_bytes;
        if (task->rows <= WAITING_ROWS)
            after = here + NEAR_AHEAD_BYTES;
        for (size_t p = 0; p < panels; p++) {
            tile.panel = start + p * weight->panel_bytes;
            tile.next = p + 1 < panels ? tile.panel + weight->panel_bytes + here : start + after;
            tile.y = sums + p * SB_PANEL;
            plan->kernels->multiply[weight->type](&tile);
        }
    }
    size_t first = first_panel * SB_PANEL, count = SB_MIN(tile.y_stride, weight->outputs - first);
    float *y = part->product.y + task->first_row * weight->outputs;
    for (size_t row = 0; row < task->rows; row++, y += weight->outputs) {
        for (size_t i = 0; row + ROWS_AHEAD < task->rows && i < count; i += SB_CACHE_LINE_FLOATS)
            __builtin_prefetch(y + ROWS_AHEAD * weight->outputs + first + i, 1);
        write_outputs(&part->product, y, first, count, sums + row * tile.y_stride);
    }
}

static void run_task(void *context, size_t index, uint32_t thread) {
    const matmul_plan *plan = context;
    const matmul_task *task = &plan->tasks[index];
    size_t step = task->rows > STREAMING_ROWS ? PANELS_A_PASS : 1;
    for (size_t done = 0; done < task->panels; done += step)
        run_pass(plan, task, task->first_panel + done, SB_MIN(step, task->panels - done),
                 plan->sums + (size_t)thread * SUMS_FLOATS);
}

/* Returns the bytes that the prepared activations take. */
static size_t lay_out_parts(const sb_device *device, const sb_product *products, size_t count,
                            planned_product *parts) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        planned_product *made = &parts[i];
        *made = (planned_product){.product = products[i],
                                  .format = sb_input_format_of(products[i].weight->type),
                                  .block = sb_device_block(device, products[i].rows),
                                  .offset = bytes};
        made->stride = sb_input_bytes(made->format, made->block);
        for (size_t j = i; j-- > 0 && products[j].x == products[i].x;) {
            if (parts[j].format == made->format) {
                made->offset = parts[j].offset;
                made->is_prepared_by_another = true;
            }
        }
        if (!made->is_prepared_by_another)
            bytes += sb_divide_up(products[i].weight->inputs, made->block) * products[i].rows *
                     made->stride;
    }
    return bytes;
}

static size_t chunk_rows_of(size_t rows) {
    return sb_round_up(sb_divide_up(rows, sb_divide_up(rows, CHUNK_ROWS)), ROW_MULTIPLE);
}

static size_t panel_cost(const planned_product *part, size_t rows) {
    enum { ROWS_WORTH_ONE_READ = 4 };
    return (rows + ROWS_WORTH_ONE_READ) * part->product.weight->inputs;
}

/* Each task takes a fixed share of the work that is left: long streams at first, and short tasks at
 * the end, so that threads finish together. With `tasks` NULL it only counts. */
static size_t cut_into_tasks(const matmul_plan *plan, size_t threads, matmul_task *tasks) {
    enum { SMALLEST_COST = 4096 };
    const planned_product *end = plan->parts + plan->part_count;
    size_t left = 0, count = 0;
    for (const planned_product *part = plan->parts; part < end; part++)
        left += panel_cost(part, part->product.rows) *
                sb_divide_up(part->product.weight->outputs, SB_PANEL);
    for (const planned_product *part = plan->parts; part < end; part++) {
        size_t all_panels = sb_divide_up(part->product.weight->outputs, SB_PANEL);
        for (size_t row = 0, rows; row < part->product.rows; row += rows) {
            rows = SB_MIN(chunk_rows_of(part->product.rows), part->product.rows - row);
            size_t cost = panel_cost(part, rows);
            for (size_t panel = 0, panels; panel < all_panels; panel += panels) {
                panels = sb_divide_up(SB_MAX(left / (2 * threads), (size_t)SMALLEST_COST), cost);
                panels = SB_MIN(panels, all_panels - panel);
                left -= SB_MIN(left, panels * cost);
                if (tasks)
                    tasks[count] = (matmul_task){part, row, rows, panel, panels};
                count++;
            }
        }
    }
    return count;
}

void sb_cpu_products(sb_device *device, const sb_product *products, size_t count) {
    planned_product *parts = sb_device_scratch(device, SB_SCRATCH_PLAN, count, sizeof *parts);
    if (!parts)
        return;
    size_t threads = sb_pool_threads(device->pool), most_rows = 0, all_values = 0;
    size_t prepared_bytes = lay_out_parts(device, products, count, parts);
    matmul_plan plan = {.kernels = &device->kernels, .parts = parts, .part_count = count};
    size_t task_count = cut_into_tasks(&plan, threads, NULL);
    matmul_task *tasks = sb_device_scratch(device, SB_SCRATCH_TASKS, task_count, sizeof *tasks);
    plan.tasks = tasks;
    plan.prepared = sb_device_scratch(device, SB_SCRATCH_SHARED, prepared_bytes, 1);
    plan.sums = sb_device_scratch(device, SB_SCRATCH_THREADS, threads, SUMS_FLOATS * sizeof(float));
    for (size_t i = 0; i < count; i++) {
        most_rows = SB_MAX(most_rows, products[i].rows);
        if (!parts[i].is_prepared_by_another)
            all_values += products[i].rows * products[i].weight->inputs;
    }
    if (device->failed || most_rows == 0)
        return;
    cut_into_tasks(&plan, threads, tasks);
    sb_device_for_rows(device, most_rows, all_values / most_rows, prepare_row, &plan);
    sb_pool_run(device->pool, task_count, run_task, &plan);
}
