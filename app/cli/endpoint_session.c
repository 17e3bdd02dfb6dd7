#include "cli/endpoint_session.h"

#include "files/atomic_file.h"
#include "files/interrupt.h"
#include "files/output.h"
#include "files/shallow_json.h"
#include "measure/endpoint/credentials.h"
#include "measure/inputs/prompts.h"
#include "measure/page.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { DEFAULT_TIMEOUT_SECONDS = 600 };

endpoint_option_table endpoint_flags_options(endpoint_flags *flags, unsigned takes) {
    endpoint_option_table table = {0};
    option *next = table.entries;
    if (!(takes & ENDPOINT_TAKES_LOCAL))
        *next++ = (option){"model", "NAME", "the model to ask for (default: the first listed)",
                           .letter = 'm', .text = &flags->local.model};
    if (takes & ENDPOINT_TAKES_PROMPTS)
        *next++ =
            (option){"prompts", "FILE", "lines of text or JSON, or a CSV or TSV with a header",
                     .text = &flags->prompts};
    *next++ = (option){"raw", NULL, "continue each text as it is, as a plain completion",
                       .flag = &flags->raw};
    *next++ = (option){"api-key-env", "NAME",
                       "the variable that holds this URL's key (default: OPENAI_API_KEY, but only "
                       "for OpenAI or OPENAI_BASE_URL)",
                       .text = &flags->key_variable};
    *next++ = (option){"header", "'NAME: VALUE'", "sent with every request; may be repeated",
                       .texts = &flags->headers};
    *next++ = (option){"extra", "JSON", "members to add to every request; null removes one",
                       .text = &flags->extra};
    *next++ = (option){"max-requests", "N", "ask for no more answers than this",
                       .count = &flags->max_requests, .min = 1};
    *next++ = (option){"timeout", "SECONDS", "the longest wait for the server (default 600)",
                       .real = &flags->timeout, .min = 1};
    *next++ = (option){"json", NULL, "print the report as JSON", .flag = &flags->json};
    *next++ = (option){"overwrite", NULL, "replace files that hold earlier results",
                       .flag = &flags->overwrite};
    if (takes & ENDPOINT_TAKES_HTML)
        *next =
            (option){"html", "FILE", "also write it as one page with charts", .text = &flags->html};
    return table;
}

exit_status endpoint_flags_prompts(const endpoint_flags *flags, size_t built_in, json_t **prompts) {
    sb_error error;
    if (!flags->prompts)
        return (*prompts = prompts_built_in(built_in)) ? EXIT_OK : report_no_memory();
    return prompts_read(flags->prompts, prompts, &error) == SB_OK ? EXIT_OK : report_error(&error);
}

exit_status endpoint_flags_check_output(const endpoint_flags *flags, const char *path) {
    if (!flags->overwrite && atomic_file_has_content(path))
        return report_bad_input("%s exists: replace it with --overwrite", path);
    sb_error error;
    return atomic_file_check(path, &error) == SB_OK ? EXIT_OK : report_error(&error);
}

static exit_status check_page(const endpoint_flags *flags) {
    if (!flags->html)
        return EXIT_OK;
    if (flags->prompts && output_is_input(flags->html, flags->prompts))
        return report_bad_input("--html would overwrite the prompts in %s", flags->html);
    sb_error error;
    return atomic_file_check(flags->html, &error) == SB_OK ? EXIT_OK : report_error(&error);
}

static exit_status read_extra(const endpoint_flags *flags, endpoint_session *session) {
    sb_error error;
    if (!flags->extra)
        return EXIT_OK;
    if (sb_json_parse(flags->extra, strlen(flags->extra), &session->extra, &error) != SB_OK)
        return report_bad_input("--extra: %s", error.message);
    if (!shallow_json_fits(session->extra))
        return report_bad_input("--extra is nested more than %d deep", SHALLOW_JSON_DEPTH);
    return json_is_object(session->extra) ? EXIT_OK
                                          : report_bad_input("--extra needs a JSON object");
}

static bool has_header(const option_texts *headers, const char *name_and_colon) {
    for (size_t i = 0; i < headers->count; i++)
        if (strncasecmp(headers->items[i], name_and_colon, strlen(name_and_colon)) == 0)
            return true;
    return false;
}

