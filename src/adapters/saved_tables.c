#include "adapters/saved_tables.h"

#include "base/error.h"
#include "base/util.h"
#include "model/transfer.h"

#define WAY_OUT "If it was not trained, save the adapter with save_embedding_layers=False"

/* Of the selected tensor, as the loader would hold it in this type. */
static sb_status hash_as(const sb_file_source *files, sb_type type, sb_digest *digest,
                         sb_error *error) {
    const sb_placement *at = &files->selected;
    sb_source_tensor stored = {at->tensor->name, at->tensor->type};
    sb_pool *pool;
    SB_TRY(sb_pool_create(1, &pool, error));
    sb_transfer *transfer = sb_transfer_create(pool, &files->base);
    sb_status status =
        transfer ? sb_transfer_matrix(transfer, &at->weight, &stored, type, NULL, digest, error)
                 : SB_FAIL_NOMEM(error);
    sb_transfer_free(transfer);
    sb_pool_free(pool);
    return status;
}

/* One more row is for a token to pad with. Any other added token is refused with the tokenizer. */
static sb_status check_rows(const sb_placement *at, sb_error *error) {
    uint64_t rows = at->tensor->shape.extents[0], tokens = at->weight.rows;
    if (rows == tokens || rows == tokens + 1)
        return SB_OK;
    return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                   "tensor %s has %llu rows, and the base's has %llu, so the model was resized or "
                   "this is not its base. If no token was added but for padding, save the adapter "
                   "with save_embedding_layers=False",
                   at->tensor->name, (unsigned long long)rows, (unsigned long long)tokens);
}

static sb_status claim(const sb_file_source *files, const sb_module *module, sb_error *error) {
    sb_stored_tensor *tensor = files->selected.tensor;
    if (!tensor->foreign_type && tensor->shape.rank == 2 &&
        tensor->shape.extents[1] == files->selected.weight.columns) {
        SB_TRY(check_rows(&files->selected, error));
        if (sb_type_is_quantised(module->type) && module->type != SB_TYPE_Q8_0)
            return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                           "tensor %s replaces a weight, and cannot be compared with the base's, "
                           "which is %s. " WAY_OUT,
                           tensor->name, sb_type_describe(module->type)->name);
        sb_digest digest = {0};
        SB_TRY(hash_as(files, module->type, &digest, error));
        tensor->claimed = sb_digest_equal(digest, module->digest);
    }
    if (tensor->claimed)
        return SB_OK;
    return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                   "tensor %s differs from the base's, and an adapter may not replace a "
                   "weight. " WAY_OUT,
                   tensor->name);
}

sb_status sb_saved_tables_claim(sb_file_source *files, const sb_model *base, sb_error *error) {
    static const sb_part parts[] = {SB_PART_EMBEDDINGS, SB_PART_HEAD};
    static const char *const endings[] = {".base_layer.weight", ".weight"};
    const sb_config *config = &base->config;
    for (size_t i = 0; i < SB_COUNT(parts); i++) {
        sb_site outside = {config};
        sb_weight weight = {parts[i], .row = sb_part_find(outside, parts[i]), .at = outside,
                            .rows = config->vocabulary_size, .columns = config->hidden_size};
        for (size_t j = 0; weight.row && j < SB_COUNT(endings); j++)
            if (sb_file_source_find(files, &weight, endings[j]))
                SB_TRY(claim(files, &base->parts[config->tied ? parts[0] : parts[i]], error));
    }
    return SB_OK;
}
