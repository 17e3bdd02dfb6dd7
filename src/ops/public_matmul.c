/* Products with the caller's unpacked weights. These are cut into slabs of outputs, and a few slabs
 * at a time are packed and then multiplied as a model's weights are, while still in the cache.
 * A few rows skip the packing: see unpacked_matmul.h. */
#include "base/error.h"
#include "base/fpenv.h"
#include "ops/pack.h"
#include "ops/unpacked_matmul.h"

enum {
    ROUND_BYTES_A_THREAD = 256 << 10,
    ROUND_SLABS = 64,
    /* The activations are prepared again for each round, so with many rows a slab is wider. */
    MOST_OUTPUTS_FOR_ROWS = 1024,
};

enum { RESULTS, BIAS, ACTIVATIONS };

typedef struct {
    const sb_stack *y, *weight;
    const float *x;    /* [matrix][row][input] */
    const float *bias; /* may be NULL */
    float *results;    /* slab after slab, each [row][output] */
    size_t rows, slab_outputs, slabs_a_matrix, round_bytes;
} product_plan;

typedef struct {
    size_t matrix, first_output, outputs;
    float *results;
} slab;

static slab slab_at(const product_plan *plan, size_t index) {
    size_t all = plan->weight->first.rows, matrix = index / plan->slabs_a_matrix;
    size_t first = index % plan->slabs_a_matrix * plan->slab_outputs;
    return (slab){matrix, first, SB_MIN(plan->slab_outputs, all - first),
                  plan->results + (matrix * all + first) * plan->rows};
}

/* Multiplies as many slabs from `first` on as make a round, and returns their number. */
static size_t multiply_round(sb_device *device, const product_plan *plan, size_t first,
                             size_t end) {
    sb_view weights[ROUND_SLABS];
    sb_matrix matrices[ROUND_SLABS];
    sb_product products[ROUND_SLABS];
    size_t count = 0, bytes = 0;
    for (; count < ROUND_SLABS && first + count < end && bytes < plan->round_bytes; count++) {
        slab part = slab_at(plan, first + count);
        sb_view weight = sb_stack_item(plan->weight, part.matrix);
        weight.data = sb_view_at(&weight, part.first_output, 0);
        weight.rows = part.outputs;
        weights[count] = weight;
        products[count] = (sb_product){.y = part.results,
                                       .x = plan->x + part.matrix * plan->rows * weight.columns,
                                       .rows = plan->rows,
                                       .weight = &matrices[count],
                                       .bias = plan->bias ? plan->bias + part.first_output : NULL};
        bytes += sb_pack_bytes(&weight);
    }
    if (sb_pack(device, weights, count, matrices))
        sb_multiply(device, products, count);
    return count;
}

static void write_slab(sb_device *device, const product_plan *plan, slab part) {
    sb_view y = sb_stack_item(plan->y, part.matrix);
    y.data = sb_view_at(&y, 0, part.first_output);
    y.columns = part.outputs;
    sb_view_write(device, &y,
                  &(sb_tensor){.values = part.results, .rows = y.rows, .width = part.outputs});
}

/* Plain f32 needs no copy. It may still overlap y, which is written last. */
static const float *read_activations(sb_device *device, const sb_stack *x) {
    const sb_view *first = &x->first;
    bool is_plain = first->element == SB_ELEMENT_F32 && first->column_stride == 1 &&
                    first->row_stride == (ptrdiff_t)first->columns &&
                    (x->count == 1 || x->stride == (ptrdiff_t)(first->rows * first->columns));
    return is_plain ? first->data : sb_stack_read(device, ACTIVATIONS, x)->values;
}

static void multiply(sb_device *device, const sb_stack *y, const sb_stack *x,
                     const sb_stack *weight, const sb_view *bias) {
    size_t rows = x->first.rows, threads = sb_pool_threads(device->pool);
    product_plan plan = {.y = y,
                         .weight = weight,
                         .x = read_activations(device, x),
                         .bias = bias ? sb_view_read(device, BIAS, bias)->values : NULL,
                         .rows = rows,
                         .round_bytes = threads * ROUND_BYTES_A_THREAD};
    if (!sb_tensor_shape(device, &device->tensors[RESULTS], y->count * rows, y->first.columns))
        return;
    plan.results = device->tensors[RESULTS].values;
    if (sb_unpacked_suits(rows, &weight->first)) {
        sb_multiply_unpacked(device, plan.results, plan.x, rows, weight, plan.bias);
        sb_stack_write(device, y, &device->tensors[RESULTS]);
        return;
    }
    size_t panel_bytes = sb_panel_bytes(sb_view_type(&weight->first), weight->first.columns);
    size_t panels_for_rows =
        sb_divide_up(SB_MIN(4 * rows, (size_t)MOST_OUTPUTS_FOR_ROWS), SB_PANEL);
    size_t panels_for_threads = SB_MAX(sb_divide_up(plan.round_bytes, panel_bytes), 4 * threads);
    plan.slab_outputs = SB_PANEL * SB_MAX(panels_for_rows, panels_for_threads);
    plan.slabs_a_matrix = sb_divide_up(weight->first.rows, plan.slab_outputs);

    size_t slabs = y->count * plan.slabs_a_matrix;
    for (size_t done = 0; done < slabs;)
        done += multiply_round(device, &plan, done, slabs);
    for (size_t i = 0; i < slabs; i++)
        write_slab(device, &plan, slab_at(&plan, i));
}

static sb_status check_and_multiply(sb_device *device, const sb_stack *y, const sb_stack *x,
                                    const sb_stack *weight, const sb_view *bias, sb_error *error) {
    SB_TRY(sb_stack_check(x, "x", SB_ANY_SIZE, SB_ANY_SIZE, SB_ANY_SIZE, error));
    SB_TRY(sb_stack_check(weight, "weight", x->count, SB_ANY_SIZE, x->first.columns, error));
    SB_TRY(sb_stack_check(y, "y", x->count, x->first.rows, weight->first.rows, error));
    if (bias)
        SB_TRY(sb_view_check(bias, "bias", 1, weight->first.rows, error));
    if (x->first.rows == 0)
        return SB_OK;
    sb_fpenv saved = sb_fpenv_enter();
    multiply(device, y, x, weight, bias);
    sb_fpenv_leave(saved);
    return sb_device_finish(device, error);
}

sb_status sb_ops_matmul(sb_device *device, const sb_view *y, const sb_view *x,
                        const sb_view *weight, const sb_view *bias, sb_error *error) {
    if (!y || !x || !weight)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "%s is NULL", !y ? "y" : !x ? "x" : "weight");
    return check_and_multiply(device, &(sb_stack){*y, 1, 0}, &(sb_stack){*x, 1, 0},
                              &(sb_stack){*weight, 1, 0}, bias, error);
}

sb_status sb_ops_matmul_stacks(sb_device *device, const sb_stack *y, const sb_stack *x,
                               const sb_stack *weight, sb_error *error) {
    return check_and_multiply(device, y, x, weight, NULL, error);
}
