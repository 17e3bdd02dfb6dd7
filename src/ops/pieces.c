/* Operations on rows that are made of equal pieces, such as heads. */
#include "ops/internal.h"
#include "ops/layers.h"

#include <string.h>

/* The same columns of every piece of every row, and how far apart those are, in floats. */
typedef struct {
    float *start;
    size_t row_stride, piece_stride;
} columns;

typedef struct {
    columns to, from;
    size_t pieces, count;
} copying;

static columns columns_from(const sb_tensor *x, size_t pieces, size_t first) {
    return (columns){x->values + first, x->width, x->width / pieces};
}

/* Of a tensor that holds the first piece of all `rows`, then the second, and so on. */
static columns piece_by_piece(const sb_tensor *x, size_t rows) {
    return (columns){x->values, x->width, rows * x->width};
}

static float *piece_of(columns of, size_t row, size_t piece) {
    return of.start + row * of.row_stride + piece * of.piece_stride;
}

static void copy_row(const sb_device *device, const void *context, size_t row) {
    (void)device;
    const copying *step = context;
    for (size_t piece = 0; piece < step->pieces; piece++)
        memcpy(piece_of(step->to, row, piece), piece_of(step->from, row, piece),
               step->count * sizeof(float));
}

static void copy(sb_device *device, size_t rows, copying step) {
    sb_device_for_rows(device, rows, step.pieces * step.count, copy_row, &step);
}

void sb_op_slice(sb_device *device, sb_tensor *y, const sb_tensor *x, size_t pieces, size_t first,
                 size_t count) {
    if (sb_tensor_shape(device, y, x->rows, pieces * count))
        copy(device, x->rows,
             (copying){columns_from(y, pieces, 0), columns_from(x, pieces, first), pieces, count});
}

void sb_op_join(sb_device *device, sb_tensor *y, const sb_tensor *a, const sb_tensor *b,
                size_t pieces) {
    if (!sb_tensor_shape(device, y, a->rows, a->width + b->width))
        return;
    size_t of_a = a->width / pieces, of_b = b->width / pieces;
    copy(device, y->rows,
         (copying){columns_from(y, pieces, 0), columns_from(a, pieces, 0), pieces, of_a});
    copy(device, y->rows,
         (copying){columns_from(y, pieces, of_a), columns_from(b, pieces, 0), pieces, of_b});
}

void sb_op_linear_pieces(sb_device *device, sb_tensor *y, const sb_tensor *x,
                         const sb_matrix *const *weights, size_t pieces) {
    size_t rows = x->rows, inputs = weights[0]->inputs, outputs = weights[0]->outputs;
    sb_tensor *in = &device->tensors[0], *out = &device->tensors[1];
    sb_product *products = sb_device_scratch(device, SB_SCRATCH_PRODUCTS, pieces, sizeof *products);
    if (!sb_tensor_shape(device, in, pieces * rows, inputs) ||
        !sb_tensor_shape(device, out, pieces * rows, outputs) ||
        !sb_tensor_shape(device, y, rows, pieces * outputs))
        return;
    copy(device, rows,
         (copying){piece_by_piece(in, rows), columns_from(x, pieces, 0), pieces, inputs});
    for (size_t i = 0; i < pieces; i++)
        products[i] = (sb_product){sb_tensor_row(out, i * rows), sb_tensor_row(in, i * rows), rows,
                                   weights[i], NULL};
    sb_multiply(device, products, pieces);
    copy(device, rows,
         (copying){columns_from(y, pieces, 0), piece_by_piece(out, rows), pieces, outputs});
}
