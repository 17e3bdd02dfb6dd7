/* Vectors of texts, and scores of a query's documents: the jobs of an engine whose model is an
 * embedder or a reranker. Each result has the bits that its input would get alone. */
#ifndef SAMEBITS_EMBED_H
#define SAMEBITS_EMBED_H

#include "samebits/engine.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Texts are UTF-8, and none may be empty. */
typedef struct {
    sb_string text;     /* for a reranker, the query */
    sb_string document; /* only for a reranker */

    /* NULL, or an embedder's whole input in place of `text`. Nothing is added to it or cut. */
    const sb_token *tokens;
    size_t token_count;
} sb_embed_input;

/* Zeroed means the defaults, but for the inputs. Nothing is borrowed once it is submitted. */
typedef struct {
    const sb_embed_input *inputs;
    size_t input_count;

    const char *prompt_name; /* one of sb_model_info's; NULL: the model's default, if it has one */
    const char *prompt;      /* NULL, or what to put before each text instead */
    bool truncate;           /* cuts an input that is too long, which is otherwise SB_ERR_LIMIT */
    uint32_t max_tokens;     /* of an input, where that is below the engine's context */
    uint32_t dimensions;     /* keeps a vector's first components, before any normalising */
    bool normalise;          /* gives vectors length 1, even if the model does not */

    /* As in sb_request. The groups that wait get equal numbers of inputs into a step. */
    void (*wake)(void *context);
    void *wake_context;
    uint64_t group;
} sb_embed_request;

/* Tokenises on the calling thread, and submits. `text` is the model's, and may be NULL if every
 * input has tokens. On a failure, *refused is the index of the input that is to blame, or else
 * `input_count`; `refused` may be NULL.
 *
 * The caller owns *out. Its one event is SB_EVENT_FINISH, with the reason SB_FINISH_EMBEDDED,
 * SB_FINISH_CANCELLED or SB_FINISH_ERROR. A job holds all its tokens and results, so send a long
 * stream of texts as a few jobs at a time. */
SB_API sb_status sb_embed_submit(sb_engine *engine, const sb_text *text,
                                 const sb_embed_request *request, size_t *refused, sb_job **out,
                                 sb_error *error);

/* In the order of the inputs. */
typedef struct {
    size_t count;
    uint32_t dimensions;          /* 1 for a reranker */
    const uint32_t *token_counts; /* after any cut */
    uint64_t total_tokens;

    /* Read these only after SB_FINISH_EMBEDDED. */
    const float *values;      /* a row of `dimensions` for each input */
    const sb_digest *digests; /* XXH3-128 of each row's little-endian bytes */
} sb_embeddings;

/* Valid until the job is freed. NULL for a job that generates. */
SB_API const sb_embeddings *sb_job_embeddings(const sb_job *job);

#ifdef __cplusplus
}
#endif

#endif
