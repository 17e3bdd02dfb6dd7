#include "records/verify.h"

#include "api/catalog.h"
#include "base/util.h"
#include "records/embedding_record.h"

#include <inttypes.h>
#include <string.h>

const char *sb_verdict_name(sb_verdict_result result) {
    static const char *const names[] = {"match",       "tokens_match", "incomplete", "differs",
                                        "other_model", "older_rules",  "unreadable"};
    return (size_t)result < SB_COUNT(names) ? names[result] : "unknown";
}

static bool has_computed(const sb_generation *generation) {
    for (size_t i = 0; i < generation->choice_count; i++) {
        const sb_reply_choice *choice = &generation->choices[i];
        if (choice->token_count || (choice->finished && choice->prompt_scores))
            return true;
    }
    return false;
}

/* The message must have been written. `difference` may be NULL. */
static void pronounce(sb_verification *verification, sb_verdict_result result,
                      const sb_difference *difference) {
    verification->message.failed |= difference && difference->explanation.failed;
    verification->verdict =
        (sb_verdict){.result = result,
                     .field = difference ? sb_buffer_text(&difference->path) : NULL,
                     .choice = difference ? difference->choice : -1,
                     .token = difference ? difference->token : -1,
                     .message = sb_buffer_text(&verification->message)};
}

void sb_verification_write(sb_buffer *out, const sb_verification *verification) {
    const sb_verdict *verdict = &verification->verdict;
    sb_emit_object(out, NULL);
    sb_emit_text(out, "result", sb_verdict_name(verdict->result));
    if (verdict->field)
        sb_emit_text(out, "field", verdict->field);
    if (verdict->choice >= 0)
        sb_emit_integer(out, "choice", verdict->choice);
    if (verdict->token >= 0)
        sb_emit_integer(out, "token", verdict->token);
    sb_emit_bool(out, "recomputed", verdict->recomputed);
    sb_emit_string(out, "message", sb_string_of_buffer(&verification->message));
    sb_emit_object_end(out);
    out->failed |= verification->message.failed;
}

static const char *explanation(const sb_difference *difference) {
    return sb_buffer_text(&difference->explanation);
}

static void pronounce_difference(sb_verification *verification, const sb_difference *difference) {
    sb_buffer_append_text(&verification->message, explanation(difference));
    if (verification->record.text_rules > SB_TEXT_RULES)
        sb_buffer_printf(&verification->message,
                         "; it has text rules %u, which need a later release",
                         verification->record.text_rules);
    if (verification->replays && !verification->replay.same_fingerprint)
        sb_buffer_append_text(&verification->message,
                              "; its fingerprint differs too, so check that these are its model's "
                              "files and any --chat-template that it had");
    pronounce(verification, SB_VERDICT_DIFFERS, difference);
}

static bool has_other_fingerprint(const sb_verification *verification) {
    const char *recorded = verification->record.fingerprint;
    return recorded && strcmp(recorded, verification->service->engine_info->fingerprint) != 0;
}

/* A base never vouches for an adapter, whatever the fingerprint. */
static bool lacks_adapter(const sb_verification *verification) {
    return verification->record.adapter && !verification->service->adapter;
}

static void note_other_fingerprint(sb_verification *verification) {
    const sb_record *record = &verification->record;
    const sb_openai *service = verification->service;
    sb_buffer *out = sb_difference_at(&verification->difference, "system_fingerprint");
    if (lacks_adapter(verification)) {
        sb_buffer_printf(out, "the record is from the adapter %s: give that with --lora",
                         record->adapter);
        return;
    }
    sb_buffer_printf(out, "the record has %s, and this model and contract have %s",
                     record->fingerprint, service->engine_info->fingerprint);
    if (service->adapter)
        sb_buffer_printf(out, " with the adapter %s", service->adapter_source);
}

static void pronounce_other_model(sb_verification *verification) {
    note_other_fingerprint(verification);
    sb_buffer_append_text(&verification->message, explanation(&verification->difference));
    pronounce(verification, SB_VERDICT_OTHER_MODEL, &verification->difference);
}

