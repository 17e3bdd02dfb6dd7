#include "cli/fliprate.h"

#include "base/util.h"
#include "cli/commands.h"
#include "files/output.h"
#include "measure/flips/gap_file.h"
#include "measure/flips/report.h"

#include <string.h>

enum { DEFAULT_LENGTH = 100, MOST_RUNS = 10000 };

typedef enum { SOURCE_URL = 1, SOURCE_TEXT = 2, SOURCE_SAVED = 4 } source_kind;

static exit_status check_flags_apply(const fliprate_flags *flags, source_kind source) {
    const endpoint_flags *shared = &flags->endpoint;
    const struct {
        const char *name;
        bool given;
        unsigned sources;
    } rules[] = {
        {"runs", flags->runs, SOURCE_URL},
        {"max-tokens", flags->max_tokens, SOURCE_URL},
        {"concurrency", flags->concurrency, SOURCE_URL},
        {"reference", flags->reference, SOURCE_URL},
        {"prompts", shared->prompts, SOURCE_URL},
        {"extra", shared->extra, SOURCE_URL},
        {"raw", shared->raw, SOURCE_URL},
        {"api-key-env", shared->key_variable, SOURCE_URL},
        {"against", flags->against, SOURCE_TEXT},
        {"against-dtype", flags->has_against_dtype, SOURCE_TEXT},
        {"window", flags->window, SOURCE_TEXT},
        {"windows", flags->windows, SOURCE_TEXT},
        {"skip", flags->skip, SOURCE_TEXT},
        {"dtype", shared->local.dtype, SOURCE_URL | SOURCE_TEXT},
        {"numerics", shared->local.numerics, SOURCE_URL | SOURCE_TEXT},
        {"model", shared->local.model, SOURCE_URL | SOURCE_TEXT},
    };
    const char *name = source == SOURCE_URL ? "a URL" : source == SOURCE_TEXT ? "a text" : "--from";
    for (size_t i = 0; i < SB_COUNT(rules); i++)
        if (rules[i].given && !(rules[i].sources & source))
            return report_bad_input("--%s does not go with %s", rules[i].name, name);
    return EXIT_OK;
}

/* Before the work, so that none is done for nothing. */
static exit_status check_outputs(const fliprate_flags *flags, const char *input) {
    const char *paths[] = {flags->save, flags->endpoint.html};
    if (paths[0] && paths[1] && strcmp(paths[0], paths[1]) == 0)
        return report_bad_input("--save and --html both name %s", paths[0]);
    for (size_t i = 0; i < SB_COUNT(paths); i++) {
        if (!paths[i])
            continue;
        if (input && output_is_input(paths[i], input))
            return report_bad_input("%s is the input, and would be overwritten", paths[i]);
        /* A page is a view, which CI jobs write again and again. */
        endpoint_flags rule = flags->endpoint;
        rule.overwrite |= paths[i] == flags->endpoint.html;
        exit_status status = endpoint_flags_check_output(&rule, paths[i]);
        if (status != EXIT_OK)
            return status;
    }
    return EXIT_OK;
}

static exit_status read_saved(const char *path, gap_log *log, json_t **setup) {
    sb_error error;
    if (gap_file_read(path, log, &error) != SB_OK)
        return report_error(&error);
    *setup = json_object();
    return *setup ? EXIT_OK : report_no_memory();
}

/* Releases `setup`. A file that cannot be saved does not cost the report. */
static exit_status report(const fliprate_flags *flags, const gap_log *log, json_t *setup) {
    sb_error error;
    exit_status saved = EXIT_OK;
    if (flags->save && gap_file_write(flags->save, log, &error) != SB_OK)
        saved = report_error(&error);
    flip_rate rate;
    if (flip_rate_estimate(log, &rate, &error) != SB_OK) {
        json_decref(setup);
        return report_error(&error);
    }
    json_t *figures = report_merge(setup, flip_report(log, &rate, flags->length));
    exit_status status = endpoint_report(&flags->endpoint, "fliprate", figures, fliprate_print);
    return status == EXIT_OK ? saved : status;
}

