/* A request's texts become an embedder's or a reranker's tokens, and then a job. */
#include "base/alloc.h"
#include "base/error.h"
#include "base/fpenv.h"
#include "base/util.h"
#include "engine/encoder.h"
#include "model/prompts.h"
#include "text/encoder_inputs.h"

typedef struct {
    const sb_model *model;
    const sb_text *text;
    const sb_embed_request *request;
    sb_input_options options;
    bool reranks;
    sb_text_input *tokenised;
    sb_encoding *encodings;
} preparation;

static sb_status check_request(const sb_model_info *model, const sb_embed_request *request,
                               sb_error *error) {
    if (model->kind == SB_MODEL_GENERATOR)
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "this model generates text: for vectors or scores, load an embedder such as "
                       "sentence-transformers/all-MiniLM-L6-v2, or a reranker");
    if (!request->input_count || !request->inputs)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "there are no inputs: give at least one");
    if (request->prompt && request->prompt_name)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "give a prompt or a prompt's name, not both");
    if (model->kind == SB_MODEL_RERANKER && (request->dimensions || request->normalise))
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "a reranker gives scores, which have no dimensions to cut or normalise");
    if (request->dimensions > model->dimensions)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "dimensions is %u, but this model's vectors have %u",
                       request->dimensions, model->dimensions);
    return SB_OK;
}

static sb_status take_tokens(const preparation *work, const sb_embed_input *input,
                             sb_encoding *encoding, sb_error *error) {
    if (work->reranks || input->text.length || work->options.prompt || work->options.prompt_name)
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "token ids are an embedder's whole input, so no text, document or prompt "
                       "can go with them");
    if (!input->token_count)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "there are no token ids: leave this input out");
    if (input->token_count > work->options.limit)
        return SB_FAIL(error, SB_ERR_LIMIT,
                       "there are %zu token ids, but at most %zu fit; ids are never cut, so split "
                       "them, or send the text",
                       input->token_count, work->options.limit);
    encoding->tokens = input->tokens;
    encoding->count = (uint32_t)input->token_count;
    return SB_OK;
}

static sb_status check_texts(const preparation *work, const sb_embed_input *input,
                             sb_error *error) {
    if (!work->text)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "a text needs the model's tokenizer");
    if (!work->reranks && input->document.length)
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "this model embeds single texts: a query and a document need a reranker");
    if (input->text.length && (!work->reranks || input->document.length))
        return SB_OK;
    return SB_FAIL(error, SB_ERR_ARGUMENT, "the %s is empty: leave it out, or put a word for it",
                   !work->reranks       ? "text"
                   : input->text.length ? "document"
                                        : "query");
}

static sb_status tokenise(const preparation *work, const sb_embed_input *input,
                          sb_text_input *tokenised, sb_encoding *encoding, sb_error *error) {
    SB_TRY(check_texts(work, input, error));
    sb_string texts[] = {input->text, input->document};
    sb_status status = sb_encoder_input(work->model, work->text, texts, work->reranks ? 2 : 1,
                                        &work->options, tokenised, error);
    if (status == SB_ERR_LIMIT && !work->options.truncate &&
        tokenised->whole_count > work->options.limit)
        return SB_FAIL(error, status,
                       "%s %zu tokens, but at most %zu fit; split it, or ask to truncate it",
                       work->reranks ? "with the query, the document has" : "the text has",
                       tokenised->whole_count, work->options.limit);
    encoding->tokens = tokenised->tokens;
    encoding->types = tokenised->types;
    encoding->count = (uint32_t)tokenised->count;
    encoding->unpooled_count = (uint32_t)tokenised->unpooled_count;
    return status;
}

/* It fails with *index at the input that is to blame. */
static sb_status prepare(const preparation *work, size_t *index, sb_error *error) {
    const sb_embed_request *request = work->request;
    for (*index = 0; *index < request->input_count; ++*index) {
        const sb_embed_input *input = &request->inputs[*index];
        sb_encoding *encoding = &work->encodings[*index];
        *encoding =
            (sb_encoding){.dimensions = request->dimensions, .normalise = request->normalise};
        SB_TRY(input->tokens ? take_tokens(work, input, encoding, error)
                             : tokenise(work, input, &work->tokenised[*index], encoding, error));
    }
    return SB_OK;
}

static bool names_unknown_prompt(const sb_model *model, const sb_embed_request *request) {
    return request->prompt_name && !sb_prompts_find(sb_model_prompts(model), request->prompt_name);
}

sb_status sb_embed_submit(sb_engine *engine, const sb_text *text, const sb_embed_request *request,
                          size_t *refused, sb_job **out, sb_error *error) {
    *out = NULL;
    size_t count = request->input_count, index = count;
    if (refused)
        *refused = count;
    const sb_model *model = sb_engine_model(engine);
    const sb_model_info *info = sb_model_describe(model);
    SB_TRY(check_request(info, request, error));
    uint32_t context = sb_engine_describe(engine)->options.context;
    preparation work = {
        .model = model,
        .text = text,
        .request = request,
        .options = {.prompt_name = request->prompt_name,
                    .prompt = request->prompt,
                    .truncate = request->truncate,
                    .limit = request->max_tokens ? SB_MIN(request->max_tokens, context) : context},
        .reranks = info->kind == SB_MODEL_RERANKER,
        .tokenised = sb_alloc_zeroed(count, sizeof *work.tokenised),
        .encodings = sb_alloc(count, sizeof *work.encodings),
    };
    sb_fpenv saved = sb_fpenv_enter();
    sb_status status =
        work.tokenised && work.encodings ? prepare(&work, &index, error) : SB_FAIL_NOMEM(error);
    sb_fpenv_leave(saved);
    if (status == SB_OK)
        status = sb_engine_submit_encodings(engine, request, work.encodings, &index, out, error);
    if (refused && status != SB_ERR_NOMEM && !names_unknown_prompt(model, request))
        *refused = index;
    for (size_t i = 0; work.tokenised && i < count; i++)
        sb_text_input_free(&work.tokenised[i]);
    sb_free(work.tokenised);
    sb_free(work.encodings);
    return status;
}
