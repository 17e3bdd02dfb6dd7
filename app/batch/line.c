#include "batch/line.h"

#include "base/alloc.h"
#include "base/hash.h"

#include <inttypes.h>
#include <string.h>

enum { FIRST_SET_CAPACITY = 1024, SEED_BITS = 53 };

static sb_digest *find_slot(const batch_id_set *set, sb_digest hash) {
    size_t at = hash.high % set->capacity;
    while (!sb_digest_equal(set->slots[at], hash) &&
           !sb_digest_equal(set->slots[at], (sb_digest){0}))
        at = (at + 1) % set->capacity;
    return &set->slots[at];
}

static bool make_room(batch_id_set *set) {
    if (set->count < set->capacity / 2)
        return true;
    batch_id_set larger = {.count = set->count,
                           .capacity = set->capacity ? 2 * set->capacity : FIRST_SET_CAPACITY};
    larger.slots = sb_alloc_zeroed(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < set->capacity; i++)
        *find_slot(&larger, set->slots[i]) = set->slots[i];
    sb_free(set->slots);
    *set = larger;
    return true;
}

/* A number, as a data frame's index is often written, counts as its digits. */
static sb_digest hash_custom_id(const json_t *custom_id) {
    if (json_is_string(custom_id))
        return sb_hash(json_string_value(custom_id), json_string_length(custom_id));
    char digits[24];
    snprintf(digits, sizeof digits, "%lld", (long long)json_integer_value(custom_id));
    return sb_hash(digits, strlen(digits));
}

static const char *find_url(const json_t *line, const json_t *body) {
    json_t *url = sb_json_member(line, "url");
    if (!url && sb_json_member(body, "messages"))
        return "/v1/chat/completions";
    if (!url && sb_json_member(body, "prompt"))
        return "/v1/completions";
    if (!url && sb_json_member(body, "input"))
        return "/v1/responses";
    const sb_route *route = json_is_string(url) ? sb_openai_route(json_string_value(url)) : NULL;
    return route && route->generates ? route->url : NULL;
}

#define REFUSE(request, code, ...)                                                                 \
    (sb_error_set(&(request)->problem, SB_ERR_FORMAT, __VA_ARGS__), (code))

/* Returns the error code, or NULL. `seen` has room for one more. */
static const char *check(const jsonl_record *record, batch_id_set *seen, batch_request *request) {
    const json_t *line = record->value;
    if (!line)
        return REFUSE(request, "invalid_json_line", "%s", record->problem.message);
    if (!json_is_object(line))
        return REFUSE(request, "invalid_json_line", "expected an object, not %s",
                      sb_json_type_name(line));

    json_t *custom_id = sb_json_member(line, "custom_id");
    if (!custom_id)
        return REFUSE(request, "invalid_custom_id", "custom_id is missing");
    if (!json_is_string(custom_id) && !json_is_integer(custom_id))
        return REFUSE(request, "invalid_custom_id", "custom_id must be a string, not %s",
                      sb_json_type_name(custom_id));
    request->custom_id = json_incref(custom_id);
    sb_digest hash = hash_custom_id(custom_id), *slot = find_slot(seen, hash);
    if (sb_digest_equal(*slot, hash))
        return REFUSE(request, "duplicate_custom_id", "an earlier line has the same custom_id");
    *slot = hash;
    seen->count++;
    request->seed = (int64_t)(hash.low & ((UINT64_C(1) << SEED_BITS) - 1));

    json_t *method = sb_json_member(line, "method");
    if (method && !sb_json_is_text(method, "POST") && !sb_json_is_text(method, "post"))
        return REFUSE(request, "invalid_method", "method must be POST");
    request->body = sb_json_member(line, "body");
    if (!request->body)
        return REFUSE(request, "invalid_body", "body is missing");
    if (!json_is_object(request->body))
        return REFUSE(request, "invalid_body", "body must be an object, not %s",
                      sb_json_type_name(request->body));
    request->url = find_url(line, request->body);
    if (!request->url)
        return REFUSE(request, "invalid_url",
                      "url must be /v1/chat/completions, /v1/completions or /v1/responses");
    return NULL;
}

static bool take_id(batch_request *request, sb_buffer *content) {
    sb_digest_format(sb_hash(content->bytes, content->length), request->id);
    bool derived = !content->failed;
    sb_buffer_free(content);
    return derived;
}

/* The id is what --resume recognises a result by. It ignores how the request was spaced, escaped
 * or wrapped, and where in the file it stands. */
bool batch_request_identify(batch_request *request, const char *fingerprint) {
    sb_buffer content = {0};
    sb_buffer_printf(&content, "%s\n%s\n", fingerprint, request->url);
    sb_json_write(&content, request->custom_id, NULL);
    sb_json_write(&content, request->body, NULL);
    return take_id(request, &content);
}

