#include "exchange/routes.h"

#include "api/anthropic/anthropic.h"
#include "api/ollama/ollama.h"
#include "base/util.h"

#include <string.h>

/* Escaping can make bytes that are not JSON six times as long in a record. */
enum { MAX_UNPARSED_KEPT = 64 << 10 };

static bool parse_body(sb_exchange *exchange, sb_string body) {
    sb_json_size limits = {exchange->service->max_depth, SB_MAX_REQUEST_VALUES,
                           SB_MAX_REQUEST_TOKEN_IDS};
    if (exchange->request)
        return sb_fields_fit(body.bytes, body.length, limits, &exchange->fault);
    exchange->request = sb_fields_parse(body.bytes, body.length, limits, &exchange->fault);
    if (!exchange->request)
        sb_buffer_append(&exchange->unparsed, body.bytes,
                         SB_MIN(body.length, (size_t)MAX_UNPARSED_KEPT));
    return exchange->request;
}

static bool parse_and_bind(sb_exchange *exchange, sb_string body) {
    if (!parse_body(exchange, body))
        return false;
    const char *name = json_string_value(json_object_get(exchange->request, "model"));
    if (!sb_string_of(name).length && exchange->endpoint.lookup == sb_show_model)
        name = json_string_value(json_object_get(exchange->request, "name")); /* its older key */
    return sb_exchange_bind(exchange, name, exchange->endpoint.work);
}

static void start_generating(sb_exchange *exchange, sb_string body,
                             const sb_exchange_options *options) {
    if (!parse_and_bind(exchange, body))
        return;
    sb_api_request *request = &exchange->generation.request;
    sb_fault *fault = &exchange->fault;
    sb_api_request_read(request, exchange->service, exchange->request, exchange->endpoint.api->read,
                        options->seed, fault);
    sb_asker asker = sb_asker_of(options);
    sb_asker_sign(&asker, request);
    if (!fault->kind)
        sb_generation_submit(&exchange->generation, NULL, fault);
    exchange->writer.token_ids = request->return_token_ids || options->token_ids;
    exchange->streamed = !fault->kind && options->form == SB_REPLY_AS_ASKED && request->stream;
    exchange->gives_text = !fault->kind && options->form == SB_REPLY_TEXT;
    exchange->writer.out = exchange->streamed ? &exchange->events : &exchange->body;
}

static void write_news(sb_exchange *exchange) {
    if (exchange->streamed && !exchange->fault.kind)
        exchange->endpoint.api->write_news(&exchange->writer);
}

static void take_text(sb_exchange *exchange) {
    const sb_output *output = &exchange->generation.choices[0].output;
    for (sb_output_event event; sb_output_next(output, &exchange->text_cursor, &event);) {
        sb_buffer *out = event.part->kind == SB_PART_TEXT ? &exchange->text : &exchange->reasoning;
        if (event.part->kind != SB_PART_CALL)
            sb_buffer_append(out, event.text.bytes, event.text.length);
    }
}

static bool advance_generating(sb_exchange *exchange, bool block) {
    sb_generation *generation = &exchange->generation;
    if (exchange->streamed && exchange->writer.reproducible) {
        /* The stream is cut after each token, and not where the pumps happen to fall. */
        for (; sb_generation_collect_one(generation, block, &exchange->fault); block = false)
            write_news(exchange);
    } else {
        sb_generation_collect(generation, block, &exchange->fault);
    }
    write_news(exchange);
    if (exchange->gives_text && generation->choice_count)
        take_text(exchange);
    return !generation->open_choices;
}

static void write_answer(sb_exchange *exchange) {
    if (exchange->streamed)
        exchange->endpoint.api->write_end(&exchange->writer, &exchange->fault);
    else if (!exchange->fault.kind)
        exchange->endpoint.api->write_whole(&exchange->writer);
}

static void start_embedding(sb_exchange *exchange, sb_string body,
                            const sb_exchange_options *options) {
    if (!parse_and_bind(exchange, body))
        return;
    sb_embedding_read(&exchange->embedding, exchange->service, exchange->request,
                      exchange->endpoint.api->read_inputs, &exchange->fault);
    sb_asker asker = sb_asker_of(options);
    sb_embedding_submit(&exchange->embedding, &asker, &exchange->fault);
    exchange->writer.out = &exchange->body;
}

static bool advance_embedding(sb_exchange *exchange, bool block) {
    return sb_embedding_collect(&exchange->embedding, block, &exchange->fault);
}

static void start_verifying(sb_exchange *exchange, sb_string body,
                            const sb_exchange_options *options) {
    sb_exchange_bind_to_record(exchange, body);
    if (!exchange->fault.kind)
        sb_verification_start(&exchange->verification, exchange->catalog, exchange->service,
                              body.bytes, body.length, options, &exchange->generation,
                              &exchange->fault);
}

static bool advance_verifying(sb_exchange *exchange, bool block) {
    sb_fault *fault = &exchange->fault;
    bool over =
        sb_verification_advance(&exchange->verification, &exchange->generation, block, fault);
    if (atomic_load(&exchange->cancelled))
        sb_fault_set(fault, SB_FAILURE_CANCELLED, NULL, "the verification was cancelled");
    return over;
}

