#include "records/wording.h"

#include "base/alloc.h"
#include "base/util.h"
#include "json/nesting.h"

#include <string.h>

/* How many bytes around a message, and at a prompt's end, stand for the template's own text. */
enum { FRAME = 6, ENDING = 32 };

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
    sb_string token = sb_string_of(sb_text_special_token(text, name));
    return sb_string_starts_with(rest, token) ? token.length : 0;
}

/* SentencePiece reads U+2581 as a space. */
static size_t space_at(sb_string rest) {
    sb_string mark = sb_string_of("\xE2\x96\x81");
    return sb_string_starts_with(rest, mark) ? mark.length : sb_is_json_space(*rest.bytes);
}

static bool is_bracket(char c) {
    return c == '<' || c == '>' || c == '[' || c == ']';
}

/* Leaves out what templates and tokenizers add and trim: BOS, EOS, and the white space at either
 * end and beside a marker. */
static void append_bare(sb_buffer *out, const sb_text *text, sb_string rest) {
    size_t kept = out->length;
    for (bool trims = true; rest.length;) {
        size_t space = space_at(rest);
        size_t special = SB_MAX(special_token_at(text, "bos_token", rest),
                                special_token_at(text, "eos_token", rest));
        if (special || is_bracket(*rest.bytes))
            sb_buffer_truncate(out, kept);
        if (!special && !(space && trims))
            sb_buffer_append(out, space > 1 ? " " : rest.bytes, 1);
        if (!space) {
            kept = out->length;
            trims = special || is_bracket(*rest.bytes);
        }
        size_t width = SB_MAX(SB_MAX(space, special), 1);
        rest.bytes += width;
        rest.length -= width;
    }
    sb_buffer_truncate(out, kept);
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

/* Looks for the text as it is, and then as the tokenizer normalises it. `both->piece` keeps it. */
static const char *locate(prompts *both, const sb_buffer *prompt, size_t from, sb_string text) {
    sb_buffer_truncate(&both->piece, 0);
    append_bare(&both->piece, both->text, text);
    const char *found = find(prompt, from, sb_string_of_buffer(&both->piece));
    if (found || both->piece.failed)
        return found;
    sb_token *tokens;
    size_t count;
    sb_status status =
        sb_text_encode(both->text, text.bytes, text.length, 0, &tokens, &count, NULL);
    both->piece.failed = status == SB_ERR_NOMEM;
    if (status != SB_OK)
        return NULL;
    sb_buffer_free(&both->piece);
    both->piece = bare_prompt(both->text, &(sb_prompt){.tokens = tokens, .count = count});
    sb_free(tokens);
    return find(prompt, from, sb_string_of_buffer(&both->piece));
}

/* Some templates pass text through tojson. */
static bool appears(prompts *both, const sb_buffer *prompt, sb_string piece) {
    if (!piece.length || locate(both, prompt, 0, piece))
        return true;
    sb_buffer quoted = {0};
    sb_json_write_string(&quoted, piece.bytes, piece.length, false);
    both->piece.failed |= quoted.failed;
    bool found = !quoted.failed && locate(both, prompt, 0, sb_string_of_buffer(&quoted));
    sb_buffer_free(&quoted);
    return found;
}

/* For text that a template is free to leave out. */
static bool appears_if_rendered(prompts *both, sb_string piece) {
    return appears(both, &both->recorded, piece) || !appears(both, &both->rendered, piece);
}

/* A member that the record has as JSON must have its number too. */
static bool number_appears(prompts *both, const char *key, const json_t *value) {
    sb_buffer member = {0};
    sb_buffer_printf(&member, "\"%s\": ", key);
    bool has_key = appears(both, &both->recorded, sb_string_of_buffer(&member));
    sb_json_write(&member, value, NULL);
    bool found = !has_key || appears_if_rendered(both, sb_string_of_buffer(&member));
    both->piece.failed |= member.failed;
    sb_buffer_free(&member);
    return found;
}

static bool values_appear(prompts *both, const json_t *value) {
    if (json_is_string(value))
        return appears_if_rendered(
            both, (sb_string){json_string_value(value), json_string_length(value)});
    bool all = true;
    for (size_t i = 0; all && i < json_array_size(value); i++)
        all = values_appear(both, json_array_get(value, i));
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)value, key, member) {
        all = all && (json_is_number(member) ? number_appears(both, key, member)
                                             : values_appear(both, member));
    }
    return all;
}

