/* An exchange record, a cassette or a batch's two lines, read into one shape. The response stays
 * text, since its logprobs would take ten times the memory as a tree. */
#ifndef SB_RECORDS_RECORD_H
#define SB_RECORDS_RECORD_H

#include "api/api.h"
#include "json/emit.h"
#include "json/view.h"

enum { SB_RECORD_VERSION = 1 };

/* Start from {0}. */
typedef struct {
    const char *url;
    const sb_api *api; /* NULL if the route generates nothing */
    json_t *request;
    int64_t status;

    sb_buffer response_text;
    const json_t *response; /* without its logprobs and token ids */
    bool has_token_ids;

    const char *fingerprint, *weights, *release; /* each may be NULL */
    const char *adapter;                         /* its source, or a batch's name for it, or NULL */
    bool names_this_model;                       /* with this dtype and these numerics */
    uint32_t text_rules;
    uint32_t context; /* 0 if it is the engine's */

    json_t *outline, *joined; /* one of them owns `response` */
} sb_record;

/* A fault means that this is no record. Free `record` either way. */
void sb_record_read(sb_record *record, const sb_openai *service, const char *text, size_t length,
                    sb_fault *fault);
void sb_record_free(sb_record *record);

static inline sb_json_view sb_record_response(const sb_record *record) {
    return (sb_json_view){record->response_text.bytes, record->response_text.length};
}

static inline bool sb_record_is_older(const sb_record *record) {
    return record->text_rules < SB_TEXT_RULES;
}

/* The seed for a request that has none. */
static inline int64_t sb_record_seed(const sb_record *record) {
    return json_integer_value(json_object_get(record->response, "seed"));
}

/* A response's choices. In Responses, the one choice's members are the response's own. */
const json_t *sb_response_choice(const sb_api *api, const json_t *response, size_t index);
sb_json_walk sb_response_walk_choices(const sb_api *api, sb_json_view response);

/* The whole reply that a cassette's array of {"data": ...} adds up to. It lacks "usage" if the
 * stream did. Returns NULL for lack of memory; release the result with json_decref(). */
json_t *sb_join_events(const json_t *events);

/* Gives `request` the prompts whose ids the record holds. Returns false if one is missing or has an
 * id that the model lacks, and on a fault. */
bool sb_record_take_prompts(const sb_record *record, sb_api_request *request, sb_fault *fault);

/* What the record says of each of the request's choices, in its arena. NULL on a fault. */
sb_claim *sb_record_claims(const sb_record *record, sb_api_request *request, sb_fault *fault);

/* The response that `generation` amounts to, in the form of the record's. */
sb_buffer sb_record_recompute(const sb_record *record, sb_generation *generation);

/* The record's "engine": all that is needed, beside the weights, to compute its answer again. */
void sb_record_write_engine(sb_buffer *out, const sb_openai *service);

#endif
