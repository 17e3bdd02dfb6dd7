#include "samebits/openai.h"

#include "api/routes.h"
#include "base/alloc.h"
#include "base/fpenv.h"
#include "base/hash.h"
#include "base/util.h"
#include "records/verify.h"

#include <stdatomic.h>
#include <string.h>

#define OUT_OF_MEMORY                                                                              \
    "{\"error\":{\"message\":\"out of memory\",\"type\":\"server_error\",\"param\":null,"          \
    "\"code\":\"out_of_memory\"}}"

/* Escaping can make bytes that are not JSON six times as long in a record. */
enum { MAX_UNPARSED_KEPT = 64 << 10 };

struct sb_exchange {
    const sb_openai *service;
    const sb_endpoint *endpoint;
    char *url;
    json_t *request;
    sb_buffer unparsed; /* the body, if it could not be read as an object */
    sb_fault fault;

    sb_generation generation;
    sb_verification verification;
    sb_writer writer;
    bool streamed, gives_text, done;
    atomic_bool cancelled;

    sb_output_cursor text_cursor;
    sb_buffer events, reasoning, text, body;
};

static sb_digest make_id(const sb_exchange_options *options, const char *body, size_t length) {
    if (options->id)
        return sb_hash(options->id, strlen(options->id));
    sb_hasher hasher;
    sb_hasher_start(&hasher);
    sb_hasher_add_field(&hasher, body, length);
    sb_hasher_add_u64(&hasher, (uint64_t)options->seed);
    return sb_hasher_digest(&hasher);
}

static void start_generating(sb_exchange *exchange, const sb_exchange_options *options) {
    sb_api_request *request = &exchange->generation.request;
    sb_api_request_read(request, exchange->service, exchange->request,
                        exchange->endpoint->api->read, options->seed, &exchange->fault);
    sb_asker asker = sb_asker_of(options);
    sb_asker_sign(&asker, request);
    if (!exchange->fault.status)
        sb_generation_submit(&exchange->generation, NULL, &exchange->fault);
    exchange->writer.token_ids = request->return_token_ids || options->token_ids;
    exchange->streamed =
        !exchange->fault.status && options->form == SB_REPLY_AS_ASKED && request->stream;
    exchange->gives_text = !exchange->fault.status && options->form == SB_REPLY_TEXT;
}

static void answer_at_once(sb_exchange *exchange) {
    sb_arena arena = {0};
    sb_fields fields = sb_fields_open(exchange->request, &arena, &exchange->fault);
    exchange->endpoint->answer(&exchange->body, exchange->service, &fields);
    sb_fields_close(&fields);
    sb_arena_free(&arena);
}

static bool is_verification(const sb_endpoint *endpoint) {
    return endpoint && !endpoint->api && !endpoint->answer;
}

static void start(sb_exchange *exchange, const char *body, size_t length,
                  const sb_exchange_options *options) {
    const sb_endpoint *endpoint = exchange->endpoint;
    if (!endpoint) {
        sb_fault_set(&exchange->fault, 404, "unknown_url", NULL, "there is no route %s",
                     exchange->url);
        return;
    }
    if (is_verification(endpoint)) {
        sb_verification_start(&exchange->verification, exchange->service, body, length, options,
                              &exchange->generation, &exchange->fault);
        return;
    }
    if (strcmp(endpoint->route.method, "POST") == 0) {
        sb_json_size limits = {exchange->service->max_depth, SB_MAX_REQUEST_VALUES,
                               SB_MAX_REQUEST_TOKEN_IDS};
        exchange->request = sb_fields_parse(body, length, limits, &exchange->fault);
    }
    if (exchange->fault.status)
        sb_buffer_append(&exchange->unparsed, body, SB_MIN(length, (size_t)MAX_UNPARSED_KEPT));
    else if (endpoint->api)
        start_generating(exchange, options);
    else
        answer_at_once(exchange);
}

