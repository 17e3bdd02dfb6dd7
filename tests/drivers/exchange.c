/* exchange MODEL [CONTEXT [drift]]: the OpenAI layer without a server.
 *
 * Reads lines of {"url", "body" (a string), "text"?, "cancel_after"?} and answers each with a line
 * of {"status", "streamed", "body", "events", "reasoning", "text", "record", "steps"}. It steps the
 * engine by hand, so that a cancellation lands on a known token.
 *
 * A line with an "answer" generates nothing. It gives {"whole", "bytewise", "allowed", "ended"}:
 * the parts that are read if the model writes that text, whether the request's mask lets it, and
 * whether it has an end token, which is then the last that is read. */
#include "api/api.h"
#include "samebits/openai.h"
#include "json/emit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static void emit_parts(sb_buffer *out, const char *key, const sb_output_rules *rules,
                       const sb_buffer *text, size_t step) {
    static const char *const kinds[] = {"reasoning", "text"};
    sb_output output;
    sb_output_cursor cursor = {0};
    sb_buffer part = {0};
    sb_output_start(&output, rules, (sb_digest){0});
    sb_emit_array(out, key);
    for (size_t at = 0; !output.finished; at += step) {
        if (at < text->length)
            sb_output_feed(&output, (sb_string){text->bytes + at, step}, at + 1);
        else
            sb_output_finish(&output);
        for (sb_output_event event; sb_output_next(&output, &cursor, &event);) {
            sb_buffer_append(&part, event.text.bytes, event.text.length);
            if (!event.ends)
                continue;
            sb_emit_object(out, NULL);
            sb_emit_scratch(
                out, event.part->tool ? event.part->tool->name : kinds[event.part->kind], &part);
            sb_emit_object_end(out);
        }
    }
    sb_emit_array_end(out);
    sb_output_free(&output);
}

/* Leaves in `text` what the engine would pass on. */
static void follow_tokens(const sb_api_request *request, const json_t *answer, sb_buffer *text,
                          sb_buffer *out) {
    const sb_openai *service = request->service;
    sb_token *tokens;
    size_t count;
    sb_grammar *grammar;
    sb_matcher *matcher = NULL;
    check(sb_text_encode(service->text, json_string_value(answer), json_string_length(answer), 0,
                         &tokens, &count, &error));
    check(sb_grammar_cache_get(service->grammars, &request->output, &grammar, &(const char *){0},
                               &error));
    check(grammar ? sb_matcher_create(grammar, &matcher) : SB_OK);
    bool allowed = true, ended = false;
    for (size_t i = 0; i < count && !ended; i++) {
        bool shown = !sb_token_is_special(service->vocabulary, tokens[i]);
        for (size_t k = 0; k < request->job.shown_token_count; k++)
            shown |= request->job.shown_tokens[k] == tokens[i];
        for (size_t k = 0; k < service->vocabulary->end_token_count; k++)
            ended |= service->vocabulary->end_tokens[k] == tokens[i];
        allowed &= !matcher || sb_matcher_accept(matcher, tokens[i]) == SB_OK;
        sb_string bytes = sb_token_bytes(service->vocabulary, tokens[i]);
        sb_buffer_append(text, bytes.bytes, shown && !ended ? bytes.length : 0);
    }
    sb_emit_bool(out, "allowed", allowed);
    sb_emit_bool(out, "ended", ended);
    sb_matcher_free(matcher);
    sb_grammar_release(grammar);
    sb_free(tokens);
}

static void read_answer(const sb_openai *service, const json_t *order, sb_buffer *out) {
    const char *sent = json_string_value(json_object_get(order, "body"));
    const sb_api *api = sb_api_find(json_string_value(json_object_get(order, "url")));
    json_t *body;
    check(sb_json_parse(sent, strlen(sent), &body, &error));
    sb_api_request request;
    sb_fault fault = {0};
    sb_api_request_read(&request, service, body, api->read, DEFAULT_SEED, &fault);
    sb_emit_object(out, NULL);
    if (fault.kind) {
        sb_emit_text(out, "refusal", fault.message);
    } else {
        sb_buffer text = {0};
        follow_tokens(&request, json_object_get(order, "answer"), &text, out);
        emit_parts(out, "whole", &request.output, &text, text.length);
        emit_parts(out, "bytewise", &request.output, &text, 1);
        sb_buffer_free(&text);
    }
    sb_emit_object_end(out);
    sb_api_request_free(&request);
    json_decref(body);
}

static void generate(sb_openai *service, sb_engine *engine, const json_t *order, sb_buffer *out) {
    const json_t *body = json_object_get(order, "body");
    sb_exchange_options options = {.seed = DEFAULT_SEED, .reproducible = true};
    if (json_is_true(json_object_get(order, "text")))
        options.form = SB_REPLY_TEXT;
    sb_exchange *exchange;
    check(sb_exchange_start(service, json_string_value(json_object_get(order, "url")),
                            json_string_value(body), json_string_length(body), &options, &exchange,
                            &error));
    run(engine, exchange, sb_json_member(order, "cancel_after"), out);
    sb_exchange_free(exchange);
}

static void answer(sb_openai *service, sb_engine *engine, const json_t *order) {
    sb_buffer out = {0};
    if (json_object_get(order, "answer"))
        read_answer(service, order, &out);
    else
        generate(service, engine, order, &out);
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
