/* The tensors of a GGUF model, which may be split over NAME-00001-of-0000K.gguf and so on. */
#include "base/alloc.h"
#include "base/error.h"
#include "base/model_folder.h"
#include "base/util.h"
#include "format/catalogue.h"

#include <stdio.h>
#include <string.h>

/* By ggml's numbers. Those that are not supported are here to be refused by name. */
static const char *const type_names[] = {
    [0] = "f32",     [1] = "f16",      [2] = "q4_0",   [3] = "q4_1",    [6] = "q5_0",
    [7] = "q5_1",    [8] = "q8_0",     [9] = "q8_1",   [10] = "q2_k",   [11] = "q3_k",
    [12] = "q4_k",   [13] = "q5_k",    [14] = "q6_k",  [15] = "q8_k",   [16] = "iq2_xxs",
    [17] = "iq2_xs", [18] = "iq3_xxs", [19] = "iq1_s", [20] = "iq4_nl", [21] = "iq3_s",
    [22] = "iq2_s",  [23] = "iq4_xs",  [24] = "i8",    [25] = "i16",    [26] = "i32",
    [27] = "i64",    [28] = "f64",     [29] = "iq1_m", [30] = "bf16",   [34] = "tq1_0",
    [35] = "tq2_0",  [39] = "mxfp4",   [40] = "nvfp4",
};

static void set_type(sb_stored_tensor *tensor, const char *name) {
    for (tensor->type = 0; tensor->type < SB_TYPE_COUNT; tensor->type++)
        if (strcmp(name, sb_type_describe(tensor->type)->name) == 0)
            return;
    tensor->foreign_type = name;
}

static sb_status add_file(sb_catalogue *catalogue, const char *path, const sb_gguf *gguf,
                          sb_error *error) {
    const sb_input *file;
    SB_TRY(sb_catalogue_add_file(catalogue, path, &file, error));
    SB_TRY(sb_catalogue_count_header(catalogue, gguf->header_bytes, error));
    uint64_t end = 0;
    for (size_t i = 0; i < gguf->tensor_count; i++) {
        const sb_gguf_tensor *entry = &gguf->tensors[i];
        sb_stored_tensor tensor = {entry->name, {.rank = entry->rank}, .offset = entry->offset};
        for (uint32_t j = 0; j < entry->rank; j++)
            tensor.shape.extents[j] = entry->extents[entry->rank - 1 - j];
        char number[32];
        snprintf(number, sizeof number, "number %u", entry->type_id);
        bool named = entry->type_id < SB_COUNT(type_names) && type_names[entry->type_id];
        set_type(&tensor, named ? type_names[entry->type_id] : number);
        if (tensor.offset < end)
            return SB_FAIL(error, SB_ERR_FORMAT, "%s: tensor %s overlaps the one before it", path,
                           tensor.name);
        SB_TRY(sb_catalogue_add(catalogue, &tensor, error));
        end = tensor.offset + tensor.bytes;
    }
    return SB_OK;
}

typedef struct {
    int64_t number, count, tensors; /* the number counts from 0 */
} split;

static sb_status read_split(const sb_gguf *gguf, const char *path, split *out, sb_error *error) {
    *out = (split){.count = 1, .tensors = -1};
    if (sb_gguf_get_integer(gguf, "split.no", &out->number, NULL) != SB_OK ||
        sb_gguf_get_integer(gguf, "split.count", &out->count, NULL) != SB_OK ||
        sb_gguf_get_integer(gguf, "split.tensors.count", &out->tensors, NULL) != SB_OK ||
        out->count < 0 || out->count > UINT16_MAX)
        return SB_FAIL(error, SB_ERR_FORMAT, "%s: the split.* keys are invalid", path);
    return SB_OK;
}

static sb_status add_part(sb_catalogue *catalogue, const char *path, split expected,
                          sb_error *error) {
    sb_gguf *gguf;
    SB_TRY(sb_gguf_open(path, &gguf, error));
    split found;
    sb_status status = read_split(gguf, path, &found, error);
    if (status == SB_OK && (found.number != expected.number || found.count != expected.count))
        status = SB_FAIL(error, SB_ERR_FORMAT, "%s is not the part that its name says", path);
    if (status == SB_OK)
        status = add_file(catalogue, path, gguf, error);
    sb_gguf_free(gguf);
    return status;
}

enum { SUFFIX_LENGTH = sizeof "-00001-of-00002.gguf" - 1 };

static void write_suffix(char suffix[SUFFIX_LENGTH + 1], split part) {
    snprintf(suffix, SUFFIX_LENGTH + 1, "-%05u-of-%05u.gguf", (uint16_t)(part.number + 1),
             (uint16_t)part.count);
}

static sb_status add_later_parts(sb_catalogue *catalogue, const char *first_path, split part,
                                 sb_error *error) {
    char suffix[SUFFIX_LENGTH + 1];
    write_suffix(suffix, part);
    size_t length = strlen(first_path);
    if (length < SUFFIX_LENGTH || strcmp(first_path + length - SUFFIX_LENGTH, suffix) != 0)
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "%s is part of a split model, so its name must end in %s", first_path,
                       suffix);
    const char *slash = strrchr(first_path, '/');
    size_t folder_length = slash ? (size_t)(slash + 1 - first_path) : 0;
    char *folder = sb_strndup(first_path, folder_length);
    char *name = sb_strdup(first_path + folder_length);
    sb_status status = folder && name ? SB_OK : SB_FAIL_NOMEM(error);
    while (status == SB_OK && ++part.number < part.count) {
        write_suffix(name + length - folder_length - SUFFIX_LENGTH, part);
        char *path;
        status = sb_model_folder_require(folder, name, &path, error);
        if (status == SB_OK)
            status = add_part(catalogue, path, part, error);
        sb_free(path);
    }
    sb_free(name);
    sb_free(folder);
    return status;
}

sb_status sb_catalogue_read_gguf(sb_catalogue *catalogue, const char *path, const sb_gguf *gguf,
                                 sb_error *error) {
    split first;
    SB_TRY(read_split(gguf, path, &first, error));
    if (first.number != 0)
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "%s is a later part of a split model: name the part numbered 00001", path);
    SB_TRY(add_file(catalogue, path, gguf, error));
    catalogue->incomplete = catalogue->header_only && first.count > 1;
    if (catalogue->incomplete)
        return SB_OK;
    if (first.count > 1) {
        SB_TRY(add_later_parts(catalogue, path, first, error));
        if (first.tensors >= 0 && (uint64_t)first.tensors != catalogue->tensor_count)
            return SB_FAIL(error, SB_ERR_FORMAT, "the parts of %s hold %zu tensors, not %lld", path,
                           catalogue->tensor_count, (long long)first.tensors);
    }
    return sb_catalogue_finish(catalogue, error);
}
