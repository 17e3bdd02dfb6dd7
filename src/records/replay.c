#include "records/replay.h"

#include "base/util.h"
#include "chat/language.h"
#include "records/wording.h"

#include <string.h>

/* The request's expectations were met then, and say nothing about its tokens. */
static json_t *without_expectations(json_t *request) {
    json_t *body = json_deep_copy(request);
    json_object_del(body, "expect_fingerprint");
    json_object_del(body, "expect_text_rules");
    return body;
}

/* Rules 1 read neither a refusal nor a summary, and even empty reasoning opened a turn. */
static bool drop_unread_members(json_t *body) {
    size_t i;
    json_t *item;
    json_array_foreach (json_object_get(body, "messages"), i, item) {
        json_object_del(item, "refusal");
    }
    json_array_foreach (json_object_get(body, "input"), i, item) {
        if (sb_json_is_text(json_object_get(item, "type"), "reasoning") &&
            json_object_set_new(item, "summary", json_string(" ")) != 0)
            return false;
    }
    return true;
}

/* That space was only to open the turn. And a tool was masked only if it asked for that, and
 * most forms of calls were unknown. */
static void undo_later_defaults(sb_api_request *request) {
    for (size_t i = 0; i < request->conversation.message_count; i++) {
        sb_string *reasoning = &request->conversation.messages[i].reasoning;
        if (request->strict_by_default && reasoning->length == 1 && reasoning->bytes[0] == ' ')
            reasoning->length = 0;
    }
    for (size_t i = 0; i < request->tool_count; i++)
        request->tools[i].strict_if_possible = false;
    request->of_rules_1 = true;
    sb_offer_tools(request);
}

/* A copy in the request's arena, with room for `extra` more items. NULL on a fault. */
static void *copy_items(sb_api_request *request, const void *items, size_t count, size_t extra,
                        size_t size, sb_fault *fault) {
    void *copy = sb_arena_alloc(&request->arena, count + extra, size);
    if (!copy)
        sb_fault_out_of_memory(fault);
    else if (count)
        memcpy(copy, items, count * size);
    return copy;
}

/* A template that refuses the conversation today leaves one prompt without tokens. */
static void render_as_sent(sb_api_request *request, sb_fault *fault) {
    request->conversation.as_sent = request->conversation.special_tokens_in_content = true;
    sb_fault refusal = {0};
    sb_api_request_prepare(request, &refusal);
    if (sb_fault_is_ours(&refusal)) {
        *fault = refusal;
    } else if (refusal.kind && request->conversation.message_count) {
        request->prompt_count = 1;
        request->prompts = copy_items(request, NULL, 0, 1, sizeof *request->prompts, fault);
    }
}

