#include "records/record.h"

#include "base/util.h"

#include <stdio.h>
#include <string.h>

/* How much deeper a request lies in a record, or repeated in a recorded response. */
enum { RECORD_DEPTH = 4 };

static const char *const dtypes[] = {[SB_DTYPE_AUTO] = "auto",
                                     [SB_DTYPE_F32] = "f32",
                                     [SB_DTYPE_BF16] = "bf16",
                                     [SB_DTYPE_Q8_0] = "q8_0"};

static sb_json_size limits_of(const sb_openai *service) {
    sb_json_size limits = {(size_t)service->max_depth + RECORD_DEPTH, SB_MAX_REQUEST_VALUES,
                           SB_MAX_REQUEST_TOKEN_IDS};
    if (service->reads_any_record)
        limits.values = limits.token_ids = SIZE_MAX;
    return limits;
}

static json_t *parse_part(const sb_openai *service, sb_json_view part, sb_fault *fault) {
    return sb_fields_parse(part.bytes, part.length, limits_of(service), fault);
}

static json_t *parse_outline(const sb_openai *service, sb_json_view whole, sb_fault *fault) {
    sb_buffer text = {0};
    sb_view_outline(&text, whole);
    json_t *outline = NULL;
    if (text.failed)
        sb_fault_out_of_memory(fault);
    else
        outline = parse_part(service, sb_string_of_buffer(&text), fault);
    sb_buffer_free(&text);
    return outline;
}

/* A request is parsed whole: its schemas may have properties of any name. */
static void take_texts(sb_record *record, const sb_openai *service, sb_json_view request,
                       sb_json_view response, sb_fault *fault) {
    if (fault->kind)
        return;
    if (sb_view_is_object(request))
        record->request = parse_part(service, request, fault);
    if (record->joined)
        sb_json_write(&record->response_text, record->joined, NULL);
    else if (record->response)
        sb_buffer_append(&record->response_text, response.bytes, response.length);
    if (record->response_text.failed)
        sb_fault_out_of_memory(fault);
}

/* A cassette keeps the query string, which no endpoint reads. */
static const sb_api *find_api(const char *url) {
    char path[64];
    snprintf(path, sizeof path, "%.*s", (int)SB_MIN(strcspn(url, "?"), sizeof path - 1), url);
    return sb_api_find(path);
}

static json_t *parse_lines(const sb_openai *service, const json_t *string, sb_fault *fault) {
    sb_string text = {json_string_value(string), json_string_length(string)};
    sb_fields_fit(text.bytes, text.length, limits_of(service), fault);
    json_t *lines = NULL;
    for (const char *at = text.bytes, *end = at + text.length, *stop; at < end && !fault->kind;
         at = stop + 1) {
        stop = memchr(at, '\n', (size_t)(end - at));
        stop = stop ? stop : end;
        sb_list_add(&lines, parse_part(service, (sb_json_view){at, (size_t)(stop - at)}, fault),
                    fault);
    }
    return lines;
}

/* The pieces of a stream can be added up only as a tree. A cassette has Ollama's as one text. */
static void read_response(sb_record *record, const sb_openai *service, sb_fields *fields,
                          sb_json_view whole) {
    const sb_api *api = find_api(record->url);
    const json_t *text = sb_field(fields, "response");
    json_t *pieces;
    if (api && api->join && api->dialect == SB_DIALECT_OLLAMA && json_is_string(text)) {
        pieces = parse_lines(service, text, fields->fault);
    } else {
        record->response = sb_field_object(fields, "response").object;
        if (record->response || fields->fault->kind || !json_array_size(sb_field(fields, "events")))
            return;
        json_t *tree = parse_part(service, whole, fields->fault);
        pieces = json_incref(json_object_get(tree, "events"));
        json_decref(tree);
    }
    if (!fields->fault->kind &&
        !(record->joined = (api && api->join ? api->join : sb_join_events)(pieces)))
        sb_fault_out_of_memory(fields->fault);
    record->response = record->joined;
    json_decref(pieces);
}

