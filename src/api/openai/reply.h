/* A generation as JSON: whole, or as the server-sent events that are new since the last call. */
#ifndef SB_API_OPENAI_REPLY_H
#define SB_API_OPENAI_REPLY_H

#include "api/generation.h"
#include "json/emit.h"

typedef struct {
    sb_generation *generation;
    const sb_api_request *request;
    sb_buffer *out;
    sb_digest id;
    int64_t created;
    bool reproducible, token_ids;
    int64_t events; /* written so far */
} sb_writer;

/* An API that generates. */
typedef struct {
    sb_request_reader *read;
    void (*write_whole)(sb_writer *writer);
    void (*write_news)(sb_writer *writer);
    void (*write_end)(sb_writer *writer, const sb_fault *fault); /* of a stream */
} sb_api;

extern const sb_api sb_chat_api, sb_completion_api, sb_responses_api;

/* A digest with a prefix, such as "chatcmpl-". */
void sb_emit_id(sb_buffer *out, const char *key, const char *prefix, sb_digest id);

/* "model", "system_fingerprint", "text_rules" and "seed". */
void sb_write_origin(sb_writer *writer);

/* "omitted_tools" and "unenforced", unless they are empty. */
void sb_write_omissions(sb_writer *writer);

/* "prompt_token_ids" and "prompt_logprobs", as far as they are wanted and known. */
void sb_write_prompt_details(sb_writer *writer, const sb_choice *choice);

/* "stop_reason", "prompt_digest" and "digest", for a choice that is finished. */
void sb_write_ending(sb_writer *writer, const sb_choice *choice);

/* Whether a stream may send a choice's news. How choices interleave depends on the batch, so a
 * reproducible stream sends the first as it grows, and then each of the others whole. */
bool sb_stream_may_send(const sb_writer *writer, size_t choice);

/* What chat and completions share. */
typedef struct {
    const char *id_prefix, *object;
} sb_envelope;

/* Opens the object, up to and including "choices": [. */
void sb_write_envelope(sb_writer *writer, const sb_envelope *envelope);
void sb_write_usage(sb_writer *writer);
void sb_write_chunk_start(sb_writer *writer, const sb_envelope *envelope);
void sb_write_chunk_end(sb_writer *writer); /* once "choices" is closed */
void sb_write_last_chunks(sb_writer *writer, const sb_envelope *envelope, const sb_fault *fault);

#endif