/* A template may drop a system message, and what an earlier answer had reasoned. */
static bool conversation_appears(prompts *both, const sb_api_request *request) {
    bool all = true;
    for (size_t i = 0; all && i < request->conversation.message_count; i++) {
        const sb_message *message = &request->conversation.messages[i];
        bool may_be_dropped = both->rendered.length && (message->role == SB_ROLE_SYSTEM ||
                                                        message->role == SB_ROLE_ASSISTANT);
        all = (may_be_dropped ? appears_if_rendered(both, message->content)
                              : appears(both, &both->recorded, message->content)) &&
              appears_if_rendered(both, message->reasoning);
        for (size_t k = 0; all && k < message->call_count; k++)
            all = appears_if_rendered(both, message->calls[k].arguments);
    }
    for (size_t i = 0; all && i < request->output.tool_count; i++)
        all = values_appear(both, request->output.tools[i].definition);
    return all;
}

/* Finds a message in today's prompt, after the one before. Returns whether it moved `at`, which is
 * then the message's end, and `both->piece` its text. */
static bool find_rendered(prompts *both, const sb_message *message, size_t *at) {
    const char *found = locate(both, &both->rendered, *at, message->content);
    if (!found || !both->piece.length)
        return false;
    *at = (size_t)(found - both->rendered.bytes) + both->piece.length;
    return true;
}

static bool shares_ending(const prompts *both, size_t length) {
    const sb_buffer *ours = &both->rendered, *theirs = &both->recorded;
    return length <= theirs->length &&
           memcmp(sb_buffer_text(ours) + ours->length - length,
                  sb_buffer_text(theirs) + theirs->length - length, length) == 0;
}

/* Whether the record opens the answer as today's template does, after the last message. */
static bool ends_like_ours(prompts *both, const sb_conversation *conversation) {
    const sb_buffer *ours = &both->rendered;
    size_t at = 0;
    for (size_t i = 0; i < conversation->message_count; i++)
        find_rendered(both, &conversation->messages[i], &at);
    return shares_ending(both, SB_MIN(ours->length - at, (size_t)ENDING));
}

static size_t count_in(const sb_buffer *text, sb_string piece) {
    size_t count = 0;
    for (const char *at = sb_buffer_text(text);
         piece.length && (at = find(text, (size_t)(at - sb_buffer_text(text)), piece));
         at += piece.length)
        count++;
    return count;
}

/* Far enough before a message to take in its role, which a marker may follow. */
static size_t frame_start(const sb_buffer *prompt, size_t at) {
    if (at && prompt->bytes[at - 1] == '>') {
        size_t limit = at - SB_MIN(at, (size_t)ENDING);
        do
            at--;
        while (at > limit && prompt->bytes[at] != '<');
    }
    return at - SB_MIN(at, (size_t)FRAME);
}

/* Whether the prompts differ only before the first turn that is not the system's, and the record
 * has no more such turns. A system message must still lie between the same bytes, unless tools
 * share its turn. */
static bool differs_in_preamble(prompts *both, const sb_api_request *request) {
    const sb_buffer *ours = &both->rendered, *theirs = &both->recorded;
    size_t at = 0, system_start = 0;
    for (size_t i = 0; i < request->conversation.message_count; i++) {
        const sb_message *message = &request->conversation.messages[i];
        /* Some templates move the system's text to the last turn. */
        size_t first = 0;
        if (find_rendered(both, message, &first) && first <= system_start)
            at = 0;
        if (!find_rendered(both, message, &at))
            continue;
        size_t own_start = at - both->piece.length, start = frame_start(ours, own_start);
        if (message->role == SB_ROLE_SYSTEM) {
            sb_string framed = {ours->bytes + start, SB_MIN(at + FRAME, ours->length) - start};
            if (!request->output.tool_count && !find(theirs, 0, framed))
                return false;
            system_start = own_start;
            continue;
        }
        sb_string opening = {ours->bytes + start, own_start - start};
        return shares_ending(both, ours->length - start) &&
               count_in(theirs, opening) <= count_in(ours, opening);
    }
    return false;
}

