#include "ops/internal.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/fpenv.h"
#include "kernels/tables.h"

enum { ALL_FEATURES = SB_FEATURE_BF16 | SB_FEATURE_VNNI | SB_FEATURE_DOTPROD | SB_FEATURE_I8MM };

static sb_status set_up(sb_device *device, sb_compute_options options, sb_error *error) {
    if (options.numerics == SB_NUMERICS_DEFAULT)
        options.numerics = SB_NUMERICS_1;
    if (options.numerics != SB_NUMERICS_1 && options.numerics != SB_NUMERICS_DRIFT)
        return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                       "numerics contract %d is unknown; this release has 1 and drift",
                       (int)options.numerics);
    const sb_kernel_table *table;
    SB_TRY(
        sb_kernel_table_choose(sb_kernel_table_at(0), &options, &table, &device->warning, error));
    SB_TRY(sb_pool_create(options.threads, &device->pool, error));
    device->kernels = sb_kernel_table_build(table);
    options.isa = table->isa;
    options.threads = sb_pool_threads(device->pool);
    device->info = (sb_device_info){
        .options = options,
        .kernels = table->name,
        .warning = device->warning.status == SB_OK ? NULL : device->warning.message,
    };
    return SB_OK;
}

sb_status sb_device_create(const sb_compute_options *options, sb_device **out, sb_error *error) {
    *out = SB_NEW(sb_device);
    if (!*out)
        return SB_FAIL_NOMEM(error);
    sb_fpenv saved = sb_fpenv_enter();
    sb_status status = set_up(*out, options ? *options : (sb_compute_options){0}, error);
    sb_fpenv_leave(saved);
    if (status != SB_OK) {
        sb_device_free(*out);
        *out = NULL;
    }
    return status;
}

void sb_device_free(sb_device *device) {
    if (!device)
        return;
    sb_pool_free(device->pool);
    for (size_t i = 0; i < SB_SCRATCH_COUNT; i++)
        sb_free(device->scratch[i].bytes);
    for (size_t i = 0; i < SB_DEVICE_TENSORS; i++)
        sb_free(device->tensors[i].values);
    sb_free(device);
}

void sb_device_borrow_threads(sb_device *device, sb_parallel parallel) {
    sb_pool_borrow_threads(device->pool, parallel);
}

const sb_device_info *sb_device_describe(const sb_device *device) {
    return &device->info;
}

sb_pool *sb_device_pool(sb_device *device) {
    return device->pool;
}

sb_status sb_device_finish(sb_device *device, sb_error *error) {
    bool failed = device->out_of_memory;
    device->out_of_memory = false;
    return failed ? SB_FAIL_NOMEM(error) : SB_OK;
}

bool sb_kernel_table_describe(size_t index, sb_kernel_table_info *info) {
    const sb_kernel_table *table = sb_kernel_table_at(index);
    if (table)
        *info = (sb_kernel_table_info){
            .name = table->name,
            .runs_here = sb_kernel_table_runs_here(table),
            .options = {.isa = table->isa, .disabled_features = ALL_FEATURES & ~table->needs},
        };
    return table != NULL;
}

sb_status sb_kernel_table_check(size_t index, sb_error *error) {
    const sb_kernel_table *table = sb_kernel_table_at(index);
    if (!table)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "there is no kernel table %zu", index);
    if (!sb_kernel_table_runs_here(table))
        return SB_FAIL(error, SB_ERR_UNSUPPORTED, "this CPU cannot run the %s kernels",
                       table->name);
    sb_kernels kernels = sb_kernel_table_build(table);
    sb_fpenv saved = sb_fpenv_enter();
    sb_status status = sb_kernels_check(&kernels, true, error);
    sb_fpenv_leave(saved);
    return status;
}

typedef struct {
    const sb_device *device;
    sb_row_function *function;
    const void *context;
    size_t rows, rows_a_task;
} row_loop;

static void run_rows(void *context, size_t index, uint32_t thread) {
    (void)thread;
    const row_loop *loop = context;
    size_t end = SB_MIN(loop->rows, (index + 1) * loop->rows_a_task);
    for (size_t row = index * loop->rows_a_task; row < end; row++)
        loop->function(loop->device, loop->context, row);
}

void sb_device_for_rows(sb_device *device, size_t rows, size_t cost, sb_row_function *function,
                        const void *context) {
    enum { TASK_COST = 16 << 10 }; /* well above what it takes to hand a task to another core */
    row_loop loop = {device, function, context, rows, sb_divide_up(TASK_COST, cost + 1)};
    if (!device->out_of_memory)
        sb_pool_run(device->pool, sb_divide_up(rows, loop.rows_a_task), run_rows, &loop);
}
