#include "adapters/stored_factors.h"

#include "base/alloc.h"
#include "base/util.h"

#include <stdio.h>
#include <string.h>

/* What takes the place of ".weight" in the names of A and B. */
typedef struct {
    const char *a, *b;
} name_endings;

static name_endings endings_of(const sb_stored_factors *self, const sb_weight *weight) {
    if (!self->peft)
        return (name_endings){".weight.lora_a", ".weight.lora_b"};
    return weight->part == SB_PART_EMBEDDINGS
               ? (name_endings){".lora_embedding_A", ".lora_embedding_B"}
               : (name_endings){".lora_A.weight", ".lora_B.weight"};
}

/* GGUF stores the embeddings' A with a row for each token. */
static bool is_a_transposed(const sb_stored_factors *self) {
    return !self->peft && self->files.selected.weight.part == SB_PART_EMBEDDINGS;
}

/* Latent attention multiplies by the transpose of the keys' rows. Conv1D is stored transposed too,
 * but PEFT gives it the factors of any other linear module. */
static bool is_transposed(const sb_placement *at) {
    return at->origin.band && at->origin.transposed;
}

static sb_status check_factor(const sb_stored_tensor *tensor, uint64_t rows, uint64_t columns,
                              sb_error *error) {
    if (tensor->foreign_type)
        return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                       "tensor %s has the type %.32s, which is not supported", tensor->name,
                       tensor->foreign_type);
    if (sb_shape_equal(&tensor->shape, &(sb_shape){2, {rows, columns}}))
        return SB_OK;
    return SB_FAIL(error, SB_ERR_FORMAT,
                   "tensor %s does not have the shape [%llu, %llu]: is this the adapter's base?",
                   tensor->name, (unsigned long long)rows, (unsigned long long)columns);
}

static sb_status check_shapes(const sb_stored_factors *self, uint64_t rank, sb_error *error) {
    const sb_placement *at = &self->files.selected;
    bool is_table = at->weight.part == SB_PART_EMBEDDINGS;
    uint64_t inputs = is_transposed(at) ? self->factors.outputs : self->factors.inputs;
    uint64_t outputs = is_table          ? self->factors.outputs
                       : at->origin.band ? at->shape.extents[0]
                                         : at->fused_rows;
    if (at->weight.row->copies && !at->origin.band)
        return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                       "tensor %s adapts a stack of matrices, which is not supported",
                       at->tensor->name);
    if (rank < 1 || rank > SB_MAX_ADAPTER_RANK)
        return SB_FAIL(error, SB_ERR_FORMAT, "tensor %s must be a matrix of a rank from 1 to %d",
                       at->tensor->name, SB_MAX_ADAPTER_RANK);
    SB_TRY(check_factor(at->tensor, outputs, rank, error));
    return is_a_transposed(self) ? check_factor(self->a, inputs, rank, error)
                                 : check_factor(self->a, rank, inputs, error);
}

static sb_status select_weight(sb_adapter_source *source, const sb_weight *weight,
                               sb_low_rank *factors, sb_error *error) {
    sb_stored_factors *self = (sb_stored_factors *)source;
    name_endings endings = endings_of(self, weight);
    sb_stored_tensor *b = sb_file_source_find(&self->files, weight, endings.b);
    if (!b) {
        const sb_stored_tensor *alone = sb_file_source_find(&self->files, weight, endings.a);
        return alone ? SB_FAIL(error, SB_ERR_FORMAT, "tensor %s lacks its B", alone->name) : SB_OK;
    }
    sb_string module = {b->name, strlen(b->name) - strlen(endings.b)};
    char name[SB_TENSOR_NAME_SIZE];
    snprintf(name, sizeof name, "%.*s%s", (int)module.length, module.bytes, endings.a);
    sb_stored_tensor *a = sb_catalogue_find(self->files.catalogue, name);
    if (!a)
        return SB_FAIL(error, SB_ERR_FORMAT, "tensor %s is missing", name);
    a->claimed = b->claimed = true;
    self->a = a;
    self->factors = *factors;
    uint64_t rank = b->shape.rank == 2 ? b->shape.extents[1] : 0;
    SB_TRY(check_shapes(self, rank, error));
    factors->rank = self->factors.rank = (uint32_t)rank;
    if (self->peft)
        return sb_peft_scale(self->peft, module, weight->at, factors->rank, &factors->scale, error);
    factors->scale = self->alpha != 0 ? (float)((double)self->alpha / factors->rank) : 1;
    return SB_OK;
}

/* llama.cpp's converter interleaves the delta rule's heads, and a base from GGUF keeps that order.
 * Where the adapter is of the other format, this finds an element of the heads in its order. */
static size_t among_heads(const sb_stored_factors *self, size_t index, size_t head_size) {
    sb_site at = self->files.selected.weight.at;
    const sb_scan_shape *scan = &at.config->recurrent.scan;
    if (scan->interleaved == !self->peft)
        return index;
    size_t head = index / head_size;
    size_t period = scan->interleaved ? scan->groups : scan->heads / scan->groups;
    return (head % period * (scan->heads / period) + head / period) * head_size + index % head_size;
}

