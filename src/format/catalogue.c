#include "format/catalogue.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/util.h"
#include "format/mxfp4_pairs.h"

#include <stdlib.h>
#include <string.h>

enum { TENSOR_LIMIT = 1 << 20, ALL_HEADERS_LIMIT = 128 << 20 };

void sb_catalogue_free(sb_catalogue *catalogue) {
    for (size_t i = 0; i < catalogue->file_count; i++)
        sb_input_close(&catalogue->files[i]);
    sb_free(catalogue->files);
    sb_free(catalogue->tensors);
    sb_arena_free(&catalogue->names);
    *catalogue = (sb_catalogue){0};
}

sb_status sb_catalogue_add_file(sb_catalogue *catalogue, const char *path, const sb_input **file,
                                sb_error *error) {
    if (!SB_RESERVE(catalogue->files, catalogue->file_capacity, catalogue->file_count + 1))
        return SB_FAIL_NOMEM(error);
    SB_TRY(sb_input_open(&catalogue->files[catalogue->file_count], path, error));
    *file = &catalogue->files[catalogue->file_count++];
    return SB_OK;
}

sb_status sb_catalogue_count_header(sb_catalogue *catalogue, uint64_t bytes, sb_error *error) {
    catalogue->header_bytes += bytes;
    if (catalogue->header_bytes > ALL_HEADERS_LIMIT)
        return SB_FAIL(error, SB_ERR_LIMIT, "with %s, the model's headers have more than %d bytes",
                       catalogue->files[catalogue->file_count - 1].path, ALL_HEADERS_LIMIT);
    return SB_OK;
}

static sb_status measure(sb_stored_tensor *tensor, const char *path, sb_error *error) {
    const sb_type_info *type = sb_type_describe(tensor->type);
    const sb_shape *shape = &tensor->shape;
    uint64_t row = shape->rank ? shape->extents[shape->rank - 1] : 1;
    if (row % type->block_elements)
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "%s: tensor %s has rows of %llu, but %s needs a multiple of %u", path,
                       tensor->name, (unsigned long long)row, type->name, type->block_elements);
    bool overflow =
        __builtin_mul_overflow(row / type->block_elements, type->block_bytes, &tensor->bytes);
    for (uint32_t i = 0; i + 1 < shape->rank; i++)
        overflow |= __builtin_mul_overflow(tensor->bytes, shape->extents[i], &tensor->bytes);
    if (overflow)
        return SB_FAIL(error, SB_ERR_FORMAT, "%s: the size of tensor %s overflows", path,
                       tensor->name);
    return SB_OK;
}

static bool keep_text(sb_catalogue *catalogue, const char **text) {
    if (!*text)
        return true;
    *text = sb_arena_strndup(&catalogue->names, *text, strlen(*text));
    return *text != NULL;
}

void sb_stored_tensor_set_dtype(sb_stored_tensor *tensor, const char *dtype) {
    if (strcmp(dtype, "F32") == 0)
        tensor->type = SB_TYPE_F32;
    else if (strcmp(dtype, "F16") == 0)
        tensor->type = SB_TYPE_F16;
    else if (strcmp(dtype, "BF16") == 0)
        tensor->type = SB_TYPE_BF16;
    else
        tensor->foreign_type = dtype;
}

static const char *origin(const sb_catalogue *catalogue, const sb_stored_tensor *tensor) {
    return tensor->memory ? "the tensors" : catalogue->files[tensor->file].path;
}

sb_status sb_catalogue_add(sb_catalogue *catalogue, sb_stored_tensor *tensor, sb_error *error) {
    if (!tensor->memory)
        tensor->file = catalogue->file_count - 1;
    if (catalogue->tensor_count == TENSOR_LIMIT)
        return SB_FAIL(error, SB_ERR_LIMIT, "%s: the model has more than %d tensors",
                       origin(catalogue, tensor), TENSOR_LIMIT);
    if (!tensor->foreign_type)
        SB_TRY(measure(tensor, origin(catalogue, tensor), error));
    if (!tensor->memory && !catalogue->header_only)
        SB_TRY(sb_input_check_range(&catalogue->files[tensor->file], tensor->offset, tensor->bytes,
                                    error));
    if (!keep_text(catalogue, &tensor->name) || !keep_text(catalogue, &tensor->foreign_type) ||
        !SB_RESERVE(catalogue->tensors, catalogue->tensor_capacity, catalogue->tensor_count + 1))
        return SB_FAIL_NOMEM(error);
    catalogue->tensors[catalogue->tensor_count++] = *tensor;
    return SB_OK;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const sb_stored_tensor *)a)->name, ((const sb_stored_tensor *)b)->name);
}

sb_status sb_catalogue_finish(sb_catalogue *catalogue, sb_error *error) {
    if (catalogue->tensor_count == 0)
        return SB_FAIL(error, SB_ERR_FORMAT, "%s holds no weights", catalogue->files[0].path);
    sb_stored_tensor *tensors = catalogue->tensors;
    qsort(tensors, catalogue->tensor_count, sizeof *tensors, compare_names);
    for (size_t i = 1; i < catalogue->tensor_count; i++)
        if (compare_names(&tensors[i - 1], &tensors[i]) == 0)
            return SB_FAIL(error, SB_ERR_FORMAT, "%s: tensor %s is stored twice",
                           origin(catalogue, &tensors[i]), tensors[i].name);
    return SB_OK;
}

sb_stored_tensor *sb_catalogue_find(const sb_catalogue *catalogue, const char *name) {
    sb_stored_tensor key = {.name = name};
    return bsearch(&key, catalogue->tensors, catalogue->tensor_count, sizeof key, compare_names);
}

sb_status sb_catalogue_read(const sb_catalogue *catalogue, const sb_stored_tensor *tensor,
                            uint64_t offset, size_t length, void *bytes, sb_error *error) {
    if (offset > tensor->bytes || length > tensor->bytes - offset)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "read past the end of tensor %s", tensor->name);
    if (tensor->scales)
        return sb_mxfp4_pairs_read(catalogue, tensor, offset, length, bytes, error);
    if (!tensor->memory)
        return sb_input_read(&catalogue->files[tensor->file], tensor->offset + offset, length,
                             bytes, error);
    memcpy(bytes, (const char *)tensor->memory + offset, length);
    return SB_OK;
}

bool sb_shape_equal(const sb_shape *a, const sb_shape *b) {
    return a->rank == b->rank && memcmp(a->extents, b->extents, a->rank * sizeof(uint64_t)) == 0;
}

sb_status sb_catalogue_compare(const sb_catalogue *catalogue, const sb_stored_tensor *a,
                               const sb_stored_tensor *b, bool *same, sb_error *error) {
    enum { CHUNK = 256 << 10 };
    *same = !a->foreign_type && !b->foreign_type && a->type == b->type &&
            sb_shape_equal(&a->shape, &b->shape);
    char *chunks = sb_alloc(2, CHUNK);
    sb_status status = chunks ? SB_OK : SB_FAIL_NOMEM(error);
    for (uint64_t at = 0; status == SB_OK && *same && at < a->bytes; at += CHUNK) {
        size_t length = (size_t)SB_MIN(a->bytes - at, (uint64_t)CHUNK);
        status = sb_catalogue_read(catalogue, a, at, length, chunks, error);
        if (status == SB_OK)
            status = sb_catalogue_read(catalogue, b, at, length, chunks + CHUNK, error);
        *same = status == SB_OK && memcmp(chunks, chunks + CHUNK, length) == 0;
    }
    sb_free(chunks);
    return status;
}
