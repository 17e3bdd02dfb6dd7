#include "records/wording.h"

#include "base/alloc.h"
#include "base/util.h"
#include "json/nesting.h"

#include <string.h>

static bool is_subsequence(const sb_buffer *part, const sb_buffer *whole) {
    size_t matched = 0;
    for (size_t i = 0; i < whole->length && matched < part->length; i++)
        matched += whole->bytes[i] == part->bytes[matched];
    return matched == part->length;
}

static const char *find(const sb_buffer *text, size_t from, sb_string piece) {
    return memmem(sb_buffer_text(text) + from, text->length - from, piece.bytes, piece.length);
}

static size_t special_token_at(const sb_text *text, const char *name, sb_string rest) {
    const char *token = sb_text_special_token(text, name);
    size_t length = token ? strlen(token) : 0;
    return length && length <= rest.length && memcmp(rest.bytes, token, length) == 0 ? length : 0;
}

/* Leaves out what templates and tokenizers add and trim: white space, BOS and EOS. */
static void append_bare(sb_buffer *out, const sb_text *text, sb_string rest) {
    while (rest.length) {
        size_t skipped = sb_is_json_space(*rest.bytes)
                             ? 1
                             : SB_MAX(special_token_at(text, "bos_token", rest),
                                      special_token_at(text, "eos_token", rest));
        if (!skipped)
            sb_buffer_append_byte(out, *rest.bytes);
        rest.bytes += SB_MAX(skipped, 1);
        rest.length -= SB_MAX(skipped, 1);
    }
}

static sb_buffer bare_prompt(const sb_text *text, const sb_prompt *prompt) {
    sb_buffer bare = {0};
    char *decoded;
    size_t length;
    bare.failed = sb_text_decode(text, prompt->tokens, prompt->count, 0, &decoded, &length, NULL);
    if (!bare.failed) {
        append_bare(&bare, text, (sb_string){decoded, length});
        sb_free(decoded);
    }
    return bare;
}

typedef struct {
    const sb_text *text;
    sb_buffer recorded, rendered, piece;
} prompts;

static bool holds(prompts *both, const sb_buffer *prompt, sb_string piece) {
    sb_buffer_truncate(&both->piece, 0);
    append_bare(&both->piece, both->text, piece);
    return find(prompt, 0, sb_string_of_buffer(&both->piece));
}

/* Some templates pass text through tojson. */
static bool appears(prompts *both, const sb_buffer *prompt, sb_string piece) {
    if (!piece.length || holds(both, prompt, piece))
        return true;
    sb_buffer quoted = {0};
    sb_json_write_string(&quoted, piece.bytes, piece.length, false);
    both->piece.failed |= quoted.failed;
    bool found = !quoted.failed && holds(both, prompt, sb_string_of_buffer(&quoted));
    sb_buffer_free(&quoted);
    return found;
}

/* For text that a template is free to leave out. */
static bool appears_if_rendered(prompts *both, sb_string piece) {
    return appears(both, &both->recorded, piece) || !appears(both, &both->rendered, piece);
}

static bool strings_appear(prompts *both, const json_t *value) {
    if (json_is_string(value))
        return appears_if_rendered(
            both, (sb_string){json_string_value(value), json_string_length(value)});
    bool all = true;
    for (size_t i = 0; all && i < json_array_size(value); i++)
        all = strings_appear(both, json_array_get(value, i));
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)value, key, member) {
        all = all && strings_appear(both, member);
    }
    return all;
}

static bool conversation_appears(prompts *both, const sb_api_request *request) {
    bool all = request->conversation.message_count > 0;
    for (size_t i = 0; all && i < request->conversation.message_count; i++) {
        const sb_message *message = &request->conversation.messages[i];
        all = appears(both, &both->recorded, message->content) &&
              appears_if_rendered(both, message->reasoning);
        for (size_t k = 0; all && k < message->call_count; k++)
            all = appears_if_rendered(both, message->calls[k].arguments);
    }
    for (size_t i = 0; all && i < request->output.tool_count; i++)
        all = strings_appear(both, request->output.tools[i].definition);
    return all;
}

