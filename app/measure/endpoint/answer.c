#include "measure/endpoint/answer.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "base/util.h"
#include "net/failures.h"
#include "net/sse.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { SHOWN_ERROR_BYTES = 300 };

/* A whole reply is read as a stream of one chunk. sb_join_events() would not do in its place: it
 * lets the last chunk's empty model or finish_reason replace the real one, and keeps only the last
 * piece of a refusal or of a tool's name. */
typedef struct {
    endpoint_answer *answer;
    sb_buffer reasoning, text, calls;
    sse_reader events;
    size_t token_capacity;
    bool has_choice, failed;
} reader;

static sb_string keep(reader *r, const char *bytes, size_t length) {
    const char *copy = length ? sb_arena_strndup(&r->answer->memory, bytes, length) : "";
    r->failed |= !copy;
    return copy ? (sb_string){copy, length} : (sb_string){"", 0};
}

static sb_string keep_string(reader *r, const json_t *value) {
    return keep(r, json_string_value(value), json_string_length(value));
}

static void keep_name(reader *r, const char **name, const json_t *value) {
    if (json_string_length(value) && strcmp(*name, json_string_value(value)) != 0)
        *name = keep_string(r, value).bytes;
}

static void append_string(sb_buffer *buffer, const json_t *value) {
    sb_buffer_append(buffer, json_string_value(value), json_string_length(value));
}

static double read_logprob(const json_t *value) {
    return json_is_number(value) ? json_number_value(value) : -HUGE_VAL;
}

/* "bytes" is exact where "token" has U+FFFD or an escape for part of a character. */
static token_candidate read_candidate(reader *r, const json_t *entry) {
    const json_t *bytes = json_object_get(entry, "bytes");
    size_t length = json_array_size(bytes);
    double logprob = read_logprob(json_object_get(entry, "logprob"));
    char *exact = length ? sb_arena_alloc(&r->answer->memory, length + 1, 1) : NULL;
    r->failed |= length && !exact;
    if (!exact)
        return (token_candidate){keep_string(r, json_object_get(entry, "token")), logprob};
    for (size_t i = 0; i < length; i++)
        exact[i] = (char)json_integer_value(json_array_get(bytes, i));
    return (token_candidate){{exact, length}, logprob};
}

/* `top` has one place to spare, where the least likely of too many falls off. */
static void insert_candidate(answer_token *token, token_candidate candidate) {
    size_t at = token->top_count;
    token->top_count += at < ANSWER_MOST_CANDIDATES;
    for (; at > 0 && token->top[at - 1].logprob < candidate.logprob; at--)
        token->top[at] = token->top[at - 1];
    token->top[at] = candidate;
}

/* `top` is a list of candidates, or an object from their texts to their logprobs. */
static void add_token(reader *r, token_candidate chosen, json_t *top) {
    endpoint_answer *answer = r->answer;
    size_t count = SB_MIN(json_array_size(top) + json_object_size(top), ANSWER_MOST_CANDIDATES);
    answer_token token = {.chosen = chosen,
                          .top = sb_arena_alloc(&answer->memory, count + 1, sizeof *token.top)};
    if (!token.top || !SB_RESERVE(answer->tokens, r->token_capacity, answer->token_count + 1)) {
        r->failed = true;
        return;
    }
    for (size_t i = 0; i < json_array_size(top); i++)
        insert_candidate(&token, read_candidate(r, json_array_get(top, i)));
    const char *text;
    size_t length;
    const json_t *logprob;
    json_object_keylen_foreach (top, text, length, logprob)
        insert_candidate(&token, (token_candidate){keep(r, text, length), read_logprob(logprob)});
    answer->tokens[answer->token_count++] = token;
}

/* Either route may use either form: llama-server gives a plain completion the form of a chat. */
static void read_logprobs(reader *r, const json_t *logprobs) {
    size_t i;
    const json_t *entry, *content = json_object_get(logprobs, "content");
    json_array_foreach (content, i, entry)
        add_token(r, read_candidate(r, entry), json_object_get(entry, "top_logprobs"));
    if (json_array_size(content))
        return;
    json_array_foreach (json_object_get(logprobs, "tokens"), i, entry) {
        const json_t *logprob = json_array_get(json_object_get(logprobs, "token_logprobs"), i);
        add_token(r, (token_candidate){keep_string(r, entry), read_logprob(logprob)},
                  json_array_get(json_object_get(logprobs, "top_logprobs"), i));
    }
}

static void read_message(reader *r, const json_t *message) {
    const json_t *reasoning = sb_json_member(message, "reasoning_content");
    append_string(&r->reasoning, reasoning ? reasoning : json_object_get(message, "reasoning"));
    size_t i;
    const json_t *item, *content = json_object_get(message, "content");
    append_string(&r->text, content);
    json_array_foreach (content, i, item)
        append_string(&r->text, json_object_get(item, "text"));
    append_string(&r->text, json_object_get(message, "refusal"));
    json_array_foreach (json_object_get(message, "tool_calls"), i, item) {
        append_string(&r->calls, json_object_get(json_object_get(item, "function"), "name"));
        append_string(&r->calls, json_object_get(json_object_get(item, "function"), "arguments"));
    }
}

