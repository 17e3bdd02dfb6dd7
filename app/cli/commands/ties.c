#include "measure/probe/ties.h"
#include "base/alloc.h"
#include "base/util.h"
#include "cli/commands.h"
#include "cli/endpoint_session.h"
#include "cli/excerpt.h"
#include "files/terminal.h"
#include "measure/inputs/prompts.h"

#include <math.h>
#include <string.h>
#include <strings.h>

enum { TOP_LOGPROBS = 2, TOKEN_COLUMNS = 20 };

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

static exit_status check_gaps(const completion *answers, size_t count) {
    bool has_text = false;
    for (size_t i = 0; i < count; i++) {
        if (answers[i].token_count && answers[i].tokens[0].top_count >= 2)
            return EXIT_OK;
        has_text |= answers[i].output.length > 0;
    }
    return report_bad_input(has_text ? "the server gives no top logprobs, so near-ties cannot be "
                                       "seen; `samebits probe` can work from the text"
                                     : "the answer is empty");
}

/* After a failure, it still shows the answers that came before it. */
static exit_status show(endpoint *target, const endpoint_flags *flags, const endpoint_round *round,
                        completion *answers, const tie_options *options) {
    sb_error error;
    exit_status status = EXIT_OK;
    if (endpoint_ask(target, round, answers, &error) != SB_OK)
        status = report_error(&error);
    size_t count = 0;
    while (count < round->count && answers[count].answered)
        count++;
    if (count == 0)
        return status;
    if (check_gaps(answers, count) != EXIT_OK)
        return EXIT_BAD_INPUT;

    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        list = report_append(list, ties_describe(round->queries[i].prompt, &answers[i], options));
    endpoint_facts facts = endpoint_describe(target);
    json_t *report = json_pack(
        "{s:o, s:s, s:o, s:o, s:o}", "url",
        facts.url ? report_string(facts.url, strlen(facts.url)) : json_null(), "model", facts.model,
        "threshold", report_number(options->threshold), "noise",
        report_number(options->noise > 0 ? options->noise : (double)NAN), "answers", list);
    exit_status shown = endpoint_report(flags, "ties", report, print_summary);
    return status != EXIT_OK ? status : shown;
}

static exit_status find_ties(endpoint_session *session, const endpoint_flags *flags,
                             const json_t *prompts, uint32_t max_tokens,
                             const tie_options *options) {
    size_t count = json_array_size(prompts);
    if (flags->max_requests && count > flags->max_requests) {
        report_note("--max-requests covers the first %u of the %zu prompts", flags->max_requests,
                    count);
        count = flags->max_requests;
    }
    endpoint_query *queries = sb_alloc(count, sizeof *queries);
    completion *answers = sb_alloc_zeroed(count, sizeof *answers);
    for (size_t i = 0; queries && i < count; i++)
        queries[i] = (endpoint_query){.prompt = json_array_get(prompts, i),
                                      .max_tokens = max_tokens,
                                      .top_logprobs = TOP_LOGPROBS,
                                      .must_repeat = true};
    exit_status status = EXIT_OK;
    if (!queries || !answers)
        status = report_no_memory();
    else if ((status = endpoint_session_budget(session, flags, count, max_tokens)) == EXIT_OK)
        status = show(session->target, flags, &(endpoint_round){.queries = queries, .count = count},
                      answers, options);
    completions_free(answers, count);
    sb_free(queries);
    return status;
}

static exit_status read_prompts(const endpoint_flags *flags, const char *operand,
                                json_t **prompts) {
    if (!operand)
        return endpoint_flags_prompts(flags, 1, prompts);
    if (flags->prompts)
        return report_bad_input("give a prompt or --prompts, not both");
    char *text;
    size_t length;
    exit_status status = options_read_text(operand, &text, &length);
    if (status == EXIT_OK && !(*prompts = json_pack("[{s:s%}]", "prompt", text, length)))
        status = report_no_memory();
    sb_free(text);
    return status;
}

static bool starts_with_url(const arguments *given, const endpoint_flags *flags) {
    if (given->operand_count != 1)
        return given->operand_count == 2;
    const char *word = given->operands[0];
    return strncasecmp(word, "http://", 7) == 0 || strncasecmp(word, "https://", 8) == 0 ||
           (!flags->local.model && strchr(word, ':') && !strchr(word, ' '));
}

int command_ties(char **argv) {
    endpoint_flags flags = {0};
    tie_options settings = {.threshold = 0.05};
    uint32_t max_tokens = 200;
    const option options[] = {
        {"threshold", "GAP", "mark top-two gaps under this, in nats (default 0.05)",
         .real = &settings.threshold},
        {"noise", "E", "the mean change of a gap between runs: fliprate's gap error",
         .real = &settings.noise},
        {"max-tokens", "N", "the longest answer (default 200)", .count = &max_tokens, .min = 1},
        {0},
    };
    endpoint_option_table shared = endpoint_flags_options(
        &flags, ENDPOINT_TAKES_PROMPTS | ENDPOINT_TAKES_HTML | ENDPOINT_TAKES_LOCAL);
    const usage syntax = {
        .synopsis = "ties (URL | -m MODEL) [OPTIONS] [PROMPT]",
        .about =
            "Shows the greedy answer with its near-ties marked: the tokens that a little noise "
            "could change, each with its runner-up. With a URL, --model is the name to ask "
            "for. A PROMPT of - is read from stdin.",
        .example = "samebits ties http://localhost:8000/v1 \"Tell me about Richard Feynman.\"\n"
                   "samebits ties -m HuggingFaceTB/SmolLM2-135M-Instruct --noise 0.02 \"Why?\"",
        .options = options,
        .shared_options = shared.entries,
        .model = &flags.local,
        .max_operands = 2,
    };
    arguments given;
    if (!options_parse(&syntax, argv, &given))
        return given.exit;
    size_t urls = starts_with_url(&given, &flags);

    json_t *prompts = NULL;
    endpoint_session session = {0};
    exit_status status =
        read_prompts(&flags, urls < given.operand_count ? given.operands[urls] : NULL, &prompts);
    if (status == EXIT_OK)
        status = endpoint_session_open(&flags, urls ? given.operands[0] : NULL, &session);
    if (status == EXIT_OK)
        status = find_ties(&session, &flags, prompts, max_tokens, &settings);
    endpoint_session_close(&session);
    json_decref(prompts);
    return status;
}