static void read_engine(sb_record *record, sb_fields *holder) {
    sb_fields engine = sb_field_object(holder, "engine");
    record->fingerprint = sb_field_text(&engine, "fingerprint", NULL);
    record->weights = sb_field_text(&engine, "weights", NULL);
    record->release = sb_field_text(&engine, "release", NULL);
    record->adapter = sb_field_text(&engine, "adapter", NULL);
    record->context = (uint32_t)sb_field_integer(&engine, "context", 1, UINT32_MAX, 0);
    record->text_rules = (uint32_t)sb_field_integer(&engine, "text_rules", 1, INT32_MAX, 1);
}

static void read_exchange(sb_record *record, const sb_openai *service, sb_fields *fields,
                          sb_json_view whole) {
    sb_field_require(fields, "version");
    sb_field_integer(fields, "version", SB_RECORD_VERSION, SB_RECORD_VERSION, 0);
    record->url = sb_field_name(fields, "url");
    sb_field_require(fields, "request");
    sb_field_require(fields, "status");
    record->status = sb_field_integer(fields, "status", 0, 999, 0);
    read_response(record, service, fields, whole);
    read_engine(record, fields);
    take_texts(record, service, sb_view_member(whole, "request"), sb_view_member(whole, "response"),
               fields->fault);
}

/* A batch's line lists all the adapters, and its answer has the fingerprint of one, or of none. */
static const char *find_batch_adapter(const json_t *output, const json_t *answer) {
    const json_t *stated = json_object_get(answer, "system_fingerprint"), *adapter;
    const json_t *adapters = json_object_get(json_object_get(output, "engine"), "adapters");
    size_t i;
    json_array_foreach (adapters, i, adapter)
        if (json_equal(json_object_get(adapter, "fingerprint"), stated))
            return json_string_value(json_object_get(adapter, "name"));
    return NULL;
}

static void read_batch_lines(sb_record *record, const sb_openai *service, sb_fields *fields,
                             sb_json_view whole) {
    sb_fields input = sb_field_object(fields, "input");
    sb_fields output = sb_field_object(fields, "output");
    sb_fields response = sb_field_object(&output, "response");
    read_engine(record, &output);
    if (!response.object)
        return;
    sb_field_require(&response, "status_code");
    record->status = sb_field_integer(&response, "status_code", 0, 999, 0);
    if (!json_equal(sb_field(&input, "custom_id"), sb_field(&output, "custom_id")))
        sb_field_refuse(&output, "custom_id", "is not that of the input line");
    record->url = sb_field_name(&input, "url");
    record->response = sb_field_object(&response, "body").object;
    record->adapter = find_batch_adapter(output.object, record->response);
    sb_json_view reply = sb_view_member(sb_view_member(whole, "output"), "response");
    take_texts(record, service, sb_view_member(sb_view_member(whole, "input"), "body"),
               sb_view_member(reply, "body"), fields->fault);
}

const json_t *sb_response_choice(const sb_api *api, const json_t *response, size_t index) {
    if (!api->choices_key)
        return index ? NULL : response;
    return json_array_get(json_object_get(response, api->choices_key), index);
}

/* What an answer says of itself outranks `engine`, which not every kind of record has. */
static void read_answer(sb_record *record, sb_fields *fields) {
    if (!record->response)
        sb_field_refuse(fields, "response", "is required");
    if (!record->api) {
        sb_fault_set(fields->fault, SB_FAILURE_BAD_REQUEST, "url", "%s does not generate an answer",
                     record->url);
        return;
    }
    const char *stated = json_string_value(sb_json_member(record->response, "system_fingerprint"));
    record->fingerprint = stated ? stated : "no fingerprint";
    sb_fields response = {.object = record->response, .path = "response", .fault = fields->fault};
    record->text_rules = (uint32_t)sb_field_integer(&response, "text_rules", 1, INT32_MAX, 1);
    /* The other dialects came with rules 2, so a claim to older ones must earn them no leniency. */
    _Static_assert(SB_TEXT_RULES == 2, "replay.c and wording.c must learn their answers now");
    if (record->api->dialect != SB_DIALECT_OPENAI)
        record->text_rules = SB_MAX(record->text_rules, (uint32_t)SB_TEXT_RULES);
    const json_t *first = sb_response_choice(record->api, record->response, 0);
    if (record->api->read)
        record->has_token_ids = sb_json_member(first, "token_ids") ||
                                sb_json_member(first, "prompt_token_ids") ||
                                sb_json_member(record->response, "prompt_token_ids");
}