static void read_count(int64_t *count, const json_t *object, const char *name) {
    if (json_is_integer(json_object_get(object, name)))
        *count = json_integer_value(json_object_get(object, name));
}

static void read_chunk(reader *r, const json_t *chunk) {
    endpoint_answer *answer = r->answer;
    const json_t *usage = json_object_get(chunk, "usage");
    keep_name(r, &answer->fingerprint, json_object_get(chunk, "system_fingerprint"));
    keep_name(r, &answer->model, json_object_get(chunk, "model"));
    if (!answer->provider && json_string_length(json_object_get(chunk, "provider")))
        answer->provider = keep_string(r, json_object_get(chunk, "provider")).bytes;
    if (!answer->text_rules && strncmp(answer->fingerprint, "sb-", 3) == 0)
        answer->text_rules = 1; /* which replies did not name */
    read_count(&answer->text_rules, chunk, "text_rules");
    read_count(&answer->completion_tokens, usage, "completion_tokens");
    read_count(&answer->cached_tokens, json_object_get(chunk, "timings"), "cache_n");
    read_count(&answer->cached_tokens, json_object_get(usage, "prompt_tokens_details"),
               "cached_tokens");

    const json_t *choice = json_array_get(json_object_get(chunk, "choices"), 0);
    if (!json_is_object(choice) || json_integer_value(json_object_get(choice, "index")) != 0)
        return;
    r->has_choice = true;
    const json_t *message = sb_json_member(choice, "delta");
    if (message || (message = sb_json_member(choice, "message")))
        read_message(r, message);
    else
        append_string(&r->text, json_object_get(choice, "text"));
    read_logprobs(r, json_object_get(choice, "logprobs"));
    keep_name(r, &answer->finish_reason, json_object_get(choice, "finish_reason"));
}

sb_status answer_refuse(const char *problem, const char *body, size_t length, sb_error *error) {
    sb_buffer shown = {0};
    answer_append_error(&shown, body, length);
    sb_error_set(error, SB_ERR_SYSTEM, "%s: %s", problem, sb_buffer_text(&shown));
    sb_buffer_free(&shown);
    return SB_ERR_SYSTEM;
}

/* Some servers cut a token's text inside a character. */
static json_t *parse_repaired(const char *text, size_t length) {
    sb_buffer repaired = {0};
    json_t *value = NULL;
    sb_utf8_append_repaired(&repaired, text, length, false);
    if (!repaired.failed)
        sb_json_parse(sb_buffer_text(&repaired), repaired.length, &value, NULL);
    sb_buffer_free(&repaired);
    return value;
}

/* An answer that the server gave up on would pass for one that diverged. */
static bool was_broken_off(const char *finish_reason) {
    static const char *const words[] = {"abort",        "cancel",    "error",    "fail",
                                        "insufficient", "interrupt", "overload", "timeout"};
    for (size_t i = 0; i < SB_COUNT(words); i++)
        if (strcasestr(finish_reason, words[i]))
            return true;
    return false;
}

static int status_in(const json_t *problem) {
    const json_t *code = json_object_get(problem, "code");
    double number =
        json_is_string(code) ? strtod(json_string_value(code), NULL) : json_number_value(code);
    return number >= 400 && number < 600 ? (int)number : 0;
}

static sb_status read_json(reader *r, const char *text, size_t length, sb_error *error) {
    json_t *chunk = parse_repaired(text, length);
    if (!chunk)
        return answer_refuse("the reply is not JSON", text, length, error);
    const json_t *problem = failure_error_member(chunk);
    if (sb_json_is_text(json_object_get(chunk, "object"), "error"))
        problem = chunk;
    read_chunk(r, chunk);
    if (!r->has_choice)
        r->answer->error_status = status_in(problem);
    bool is_error = problem || was_broken_off(r->answer->finish_reason) ||
                    failure_error_member(json_array_get(json_object_get(chunk, "choices"), 0));
    json_decref(chunk);
    return is_error ? answer_refuse("the answer ended in an error", text, length, error) : SB_OK;
}

/* Each line of data is a chunk, since not every server puts a blank line after it. A stream that
 * was cut must not pass for a shorter answer. */
