/* What the commands that measure an endpoint share: their flags, the budget and the report. */
#ifndef SB_CLI_ENDPOINT_SESSION_H
#define SB_CLI_ENDPOINT_SESSION_H

#include "cli/options.h"
#include "measure/endpoint/endpoint.h"
#include "models/session.h"

/* Start from {0}, or with the command's own default for `max_requests` (0: no limit). */
typedef struct {
    model_settings local; /* with a URL, `local.model` is the name to ask for */
    const char *prompts, *extra, *html, *key_variable;
    option_texts headers;
    uint32_t max_requests;
    double timeout;
    bool raw, json, overwrite;
    bool resumes_rules_1; /* no flag: a local model goes on with work of those text rules */
} endpoint_flags;

enum {
    ENDPOINT_TAKES_PROMPTS = 1 << 0, /* --prompts */
    ENDPOINT_TAKES_HTML = 1 << 1,    /* --html */
    ENDPOINT_TAKES_LOCAL = 1 << 2,   /* usage.model is &flags->local, which brings --model */
};

typedef struct {
    option entries[12];
} endpoint_option_table;

/* For usage.shared_options: --model, --api-key-env, --header, --max-requests, --raw, --extra,
 * --timeout, --json, --overwrite, and what `takes` adds. */
endpoint_option_table endpoint_flags_options(endpoint_flags *flags, unsigned takes);

typedef struct {
    endpoint *target;
    model_session local;
    json_t *extra;
    const char *headers[OPTION_MOST_TEXTS + 2]; /* with the content type and a NULL */
} endpoint_session;

/* These report their failures. */

/* The array from --prompts, or else that many built-in prompts. Release it with json_decref(). */
exit_status endpoint_flags_prompts(const endpoint_flags *flags, size_t built_in, json_t **prompts);

/* Answers cost time and money, so an output that cannot be written, or that holds earlier results
 * and lacks --overwrite, must show before them. */
exit_status endpoint_flags_check_output(const endpoint_flags *flags, const char *path);

/* Opens `url`, or without one the local model. It first checks that --html can be written. The
 * session must not move afterwards, and is closed whatever the result. */
exit_status endpoint_session_open(const endpoint_flags *flags, const char *url,
                                  endpoint_session *session);
void endpoint_session_close(endpoint_session *session);

/* Shows the budget for a URL, and starts the progress bar. More than --max-requests is bad usage:
 * shrink the plan first where that makes sense. From here on, Ctrl-C is a failure of the round
 * under way, so that the answers so far are kept. */
exit_status endpoint_session_budget(endpoint_session *session, const endpoint_flags *flags,
                                    uint64_t requests, uint32_t max_tokens);

/* Prints `report` as JSON or through `print`, writes pages/`page`.js's page if --html asks for it,
 * and releases it. NULL is reported as a lack of memory. */
exit_status endpoint_report(const endpoint_flags *flags, const char *page, json_t *report,
                            void (*print)(const json_t *report));

#endif