static bool names_model_of(const sb_record *record, const sb_openai *service) {
    const json_t *engine = json_object_get(record->outline, "engine");
    return sb_json_is_text(json_object_get(engine, "dtype"), dtypes[service->dtype]) &&
           sb_json_is_text(json_object_get(engine, "numerics"), service->engine_info->numerics) &&
           (sb_json_is_text(json_object_get(engine, "model"), service->model_source) ||
            sb_json_is_text(json_object_get(record->response, "model"), service->model_name));
}

void sb_record_read(sb_record *record, const sb_openai *service, const char *text, size_t length,
                    sb_fault *fault) {
    sb_json_view whole = sb_view_of(text, length);
    record->outline = parse_outline(service, whole, fault);
    if (fault->kind)
        return;
    sb_fields fields = {.object = record->outline, .fault = fault};
    if (sb_field(&fields, "input") && sb_field(&fields, "output"))
        read_batch_lines(record, service, &fields, whole);
    else
        read_exchange(record, service, &fields, whole);
    record->api = record->url ? find_api(record->url) : NULL;
    record->names_this_model = names_model_of(record, service);
    if (record->status == 200)
        read_answer(record, &fields);
    if (!record->context && record->text_rules == 1 && !service->context_is_given)
        record->context = SB_MIN(SB_RULES_1_CONTEXT, service->engine_info->options.context);
}

void sb_record_free(sb_record *record) {
    json_decref(record->request);
    json_decref(record->outline);
    json_decref(record->joined);
    sb_buffer_free(&record->response_text);
}

sb_json_walk sb_response_walk_choices(const sb_api *api, sb_json_view response) {
    if (!api->choices_key)
        return (sb_json_walk){response.bytes, response.bytes + response.length};
    return sb_view_walk(sb_view_member(response, api->choices_key));
}

static bool read_id(sb_json_view item, uint32_t limit, sb_token *token) {
    uint64_t id = 0;
    size_t at = 0;
    for (; at < item.length && item.bytes[at] >= '0' && item.bytes[at] <= '9' && id < limit; at++)
        id = id * 10 + (uint64_t)(item.bytes[at] - '0');
    *token = (sb_token)id;
    return at && at == item.length && id < limit;
}

/* Ids are taken as far as they could be right. What follows shows as a difference later. */
static sb_claim read_ids(sb_json_view ids, size_t most, sb_api_request *request, sb_fault *fault) {
    size_t count = 0;
    for (sb_json_walk walk = sb_view_walk(ids); count < most && sb_walk_next(&walk).bytes;)
        count++;
    sb_token *tokens = sb_arena_alloc(&request->arena, count + 1, sizeof *tokens);
    if (!tokens)
        sb_fault_out_of_memory(fault);
    sb_claim claim = {.tokens = tokens};
    sb_json_walk walk = sb_view_walk(ids);
    uint32_t limit = request->service->model->vocabulary_size;
    while (tokens && claim.count < count &&
           read_id(sb_walk_next(&walk), limit, &tokens[claim.count]))
        claim.count++;
    return claim;
}