/* A bad line's result needs no model. */
static bool identify_bad_line(batch_request *request, const jsonl_record *record) {
    sb_buffer content = {0};
    sb_buffer_printf(&content, "%" PRIu64 "\n", record->line);
    sb_buffer_append(&content, record->text, record->length);
    return take_id(request, &content);
}

sb_status batch_request_read(const jsonl_record *record, const char *fingerprint,
                             batch_id_set *seen, batch_request *request, sb_error *error) {
    *request = (batch_request){.line = record->line};
    if (!make_room(seen))
        return SB_FAIL_NOMEM(error);
    request->error_code = check(record, seen, request);
    bool identified = request->error_code ? identify_bad_line(request, record)
                                          : batch_request_identify(request, fingerprint);
    return identified ? SB_OK : SB_FAIL_NOMEM(error);
}

void batch_request_append(sb_buffer *out, const batch_request *request) {
    json_t *body = json_copy((json_t *)request->body);
    if (!sb_json_member(body, "seed"))
        out->failed |= json_object_set_new(body, "seed", json_integer(request->seed)) != 0;
    json_t *line = json_pack("{s:O, s:s, s:o}", "custom_id", request->custom_id, "url",
                             request->url, "body", body);
    if (line)
        sb_json_write(out, line, NULL);
    out->failed |= !line;
    json_decref(line);
}

sb_status batch_request_start(const batch_request *request, sb_openai *service,
                              sb_exchange **exchange, sb_error *error) {
    sb_exchange_options options = {.form = SB_REPLY_WHOLE,
                                   .seed = request->seed,
                                   .id = request->id,
                                   .reproducible = true,
                                   .token_ids = true,
                                   .group = 1 /* so that lines start in order */};
    sb_buffer body = {0};
    sb_json_write(&body, request->body, NULL);
    sb_status status = body.failed ? SB_FAIL_NOMEM(error)
                                   : sb_exchange_start(service, request->url, body.bytes,
                                                       body.length, &options, exchange, error);
    sb_buffer_free(&body);
    return status;
}

void batch_line_append_start(sb_buffer *line, const batch_request *request) {
    sb_buffer_printf(line, "{\"id\":\"batch_req_%s\",\"custom_id\":", request->id);
}

static void append_error(sb_buffer *line, const char *code, const char *message) {
    sb_buffer_printf(line, "{\"code\":\"%s\",\"message\":", code);
    sb_json_write_string(line, message, strlen(message), false);
    sb_buffer_append_byte(line, '}');
}

static void append_engine(sb_buffer *line, const batch_engine *engine) {
    sb_buffer_append_text(line, ",\"engine\":{\"name\":");
    sb_json_write_string(line, engine->name, strlen(engine->name), false);
    sb_buffer_printf(line, ",\"fingerprint\":\"%s\",\"context\":%u,\"text_rules\":%d}",
                     engine->fingerprint, engine->context, SB_TEXT_RULES);
}

void batch_line_append(sb_buffer *line, const batch_request *request, const sb_reply *reply,
                       const batch_engine *engine) {
    batch_line_append_start(line, request);
    sb_json_write(line, request->custom_id ? request->custom_id : json_null(), NULL);
    if (!reply) {
        sb_error located = request->problem;
        sb_error_prefix(&located, "line %" PRIu64, request->line);
        sb_buffer_append_text(line, ",\"response\":null,\"error\":");
        append_error(line, request->error_code, located.message);
    } else {
        sb_buffer_printf(line,
                         ",\"response\":{\"status_code\":%d,\"request_id\":\"req_%s\",\"body\":",
                         reply->status, request->id);
        sb_buffer_append(line, reply->body.bytes, reply->body.length);
        sb_buffer_append_text(line, "},\"error\":");
        if (reply->status == 200)
            sb_buffer_append_text(line, "null");
        else
            append_error(line,
                         batch_line_outcome(reply) == EXIT_BAD_INPUT ? "invalid_request"
                                                                     : "server_error",
                         reply->error_message);
        append_engine(line, engine);
    }
    sb_buffer_append_text(line, "}\n");
}

bool batch_reply_lacked_memory(const sb_reply *reply) {
    return reply->status == 500 && strstr(reply->body.bytes, "\"code\":\"out_of_memory\"");
}

exit_status batch_line_outcome(const sb_reply *reply) {
    if (reply && reply->status == 200)
        return EXIT_OK;
    return reply && reply->status >= 500 ? EXIT_FAILED : EXIT_BAD_INPUT;
}