static void write_verdict(sb_exchange *exchange) {
    if (!exchange->fault.kind)
        sb_verification_write(&exchange->body, &exchange->verification);
}

/* This does all the work, which may be long, so that none falls to the thread that pumps. */
static void start_lookup(sb_exchange *exchange, sb_string body,
                         const sb_exchange_options *options) {
    (void)options;
    bool has_body = strcmp(exchange->endpoint.route->method, "POST") == 0;
    if (has_body ? !parse_and_bind(exchange, body)
                 : !sb_exchange_bind_by_url(exchange, exchange->endpoint.work))
        return;
    sb_arena arena = {0};
    sb_fields fields = sb_fields_open(exchange->request, &arena, &exchange->fault);
    exchange->endpoint.lookup(&exchange->body, exchange->service, &fields);
    sb_fields_close(&fields);
    sb_arena_free(&arena);
}

static void start_listing(sb_exchange *exchange, sb_string body,
                          const sb_exchange_options *options) {
    (void)body, (void)options;
    exchange->endpoint.listing(&exchange->body, exchange->catalog);
}

static void refuse_change(sb_exchange *exchange, sb_string body,
                          const sb_exchange_options *options) {
    (void)body, (void)options;
    sb_fault_set(&exchange->fault, SB_FAILURE_BAD_REQUEST, NULL,
                 "%s is not supported: no request can download, change or delete a model. Use "
                 "`samebits pull`, and name the models when you start `samebits serve`",
                 exchange->endpoint.route->url);
}

static const sb_handler generating = {start_generating, advance_generating, write_answer};
static const sb_handler embedding = {start_embedding, advance_embedding, write_answer};
static const sb_handler verifying = {start_verifying, advance_verifying, write_verdict};
static const sb_handler looking_up = {.start = start_lookup};
static const sb_handler listing = {.start = start_listing};
static const sb_handler refusing = {.start = refuse_change};

#define LOOKUP(method, url, function, its_work)                                                    \
    .route = {url, method, false, false}, .handler = &looking_up, .lookup = (function),            \
    .work = (its_work)
#define LISTING(url, function)                                                                     \
    .route = {url, "GET", false, false}, .handler = &listing, .listing = (function)
#define REFUSAL(method, url) .route = {url, method, false, false}, .handler = &refusing

/* Beside these, each sb_api has a route. The first that fits is taken. */
static const struct {
    sb_route route;
    const sb_handler *handler;
    sb_lookup *lookup;
    sb_work work;
    sb_listing *listing;
    bool only_for_anthropic;
} routes[] = {
    {{"/v1/verify", "POST", false, true}, .handler = &verifying},
    {LISTING("/v1/models", sb_list_anthropic_models), .only_for_anthropic = true},
    {LISTING("/v1/models", sb_list_models)},
    {LOOKUP("GET", "/v1/models/", sb_describe_anthropic_model, SB_WORK_GENERATE),
     .only_for_anthropic = true},
    {LOOKUP("GET", "/v1/models/", sb_describe_model, SB_WORK_DESCRIBE)},
    {LOOKUP("POST", "/tokenize", sb_tokenize, SB_WORK_TOKENIZE)},
    {LOOKUP("POST", "/detokenize", sb_detokenize, SB_WORK_TOKENIZE)},
    {LOOKUP("GET", "/tokenizer_info", sb_describe_tokenizer, SB_WORK_TOKENIZE)},
    {LOOKUP("GET", "/tokenizer_info/", sb_describe_tokenizer, SB_WORK_TOKENIZE)},
    {LOOKUP("POST", "/v1/messages/count_tokens", sb_count_tokens, SB_WORK_TOKENIZE)},
    {LOOKUP("POST", "/api/show", sb_show_model, SB_WORK_DESCRIBE)},
    {LISTING("/api/tags", sb_list_tags)},
    {LISTING("/api/ps", sb_list_running)},
    {LISTING("/api/version", sb_tell_version)},
    {REFUSAL("POST", "/api/pull")},
    {REFUSAL("POST", "/api/push")},
    {REFUSAL("POST", "/api/create")},
    {REFUSAL("POST", "/api/copy")},
    {REFUSAL("POST", "/api/blobs/")},
    {REFUSAL("DELETE", "/api/delete")},
};

sb_endpoint sb_endpoint_find(const char *url, sb_dialect dialect) {
    const sb_api *api = sb_api_find(url);
    if (api)
        return (sb_endpoint){&api->route, api->read ? generating : embedding, .api = api,
                             .work = api->work};
    for (size_t i = 0; i < SB_COUNT(routes); i++) {
        const char *known = routes[i].route.url;
        size_t length = strlen(known);
        if (routes[i].only_for_anthropic && dialect != SB_DIALECT_ANTHROPIC)
            continue;
        if (strncmp(url, known, length) == 0 && (!url[length] || known[length - 1] == '/'))
            return (sb_endpoint){&routes[i].route, *routes[i].handler, .lookup = routes[i].lookup,
                                 .listing = routes[i].listing, .work = routes[i].work};
    }
    return (sb_endpoint){0};
}

const sb_route *sb_openai_route(const char *url) {
    return sb_endpoint_find(url, SB_DIALECT_OPENAI).route;
}
