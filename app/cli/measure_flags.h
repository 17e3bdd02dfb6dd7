/* What the commands that measure an endpoint share: their flags, and how a report is shown. */
#ifndef SB_CLI_MEASURE_FLAGS_H
#define SB_CLI_MEASURE_FLAGS_H

#include "cli/options.h"
#include "measure/endpoint/options.h"

typedef struct {
    endpoint_options endpoint;
    option_texts headers;
    const char *prompts, *html;
    bool json, overwrite;
} measure_flags;

/* Where these options store their values. The first are for usage.shared_options, and the others
 * go among a command's own. */
extern measure_flags measuring;
extern const option measure_options[];

#define MEASURE_PROMPTS_OPTION                                                                     \
    {                                                                                              \
        "prompts", "FILE", "a text, JSONL or CSV file (default: built in)",                        \
            .text = &measuring.prompts                                                             \
    }
#define MEASURE_HTML_OPTION                                                                        \
    { "html", "FILE", "also write the report as an HTML page with charts", .text = &measuring.html }

/* Completes `measuring.endpoint`, and checks --html. `url` and `input` may be NULL. */
exit_status measure_flags_settle(const char *url, const char *input);

/* Answers cost time and money, so an output that cannot be written, or that is the input, must show
 * before them. `path` is the value of --`name`, or NULL. */
exit_status measure_check_output(const char *name, const char *path, const char *input);

/* Reports a failure. Then, unless `report` is NULL, prints it as JSON or through `print`, draws it
 * with pages/`page`.js if --html asks for that, and releases it. */
exit_status measure_report(sb_status status, const sb_error *failure, json_t *report,
                           void (*print)(const json_t *report), const char *page);

#endif
