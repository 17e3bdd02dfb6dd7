#include "cli/measure_flags.h"

#include "files/atomic_file.h"
#include "files/output.h"
#include "measure/page.h"

_Static_assert((int)OPTION_MOST_TEXTS <= (int)ENDPOINT_MOST_HEADERS, "every --header must fit");

measure_flags measuring = {.endpoint.observer = &console};

const option measure_options[] = {
    {"raw", NULL, "send each prompt as a plain completion, not as a chat",
     .flag = &measuring.endpoint.raw},
    {"api-key-env", "NAME",
     "the variable that holds this URL's key (default: OPENAI_API_KEY, but only "
     "for OpenAI or OPENAI_BASE_URL)",
     .text = &measuring.endpoint.key_variable},
    {"header", "'NAME: VALUE'", "send this header with every request", .texts = &measuring.headers},
    {"extra", "JSON", "add these members to every request; null removes one",
     .text = &measuring.endpoint.extra},
    {"max-requests", "N", "ask for no more answers than this (default: no limit)",
     .count = &measuring.endpoint.max_requests, .min = 1},
    {"timeout", "SECONDS", "the longest wait for the server (default 600)",
     .real = &measuring.endpoint.timeout, .min = 1},
    {"json", NULL, "print the report as JSON", .flag = &measuring.json},
    {"overwrite", NULL, "replace the results in an existing file of agree -o or fliprate --save",
     .flag = &measuring.overwrite},
    {0},
};

exit_status measure_check_output(const char *name, const char *path, const char *input) {
    if (path && input && output_is_input(path, input))
        return report_bad_input("--%s would overwrite the input in %s", name, path);
    sb_error error;
    return !path || atomic_file_check(path, &error) == SB_OK ? EXIT_OK : report_error(&error);
}

exit_status measure_flags_settle(const char *url, const char *input) {
    measuring.endpoint.url = url;
    for (size_t i = 0; i < measuring.headers.count; i++)
        measuring.endpoint.headers[i] = measuring.headers.items[i];
    return measure_check_output("html", measuring.html, input);
}

exit_status measure_report(sb_status status, const sb_error *failure, json_t *report,
                           void (*print)(const json_t *report), const char *page) {
    exit_status measured = status == SB_OK ? EXIT_OK : report_error(failure), shown = EXIT_OK;
    if (!report)
        return measured;
    if (measuring.json)
        shown = report_json(json_incref(report));
    else
        print(report);
    sb_error error;
    if (measuring.html && page_write(measuring.html, page, report, &error) != SB_OK)
        shown = report_error(&error);
    json_decref(report);
    return measured != EXIT_OK ? measured : shown;
}
