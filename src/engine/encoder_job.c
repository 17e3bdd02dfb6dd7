/* The caller's side of a job that embeds or reranks. */
#include "base/alloc.h"
#include "base/error.h"
#include "engine/internal.h"

#include <string.h>

const sb_model *sb_engine_model(const sb_engine *engine) {
    return engine->model;
}

static void *copy(sb_arena *memory, const void *items, size_t count, size_t size) {
    void *kept = sb_arena_alloc(memory, count, size);
    return kept ? memcpy(kept, items, count * size) : NULL;
}

static sb_encoder_job *copy_inputs(sb_arena *memory, const sb_encoding *inputs, size_t count,
                                   uint32_t dimensions) {
    sb_encoder_job *work = sb_arena_alloc(memory, 1, sizeof *work);
    float *values = sb_arena_alloc(memory, count, dimensions * sizeof *values);
    sb_digest *digests = sb_arena_alloc(memory, count, sizeof *digests);
    uint32_t *token_counts = sb_arena_alloc(memory, count, sizeof *token_counts);
    if (!work || !values || !digests || !token_counts ||
        !(work->inputs = copy(memory, inputs, count, sizeof *inputs)))
        return NULL;
    work->results = (sb_embeddings){.count = count,
                                    .dimensions = dimensions,
                                    .token_counts = token_counts,
                                    .values = values,
                                    .digests = digests};
    for (size_t i = 0; i < count; i++) {
        sb_encoding *input = &work->inputs[i];
        input->result = values + i * dimensions;
        work->results.total_tokens += token_counts[i] = input->count;
        if (!(input->tokens = copy(memory, input->tokens, input->count, sizeof *input->tokens)) ||
            (input->types && !(input->types = copy(memory, input->types, input->count, 1))))
            return NULL;
    }
    return work;
}

sb_status sb_engine_submit_encodings(sb_engine *engine, const sb_embed_request *request,
                                     const sb_encoding *inputs, size_t *refused, sb_job **out,
                                     sb_error *error) {
    *out = NULL;
    for (*refused = 0; *refused < request->input_count; ++*refused)
        SB_TRY(sb_encoding_check(engine->model, &inputs[*refused], error));
    uint32_t dimensions = inputs->dimensions;
    if (!dimensions)
        dimensions = sb_model_describe(engine->model)->dimensions;
    sb_order order = {.request = {.wake = request->wake,
                                  .wake_context = request->wake_context,
                                  .group = request->group}};
    sb_job *job = sb_job_create(engine, &order);
    if (job)
        job->encoding = copy_inputs(&job->memory, inputs, request->input_count, dimensions);
    if (!job || !job->encoding) {
        if (job)
            sb_arena_free(&job->memory);
        sb_free(job);
        return SB_FAIL_NOMEM(error);
    }
    job->encoding->job = *out = job;
    job->unfinished = job->finishes_to_poll = 1;
    sb_job_submit(job, request->input_count);
    return SB_OK;
}

const sb_embeddings *sb_job_embeddings(const sb_job *job) {
    return job->encoding ? &job->encoding->results : NULL;
}
