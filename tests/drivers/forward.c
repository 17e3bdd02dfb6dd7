/* Loads a model, describes it as JSON, and runs one sequence through the forward pass.
 *
 *     forward MODEL auto|f32|bf16|q8_0 THREADS [CHUNK TOKENS LOGITS]
 *     forward MODEL                  only checks it, without the weights
 *
 * TOKENS is a file of int32 ids, fed CHUNK at a time. LOGITS gets a row of f32 for each. */
#include "model/forward.h"
#include "../support/whole_file.h"
#include "base/alloc.h"
#include "base/util.h"
#include "samebits/blueprint.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static sb_error error = {.message = "out of memory, or cannot write the logits"};

static void check(bool succeeded) {
    if (!succeeded) {
        fprintf(stderr, "%s\n", error.message);
        exit(2);
    }
}

static sb_dtype parse_dtype(const char *name) {
    static const char *const names[] = {"auto", "f32", "bf16", "q8_0"};
    size_t i = 0;
    while (i < SB_COUNT(names) && strcmp(name, names[i]) != 0)
        i++;
    return (sb_dtype)i;
}

static void describe(const sb_model_info *info) {
    char hash[SB_DIGEST_TEXT_SIZE];
    sb_digest_format(info->hash, hash);
    printf("{\"architecture\": \"%s\", \"dtype\": \"%s\", \"hash\": \"%s\", \"max_context\": %u, "
           "\"parameters\": %llu, \"weight_bytes\": %llu, \"kv_bytes_per_token\": %llu}\n",
           info->architecture, info->dtype, hash, info->max_context,
           (unsigned long long)info->parameters, (unsigned long long)info->weight_bytes,
           (unsigned long long)info->kv_bytes_per_token);
}

static void run(const sb_model *model, uint32_t threads, const sb_token *tokens, uint32_t count,
                uint32_t chunk, FILE *out) {
    sb_device *device;
    sb_forward *forward;
    check(sb_device_create(&(sb_compute_options){.threads = threads}, &device, &error) == SB_OK);
    check(sb_forward_create(model, device, &forward, &error) == SB_OK);
    sb_kv_shape shape = sb_model_kv_shape(model);
    sb_kv_pool *pool = sb_kv_pool_create(&shape, (uint32_t)sb_divide_up(count, SB_PAGE_TOKENS));
    uint32_t *ascending = sb_alloc(count, sizeof *ascending); /* as pages, and as output rows */
    check(pool && ascending);
    for (uint32_t i = 0; i < count; i++)
        ascending[i] = i;

    size_t width = sb_model_describe(model)->vocabulary_size;
    for (uint32_t first = 0; first < count; first += chunk) {
        uint32_t rows = SB_MIN(chunk, count - first);
        sb_span span = {.first_position = first, .row_count = rows, .pages = ascending};
        sb_batch batch = {tokens + first, rows, &span, 1, ascending, rows};
        const sb_tensor *logits;
        check(sb_forward_run(forward, pool, &batch, &error) == SB_OK);
        check(sb_forward_logits(forward, 0, rows, &logits, &error) == SB_OK);
        for (uint32_t i = 0; i < rows; i++)
            check(fwrite(sb_tensor_read(logits, i), sizeof(float), width, out) == width);
    }
    sb_free(ascending);
    sb_kv_pool_free(pool);
    sb_forward_free(forward);
    sb_device_free(device);
}

int main(int argc, char **argv) {
    if (argc == 2) {
        check(sb_model_check(argv[1], &error) == SB_OK);
        return 0;
    }
    if (argc != 4 && argc != 7)
        return 1;
    sb_model_options options = {parse_dtype(argv[2]), (uint32_t)strtoul(argv[3], NULL, 10)};
    sb_model *model;
    check(sb_model_load(argv[1], &options, &model, &error) == SB_OK);
    describe(sb_model_describe(model));
    if (argc == 7) {
        size_t length;
        char *tokens = read_whole_file(argv[5], &length);
        check(tokens);
        FILE *out = fopen(argv[6], "wb");
        check(out);
        run(model, options.threads, (const sb_token *)tokens, (uint32_t)(length / sizeof(sb_token)),
            (uint32_t)strtoul(argv[4], NULL, 10), out);
        check(fclose(out) == 0);
        sb_free(tokens);
    }
    sb_model_free(model);
    return 0;
}