sb_status sb_exchange_start(sb_openai *service, const char *url, const char *body, size_t length,
                            const sb_exchange_options *options, sb_exchange **out,
                            sb_error *error) {
    *out = NULL;
    sb_exchange_options given = options ? *options : (sb_exchange_options){0};
    body = length ? body : "";
    sb_exchange *exchange = SB_NEW(sb_exchange);
    char *url_copy = sb_strdup(url);
    if (!exchange || !url_copy) {
        sb_free(exchange);
        sb_free(url_copy);
        return SB_FAIL_NOMEM(error);
    }
    exchange->service = service;
    exchange->endpoint = sb_endpoint_find(url);
    exchange->url = url_copy;
    exchange->writer = (sb_writer){.generation = &exchange->generation,
                                   .request = &exchange->generation.request,
                                   .id = make_id(&given, body, length),
                                   .created = given.created,
                                   .reproducible = given.reproducible};
    sb_fpenv saved = sb_fpenv_enter();
    start(exchange, body, length, &given);
    sb_fpenv_leave(saved);
    if (exchange->fault.status)
        sb_generation_cancel(&exchange->generation);
    *out = exchange;
    return SB_OK;
}

static void take_text(sb_exchange *exchange) {
    const sb_output *output = &exchange->generation.choices[0].output;
    for (sb_output_event event; sb_output_next(output, &exchange->text_cursor, &event);) {
        if (event.part->kind != SB_PART_CALL)
            sb_buffer_append(event.part->kind == SB_PART_TEXT ? &exchange->text
                                                              : &exchange->reasoning,
                             event.text.bytes, event.text.length);
    }
}

static void write_body(sb_exchange *exchange) {
    sb_fault *fault = &exchange->fault;
    exchange->writer.out = &exchange->body;
    if (!fault->status && is_verification(exchange->endpoint)) {
        exchange->body = exchange->verification.verdict;
        exchange->verification.verdict = (sb_buffer){0};
    } else if (!fault->status && exchange->endpoint->api) {
        exchange->endpoint->api->write_whole(&exchange->writer);
    }
    if (exchange->body.failed)
        sb_fault_out_of_memory(fault);
    if (fault->status) {
        sb_buffer_free(&exchange->body);
        sb_fault_write(&exchange->body, fault);
    }
}

static void write_news(sb_exchange *exchange) {
    exchange->writer.out = &exchange->events;
    if (exchange->streamed && !exchange->fault.status)
        exchange->endpoint->api->write_news(&exchange->writer);
}

/* Returns whether the engine's work is over. */
static bool collect(sb_exchange *exchange, bool block) {
    sb_fault *fault = &exchange->fault;
    sb_generation *generation = &exchange->generation;
    if (is_verification(exchange->endpoint)) {
        bool over = sb_verification_advance(&exchange->verification, generation, block, fault);
        if (atomic_load(&exchange->cancelled))
            sb_fault_set(fault, 503, NULL, NULL, "the verification was cancelled");
        return over;
    }
    if (exchange->streamed && exchange->writer.reproducible) {
        /* The stream is cut after each token, and not where the pumps happen to fall. */
        for (; sb_generation_collect_one(generation, block, fault); block = false)
            write_news(exchange);
    } else {
        sb_generation_collect(generation, block, fault);
    }
    return !generation->open_choices;
}

static void advance(sb_exchange *exchange, bool block) {
    sb_fault *fault = &exchange->fault;
    bool over = collect(exchange, block);
    write_news(exchange);
    if (exchange->gives_text)
        take_text(exchange);
    if (exchange->events.failed || exchange->reasoning.failed || exchange->text.failed)
        sb_fault_out_of_memory(fault);

    exchange->done = fault->status || over;
    if (!exchange->done)
        return;
    if (fault->status)
        sb_generation_cancel(&exchange->generation);
    if (exchange->streamed)
        exchange->endpoint->api->write_end(&exchange->writer, fault);
    else
        write_body(exchange);
    if (exchange->events.failed || exchange->body.failed) {
        *fault = (sb_fault){0}; /* an earlier one could not be written, so this is the reply */
        sb_fault_out_of_memory(fault);
    }
}