static sb_status read_events(reader *r, const char *body, size_t length, sb_error *error) {
    sse_feed(&r->events, body, length);
    sse_finish(&r->events);
    bool has_event = false, is_error = false;
    for (sse_line line; sse_next(&r->events, &line);) {
        size_t blanks = strspn(line.value, " \t");
        sb_string value = {line.value + blanks, line.value_length - blanks};
        bool is_data = sse_is_field(&line, "data");
        if (sse_is_field(&line, "error") || (is_error && (is_data || !line.name_length)))
            return answer_refuse("the answer ended in an error", value.bytes, value.length, error);
        is_error |=
            sse_is_field(&line, "event") && sb_string_starts_with(value, sb_string_of("error"));
        has_event |= is_data;
        if (is_data && sb_string_starts_with(value, sb_string_of("[DONE]")))
            return SB_OK;
        if (is_data && value.length)
            SB_TRY(read_json(r, value.bytes, value.length, error));
    }
    if (!has_event)
        return answer_refuse("the reply is not JSON", body, length, error);
    return *r->answer->finish_reason ? SB_OK
                                     : SB_FAIL(error, SB_ERR_SYSTEM, "the stream was cut off");
}

sb_status answer_parse(const char *body, size_t length, endpoint_answer *out, sb_error *error) {
    *out = (endpoint_answer){.finish_reason = "", .fingerprint = "", .model = ""};
    out->completion_tokens = out->cached_tokens = -1;
    reader r = {.answer = out};
    size_t start = sb_utf8_bom_length(body, length);
    while (start < length && (uint8_t)body[start] <= ' ')
        start++;
    sb_status status = start < length && body[start] == '{' ? read_json(&r, body, length, error)
                                                            : read_events(&r, body, length, error);
    if (status == SB_OK && !r.has_choice)
        status = answer_refuse("the reply has no choices", body, length, error);

    sb_buffer *whole = &r.reasoning;
    sb_buffer_append(whole, sb_buffer_text(&r.text), r.text.length);
    sb_buffer_append(whole, sb_buffer_text(&r.calls), r.calls.length);
    out->text = keep(&r, r.text.bytes, r.text.length);
    out->output = keep(&r, whole->bytes, whole->length);
    if (r.failed || whole->failed || r.text.failed || r.calls.failed || r.events.unread.failed)
        status = SB_FAIL_NOMEM(error);
    sse_free(&r.events);
    sb_buffer_free(whole);
    sb_buffer_free(&r.text);
    sb_buffer_free(&r.calls);
    out->answered = status == SB_OK;
    return status;
}

void answer_free(endpoint_answer *answer) {
    sb_free(answer->tokens);
    sb_arena_free(&answer->memory);
    *answer = (endpoint_answer){0};
}

void answers_free(endpoint_answer *answers, size_t count) {
    for (size_t i = 0; answers && i < count; i++)
        answer_free(&answers[i]);
    sb_free(answers);
}

void answer_append_error(sb_buffer *message, const char *body, size_t length) {
    static const char *const wrappers[] = {"error", "detail", "message"};
    json_t *reply = parse_repaired(body, length);
    const json_t *value = json_is_array(reply) ? json_array_get(reply, 0) : reply;
    for (size_t i = 0; i < SB_COUNT(wrappers); i++)
        if (sb_json_member(value, wrappers[i]))
            value = json_object_get(value, wrappers[i]);
    if (json_is_string(value)) {
        body = json_string_value(value);
        length = json_string_length(value);
    }
    size_t start = message->length;
    sb_utf8_append_repaired(message, body, SB_MIN(length, (size_t)SHOWN_ERROR_BYTES), true);
    for (size_t i = start; i < message->length; i++)
        if ((uint8_t)message->bytes[i] < ' ')
            message->bytes[i] = ' ';
    if (length == 0 || length > SHOWN_ERROR_BYTES)
        sb_buffer_append_text(message, length ? "..." : "(it is empty)");
    json_decref(reply);
}

/* A stream may leave out what a whole reply says. */
static bool names_agree(const char *a, const char *b) {
    return !a || !b || !*a || !*b || strcmp(a, b) == 0;
}

bool answers_share_backend(const endpoint_answer *a, const endpoint_answer *b) {
    return names_agree(a->fingerprint, b->fingerprint) && names_agree(a->model, b->model) &&
           names_agree(a->provider, b->provider) &&
           (!a->text_rules || !b->text_rules || a->text_rules == b->text_rules);
}

size_t shared_prefix_length(sb_string a, sb_string b) {
    size_t length = 0;
    while (length < a.length && length < b.length && a.bytes[length] == b.bytes[length])
        length++;
    return length;
}

double token_gap(const answer_token *token) {
    return token->top_count < 2 ? (double)NAN : token->top[0].logprob - token->top[1].logprob;
}

const token_candidate *token_find(const answer_token *token, sb_string text) {
    for (size_t i = 0; i < token->top_count; i++)
        if (sb_strings_equal(token->top[i].text, text))
            return &token->top[i];
    return NULL;
}

size_t answers_shared_tokens(const endpoint_answer *a, const endpoint_answer *b) {
    size_t count = 0;
    while (count < a->token_count && count < b->token_count &&
           sb_strings_equal(a->tokens[count].chosen.text, b->tokens[count].chosen.text))
        count++;
    return count;
}