/* A fingerprint covers the end tokens, so other text rules may give a model another. */
static bool is_of_another_model(const sb_verification *verification) {
    char ours[SB_DIGEST_TEXT_SIZE];
    sb_digest_format(verification->service->model->hash, ours);
    const sb_record *record = &verification->record;
    if (lacks_adapter(verification))
        return true;
    return has_other_fingerprint(verification) &&
           (!sb_record_is_older(record) || (record->weights && strcmp(record->weights, ours) != 0));
}

static const char *its_release(const sb_record *record) {
    return record->release ? record->release : SB_RULES_1_RELEASE;
}

static bool is_whole(const sb_generation *generation) {
    for (size_t i = 0; i < generation->choice_count; i++)
        if (!generation->choices[i].finished)
            return false;
    return true;
}

/* With a difference from today's reply, only the tokens are vouched for. */
static void pronounce_true(sb_verification *verification, const sb_generation *generation) {
    const sb_difference *difference = &verification->difference;
    sb_buffer_printf(&verification->message, "%" PRIu64 " tokens recomputed",
                     sb_generation_facts(generation).completion_tokens);
    if (verification->replays && !verification->replay.checks_picks)
        sb_buffer_append_text(&verification->message,
                              ", which give the digest; a mask may have taken part "
                              "in their picks, so the picks are not checked");
    if (verification->replay.other_template)
        sb_buffer_append_text(&verification->message,
                              "; its prompt holds its messages, but the text around them is not "
                              "this template's, and is not checked");
    if (!is_whole(generation))
        sb_buffer_append_text(&verification->message, "; the request was cancelled there");
    if (difference->found)
        sb_buffer_printf(&verification->message, "; release %s can check all of it, since today %s",
                         its_release(&verification->record), explanation(difference));
    pronounce(verification,
              !is_whole(generation) ? SB_VERDICT_INCOMPLETE
              : difference->found   ? SB_VERDICT_TOKENS_MATCH
                                    : SB_VERDICT_MATCH,
              difference->found ? difference : NULL);
    verification->verdict.recomputed = has_computed(generation);
}

/* Today's reply is not the record's. */
static void explain_difference(sb_verification *verification, sb_fault *fault) {
    const sb_record *record = &verification->record;
    if (!sb_record_is_older(record)) {
        pronounce_difference(verification, &verification->difference);
    } else if (record->has_token_ids) {
        verification->replays = true;
        sb_replay_start(&verification->replay, record, verification->service, &verification->asker,
                        fault);
    } else {
        sb_buffer_printf(&verification->message,
                         "it has no token ids, so only release %s can check it; today %s",
                         its_release(record), explanation(&verification->difference));
        if (has_other_fingerprint(verification))
            sb_buffer_append_text(&verification->message,
                                  "; its fingerprint differs too, so it may be another model's");
        pronounce(verification, SB_VERDICT_OLDER_RULES, &verification->difference);
    }
}

/* A schema or a length is refused only when it is submitted. The jobs are dropped at once. */
static void try_submitting(const sb_record *record, sb_generation *generation, sb_fault *refusal) {
    const sb_api_request *request = &generation->request;
    for (size_t i = 0; record->context && i < request->prompt_count; i++)
        if (request->prompts[i].count > record->context - (request->job.max_tokens > 0))
            sb_fault_set(refusal, SB_FAILURE_BAD_REQUEST, NULL,
                         "the prompt does not fit a context of %u tokens", record->context);
    if (!refusal->kind)
        sb_generation_submit(generation, NULL, refusal);
    sb_generation_free(generation);
    *generation = (sb_generation){0};
}

static bool holds_only_an_error(const json_t *response) {
    size_t members = json_object_get(response, "error") != NULL;
    members += sb_json_is_text(json_object_get(response, "type"), "error");
    return json_object_size(response) == members;
}

/* A record without an answer has nothing to recompute, but its refusal can be repeated. One that is
 * not repeated may still be true: a server's limits are not recorded. */
