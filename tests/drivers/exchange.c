/* exchange MODEL [CONTEXT [drift]]: the OpenAI layer without a server.
 *
 * Reads lines of {"url", "body" (a string), "text"?, "cancel_after"?} and answers each with a line
 * of {"status", "streamed", "body", "events", "reasoning", "text", "record", "steps"}. It steps the
 * engine by hand, so that a cancellation lands on a known token. */
#include "samebits/openai.h"
#include "json/emit.h"

#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_SEED = 77 };

static sb_error error;

static void check(sb_status status) {
    if (status == SB_OK)
        return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static void emit_record(sb_buffer *out, sb_exchange *exchange) {
    char *record;
    if (sb_exchange_record(exchange, NULL, &record, NULL, NULL) == SB_OK)
        sb_emit_raw(out, "record", record);
    sb_free(record);
}

static void run(sb_engine *engine, sb_exchange *exchange, const json_t *cancel_after,
                sb_buffer *out) {
    sb_buffer events = {0}, reasoning = {0}, text = {0};
    sb_reply reply;
    int64_t steps = 0;
    for (;; steps++) {
        reply = sb_exchange_pump(exchange);
        sb_buffer_append(&events, reply.events.bytes, reply.events.length);
        sb_buffer_append(&reasoning, reply.reasoning.bytes, reply.reasoning.length);
        sb_buffer_append(&text, reply.text.bytes, reply.text.length);
        if (reply.done)
            break;
        if (cancel_after && steps == json_integer_value(cancel_after))
            sb_exchange_cancel(exchange);
        sb_engine_step(engine);
    }
    sb_emit_object(out, NULL);
    sb_emit_integer(out, "status", reply.status);
    sb_emit_bool(out, "streamed", reply.streamed);
    sb_emit_raw(out, "body", reply.body.length ? reply.body.bytes : "null");
    sb_emit_scratch(out, "events", &events);
    sb_emit_scratch(out, "reasoning", &reasoning);
    sb_emit_scratch(out, "text", &text);
    emit_record(out, exchange);
    sb_emit_integer(out, "steps", steps);
    sb_emit_object_end(out);
}

static void answer(sb_openai *service, sb_engine *engine, const json_t *order) {
    const json_t *body = json_object_get(order, "body");
    sb_exchange_options options = {.seed = DEFAULT_SEED, .reproducible = true};
    if (json_is_true(json_object_get(order, "text")))
        options.form = SB_REPLY_TEXT;
    sb_exchange *exchange;
    check(sb_exchange_start(service, json_string_value(json_object_get(order, "url")),
                            json_string_value(body), json_string_length(body), &options, &exchange,
                            &error));
    sb_buffer out = {0};
    run(engine, exchange, sb_json_member(order, "cancel_after"), &out);
    sb_exchange_free(exchange);
    puts(sb_buffer_text(&out));
    fflush(stdout);
    sb_buffer_free(&out);
}

int main(int argc, char **argv) {
    if (argc < 2)
        return 2;
    sb_engine_options options = {.compute.threads = 1};
    options.context = argc > 2 ? (uint32_t)strtoul(argv[2], NULL, 10) : 0;
    options.compute.numerics = argc > 3 ? SB_NUMERICS_DRIFT : SB_NUMERICS_DEFAULT;
    sb_model *model;
    sb_text *text;
    sb_engine *engine;
    sb_openai *service;
    check(sb_model_load(argv[1], &(sb_model_options){.threads = 1}, &model, &error));
    check(sb_text_load(argv[1], NULL, &text, &error));
    check(sb_engine_create(model, sb_text_vocabulary(text), &options, &engine, &error));
    check(sb_openai_create(engine, model, text, &(sb_openai_options){.model_name = "tiny"},
                           &service, &error));
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0;) {
        json_t *order;
        check(sb_json_parse(line, (size_t)length, &order, &error));
        answer(service, engine, order);
        json_decref(order);
    }
    free(line);
    sb_openai_free(service);
    sb_engine_free(engine);
    sb_text_free(text);
    sb_model_free(model);
    return 0;
}
