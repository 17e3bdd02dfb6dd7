#include "records/replay.h"

#include "base/util.h"
#include "chat/language.h"
#include "records/wording.h"

#include <string.h>

/* The request's expectations were met then, and say nothing about its tokens. */
static json_t *without_expectations(json_t *request) {
    json_t *body = json_copy(request);
    json_object_del(body, "expect_fingerprint");
    json_object_del(body, "expect_text_rules");
    return body;
}

/* A template that refuses the conversation today leaves one prompt without tokens. */
static void render_as_sent(sb_api_request *request, sb_fault *fault) {
    request->conversation.as_sent = request->conversation.special_tokens_in_content = true;
    sb_fault refusal = {0};
    sb_api_request_prepare(request, &refusal);
    if (refusal.status >= 500) {
        *fault = refusal;
    } else if (refusal.status && request->conversation.message_count) {
        request->prompt_count = 1;
        if (!(request->prompts = sb_arena_alloc(&request->arena, 1, sizeof *request->prompts)))
            sb_fault_out_of_memory(fault);
    }
}

static void take_prompts(sb_replay *replay, const sb_record *record, sb_fault *fault) {
    sb_api_request *request = &replay->generation.request;
    sb_prompt *rendered = sb_arena_alloc(&request->arena, request->prompt_count, sizeof *rendered);
    if (!rendered) {
        sb_fault_out_of_memory(fault);
        return;
    }
    memcpy(rendered, request->prompts, request->prompt_count * sizeof *rendered);
    if (!sb_record_take_prompts(record, request, fault)) {
        request->prompt_count = 0;
        sb_buffer_append_text(sb_difference_at(&replay->difference, "prompt_token_ids"),
                              "prompt_token_ids are missing, or are not this model's");
    }
    for (size_t i = 0; i < request->prompt_count; i++)
        sb_check_prompt_wording(request, &request->prompts[i], &rendered[i],
                                replay->same_fingerprint, &replay->difference);
}

static bool could_be_end_token(const sb_vocabulary *vocabulary, sb_token token) {
    for (uint32_t i = 0; i < vocabulary->end_token_count; i++)
        if (vocabulary->end_tokens[i] == token)
            return true;
    return (uint32_t)token < vocabulary->count && vocabulary->flags[token];
}

static bool ended_by_itself(const json_t *choice) {
    const json_t *reason = json_object_get(choice, "finish_reason");
    return !sb_json_member(choice, "stop_reason") &&
           (sb_json_is_text(reason, "stop") || sb_json_is_text(reason, "tool_calls") ||
            sb_json_is_text(json_object_get(choice, "status"), "completed"));
}

/* End tokens are part of the fingerprint. Under another one, those that count are the ones with
 * which the record's answers end. */
static void take_end_tokens(sb_replay *replay, const sb_record *record, const sb_claim *claims,
                            size_t count, sb_fault *fault) {
    sb_api_request *request = &replay->generation.request;
    sb_request *job = &request->job;
    sb_token *stops = sb_arena_alloc(&request->arena, job->stop_token_count + count, sizeof *stops);
    if (!stops) {
        sb_fault_out_of_memory(fault);
        return;
    }
    for (size_t i = 0; i < job->stop_token_count; i++)
        stops[i] = job->stop_tokens[i];
    job->stop_tokens = stops;
    for (size_t i = 0; i < count && !job->ignore_end_tokens; i++) {
        if (!claims[i].count ||
            !ended_by_itself(sb_response_choice(record->api, record->response, i)))
            continue;
        sb_token last = claims[i].tokens[claims[i].count - 1];
        if (could_be_end_token(request->service->vocabulary, last))
            stops[job->stop_token_count++] = last;
    }
    job->ignore_end_tokens = true;
}

static void submit(sb_replay *replay, const sb_record *record, sb_fault *fault) {
    sb_api_request *request = &replay->generation.request;
    sb_claim *claims = sb_record_claims(record, request, fault);
    if (!claims)
        return;
    size_t count = request->prompt_count * request->job.choices;
    for (size_t i = 0; i < count; i++) /* one token more shows an answer that was cut short */
        claims[i].room = (uint32_t)SB_MIN((size_t)claims[i].room, claims[i].count + 1);
    replay->own_stop_tokens = request->job.stop_token_count;
    if (!replay->same_fingerprint)
        take_end_tokens(replay, record, claims, count, fault);

    /* min_tokens is a mask too, of the end tokens. */
    replay->checks_picks =
        !sb_language_is_needed(request) && (replay->same_fingerprint || !request->job.min_tokens);
    request->job.imposed = !replay->checks_picks;
    request->replayed = true;
    if (!fault->status)
        sb_generation_submit(&replay->generation, claims, fault);
}

void sb_replay_start(sb_replay *replay, const sb_record *record, const sb_openai *service,
                     const sb_asker *asker, sb_fault *fault) {
    replay->same_fingerprint = strcmp(record->fingerprint, service->engine_info->fingerprint) == 0;
    replay->other_weights = !replay->same_fingerprint && !record->weights;
    if (!(replay->body = without_expectations(record->request))) {
        sb_fault_out_of_memory(fault);
        return;
    }
    sb_api_request *request = &replay->generation.request;
    sb_fault refusal = {0};
    sb_api_request_read_members(request, service, replay->body, record->api->read,
                                sb_record_seed(record), &refusal);
    if (!refusal.status)
        render_as_sent(request, &refusal);
    if (refusal.status >= 500)
        *fault = refusal;
    else if (refusal.status)
        sb_buffer_printf(sb_difference_at(&replay->difference, "request"),
                         "the record has an answer, but its request is refused: %s",
                         refusal.message);
    else
        take_prompts(replay, record, fault);
    if (refusal.status || fault->status || !request->prompt_count)
        return;
    sb_asker_sign(asker, request);
    submit(replay, record, fault);
}

