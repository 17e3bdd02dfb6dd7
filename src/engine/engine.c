/* An engine's life: its options, its fingerprint and its thread. */
#include "base/alloc.h"
#include "base/fpenv.h"
#include "base/machine.h"
#include "base/util.h"
#include "engine/internal.h"
#include "model/forward.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    DEFAULT_MAX_BATCH = 64,
    DEFAULT_PREFILL_CHUNK = 512,
    DEFAULT_SPECULATION = 16,
    MAX_BATCH = 1 << 16,
    MAX_PREFILL_CHUNK = 1 << 20,
    MAX_KV_TOKENS = 1 << 30,
    LEAST_CACHE_BYTES = 256 << 20,
    WORKING_BYTES = 64 << 20, /* beside the weights, the KV pool and the activations */
};

static const sb_vocabulary no_vocabulary;

static uint64_t page_bytes(const sb_model *model) {
    sb_kv_shape shape = sb_model_kv_shape(model);
    return SB_MAX(sb_kv_page_bytes(&shape), 1);
}

/* What other programs hold is left out, so that the same limits always give the same pool. */
static uint64_t spare_memory(const sb_model *model) {
    uint64_t memory = sb_machine_memory(), addresses = sb_machine_free_addresses();
    uint64_t spare =
        SB_MIN(memory - SB_MIN(sb_model_describe(model)->weight_bytes, memory), addresses);
    uint64_t working = WORKING_BYTES + DEFAULT_PREFILL_CHUNK * sb_model_row_bytes(model);
    return spare - SB_MIN(spare / 4 * 3, working); /* short requests work in far less */
}

/* Room for a full batch of full contexts as far as a quarter of the spare memory allows, and for
 * one context as far as three quarters do. */
static uint32_t default_kv_tokens(const sb_model *model, const sb_engine_options *options) {
    uint64_t spare = spare_memory(model) / page_bytes(model);
    uint64_t context = sb_divide_up(options->context, SB_PAGE_TOKENS);
    uint64_t pages =
        SB_MAX(SB_MIN(options->max_batch * context, spare / 4), SB_MIN(context, spare * 3 / 4));
    return (uint32_t)SB_MIN(SB_MAX(pages, 1) * SB_PAGE_TOKENS, MAX_KV_TOKENS);
}

/* How many pages may be kept for the prefix cache alone. A pool whose size was chosen is used in
 * full; the default one is large, and mostly stays untouched. */
static uint32_t idle_page_limit(const sb_model *model, const sb_engine_options *asked) {
    if (asked->no_prefix_cache)
        return 0;
    if (asked->kv_tokens)
        return UINT32_MAX;
    uint64_t bytes = SB_MAX(sb_model_describe(model)->weight_bytes / 8, LEAST_CACHE_BYTES);
    return (uint32_t)SB_MIN(bytes / page_bytes(model), UINT32_MAX);
}

static sb_status settle(const char *name, uint32_t *value, uint32_t standard, uint32_t most,
                        sb_error *error) {
    if (*value > most)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "%s is %u, but it can be at most %u", name, *value,
                       most);
    if (!*value)
        *value = standard;
    return SB_OK;
}

static sb_status settle_options(const sb_model *model, sb_engine_options *options,
                                sb_error *error) {
    uint32_t longest = SB_MIN(sb_model_describe(model)->max_context, MAX_KV_TOKENS);
    if (options->context > longest)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "context is %u, but the model's longest is %u",
                       options->context, longest);
    if (!options->context)
        options->context = longest;
    SB_TRY(settle("max_batch", &options->max_batch, DEFAULT_MAX_BATCH, MAX_BATCH, error));
    SB_TRY(settle("prefill_chunk", &options->prefill_chunk, DEFAULT_PREFILL_CHUNK,
                  MAX_PREFILL_CHUNK, error));
    if (options->speculate < SB_NO_SPECULATION || options->speculate > SB_MAX_SPECULATION)
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "speculate is %d, but it must be from 0 to %d, or SB_NO_SPECULATION",
                       options->speculate, SB_MAX_SPECULATION);
    if (!options->speculate)
        options->speculate = DEFAULT_SPECULATION;
    return SB_OK;
}