bool sb_record_take_prompts(const sb_record *record, sb_api_request *request, sb_fault *fault) {
    sb_json_view shared = sb_view_member(sb_record_response(record), "prompt_token_ids");
    sb_json_walk choices = sb_response_walk_choices(record->api, sb_record_response(record));
    for (size_t i = 0; i < request->prompt_count * request->job.choices; i++) {
        sb_json_view choice = sb_walk_next(&choices);
        if (i % request->job.choices)
            continue;
        sb_json_view ids = shared.bytes ? shared : sb_view_member(choice, "prompt_token_ids");
        sb_claim prompt = read_ids(ids, SIZE_MAX, request, fault);
        if (!prompt.count)
            return false;
        request->prompts[i / request->job.choices].tokens = prompt.tokens;
        request->prompts[i / request->job.choices].count = prompt.count;
    }
    return true;
}

/* An answer that the recorded context cut short must end at the same place. */
static void fit_claim_to_context(const sb_openai *service, const sb_prompt *prompt,
                                 uint32_t context, sb_claim *claim, sb_fault *fault) {
    uint32_t ours = service->engine_info->options.context;
    claim->room = SB_UNLIMITED;
    if (!context || prompt->count > context)
        return;
    claim->count = SB_MIN(claim->count, context - prompt->count);
    if (context < ours)
        claim->room = context - (uint32_t)prompt->count;
    if (prompt->count + claim->count > ours)
        sb_fault_set(fault, SB_FAILURE_CONTEXT_LENGTH, NULL,
                     "the record needs a context of %zu tokens, and this engine has %u",
                     prompt->count + claim->count, ours);
}

sb_claim *sb_record_claims(const sb_record *record, sb_api_request *request, sb_fault *fault) {
    size_t count = request->prompt_count * request->job.choices;
    sb_claim *claims = sb_arena_alloc(&request->arena, count, sizeof *claims);
    if (!claims)
        sb_fault_out_of_memory(fault);
    sb_json_walk choices = sb_response_walk_choices(record->api, sb_record_response(record));
    for (size_t i = 0; claims && i < count && !fault->kind; i++) {
        sb_json_view ids = sb_view_member(sb_walk_next(&choices), "token_ids");
        claims[i] = read_ids(ids, request->job.max_tokens, request, fault);
        const json_t *choice = sb_response_choice(record->api, record->response, i);
        claims[i].unfinished =
            sb_json_member(choice, "token_ids") && record->api->is_cancelled(choice);
        fit_claim_to_context(request->service, &request->prompts[i / request->job.choices],
                             record->context, &claims[i], fault);
    }
    return fault->kind ? NULL : claims;
}

sb_buffer sb_record_recompute(const sb_record *record, sb_generation *generation) {
    sb_buffer text = {0};
    if (record->api->cached_tokens) {
        sb_reply_choice *choice = generation->choices;
        int64_t cached = record->api->cached_tokens(record->response);
        choice->end.cached_tokens = (uint32_t)SB_MIN((uint64_t)cached, choice->prompt->count);
    }
    record->api->write_whole(&(sb_writer){.api = record->api,
                                          .generation = generation,
                                          .request = &generation->request,
                                          .out = &text,
                                          .token_ids = record->has_token_ids});
    return text;
}

void sb_record_write_engine(sb_buffer *out, const sb_openai *service) {
    sb_emit_object(out, "engine");
    sb_emit_text(out, "model", service->model_source);
    if (service->adapter)
        sb_emit_text(out, "adapter", service->adapter_source);
    sb_emit_text(out, "dtype", dtypes[service->dtype]);
    sb_emit_text(out, "numerics", service->engine_info->numerics);
    sb_emit_integer(out, "context", service->engine_info->options.context);
    sb_emit_text(out, "release", sb_version());
    sb_emit_text(out, "fingerprint", service->engine_info->fingerprint);
    sb_emit_digest(out, "weights", service->model->hash);
    sb_emit_integer(out, "text_rules", SB_TEXT_RULES);
    if (service->chat_template)
        sb_emit_text(out, "chat_template", service->chat_template);
    sb_emit_object_end(out);
}