/* Earlier reasoning, under a template that calls it `thinking`, and half a surrogate pair in
 * earlier arguments have reached templates in other forms. */
static bool has_several_renderings(const sb_api_request *request) {
    const char *source = sb_text_chat_template(request->service->text, request->output.tool_count);
    bool reads_thinking = source && (strstr(source, ".thinking") || strstr(source, "'thinking'") ||
                                     strstr(source, "\"thinking\""));
    for (size_t i = 0; i < request->conversation.message_count; i++) {
        const sb_message *message = &request->conversation.messages[i];
        for (size_t k = 0; k < message->call_count; k++) {
            sb_string text = message->calls[k].arguments;
            if (text.length && (memmem(text.bytes, text.length, "\\ud", 3) ||
                                memmem(text.bytes, text.length, "\\uD", 3)))
                return true;
        }
        if (message->reasoning.length && reads_thinking)
            return true;
    }
    return false;
}

/* A prompt that came as ids owes nothing to the text rules. */
static bool came_as_ids(const sb_api_request *request) {
    const json_t *prompt = json_object_get(request->body, "prompt");
    return json_is_array(prompt) && !json_is_string(json_array_get(prompt, 0));
}

/* Another fingerprint may stand for another template, of which only the messages are known. */
static bool prompt_holds_request(prompts *both, const sb_api_request *request,
                                 bool same_fingerprint) {
    const sb_conversation *conversation = &request->conversation;
    if (!conversation->message_count)
        return false;
    if (!both->rendered.length) /* a template that refuses the request did not make the prompt */
        return !sb_text_chat_template(both->text, request->output.tool_count) &&
               conversation_appears(both, request);
    if (!conversation_appears(both, request))
        return false;
    /* If the template makes less of the request than it once did, the request has lost text. */
    if (has_several_renderings(request) && !is_subsequence(&both->rendered, &both->recorded))
        return true;
    if (same_fingerprint)
        return false;
    return !ends_like_ours(both, conversation) || differs_in_preamble(both, request);
}

bool sb_check_prompt_wording(const sb_api_request *request, const sb_prompt *recorded,
                             const sb_prompt *rendered, bool same_fingerprint,
                             sb_difference *found) {
    if (found->found ||
        (recorded->count == rendered->count &&
         memcmp(recorded->tokens, rendered->tokens, recorded->count * sizeof(sb_token)) == 0))
        return true;
    const sb_text *text = request->service->text;
    prompts both = {text, bare_prompt(text, recorded), bare_prompt(text, rendered), {0}};
    bool is_same =
        sb_strings_equal(sb_string_of_buffer(&both.rendered), sb_string_of_buffer(&both.recorded));
    /* Only another tokenizer gives a raw prompt other ids. */
    is_same &= request->conversation.message_count || !same_fingerprint;
    bool holds_request = !came_as_ids(request) &&
                         (is_same || prompt_holds_request(&both, request, same_fingerprint));
    bool failed = both.recorded.failed || both.rendered.failed || both.piece.failed;
    if (!holds_request || failed) {
        sb_buffer *explanation = sb_difference_at(found, "prompt_token_ids");
        sb_buffer_append_text(explanation, "prompt_token_ids do not spell the record's request");
        explanation->failed |= failed;
    }
    sb_buffer_free(&both.recorded);
    sb_buffer_free(&both.rendered);
    sb_buffer_free(&both.piece);
    return is_same || has_several_renderings(request);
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

bool sb_answer_is_read_otherwise(const sb_api_request *request, const sb_reply_choice *choice,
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