static bool is_of_delta_rule(const sb_weight *weight) {
    return weight->at.layer && weight->at.layer->mixer == &sb_delta_block;
}

/* The row of B for an output of the weight, or for an input if the weight is transposed. */
static size_t row_in_b(const sb_stored_factors *self, size_t row) {
    const sb_placement *at = &self->files.selected;
    if (at->origin.band)
        return at->start / at->shape.extents[1] + row;
    if (at->weight.part == SB_PART_EMBEDDINGS)
        return row;
    if (is_of_delta_rule(&at->weight)) {
        const sb_scan_shape *scan = &at->weight.at.config->recurrent.scan;
        size_t keys = 2 * (size_t)scan->groups * scan->key_size;
        sb_part part = at->weight.part;
        if (part == SB_PART_RECURRENT_INPUT && row >= keys)
            row = keys + among_heads(self, row - keys, scan->value_size);
        else if (part == SB_PART_RECURRENT_GATE)
            row = among_heads(self, row, scan->value_size);
        else if (part == SB_PART_INPUT_GATE || part == SB_PART_STEP)
            row = among_heads(self, row, 1);
    }
    return sb_placement_row(at, row);
}

static size_t column_in_a(const sb_stored_factors *self, size_t column) {
    const sb_weight *weight = &self->files.selected.weight;
    if (weight->part == SB_PART_MIXER_OUTPUT && is_of_delta_rule(weight))
        return among_heads(self, column, weight->at.config->recurrent.scan.value_size);
    return column;
}

/* Release *values with sb_free(), after a failure too. */
static sb_status read_f32(const sb_catalogue *catalogue, const sb_stored_tensor *tensor,
                          float **values, sb_error *error) {
    size_t count = tensor->shape.extents[0] * tensor->shape.extents[1];
    *values = sb_alloc(count * sizeof(float) + tensor->bytes, 1);
    if (!*values)
        return SB_FAIL_NOMEM(error);
    void *stored = *values + count;
    SB_TRY(sb_catalogue_read(catalogue, tensor, 0, tensor->bytes, stored, error));
    sb_type_to_f32(tensor->type, stored, count, *values);
    if (!sb_type_all_finite(SB_TYPE_F32, *values, count))
        return SB_FAIL(error, SB_ERR_FORMAT, "tensor %s holds a value that is infinite or NaN",
                       tensor->name);
    return SB_OK;
}

static void arrange(const sb_stored_factors *self, const float *stored_a, const float *stored_b,
                    float *a, float *b) {
    size_t rank = self->factors.rank, inputs = self->factors.inputs;
    size_t outputs = self->factors.outputs;
    bool swaps = is_transposed(&self->files.selected); /* (BA)ᵀ = AᵀBᵀ */
    for (size_t input = 0; input < inputs; input++) {
        bool along_row = swaps || is_a_transposed(self);
        const float *from = swaps       ? stored_b + row_in_b(self, input) * rank
                            : along_row ? stored_a + input * rank
                                        : stored_a + column_in_a(self, input);
        for (size_t r = 0; r < rank; r++)
            a[r * inputs + input] = from[along_row ? r : r * inputs];
    }
    for (size_t output = 0; output < outputs; output++) {
        const float *from = swaps ? stored_a + output : stored_b + row_in_b(self, output) * rank;
        for (size_t r = 0; r < rank; r++)
            b[output * rank + r] = from[swaps ? r * outputs : r];
    }
}

static sb_status read_factors(sb_adapter_source *source, float *a, float *b, sb_error *error) {
    const sb_stored_factors *self = (sb_stored_factors *)source;
    float *stored_a = NULL, *stored_b = NULL;
    sb_status status = read_f32(self->files.catalogue, self->a, &stored_a, error);
    if (status == SB_OK)
        status = read_f32(self->files.catalogue, self->files.selected.tensor, &stored_b, error);
    if (status == SB_OK)
        arrange(self, stored_a, stored_b, a, b);
    sb_free(stored_a);
    sb_free(stored_b);
    return status;
}

static sb_status check_all_selected(const sb_adapter_source *source, sb_error *error) {
    const sb_stored_factors *self = (const sb_stored_factors *)source;
    const sb_file_source *files = &self->files;
    bool any_has_a_place = self->a != NULL;
    for (size_t i = 0; i < files->catalogue->tensor_count; i++) {
        const sb_stored_tensor *tensor = &files->catalogue->tensors[i];
        if (!tensor->claimed && !sb_file_source_ignores(*files, tensor->name))
            return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                           "tensor %.128s has no place in an adapter of this %s model, which may "
                           "have A and B for linear modules and token embeddings, but not for "
                           "experts or convolutions%s",
                           tensor->name, files->family->name,
                           any_has_a_place ? ""
                                           : ". Nor has any other: is this the adapter's base?");
    }
    return SB_OK;
}

sb_status sb_stored_factors_load(sb_stored_factors *source, const sb_model *base, sb_adapter **out,
                                 sb_error *error) {
    source->base = (sb_adapter_source){select_weight, read_factors, check_all_selected};
    return sb_adapter_from_source(base, &source->base, out, error);
}
