#include "cli/answer.h"

#include "cli/terminal.h"

#include <string.h>

answer_settings answer_flags = {.top_p = 1};
static const answer_settings *const flags = &answer_flags;

const option answer_options[] = {
    {"system", "TEXT", "the system message", .text = &answer_flags.system},
    {"max-tokens", "N", "the most tokens in an answer (default: what the context allows)",
     .count = &answer_flags.max_tokens, .given = &answer_flags.has_max_tokens},
    {"temperature", "T", "how freely to sample (default 0, which always takes the likeliest token)",
     .real = &answer_flags.temperature, .max = 2},
    {"seed", "N", "the seed for sampling, a signed 64-bit integer (default 0)",
     .integer = &answer_flags.seed},
    {"top-k", "N", "sample among the N likeliest tokens (default 0, which is all)",
     .count = &answer_flags.top_k},
    {"top-p", "P", "sample among the likeliest tokens whose probabilities add up to P (default 1)",
     .real = &answer_flags.top_p, .max = 1},
    {"min-p", "P", "leave out tokens less than P times as likely as the best (default 0)",
     .real = &answer_flags.min_p, .max = 1},
    {"stop", "TEXT", "end the answer before this text", .texts = &answer_flags.stops},
    {"no-thinking", NULL, "ask a reasoning model to answer without reasoning first",
     .flag = &answer_flags.no_thinking},
    {"json", NULL, "print the API's response as JSON, with its digest", .flag = &answer_flags.json},
    {0},
};

exit_status answer_open(model_session *session) {
    *session = (model_session){0};
    for (size_t i = 0; i < flags->stops.count; i++)
        if (options_check_utf8("stop", flags->stops.items[i]) != EXIT_OK)
            return EXIT_BAD_INPUT;
    if (options_check_utf8("system", flags->system) != EXIT_OK)
        return EXIT_BAD_INPUT;
    sb_error error;
    sb_status status = session_open(&flags->model, SESSION_SERVICE, session, &error);
    return status == SB_OK ? EXIT_OK : report_error(&error);
}

bool answer_add_message(json_t *conversation, const char *role, const char *text, size_t length) {
    json_t *message = json_pack("{s:s, s:s%}", "role", role, "content", text, length);
    return json_array_append_new(conversation, message) == 0;
}

json_t *answer_new_conversation(void) {
    json_t *conversation = json_array();
    if (!flags->system ||
        answer_add_message(conversation, "system", flags->system, strlen(flags->system)))
        return conversation;
    json_decref(conversation);
    return NULL;
}

static json_t *texts_json(const option_texts *texts) {
    json_t *list = json_array();
    for (size_t i = 0; i < texts->count; i++)
        list = report_append(list, json_string(texts->items[i]));
    return list;
}

static bool add_parameters(json_t *request) {
    bool without_thinking = flags->no_thinking && json_object_get(request, "messages");
    json_t *parameters =
        json_pack("{s:f, s:f, s:f, s:I, s:I, s:o, s:s*}", "temperature", flags->temperature,
                  "top_p", flags->top_p, "min_p", flags->min_p, "top_k", (json_int_t)flags->top_k,
                  "seed", (json_int_t)flags->seed, "stop", texts_json(&flags->stops),
                  "reasoning_effort", without_thinking ? "none" : NULL);
    if (json_object_update_new(request, parameters) != 0)
        return false;
    return !flags->has_max_tokens ||
           json_object_set_new(request, "max_tokens", json_integer(flags->max_tokens)) == 0;
}

static sb_status start(const model_session *session, json_t *request, sb_exchange **exchange,
                       sb_error *error) {
    if (!request || !add_parameters(request))
        return SB_FAIL_NOMEM(error);
    const char *url =
        json_object_get(request, "messages") ? "/v1/chat/completions" : "/v1/completions";
    sb_exchange_options options = {.form = SB_REPLY_TEXT, .reproducible = true};
    sb_buffer body = {0};
    sb_json_write(&body, request, NULL);
    sb_status status = body.failed ? SB_FAIL_NOMEM(error)
                                   : sb_exchange_start(session->service, url, body.bytes,
                                                       body.length, &options, exchange, error);
    sb_buffer_free(&body);
    return status;
}

typedef struct {
    FILE *stream;
    bool has_text, line_is_open;
} printer;

static void print_piece(printer *output, sb_string piece) {
    if (piece.length == 0)
        return;
    terminal_write(output->stream, piece.bytes, piece.length);
    report_flush();
    output->has_text = true;
    output->line_is_open = piece.bytes[piece.length - 1] != '\n';
}

static void end_line(printer *output) {
    if (output->line_is_open)
        print_piece(output, (sb_string){"\n", 1});
}

/* It steps the engine itself, so that an interrupt is seen during a long prompt too. */
static sb_reply follow(sb_engine *engine, sb_exchange *exchange, bool quiet, sb_buffer *text,
                       const volatile sig_atomic_t *interrupted) {
    printer reasoning = {.stream = stderr}, answer = {.stream = stdout};
    for (;; sb_engine_step(engine)) {
        sb_reply reply = sb_exchange_pump(exchange);
        if (text)
            sb_buffer_append(text, reply.text.bytes, reply.text.length);
        if (!quiet) {
            print_piece(&reasoning, reply.reasoning);
            if (reply.text.length || reply.done)
                end_line(&reasoning);
            print_piece(&answer, reply.text);
        }
        if (reply.done) {
            /* An empty answer is still a line, for a script that reads one a turn. */
            answer.line_is_open |= !quiet && reply.status == 200 && !answer.has_text;
            end_line(&answer);
            return reply;
        }
        if ((interrupted && *interrupted) || ferror(stdout))
            sb_exchange_cancel(exchange);
    }
}

static exit_status conclude(const model_session *session, sb_exchange *exchange,
                            const sb_reply *reply) {
    if (reply->status != 200) {
        report_note("%s", reply->error_message);
        return reply->status < 500 ? EXIT_BAD_INPUT : EXIT_FAILED;
    }
    if (flags->json) {
        terminal_write_json(stdout, reply->body.bytes, reply->body.length);
        putchar('\n');
        report_flush();
    }
    sb_exchange_facts facts = sb_exchange_describe(exchange);
    bool was_limited = flags->has_max_tokens && facts.completion_tokens == flags->max_tokens;
    if (facts.ending == SB_ENDING_LENGTH && !was_limited)
        report_note("the answer ends here because the context is full, at %u tokens",
                    sb_engine_describe(session->engine)->options.context);
    return EXIT_OK;
}

exit_status answer_stream(const model_session *session, json_t *request, sb_buffer *text,
                          const volatile sig_atomic_t *interrupted) {
    sb_error error;
    sb_exchange *exchange;
    sb_status started = start(session, request, &exchange, &error);
    json_decref(request);
    if (started != SB_OK)
        return report_error(&error);
    sb_reply reply = follow(session->engine, exchange, flags->json, text, interrupted);
    exit_status status = conclude(session, exchange, &reply);
    sb_exchange_free(exchange);
    return status;
}