static void take_prompts(sb_replay *replay, const sb_record *record, sb_fault *fault) {
    sb_api_request *request = &replay->generation.request;
    sb_prompt *rendered =
        copy_items(request, request->prompts, request->prompt_count, 0, sizeof *rendered, fault);
    if (!rendered)
        return;
    if (!sb_record_take_prompts(record, request, fault)) {
        request->prompt_count = 0;
        sb_buffer_append_text(sb_difference_at(&replay->difference, "prompt_token_ids"),
                              "prompt_token_ids are missing, or are not this model's");
    }
    for (size_t i = 0; i < request->prompt_count; i++)
        replay->other_template |=
            !sb_check_prompt_wording(request, &request->prompts[i], &rendered[i],
                                     replay->same_fingerprint, &replay->difference) &&
            !replay->same_fingerprint;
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
    sb_token *stops =
        copy_items(request, job->stop_tokens, job->stop_token_count, count, sizeof *stops, fault);
    if (!stops)
        return;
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

/* Whether the choice shows that this token of its answer was text. */
static bool was_text(const sb_record *record, const json_t *choice, const sb_claim *claim,
                     sb_token token, sb_string spelling, sb_fault *fault) {
    size_t at = 0;
    while (at < claim->count && claim->tokens[at] != token)
        at++;
    if (at == claim->count)
        return false;
    if (at + 1 == claim->count && json_is_string(json_object_get(choice, "stop_reason")))
        return true;
    if (at + 1 == claim->count && ended_by_itself(choice))
        return false;
    const json_t *words = !record->api->choices_key ? json_object_get(choice, "output") : choice;
    sb_buffer text = {0};
    if (words)
        sb_json_write(&text, words, NULL);
    bool found = memmem(sb_buffer_text(&text), text.length, spelling.bytes, spelling.length);
    if (text.failed)
        sb_fault_out_of_memory(fault);
    sb_buffer_free(&text);
    return found;
}

/* What has become an end token may have been ordinary text, and so part of the answer. */
static void show_former_text(sb_replay *replay, const sb_record *record, const sb_claim *claims,
                             size_t count, sb_fault *fault) {
    sb_api_request *request = &replay->generation.request;
    const sb_vocabulary *vocabulary = request->service->vocabulary;
    sb_request *job = &request->job;
    sb_token *shown = copy_items(request, job->shown_tokens, job->shown_token_count,
                                 vocabulary->end_token_count + 1, sizeof *shown, fault);
    if (!shown)
        return;
    job->shown_tokens = shown;
    for (uint32_t k = 0; k < vocabulary->end_token_count; k++) {
        sb_token token = vocabulary->end_tokens[k];
        bool is_shown = false;
        for (size_t i = 0; i < count && !is_shown; i++)
            is_shown = was_text(record, sb_response_choice(record->api, record->response, i),
                                &claims[i], token, sb_token_bytes(vocabulary, token), fault);
        if (is_shown)
            shown[job->shown_token_count++] = token;
        replay->shows_end_tokens |= is_shown;
    }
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
    if (!replay->same_fingerprint) {
        take_end_tokens(replay, record, claims, count, fault);
        show_former_text(replay, record, claims, count, fault);
    }

    /* min_tokens is a mask too, of the end tokens. */
    replay->checks_picks = !sb_language_is_needed(&request->output) &&
                           (replay->same_fingerprint || !request->job.min_tokens);
    request->job.imposed = !replay->checks_picks;
    request->replayed = true;
    if (!fault->kind)
        sb_generation_submit(&replay->generation, claims, fault);
}

void sb_replay_start(sb_replay *replay, const sb_record *record, const sb_openai *service,
                     const sb_asker *asker, sb_fault *fault) {
    replay->same_fingerprint = strcmp(record->fingerprint, service->engine_info->fingerprint) == 0;
    replay->weights_unproven = !replay->same_fingerprint && !record->weights;
    replay->body = without_expectations(record->request);
    if (!replay->body || (record->text_rules == 1 && !drop_unread_members(replay->body))) {
        sb_fault_out_of_memory(fault);
        return;
    }
    sb_api_request *request = &replay->generation.request;
    sb_fault refusal = {0};
    sb_api_request_read_members(request, service, replay->body, record->api->read,
                                sb_record_seed(record), &refusal);
    if (!refusal.kind && record->text_rules == 1)
        undo_later_defaults(request);
    if (!refusal.kind)
        render_as_sent(request, &refusal);
    if (sb_fault_is_ours(&refusal))
        *fault = refusal;
    else if (refusal.kind)
        sb_buffer_printf(sb_difference_at(&replay->difference, "request"),
                         "the record has an answer, but its request is refused: %s",
                         refusal.message);
    else
        take_prompts(replay, record, fault);
    if (refusal.kind || fault->kind || !request->prompt_count)
        return;
    sb_asker_sign(asker, request);
    submit(replay, record, fault);
}

static bool has_a_recorded_digest(const sb_replay *replay, const sb_record *record) {
    const sb_generation *generation = &replay->generation;
    for (size_t i = 0; i < generation->choice_count; i++) {
        const sb_reply_choice *choice = &generation->choices[i];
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
        const sb_reply_choice *choice = &generation->choices[i];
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

static void compare_words(sb_replay *replay, const sb_record *record, sb_json_view recorded,
                          sb_json_view recomputed, const char *const *except, sb_fault *fault) {
    static const char *const worded[] = {WORDED, NULL};
    json_t *outline;
    if (sb_json_parse_outline(recomputed.bytes, recomputed.length, &outline, NULL) != SB_OK)
        sb_fault_out_of_memory(fault);
    const sb_generation *generation = &replay->generation;
    sb_json_walk theirs = sb_response_walk_choices(record->api, recorded);
    sb_json_walk ours = sb_response_walk_choices(record->api, recomputed);
    for (size_t i = 0; i < generation->choice_count && !replay->difference.found; i++) {
        sb_difference found = {0};
        if (record->api->choices_key)
            sb_buffer_printf(&found.path, "choices[%zu]", i);
        sb_find_difference(sb_walk_next(&theirs), sb_walk_next(&ours),
                           (sb_comparison){.only = worded, .except = except}, &found);
        /* What tokens spell owes nothing to the weights. */
        replay->weights_unproven &= !found.found;
        if (found.found &&
            !(replay->other_template &&
              sb_answer_is_read_otherwise(&generation->request, &generation->choices[i],
                                          sb_response_choice(record->api, record->response, i),
                                          sb_response_choice(record->api, outline, i), fault))) {
            sb_difference_free(&replay->difference);
            replay->difference = found;
            replay->difference.choice = !record->api->choices_key ? -1 : (int64_t)i;
        } else {
            sb_difference_free(&found);
        }
    }
    json_decref(outline);
}

/* A tokenizer that normalised its added tokens spelled them with a space in front. Returns whether
 * there was such a space. */
static bool drop_spaces_before_markers(sb_buffer *text) {
    size_t kept = 0, length = text->length;
    for (size_t at = 0; at < length; at++) {
        while (text->bytes[at] == '<' && kept && text->bytes[kept - 1] == ' ')
            kept--;
        text->bytes[kept++] = text->bytes[at];
    }
    sb_buffer_truncate(text, kept);
    return kept < length;
}

static void compare(sb_replay *replay, const sb_record *record, sb_json_view recorded,
                    sb_json_view recomputed, bool respelled, sb_fault *fault) {
    static const char *const ids[] = {"prompt_token_ids", "token_ids", NULL};
    const sb_request *job = &replay->generation.request.job;
    const char *unknown[4] = {0};
    size_t count = 0;
    if (job->imposed && job->processed_logprobs)
        unknown[count++] = "logprobs";
    if (respelled || replay->shows_end_tokens)
        unknown[count++] = "text_offset";
    if (respelled)
        unknown[count++] = "bytes";
    /* The details count the tokens of reasoning. */
    const char *const excused[] = {WORDED,
                                   "system_fingerprint",
                                   "completion_tokens_details",
                                   "output_tokens_details",
                                   unknown[0],
                                   unknown[1],
                                   unknown[2],
                                   NULL};
    sb_difference *found = &replay->difference;
    if (!sb_find_difference(recorded, recomputed, (sb_comparison){.only = ids}, found))
        compare_words(replay, record, recorded, recomputed, unknown, fault);
    sb_find_difference(recorded, recomputed, (sb_comparison){.except = excused}, found);
}

static void compare_respelled(sb_replay *replay, const sb_record *record, sb_buffer *recomputed,
                              sb_fault *fault) {
    sb_buffer recorded = {0};
    sb_buffer_append(&recorded, record->response_text.bytes, record->response_text.length);
    if (recorded.failed) {
        sb_fault_out_of_memory(fault);
    } else if (drop_spaces_before_markers(&recorded)) {
        drop_spaces_before_markers(recomputed);
        sb_difference_free(&replay->difference);
        compare(replay, record, sb_string_of_buffer(&recorded), sb_string_of_buffer(recomputed),
                true, fault);
    }
    sb_buffer_free(&recorded);
}

void sb_replay_conclude(sb_replay *replay, const sb_record *record, sb_fault *fault) {
    sb_generation *generation = &replay->generation;
    if (!generation->choice_count)
        return;
    for (size_t i = 0; i < generation->choice_count; i++) {
        sb_event *end = &generation->choices[i].end;
        if (end->reason == SB_FINISH_STOP_TOKEN && end->stop_index >= replay->own_stop_tokens)
            end->reason = SB_FINISH_END_TOKEN;
        if (record->text_rules == 1) /* a call that a stop had cut was reported as any other */
            generation->choices[i].output.cut_call = false;
    }
    sb_buffer text = sb_record_recompute(record, generation);
    if (text.failed) {
        sb_fault_out_of_memory(fault);
    } else if (!replay->difference.found) {
        compare(replay, record, sb_record_response(record), sb_string_of_buffer(&text), false,
                fault);
        if (replay->difference.found && !replay->same_fingerprint)
            compare_respelled(replay, record, &text, fault);
    }
    replay->weights_unproven &= replay->difference.found &&
                                !has_a_recorded_digest(replay, record) &&
                                !has_a_false_ending(generation);
    sb_buffer_free(&text);
}

void sb_replay_free(sb_replay *replay) {
    sb_generation_free(&replay->generation);
    sb_difference_free(&replay->difference);
    json_decref(replay->body);
}