/* The default pool holds a whole context if that was chosen, and otherwise what fits. It is checked
 * too, since a small model can ask for any memory for each token. */
static sb_status settle_pool(const sb_model *model, const sb_engine_options *asked,
                             sb_engine_options *options, sb_error *error) {
    uint32_t standard = default_kv_tokens(model, options);
    SB_TRY(settle("kv_tokens", &options->kv_tokens, SB_MAX(standard, asked->context), MAX_KV_TOKENS,
                  error));
    uint64_t pages = sb_divide_up(options->kv_tokens, SB_PAGE_TOKENS), memory = sb_machine_memory();
    if (pages > memory / page_bytes(model))
        return SB_FAIL(error, SB_ERR_LIMIT,
                       "%s of %u would take %" PRIu64 " MiB, but there are %" PRIu64
                       " MiB of memory; set a smaller one",
                       asked->kv_tokens || !asked->context ? "kv_tokens" : "a context",
                       options->kv_tokens, pages * page_bytes(model) >> 20, memory >> 20);
    options->kv_tokens = (uint32_t)pages * SB_PAGE_TOKENS;
    return SB_OK;
}

static sb_status list_textless_tokens(sb_terms *terms, sb_error *error) {
    const sb_vocabulary *vocabulary = terms->vocabulary;
    uint32_t count = SB_MIN(vocabulary->count, terms->row_size);
    terms->text_limit = count ? count : terms->row_size;
    sb_token *tokens = NULL;
    size_t capacity = 0;
    for (uint32_t id = 0; id < count; id++) {
        if (vocabulary->offsets[id] < vocabulary->offsets[id + 1] ||
            sb_token_list_has(sb_vocabulary_end_tokens(vocabulary), (sb_token)id))
            continue;
        if (!SB_RESERVE(tokens, capacity, terms->textless.count + 1))
            return SB_FAIL_NOMEM(error);
        tokens[terms->textless.count++] = (sb_token)id;
        terms->textless.items = tokens;
    }
    return SB_OK;
}

static void describe(sb_engine *engine, const sb_model_info *model) {
    const sb_device_info *device = sb_device_describe(engine->device);
    sb_engine_info *info = &engine->info;
    info->options.compute = device->options;
    info->numerics = device->options.numerics == SB_NUMERICS_DRIFT ? "drift" : "1";
    info->kernels = device->kernels;
    info->warning = device->warning;
    info->fingerprint = engine->fingerprint;

    sb_hasher hasher;
    sb_hasher_start(&hasher);
    sb_hasher_add_field(&hasher, info->numerics, strlen(info->numerics));
    sb_hasher_add_field(&hasher, model->dtype, strlen(model->dtype));
    sb_hasher_add_digest(&hasher, model->hash);
    sb_hasher_add_digest(&hasher, engine->terms.vocabulary->hash);
    char hash[SB_DIGEST_TEXT_SIZE];
    sb_digest_format(sb_hasher_digest(&hasher), hash);
    snprintf(engine->fingerprint, sizeof engine->fingerprint, "sb-%s-%s", info->numerics, hash);
}