static void judge_failure(sb_verification *verification, const sb_fault *refusal) {
    int64_t status = verification->record.status;
    if (!holds_only_an_error(verification->record.response)) {
        sb_buffer_printf(sb_difference_at(&verification->difference, "status"),
                         "the status is %" PRId64 ", but the response is not an error", status);
        pronounce_difference(verification, &verification->difference);
        return;
    }
    bool repeated = refusal->kind && status == sb_fault_status(refusal);
    if (repeated)
        sb_buffer_printf(&verification->message, "refused then as now: %s", refusal->message);
    else if (status >= 400 && status < 500 && !refusal->kind)
        sb_buffer_append_text(&verification->message,
                              "the request was refused then, but is accepted here");
    else
        sb_buffer_append_text(&verification->message,
                              "the request failed, so there is no answer to check");
    pronounce(verification, repeated ? SB_VERDICT_MATCH : SB_VERDICT_INCOMPLETE, NULL);
}

static void submit_claims(sb_verification *verification, sb_generation *generation,
                          sb_fault *refusal, sb_fault *fault) {
    const sb_record *record = &verification->record;
    sb_asker_sign(&verification->asker, &generation->request);
    /* What does not fit this engine says nothing against a record, unless the rules changed. */
    sb_fault *blame = sb_record_is_older(record) ? refusal : fault;
    const sb_claim *claims = sb_record_claims(record, &generation->request, blame);
    if (claims)
        sb_generation_submit(generation, claims, blame);
}

static void read_request(sb_verification *verification, sb_catalog catalog,
                         sb_generation *generation, sb_fault *refusal, sb_fault *fault) {
    const sb_record *record = &verification->record;
    const sb_openai *service = verification->service;
    const char *name = json_string_value(json_object_get(record->request, "model"));
    /* An answer may have been given under any name, so only a refusal depends on it. */
    if (record->status == 404 && !sb_catalog_pick(catalog, name, record->api->work, refusal))
        return;
    if (record->api->read_inputs)
        sb_record_embed_again(record, service, &verification->asker, &verification->embedding,
                              refusal, fault);
    else
        sb_api_request_read(&generation->request, service, record->request, record->api->read,
                            sb_record_seed(record), refusal);
}

void sb_verification_start(sb_verification *verification, sb_catalog catalog,
                           const sb_openai *service, const char *text, size_t length,
                           const sb_exchange_options *options, sb_generation *generation,
                           sb_fault *fault) {
    verification->service = service;
    verification->asker = sb_asker_of(options);
    sb_record *record = &verification->record;
    sb_record_read(record, service, text, length, fault);
    if (fault->kind)
        return;
    if (is_of_another_model(verification)) {
        pronounce_other_model(verification);
        return;
    }

    sb_fault refusal = {0};
    if (!record->request)
        sb_fault_set(&refusal, SB_FAILURE_BAD_REQUEST, NULL, "the body is not a JSON object");
    else if (record->api)
        read_request(verification, catalog, generation, &refusal, fault);
    bool generates = record->api && record->api->read;
    if (record->status == 400 && generates && !refusal.kind)
        try_submitting(record, generation, &refusal);
    if (record->status == 200 && generates && !refusal.kind)
        submit_claims(verification, generation, &refusal, fault);

    if (sb_fault_is_ours(&refusal)) {
        *fault = refusal;
    } else if (record->status != 200) {
        judge_failure(verification, &refusal);
    } else if (refusal.kind) {
        sb_generation_cancel(generation);
        sb_buffer_printf(sb_difference_at(&verification->difference, "request"),
                         "its request is refused: %s", refusal.message);
        if (record->request)
            explain_difference(verification, fault);
        else
            pronounce_difference(verification, &verification->difference);
    }
}

