#include "measure/probe/ties.h"
#include "base/alloc.h"
#include "base/util.h"
#include "cli/commands.h"
#include "cli/excerpt.h"
#include "cli/measure_flags.h"
#include "cli/terminal.h"
#include "measure/inputs/prompts.h"
#include "net/url.h"

#include <math.h>
#include <string.h>

enum { TOKEN_COLUMNS = 20 };

static void print_marked(const json_t *answer) {
    const json_t *ties = json_object_get(answer, "ties"), *token;
    size_t i, marked = 0;
    json_array_foreach (json_object_get(answer, "tokens"), i, token) {
        const char *text = json_string_value(token);
        size_t length = json_string_length(token), spaces = strspn(text, " ");
        if (report_get(json_array_get(ties, marked), "position") != (double)(i + 1)) {
            terminal_write(stdout, text, length);
            continue;
        }
        printf("%*s[%zu:", (int)spaces, "", ++marked);
        terminal_write(stdout, text + spaces, length - spaces);
        putchar(']');
    }
    putchar('\n');
}

static void print_cell(const json_t *token) {
    excerpt shown = excerpt_start(token, TOKEN_COLUMNS);
    terminal_printf(stdout, "  %s%*s", shown.text, SB_MAX(TOKEN_COLUMNS - shown.columns, 0), "");
}

static void print_ties(const json_t *answer, bool has_noise) {
    size_t i;
    const json_t *tie;
    json_array_foreach (json_object_get(answer, "ties"), i, tie) {
        if (i == 0)
            printf("\ntie  token  %-*s  %-*s     gap%s\n", TOKEN_COLUMNS, "chosen", TOKEN_COLUMNS,
                   "runner-up", has_noise ? "   flips" : "");
        printf("%3zu %6.0f", i + 1, report_get(tie, "position"));
        print_cell(json_object_get(tie, "token"));
        print_cell(json_object_get(tie, "runner_up"));
        printf(" %7.4f", report_get(tie, "gap"));
        if (has_noise)
            printf(" %6.1f%%", 100 * report_get(tie, "flip_chance"));
        putchar('\n');
    }
}

static void print_summary(const json_t *report) {
    const json_t *answers = json_object_get(report, "answers"), *answer;
    double noise = report_get(report, "noise");
    size_t i;
    json_array_foreach (answers, i, answer) {
        if (json_array_size(answers) > 1)
            terminal_printf(
                stdout, "%sPrompt %zu: %s\n\n", i ? "\n" : "", i + 1,
                excerpt_start(json_object_get(answer, "prompt"), EXCERPT_MOST_CHARACTERS).text);
        print_marked(answer);
        print_ties(answer, !isnan(noise));
        printf("\nGaps under %g: %zu of %zu tokens.", report_get(report, "threshold"),
               json_array_size(json_object_get(answer, "ties")),
               json_array_size(json_object_get(answer, "tokens")));
        if (!isnan(noise))
            printf(" At noise %g, the answer changes in %.1f%% of runs.", noise,
                   100 * report_get(answer, "flip_chance"));
        putchar('\n');
    }
}

static exit_status read_prompts(const char *operand, json_t **prompts) {
    sb_error error;
    if (!operand)
        return prompts_read(measuring.prompts, 1, prompts, &error) == SB_OK ? EXIT_OK
                                                                            : report_error(&error);
    if (measuring.prompts)
        return report_bad_input("give a prompt or --prompts, not both");
    char *text;
    size_t length;
    exit_status status = options_read_text(operand, &text, &length);
    if (status == EXIT_OK && !(*prompts = json_pack("[{s:s%}]", "prompt", text, length)))
        status = report_no_memory();
    sb_free(text);
    return status;
}

static bool starts_with_url(const arguments *given) {
    if (given->operand_count != 1)
        return given->operand_count == 2;
    const char *word = given->operands[0];
    return url_is_http(word) ||
           (!measuring.endpoint.local.model && strchr(word, ':') && !strchr(word, ' '));
}

static tie_options settings = {.threshold = 0.05, .max_tokens = 200};

static int run(const arguments *given) {
    size_t urls = starts_with_url(given);

    json_t *prompts = NULL;
    exit_status status = measure_flags_settle(urls ? given->operands[0] : NULL, measuring.prompts);
    if (status == EXIT_OK)
        status = read_prompts(urls < given->operand_count ? given->operands[urls] : NULL, &prompts);
    if (status != EXIT_OK)
        return status;
    json_t *report;
    sb_error error;
    sb_status found = ties_find(&measuring.endpoint, prompts, &settings, &report, &error);
    json_decref(prompts);
    return measure_report(found, &error, report, print_summary, "ties");
}

static const option options[] = {
    {"threshold", "GAP",
     "mark a token that leads the runner-up by less than this, in nats (default 0.05)",
     .real = &settings.threshold},
    {"noise", "E", "estimate the chance of a flip from this gap error, which fliprate measures",
     .real = &settings.noise},
    {"max-tokens", "N", "the longest answer (default 200)", .count = &settings.max_tokens,
     .min = 1},
    MEASURE_PROMPTS_OPTION,
    MEASURE_HTML_OPTION,
    {0},
};

const usage ties_usage = {
    .name = "ties",
    .summary = "Mark the near-ties in an answer",
    .synopsis = "ties (URL | -m MODEL) [OPTIONS] [PROMPT]",
    .about = "Shows the greedy answer with its near-ties marked: the tokens that a little noise "
             "could change, each with its runner-up. With a URL, --model is the name to ask "
             "for. A PROMPT of - is read from stdin.",
    .example = "samebits ties http://localhost:8000/v1 \"Tell me about Richard Feynman.\"\n"
               "samebits ties -m HuggingFaceTB/SmolLM2-135M-Instruct --noise 0.02 \"Why?\"",
    .options = options,
    .shared_options = measure_options,
    .model = &measuring.endpoint.local,
    .max_operands = 2,
    .run = run,
};