static exit_status measure(const fliprate_flags *flags, const char *operand) {
    if (!operand == !flags->from)
        return report_bad_input("give a URL, or -m MODEL and a text file, or --from FILE");
    source_kind source = !operand                 ? SOURCE_SAVED
                         : strstr(operand, "://") ? SOURCE_URL
                                                  : SOURCE_TEXT;
    if (source == SOURCE_TEXT && !flags->endpoint.local.model)
        return report_bad_input("'%s' needs http:// or https:// before it, or -m MODEL if it is a "
                                "text file",
                                operand);
    const char *input = source == SOURCE_URL ? flags->endpoint.prompts
                        : operand            ? operand
                                             : flags->from;
    exit_status status = check_flags_apply(flags, source);
    if (status == EXIT_OK)
        status = check_outputs(flags, input);
    if (status != EXIT_OK)
        return status;

    gap_log log = {0};
    json_t *setup = NULL;
    if (source == SOURCE_URL)
        status = fliprate_observe_url(flags, operand, &log, &setup);
    else if (source == SOURCE_TEXT)
        status = fliprate_observe_text(flags, operand, &log, &setup);
    else
        status = read_saved(flags->from, &log, &setup);
    exit_status reported = setup ? report(flags, &log, setup) : EXIT_OK;
    gap_log_free(&log);
    return status == EXIT_OK ? reported : status;
}

int command_fliprate(char **argv) {
    fliprate_flags flags = {.length = DEFAULT_LENGTH};
    const option options[] = {
        {"runs", "N", "URL: answers to each prompt (default 8)", .count = &flags.runs, .min = 2,
         .max = MOST_RUNS},
        {"max-tokens", "N", "URL: the longest answer (default 128)", .count = &flags.max_tokens,
         .min = 1},
        {"concurrency", "N", "URL: the most requests in flight (default 8)",
         .count = &flags.concurrency, .min = 1, .max = ENDPOINT_MOST_CONCURRENCY},
        {"reference", "MODEL", "URL: a local model, to estimate the background temperature",
         .text = &flags.reference},
        {"against", "MODEL", "text: the model to compare with (default: the same)",
         .text = &flags.against},
        {"against-dtype", NULL, "text: its --dtype (default f32; under drift, the same)",
         .choice = &flags.against_dtype, .choices = dtype_choices,
         .given = &flags.has_against_dtype},
        {"window", "N", "text: tokens in a window (default 128)", .count = &flags.window, .min = 2},
        {"windows", "N", "text: how many, spread over the text (default 256)",
         .count = &flags.windows, .min = 1},
        {"skip", "N", "text: tokens that start a window and are not compared (default 4)",
         .count = &flags.skip, .min = 1},
        {"length", "N", "tokens that a test compares, for the flake rate (default 100)",
         .count = &flags.length, .min = 1},
        {"save", "FILE", "write every gap and flip as JSONL", .text = &flags.save},
        {"from", "FILE", "report on a file that --save wrote", .text = &flags.from},
        {0},
    };
    endpoint_option_table shared = endpoint_flags_options(
        &flags.endpoint, ENDPOINT_TAKES_PROMPTS | ENDPOINT_TAKES_HTML | ENDPOINT_TAKES_LOCAL);
    const usage syntax = {
        .synopsis = "fliprate [OPTIONS] URL | -m MODEL FILE | --from FILE",
        .about = "Measures how often a greedy token flips between two runs, beside what the "
                 "near-ties and the noise predict, and how often an exact test would flake. It "
                 "compares an endpoint with itself, or a local model with a reference on a text.",
        .example = "samebits fliprate http://localhost:8000/v1 --html flips.html\n"
                   "samebits fliprate -m openai-community/gpt2 --dtype bf16 book.txt",
        .options = options,
        .shared_options = shared.entries,
        .model = &flags.endpoint.local,
        .max_operands = 1,
    };
    arguments given;
    if (!options_parse(&syntax, argv, &given))
        return given.exit;
    return measure(&flags, given.operand_count ? given.operands[0] : NULL);
}