/* A wrong prompt or token explains every other difference, so it is the one to report. */
static void find_first_cause(const sb_record *record, sb_json_view recomputed,
                             sb_difference *found) {
    static const char *const prompt[] = {"prompt_token_ids", NULL};
    static const char *const answer[] = {"token_ids", NULL};
    /* The fingerprint is judged apart, and what a tool's `strict` defaults to is a text rule. */
    const char *const excused[] = {"system_fingerprint",
                                   sb_record_is_older(record) ? "strict" : NULL, NULL};
    sb_json_view recorded = sb_record_response(record);
    sb_difference any = {0};
    sb_comparison all = {.except = excused, .required = record->api->answer_keys};
    if (!sb_find_difference(recorded, recomputed, all, &any) ||
        sb_find_difference(recorded, recomputed, (sb_comparison){.only = prompt}, found) ||
        sb_find_difference(recorded, recomputed, (sb_comparison){.only = answer}, found)) {
        sb_difference_free(&any);
        return;
    }
    sb_difference_free(found);
    *found = any;
}

static void compare(sb_verification *verification, sb_generation *generation, sb_fault *fault) {
    const sb_record *record = &verification->record;
    sb_buffer text = sb_record_recompute(record, generation);
    if (!text.failed)
        find_first_cause(record, sb_string_of_buffer(&text), &verification->difference);
    bool failed = text.failed || verification->difference.explanation.failed;
    sb_buffer_free(&text);
    if (failed) {
        sb_fault_out_of_memory(fault);
    } else if (verification->difference.found) {
        explain_difference(verification, fault);
    } else {
        if (record->has_token_ids && has_other_fingerprint(verification))
            note_other_fingerprint(verification);
        pronounce_true(verification, generation);
    }
}

static void compare_embedding(sb_verification *verification, sb_fault *fault) {
    const sb_embedding *embedding = &verification->embedding;
    sb_difference *difference = &verification->difference;
    sb_record_compare_embedding(&verification->record, embedding, difference);
    if (difference->explanation.failed) {
        sb_fault_out_of_memory(fault);
    } else if (difference->found) {
        explain_difference(verification, fault);
    } else {
        size_t count = embedding->results->count;
        sb_buffer_printf(&verification->message, "%zu %s%s recomputed", count,
                         embedding->service->model->kind == SB_MODEL_RERANKER ? "score" : "vector",
                         count == 1 ? "" : "s");
        pronounce(verification, SB_VERDICT_MATCH, NULL);
        verification->verdict.recomputed = true;
    }
}

static void judge_replay(sb_verification *verification, sb_fault *fault) {
    sb_replay *replay = &verification->replay;
    sb_replay_conclude(replay, &verification->record, fault);
    if (replay->difference.explanation.failed)
        sb_fault_out_of_memory(fault);
    else if (replay->weights_unproven && !verification->record.names_this_model)
        pronounce_other_model(verification);
    else if (replay->difference.found)
        pronounce_difference(verification, &replay->difference);
    else
        pronounce_true(verification, &replay->generation);
}

static bool is_over(const sb_verification *verification, const sb_fault *fault) {
    return fault->kind || verification->verdict.message;
}

bool sb_verification_advance(sb_verification *verification, sb_generation *generation, bool block,
                             sb_fault *fault) {
    const sb_embedding *embedding = &verification->embedding;
    if ((embedding->job || embedding->results) && !is_over(verification, fault)) {
        if (sb_embedding_collect(&verification->embedding, block, fault) && !fault->kind)
            compare_embedding(verification, fault);
        return is_over(verification, fault);
    }
    for (; !is_over(verification, fault); block = false) {
        sb_generation *running =
            verification->replays ? &verification->replay.generation : generation;
        sb_generation_collect(running, block, fault);
        if (running->open_choices || fault->kind)
            break;
        if (verification->replays)
            judge_replay(verification, fault);
        else
            compare(verification, generation, fault);
    }
    return is_over(verification, fault);
}

void sb_verification_free(sb_verification *verification) {
    sb_embedding_free(&verification->embedding);
    sb_replay_free(&verification->replay);
    sb_difference_free(&verification->difference);
    sb_record_free(&verification->record);
    sb_buffer_free(&verification->message);
}