static bool has_a_recorded_digest(const sb_replay *replay, const sb_record *record) {
    const sb_generation *generation = &replay->generation;
    for (size_t i = 0; i < generation->choice_count; i++) {
        const sb_choice *choice = &generation->choices[i];
        const json_t *recorded = sb_response_choice(record->api, record->response, i);
        char digest[SB_DIGEST_TEXT_SIZE];
        sb_digest_format(choice->token_count ? choice->end.digest : choice->end.prompt_digest,
                         digest);
        const char *name = choice->token_count ? "digest" : "prompt_digest";
        if (choice->finished && sb_json_is_text(json_object_get(recorded, name), digest))
            return true;
    }
    return false;
}

/* Whether an answer has all its recorded tokens, and no reason to end after them. */
static bool has_a_false_ending(const sb_generation *generation) {
    for (size_t i = 0; i < generation->choice_count; i++) {
        const sb_choice *choice = &generation->choices[i];
        const sb_claim *claim = choice->claim;
        size_t same = 0;
        while (claim && same < SB_MIN(claim->count, choice->token_count) &&
               claim->tokens[same] == choice->tokens[same].token)
            same++;
        if (same && same == claim->count && choice->token_count > same)
            return true;
    }
    return false;
}

/* What the text rules make of an answer's tokens. */
#define WORDED "message", "text", "output", "finish_reason", "status"

static void compare_words(sb_replay *replay, const sb_record *record, sb_json_view recomputed,
                          const char *const *except, sb_fault *fault) {
    static const char *const worded[] = {WORDED, NULL};
    json_t *outline;
    if (sb_json_parse_outline(recomputed.bytes, recomputed.length, &outline, NULL) != SB_OK)
        sb_fault_out_of_memory(fault);
    const sb_generation *generation = &replay->generation;
    sb_json_walk theirs = sb_response_walk_choices(record->api, sb_record_response(record));
    sb_json_walk ours = sb_response_walk_choices(record->api, recomputed);
    for (size_t i = 0; i < generation->choice_count && !replay->difference.found; i++) {
        sb_difference found = {0};
        if (record->api != &sb_responses_api)
            sb_buffer_printf(&found.path, "choices[%zu]", i);
        sb_find_difference(sb_walk_next(&theirs), sb_walk_next(&ours),
                           (sb_comparison){worded, except}, &found);
        replay->other_weights &= !found.found; /* what tokens spell owes nothing to the weights */
        if (found.found &&
            !sb_answer_is_read_otherwise(&generation->request, &generation->choices[i],
                                         sb_response_choice(record->api, record->response, i),
                                         sb_response_choice(record->api, outline, i), fault)) {
            sb_difference_free(&replay->difference);
            replay->difference = found;
            replay->difference.choice = record->api == &sb_responses_api ? -1 : (int64_t)i;
        } else {
            sb_difference_free(&found);
        }
    }
    json_decref(outline);
}

static void compare(sb_replay *replay, const sb_record *record, sb_json_view recomputed,
                    sb_fault *fault) {
    static const char *const ids[] = {"prompt_token_ids", "token_ids", NULL};
    const sb_request *job = &replay->generation.request.job;
    const char *const masked[] = {job->imposed && job->processed_logprobs ? "logprobs" : NULL,
                                  NULL};
    /* The details count the tokens of reasoning, and a tool's `strict` has a default. */
    const char *const excused[] = {WORDED,
                                   "system_fingerprint",
                                   "completion_tokens_details",
                                   "output_tokens_details",
                                   "strict",
                                   masked[0],
                                   NULL};
    sb_json_view recorded = sb_record_response(record);
    sb_difference *found = &replay->difference;
    if (!sb_find_difference(recorded, recomputed, (sb_comparison){.only = ids}, found))
        compare_words(replay, record, recomputed, masked, fault);
    sb_find_difference(recorded, recomputed, (sb_comparison){.except = excused}, found);
    replay->other_weights &= found->found && !has_a_recorded_digest(replay, record) &&
                             !has_a_false_ending(&replay->generation);
}

void sb_replay_conclude(sb_replay *replay, const sb_record *record, sb_fault *fault) {
    sb_generation *generation = &replay->generation;
    if (!generation->choice_count)
        return;
    for (size_t i = 0; i < generation->choice_count; i++) {
        sb_event *end = &generation->choices[i].end;
        if (end->reason == SB_FINISH_STOP_TOKEN && end->stop_index >= replay->own_stop_tokens)
            end->reason = SB_FINISH_END_TOKEN;
    }
    sb_buffer text = sb_record_recompute(record, generation);
    if (text.failed)
        sb_fault_out_of_memory(fault);
    else
        compare(replay, record, (sb_json_view){text.bytes, text.length}, fault);
    sb_buffer_free(&text);
}

void sb_replay_free(sb_replay *replay) {
    sb_generation_free(&replay->generation);
    sb_difference_free(&replay->difference);
    json_decref(replay->body);
}