static exit_status choose_key(const endpoint_flags *flags, endpoint_options *options) {
    if (flags->key_variable && has_header(&flags->headers, "authorization:"))
        return report_bad_input("give --api-key-env or an Authorization header, not both");
    sb_error error;
    if (api_key_choose(options->url, flags->key_variable, &options->key, &error) != SB_OK)
        return report_error(&error);
    /* Another key shows that the request is for someone else, whatever the origin. */
    if (!flags->key_variable && options->key.value && credentials_are_given(options)) {
        options->key.value = NULL;
        options->key.withheld = true;
    }
    return EXIT_OK;
}

static exit_status describe_remote(const endpoint_flags *flags, endpoint_session *session,
                                   endpoint_options *options) {
    const model_settings *local = &flags->local;
    if (local->dtype || local->numerics || local->chat_template || local->context)
        return report_bad_input("--dtype, --numerics, --context and --chat-template are for a "
                                "local model, and cannot change one behind a URL");
    if (options_check_utf8("model", local->model) != EXIT_OK)
        return EXIT_BAD_INPUT;
    const option_texts *given = &flags->headers;
    for (size_t i = 0; i < given->count; i++) {
        size_t name_length = strcspn(given->items[i], ": \t");
        if (name_length == 0 || given->items[i][name_length] != ':')
            return report_bad_input("--header needs the form 'NAME: VALUE'");
        session->headers[i] = given->items[i];
    }
    if (!has_header(given, "content-type:"))
        session->headers[given->count] = "Content-Type: application/json";
    options->headers = session->headers;
    options->model = local->model;
    return choose_key(flags, options);
}

static exit_status load_local(const endpoint_flags *flags, endpoint_session *session,
                              endpoint_options *options) {
    if (!flags->local.model)
        return report_bad_input("give a URL such as http://localhost:8000/v1, or a model with -m");
    model_settings local = flags->local;
    local.for_older_rules = flags->resumes_rules_1;
    local.observer = &console;
    sb_error error;
    exit_status status = EXIT_OK;
    if (session_open(&local, SESSION_SERVICE, &session->local, &error) != SB_OK ||
        sb_engine_start(session->local.engine, &error) != SB_OK)
        status = report_error(&error);
    options->service = session->local.service;
    return status;
}

exit_status endpoint_session_open(const endpoint_flags *flags, const char *url,
                                  endpoint_session *session) {
    *session = (endpoint_session){0};
    exit_status status = check_page(flags);
    if (status == EXIT_OK)
        status = read_extra(flags, session);
    endpoint_options options = {
        .url = url,
        .extra = session->extra,
        .raw = flags->raw,
        .timeout = flags->timeout > 0 ? flags->timeout : DEFAULT_TIMEOUT_SECONDS,
        .max_requests = flags->max_requests,
        .cancel = interrupt_flag(),
        .observer = &console,
    };
    if (status == EXIT_OK)
        status = (url ? describe_remote : load_local)(flags, session, &options);
    sb_error error;
    if (status == EXIT_OK && endpoint_new(&options, &session->target, &error) != SB_OK)
        status = report_error(&error);
    return status;
}

void endpoint_session_close(endpoint_session *session) {
    endpoint_free(session->target);
    session_close(&session->local);
    json_decref(session->extra);
    *session = (endpoint_session){0};
}

exit_status endpoint_session_budget(endpoint_session *session, const endpoint_flags *flags,
                                    uint64_t requests, uint32_t max_tokens) {
    if (flags->max_requests && requests > flags->max_requests)
        return report_bad_input("this needs %" PRIu64 " requests, and --max-requests is %" PRIu32,
                                requests, flags->max_requests);
    endpoint_facts facts = endpoint_describe(session->target);
    char size[48] = "";
    if (max_tokens)
        snprintf(size, sizeof size, " of up to %" PRIu32 " tokens", max_tokens);
    if (facts.url)
        report_note("budget: at most %" PRIu64 " request%s%s, to %s at %s", requests,
                    requests == 1 ? "" : "s", size, facts.model, facts.url);
    endpoint_expect(session->target, "asking", requests);
    interrupt_defer();
    return EXIT_OK;
}

exit_status endpoint_report(const endpoint_flags *flags, const char *page, json_t *report,
                            void (*print)(const json_t *report)) {
    if (!report)
        return report_no_memory();
    exit_status status = EXIT_OK;
    if (flags->json)
        status = report_json(json_incref(report));
    else
        print(report);
    sb_error error;
    if (flags->html && page_write(flags->html, page, report, &error) != SB_OK)
        status = report_error(&error);
    json_decref(report);
    return status;
}
