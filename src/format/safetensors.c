/* A safetensors file is a length, a JSON header of that length, and the tensors end to end. */
#include "base/alloc.h"
#include "base/model_folder.h"
#include "base/util.h"
#include "format/catalogue.h"
#include "json/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HEADER_LIMIT = 100000000 }; /* the format's own */

static sb_status read_header(sb_catalogue *catalogue, const sb_input *file, json_t **header,
                             uint64_t *data_start, sb_error *error) {
    uint64_t length;
    SB_TRY(sb_input_read(file, 0, sizeof length, &length, error));
    if (length > HEADER_LIMIT)
        return SB_FAIL(error, SB_ERR_FORMAT, "%s is not a safetensors file", file->path);
    SB_TRY(sb_input_check_range(file, sizeof length, length, error));
    SB_TRY(sb_catalogue_count_header(catalogue, length, error));
    *data_start = sizeof length + length;

    char *text = sb_alloc(length + 1, 1);
    if (!text)
        return SB_FAIL_NOMEM(error);
    sb_status status = sb_input_read(file, sizeof length, length, text, error);
    if (status == SB_OK && (status = sb_json_parse_bounded(text, length, header, error)) != SB_OK)
        sb_error_prefix(error, "the header of %s", file->path);
    sb_free(text);
    if (status == SB_OK && !json_is_object(*header))
        return SB_FAIL(error, SB_ERR_FORMAT, "the header of %s is not an object", file->path);
    return status;
}

static bool read_sizes(const json_t *array, uint64_t *sizes, size_t limit) {
    if (!json_is_array(array) || json_array_size(array) > limit)
        return false;
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *size = json_array_get(array, i);
        if (!json_is_integer(size) || json_integer_value(size) < 0)
            return false;
        sizes[i] = (uint64_t)json_integer_value(size);
    }
    return true;
}

static sb_status add_tensor(sb_catalogue *catalogue, const sb_input *file, uint64_t data_start,
                            const char *name, const json_t *entry, sb_error *error) {
    const json_t *dtype = json_object_get(entry, "dtype");
    const json_t *shape = json_object_get(entry, "shape");
    const json_t *offsets = json_object_get(entry, "data_offsets");
    sb_stored_tensor tensor = {.name = name, .shape.rank = (uint32_t)json_array_size(shape)};
    uint64_t range[2] = {0};
    if (!json_is_string(dtype) || !read_sizes(shape, tensor.shape.extents, SB_MAX_RANK) ||
        json_array_size(offsets) != 2 || !read_sizes(offsets, range, 2) || range[0] > range[1])
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "%s: tensor %s needs a valid dtype, shape and data_offsets", file->path,
                       name);
    sb_stored_tensor_set_dtype(&tensor, json_string_value(dtype));
    tensor.offset = data_start + range[0];
    tensor.bytes = range[1] - range[0];
    SB_TRY(sb_catalogue_add(catalogue, &tensor, error));
    if (tensor.bytes != range[1] - range[0])
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "%s: the data_offsets of tensor %s do not match its shape", file->path,
                       name);
    return SB_OK;
}