static sb_string string_or(const sb_buffer *buffer, const char *on_failure) {
    return buffer->failed ? (sb_string){on_failure, strlen(on_failure)}
                          : sb_string_of_buffer(buffer);
}

static sb_reply pump(sb_exchange *exchange, bool block) {
    sb_buffer *news[] = {&exchange->events, &exchange->reasoning, &exchange->text};
    for (size_t i = 0; i < SB_COUNT(news); i++) {
        if (exchange->done)
            sb_buffer_free(news[i]);
        else
            sb_buffer_truncate(news[i], 0);
    }
    sb_fpenv saved = sb_fpenv_enter();
    while (!exchange->done) {
        advance(exchange, block);
        if (!block || exchange->events.length || exchange->reasoning.length ||
            exchange->text.length)
            break;
    }
    sb_fpenv_leave(saved);

    int failure = exchange->fault.status;
    return (sb_reply){
        .done = exchange->done,
        .streamed = exchange->streamed,
        .events = string_or(&exchange->events, "data: " OUT_OF_MEMORY "\n\n"),
        .reasoning = string_or(&exchange->reasoning, ""),
        .text = string_or(&exchange->text, ""),
        .status = failure ? failure : 200,
        .body = string_or(&exchange->body, OUT_OF_MEMORY),
        .error_message = failure ? exchange->fault.message : NULL,
    };
}

sb_reply sb_exchange_pump(sb_exchange *exchange) {
    return pump(exchange, false);
}

sb_reply sb_exchange_wait(sb_exchange *exchange) {
    return pump(exchange, true);
}

sb_exchange_facts sb_exchange_describe(const sb_exchange *exchange) {
    sb_exchange_facts facts = sb_generation_facts(&exchange->generation);
    if (exchange->fault.status)
        facts.finish_reason = "error";
    return facts;
}

static void write_recorded_response(sb_buffer *out, sb_exchange *exchange) {
    sb_emit_key(out, "response");
    if (exchange->fault.status) {
        sb_fault_write(out, &exchange->fault);
        return;
    }
    sb_writer writer = exchange->writer;
    writer.out = out;
    writer.token_ids = true;
    exchange->endpoint->api->write_whole(&writer);
}

sb_status sb_exchange_record(sb_exchange *exchange, const char *previous, char **record,
                             size_t *length, sb_error *error) {
    *record = NULL;
    if (!exchange->endpoint || !exchange->endpoint->api)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "%s generates nothing to record", exchange->url);
    sb_buffer out = {.failed = exchange->unparsed.failed};
    sb_fpenv saved = sb_fpenv_enter();
    sb_emit_object(&out, NULL);
    sb_emit_integer(&out, "version", SB_RECORD_VERSION);
    sb_emit_text(&out, "url", exchange->url);
    if (exchange->request)
        sb_emit_json(&out, "request", exchange->request, NULL);
    else
        sb_emit_string(&out, "request", sb_string_of_buffer(&exchange->unparsed));
    sb_emit_integer(&out, "status", exchange->fault.status ? exchange->fault.status : 200);
    write_recorded_response(&out, exchange);
    sb_record_write_engine(&out, exchange->service);
    if (previous)
        sb_emit_text(&out, "previous", previous);
    sb_emit_object_end(&out);
    sb_fpenv_leave(saved);
    return sb_buffer_take(&out, record, length, error);
}

void sb_exchange_cancel(sb_exchange *exchange) {
    atomic_store(&exchange->cancelled, true);
    sb_generation_cancel(&exchange->generation);
}

void sb_exchange_free(sb_exchange *exchange) {
    if (!exchange)
        return;
    sb_generation_free(&exchange->generation);
    sb_verification_free(&exchange->verification);
    json_decref(exchange->request);
    sb_buffer_free(&exchange->unparsed);
    sb_buffer_free(&exchange->events);
    sb_buffer_free(&exchange->reasoning);
    sb_buffer_free(&exchange->text);
    sb_buffer_free(&exchange->body);
    sb_free(exchange->url);
    sb_free(exchange);
}