/* A prompt that came as ids owes nothing to the text rules. */
static bool came_as_ids(const sb_api_request *request) {
    const json_t *prompt = json_object_get(request->body, "prompt");
    return json_is_array(prompt) && !json_is_string(json_array_get(prompt, 0));
}

static bool prompt_holds_request(prompts *both, const sb_api_request *request, bool same_template) {
    if (is_subsequence(&both->rendered, &both->recorded)) {
        if (both->rendered.length == both->recorded.length)
            return true;
        /* The template makes less of the request than it once did, so the request has lost text. */
        if (both->rendered.length && same_template && !request->output.tool_count)
            return false;
    }
    return conversation_appears(both, request);
}

void sb_check_prompt_wording(const sb_api_request *request, const sb_prompt *recorded,
                             const sb_prompt *rendered, bool same_template, sb_difference *found) {
    if (found->found ||
        (recorded->count == rendered->count &&
         memcmp(recorded->tokens, rendered->tokens, recorded->count * sizeof(sb_token)) == 0))
        return;
    const sb_text *text = request->service->text;
    prompts both = {text, bare_prompt(text, recorded), bare_prompt(text, rendered), {0}};
    bool holds_request =
        !came_as_ids(request) && prompt_holds_request(&both, request, same_template);
    bool failed = both.recorded.failed || both.rendered.failed || both.piece.failed;
    if (!holds_request || failed) {
        sb_buffer *explanation = sb_difference_at(found, "prompt_token_ids");
        sb_buffer_append_text(explanation, "prompt_token_ids do not spell the record's request");
        explanation->failed |= failed;
    }
    sb_buffer_free(&both.recorded);
    sb_buffer_free(&both.rendered);
    sb_buffer_free(&both.piece);
}

/* The members of a choice that hold what the model wrote, and those that lead to them. */
static const char *const worded[] = {"message",       "output", "reasoning",  "reasoning_content",
                                     "content",       "text",   "tool_calls", "function",
                                     "function_call", "custom", "name",       "arguments",
                                     "input"};

typedef struct {
    sb_buffer all;
    const sb_buffer *spoken;       /* NULL, or where each piece must appear */
    size_t used[SB_COUNT(worded)]; /* of `spoken`, by the earlier pieces of the same name */
    bool appear;
} words;

static void collect(words *found, const json_t *value, size_t name) {
    for (size_t i = 0; i < json_array_size(value); i++)
        collect(found, json_array_get(value, i), name);
    for (size_t i = 0; json_is_object(value) && i < SB_COUNT(worded); i++)
        collect(found, json_object_get(value, worded[i]), i);
    if (!json_is_string(value))
        return;
    sb_string piece = {json_string_value(value), json_string_length(value)};
    sb_buffer_append(&found->all, piece.bytes, piece.length);
    const char *at = found->spoken ? find(found->spoken, found->used[name], piece) : NULL;
    found->appear &= at != NULL;
    if (at)
        found->used[name] = (size_t)(at - sb_buffer_text(found->spoken)) + piece.length;
}

bool sb_answer_is_read_otherwise(const sb_api_request *request, const sb_choice *choice,
                                 const json_t *recorded, const json_t *recomputed,
                                 sb_fault *fault) {
    sb_buffer spoken = {0};
    for (size_t i = 0; i < choice->token_count; i++) {
        sb_string bytes = sb_token_bytes(request->service->vocabulary, choice->tokens[i].token);
        sb_buffer_append(&spoken, bytes.bytes, bytes.length);
    }
    words theirs = {.spoken = &spoken, .appear = true}, ours = {0};
    collect(&theirs, recorded, 0);
    collect(&ours, recomputed, 0);
    /* Less than today's reading is a text that was cut, and the same is no other reading. */
    bool otherwise = theirs.appear && !is_subsequence(&theirs.all, &ours.all);
    if (spoken.failed || theirs.all.failed || ours.all.failed)
        sb_fault_out_of_memory(fault);
    sb_buffer_free(&spoken);
    sb_buffer_free(&theirs.all);
    sb_buffer_free(&ours.all);
    return otherwise;
}