static int compare_places(const void *left, const void *right) {
    const sb_stored_tensor *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

/* The format allows no hole and no overlap, which also exposes a name that the header has twice. */
static sb_status check_tiling(sb_catalogue *catalogue, size_t first, const sb_input *file,
                              uint64_t end, sb_error *error) {
    if (catalogue->tensor_count > first)
        qsort(catalogue->tensors + first, catalogue->tensor_count - first, sizeof(sb_stored_tensor),
              compare_places);
    for (size_t i = first; i < catalogue->tensor_count; i++) {
        const sb_stored_tensor *tensor = &catalogue->tensors[i];
        if (tensor->offset != end)
            return SB_FAIL(error, SB_ERR_FORMAT, "%s: there is %s before tensor %s", file->path,
                           tensor->offset < end ? "an overlap" : "a gap", tensor->name);
        end += tensor->bytes;
    }
    if (end != file->size)
        return SB_FAIL(error, SB_ERR_FORMAT, "%s has %llu bytes after its last tensor", file->path,
                       (unsigned long long)(file->size - end));
    return SB_OK;
}

static sb_status add_tensors(sb_catalogue *catalogue, const sb_input *file, json_t *header,
                             uint64_t data_start, sb_error *error) {
    size_t first = catalogue->tensor_count;
    const char *name;
    json_t *entry;
    json_object_foreach (header, name, entry) {
        if (strcmp(name, "__metadata__") != 0)
            SB_TRY(add_tensor(catalogue, file, data_start, name, entry, error));
    }
    return check_tiling(catalogue, first, file, data_start, error);
}

static sb_status add_file(sb_catalogue *catalogue, const char *folder, const char *name,
                          sb_error *error) {
    char *path;
    SB_TRY(sb_model_folder_require(folder, name, &path, error));
    const sb_input *file;
    sb_status status = sb_catalogue_add_file(catalogue, path, &file, error);
    sb_free(path);
    SB_TRY(status);

    json_t *header = NULL;
    uint64_t data_start;
    status = read_header(catalogue, file, &header, &data_start, error);
    if (status == SB_OK)
        status = add_tensors(catalogue, file, header, data_start, error);
    json_decref(header);
    return status;
}

sb_status sb_catalogue_add_safetensors(sb_catalogue *catalogue, const char *folder,
                                       const char *name, const char *prefix, sb_error *error) {
    size_t first = catalogue->tensor_count;
    SB_TRY(add_file(catalogue, folder, name, error));
    for (size_t i = first; i < catalogue->tensor_count; i++) {
        sb_stored_tensor *tensor = &catalogue->tensors[i];
        size_t size = strlen(prefix) + strlen(tensor->name) + 1;
        char *longer = sb_arena_alloc(&catalogue->names, size, 1);
        if (!longer)
            return SB_FAIL_NOMEM(error);
        snprintf(longer, size, "%s%s", prefix, tensor->name);
        tensor->name = longer;
    }
    return sb_catalogue_finish(catalogue, error);
}

static sb_status add_shards(sb_catalogue *catalogue, const char *folder, const char *index_path,
                            json_t *places, json_t *seen, sb_error *error) {
    if (json_object_size(places) == 0)
        return SB_FAIL(error, SB_ERR_FORMAT, "%s has no weight_map", index_path);
    const char *tensor;
    json_t *place;
    json_object_foreach (places, tensor, place) {
        const char *name = json_string_value(place);
        if (!name || strchr(name, '/') || strlen(name) != json_string_length(place))
            return SB_FAIL(error, SB_ERR_FORMAT,
                           "%s: the shard of tensor %s must be a file in the same folder",
                           index_path, tensor);
        if (json_object_get(seen, name))
            continue;
        if (json_object_set(seen, name, place) != 0)
            return SB_FAIL_NOMEM(error);
        SB_TRY(add_file(catalogue, folder, name, error));
    }
    return SB_OK;
}

static sb_status add_index(sb_catalogue *catalogue, const char *folder, const char *name,
                           sb_error *error) {
    char *path;
    SB_TRY(sb_model_folder_require(folder, name, &path, error));
    json_t *index = NULL, *seen = json_object();
    sb_status status = seen ? sb_json_read_file(path, &index, error) : SB_FAIL_NOMEM(error);
    if (status == SB_OK)
        status =
            add_shards(catalogue, folder, path, json_object_get(index, "weight_map"), seen, error);
    json_decref(seen);
    json_decref(index);
    sb_free(path);
    return status;
}

static sb_status refuse_pickle(sb_catalogue *catalogue, const char *folder, const char *name,
                               sb_error *error) {
    (void)catalogue;
    return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                   "%s has %s, but PyTorch's pickle format is not supported: convert it to "
                   "safetensors, with save_pretrained() for example",
                   folder, name);
}

sb_status sb_catalogue_read_safetensors(sb_catalogue *catalogue, const char *folder,
                                        sb_error *error) {
    static const struct {
        const char *name;
        sb_status (*add)(sb_catalogue *, const char *folder, const char *name, sb_error *);
    } choices[] = {
        {"model.safetensors", add_file},
        {"model.safetensors.index.json", add_index},
        {"pytorch_model.bin", refuse_pickle},
        {"pytorch_model.bin.index.json", refuse_pickle},
    };
    for (size_t i = 0; i < SB_COUNT(choices); i++) {
        char *path;
        SB_TRY(sb_model_folder_find(folder, choices[i].name, &path, error));
        bool exists = path != NULL;
        sb_free(path);
        if (exists) {
            SB_TRY(choices[i].add(catalogue, folder, choices[i].name, error));
            return sb_catalogue_finish(catalogue, error);
        }
    }
    return SB_FAIL(error, SB_ERR_IO,
                   "%s has no weights: neither model.safetensors nor model.safetensors.index.json",
                   folder);
}
