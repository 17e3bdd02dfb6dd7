#include "ops/internal.h"

#include "base/alloc.h"

#include <assert.h>
#include <string.h>

/* A matrix's description takes the cache line before its panels. */
enum { HEADER_BYTES = 64 };
static_assert(sizeof(sb_matrix) <= HEADER_BYTES, "the description must fit");
static_assert((int)SB_MATRIX_FILL_ROWS == (int)SB_PANEL, "filling goes fastest by whole panels");

struct sb_matrix_store {
    uint8_t *bytes;
    uint64_t used, capacity;
};

uint64_t sb_matrix_bytes(sb_type type, size_t outputs, size_t inputs) {
    return HEADER_BYTES + (uint64_t)sb_divide_up(outputs, SB_PANEL) * sb_panel_bytes(type, inputs);
}

sb_matrix_store *sb_matrix_store_create(uint64_t bytes) {
    sb_matrix_store *store = SB_NEW(sb_matrix_store);
    if (!store)
        return NULL;
    *store = (sb_matrix_store){.bytes = sb_alloc_aligned(bytes, 1), .capacity = bytes};
    if (store->bytes)
        return store;
    sb_free(store);
    return NULL;
}

void sb_matrix_store_free(sb_matrix_store *store) {
    if (store)
        sb_free(store->bytes);
    sb_free(store);
}

static uint8_t *panel_of(const sb_matrix *matrix, size_t output) {
    return matrix->panels + output / SB_PANEL * matrix->panel_bytes;
}

sb_matrix *sb_matrix_create(sb_matrix_store *store, sb_type type, size_t outputs, size_t inputs) {
    uint64_t bytes = sb_matrix_bytes(type, outputs, inputs);
    if (bytes > store->capacity - store->used)
        return NULL;
    uint8_t *start = store->bytes + store->used;
    store->used += bytes;
    sb_matrix *matrix = (sb_matrix *)start;
    *matrix =
        (sb_matrix){type, outputs, inputs, sb_panel_bytes(type, inputs), start + HEADER_BYTES};
    if (outputs % SB_PANEL) /* the lanes past the last output are computed, then dropped */
        memset(panel_of(matrix, outputs), 0, matrix->panel_bytes);
    return matrix;
}

void sb_matrix_fill(sb_matrix *matrix, size_t first_output, size_t count, const void *stored) {
    size_t row_bytes = sb_type_bytes(matrix->type, matrix->inputs);
    for (size_t done = 0, rows; done < count; done += rows) {
        size_t output = first_output + done;
        rows = SB_MIN(count - done, SB_PANEL - output % SB_PANEL);
        sb_panel_pack(matrix->type, panel_of(matrix, output), output % SB_PANEL, rows,
                      matrix->inputs, (const uint8_t *)stored + done * row_bytes);
    }
}

void sb_matrix_set_factor(sb_matrix *matrix, float factor) {
    matrix->has_factor = true;
    matrix->factor = factor;
}

static void read_stored_row(const sb_matrix *matrix, size_t output, float *values) {
    const uint8_t *panel = panel_of(matrix, output);
    if (!sb_type_is_quantised(matrix->type)) {
        for (size_t i = 0; i < matrix->inputs; i++)
            values[i] = sb_panel_read_float(matrix->type, panel, output % SB_PANEL, i);
        return;
    }
    for (size_t i = 0; i < matrix->inputs / SB_GROUP; i++) {
        sb_quant_group group;
        sb_panel_read_group(matrix->type, panel, output % SB_PANEL, i, &group);
        sb_quant_to_f32(matrix->type, &group, values + i * SB_GROUP);
    }
}

void sb_matrix_read_row(const sb_matrix *matrix, size_t output, float *values) {
    read_stored_row(matrix, output, values);
    for (size_t i = 0; matrix->has_factor && i < matrix->inputs; i++)
        values[i] *= matrix->factor;
}