static sb_status set_up(sb_engine *engine, const sb_model *model, const sb_vocabulary *vocabulary,
                        const sb_engine_options *asked, sb_error *error) {
    const sb_model_info *model_info = sb_model_describe(model);
    if (model_info->vocabulary_size > SB_SAMPLER_MAX_TOKENS)
        return SB_FAIL(error, SB_ERR_UNSUPPORTED, "the vocabulary has %u tokens; the limit is %d",
                       model_info->vocabulary_size, SB_SAMPLER_MAX_TOKENS);
    sb_engine_options *options = &engine->info.options;
    *options = *asked;
    SB_TRY(settle_options(model, options, error));
    SB_TRY(sb_device_create(&options->compute, &engine->device, error));
    /* Only now, since the threads' stacks count against a limit on address space. */
    SB_TRY(settle_pool(model, asked, options, error));
    engine->terms = (sb_terms){.vocabulary = vocabulary,
                               .row_size = model_info->vocabulary_size,
                               .context = options->context,
                               .kv_tokens = options->kv_tokens,
                               .kv_tokens_was_chosen = asked->kv_tokens != 0};
    engine->speculation = sb_speculation_for(model_info, options);
    SB_TRY(list_textless_tokens(&engine->terms, error));
    describe(engine, model_info);
    return sb_lane_init(&engine->lane, model, engine->device, options,
                        idle_page_limit(model, asked), error);
}

sb_status sb_engine_create(const sb_model *model, const sb_vocabulary *vocabulary,
                           const sb_engine_options *options, sb_engine **out, sb_error *error) {
    *out = NULL;
    sb_engine *engine = SB_NEW(sb_engine);
    if (!engine)
        return SB_FAIL_NOMEM(error);
    pthread_mutex_init(&engine->mutex, NULL);
    pthread_mutex_init(&engine->wake_mutex, NULL);
    pthread_cond_init(&engine->work_arrived, NULL);
    pthread_cond_init(&engine->step_ended, NULL);
    sb_fpenv mode = sb_fpenv_enter();
    sb_status status = set_up(engine, model, vocabulary ? vocabulary : &no_vocabulary,
                              options ? options : &(sb_engine_options){0}, error);
    sb_fpenv_leave(mode);
    if (status == SB_OK)
        *out = engine;
    else
        sb_engine_free(engine);
    return status;
}

static void *serve(void *argument) {
    sb_engine *engine = argument;
    pthread_mutex_lock(&engine->mutex);
    while (!engine->stopping) {
        if (engine->stepping)
            pthread_cond_wait(&engine->step_ended, &engine->mutex);
        else if (!sb_engine_step_locked(engine))
            pthread_cond_wait(&engine->work_arrived, &engine->mutex);
    }
    pthread_mutex_unlock(&engine->mutex);
    return NULL;
}

sb_status sb_engine_start(sb_engine *engine, sb_error *error) {
    pthread_mutex_lock(&engine->mutex);
    int fault = engine->has_thread ? 0 : pthread_create(&engine->thread, NULL, serve, engine);
    engine->has_thread = !fault;
    pthread_mutex_unlock(&engine->mutex);
    if (fault)
        return SB_FAIL(error, SB_ERR_NOMEM, "cannot start the engine's thread: %s",
                       strerror(fault));
    return SB_OK;
}

void sb_engine_free(sb_engine *engine) {
    if (!engine)
        return;
    pthread_mutex_lock(&engine->mutex);
    engine->stopping = true;
    pthread_cond_signal(&engine->work_arrived);
    pthread_mutex_unlock(&engine->mutex);
    if (engine->has_thread)
        pthread_join(engine->thread, NULL);
    sb_engine_step(engine); /* lets go of the jobs that were freed since the last step */

    sb_lane_free(&engine->lane);
    sb_device_free(engine->device);
    sb_free((void *)engine->terms.textless.items);
    pthread_cond_destroy(&engine->step_ended);
    pthread_cond_destroy(&engine->work_arrived);
    pthread_mutex_destroy(&engine->wake_mutex);
    pthread_mutex_destroy(&engine->mutex);
    sb_free(engine);
}

const sb_engine_info *sb_engine_describe(const sb_engine *engine) {
    return &engine->info;
}

sb_engine_counters sb_engine_read_counters(sb_engine *engine) {
    pthread_mutex_lock(&engine->mutex);
    sb_engine_counters counters = engine->counters;
    counters.requests_waiting = engine->choices_unfinished - counters.requests_running;
    pthread_mutex_unlock(&engine->mutex);
    return counters;
}
