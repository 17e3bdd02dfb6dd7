/* The work of an engine whose model embeds or reranks. Whole inputs share a step, without padding,
 * and nothing is kept from one step to the next. */
#ifndef SB_ENGINE_ENCODER_H
#define SB_ENGINE_ENCODER_H

#include "engine/events.h"
#include "engine/queue.h"
#include "model/encode.h"
#include "samebits/embed.h"

/* A job's inputs, and what has become of them. */
typedef struct {
    sb_sequence place; /* in the queue, until all its inputs are computed; it has no pages */
    sb_job *job;
    sb_encoding *inputs;
    sb_embeddings results;
    size_t planned, computed; /* of the inputs */
    sb_event_node finish;
    sb_error error;
} sb_encoder_job;

typedef struct {
    sb_forward *forward;
    sb_queue queue;
    sb_encoding *inputs; /* of this step, */
    sb_encoder_job **owners;
    size_t count;
} sb_encoder;

/* On failure too, release *encoder with sb_encoder_free(). */
sb_status sb_encoder_init(sb_encoder *encoder, const sb_model *model, sb_device *device,
                          uint32_t max_batch, sb_error *error);
void sb_encoder_free(sb_encoder *encoder);

const sb_model *sb_engine_model(const sb_engine *engine);

/* sb_embed_submit() once the request's inputs are `inputs`, which are copied. */
sb_status sb_engine_submit_encodings(sb_engine *engine, const sb_embed_request *request,
                                     const sb_encoding *inputs, size_t *refused, sb_job **out,
                                     sb_error *error);

#endif
