#include "base/file.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/measure_flags.h"
#include "cli/terminal.h"
#include "files/atomic_file.h"
#include "measure/agree/agreement.h"
#include "measure/agree/evaluation.h"
#include "measure/inputs/prompts.h"
#include "measure/statistics.h"

#include <math.h>
#include <string.h>

enum { MOST_LISTED = 10, MOST_ANSWERS = 4, PROMPT_WIDTH = 60, ANSWER_WIDTH = 24 };

static double percent(const json_t *report, const char *name) {
    return 100 * report_get(report, name);
}

static const char *text_or_empty(const json_t *object, const char *name) {
    const char *text = report_text(object, name);
    return text ? text : "";
}

static estimate in_percent(const json_t *report, const char *name) {
    estimate share = statistics_from_json(report, name);
    return (estimate){100 * share.value, 100 * share.low, 100 * share.high};
}

static void print_share(const char *label, estimate share, const char *meaning) {
    if (!isnan(share.value))
        report_row(label, "%.1f%% (%.1f to %.1f)%s", share.value, share.low, share.high, meaning);
}

/* On one line, and cut to `width` characters. */
static void print_excerpt(const char *text, size_t width) {
    size_t length = strlen(text), at = 0;
    for (int32_t c; at < length && width--;) {
        size_t size = sb_utf8_decode(text + at, length - at, &c);
        terminal_write(stdout, c < ' ' ? " " : text + at, c < ' ' ? 1 : size);
        at += size;
    }
    fputs(at < length ? "..." : "", stdout);
}

static void print_case(const json_t *entry) {
    printf("  line %.0f: ", report_get(entry, "line"));
    print_excerpt(prompt_text(json_object_get(entry, "prompt")), PROMPT_WIDTH);
    putchar('\n');
}

static void print_rest(size_t count) {
    if (count > MOST_LISTED)
        printf("  and %zu more; --json lists them all\n", count - MOST_LISTED);
}

static size_t count_answer(const json_t *runs, size_t end, const json_t *answer) {
    size_t count = 0;
    for (size_t run = 0; run < end; run++)
        count += json_equal(json_object_get(json_array_get(runs, run), "answer"), answer);
    return count;
}

static void print_answers(const json_t *runs) {
    size_t shown = 0, run;
    const json_t *outcome;
    json_array_foreach (runs, run, outcome) {
        const json_t *answer = json_object_get(outcome, "answer");
        if (count_answer(runs, run, answer) || shown++ >= MOST_ANSWERS)
            continue;
        printf("%s%zu x ", shown > 1 ? ", " : "    ",
               count_answer(runs, json_array_size(runs), answer));
        print_excerpt(json_is_string(answer) ? json_string_value(answer) : "no answer",
                      ANSWER_WIDTH);
        fputs(json_is_true(json_object_get(outcome, "correct")) ? " (right)" : "", stdout);
    }
    puts(shown > MOST_ANSWERS ? ", ..." : "");
}

/* `flaky` is in the order of the cases. */
static void print_flaky(const json_t *results) {
    const json_t *flaky = json_object_get(results, "flaky"), *entry;
    size_t shown = 0, i;
    report_row("flaky cases", "%zu", json_array_size(flaky));
    json_array_foreach (json_object_get(results, "cases"), i, entry) {
        if (shown == MOST_LISTED ||
            !json_equal(json_object_get(entry, "id"), json_array_get(flaky, shown)))
            continue;
        shown++;
        print_case(entry);
        print_answers(json_object_get(entry, "runs"));
    }
    print_rest(json_array_size(flaky));
}

static void print_spread(const json_t *results) {
    double lowest = 100, highest = 0;
    size_t i;
    const json_t *score;
    json_array_foreach (json_object_get(results, "run_scores"), i, score) {
        lowest = fmin(lowest, 100 * json_number_value(score));
        highest = fmax(highest, 100 * json_number_value(score));
    }
    if (isnan(report_get(results, "rerun_deviation")))
        return;
    report_row("single runs", "%.1f%% to %.1f%%", lowest, highest);
    report_row("rerun noise", "%.1f points (standard deviation), %.0f%% of one run's variance",
               percent(results, "rerun_deviation"), percent(results, "rerun_share"));
}

static void print_results(const json_t *results) {
    const json_t *entries = json_object_get(results, "cases");
    size_t count = json_array_size(entries);
    size_t runs = json_array_size(cases_runs(entries, 0));
    report_row("model", "%s", text_or_empty(json_object_get(results, "settings"), "model"));
    report_row("cases", "%zu, with %zu run%s each", count, runs, runs == 1 ? "" : "s");
    print_share("score", in_percent(results, "score"), "");
    print_spread(results);
    print_share("agreement", in_percent(results, "agreement"),
                " of cases had one answer in every run");
    print_share("same text", in_percent(results, "same_text"), "");
    if (report_get(results, "cut_short") > 0)
        report_row("cut short", "%.0f of %zu answers reached --max-tokens",
                   report_get(results, "cut_short"), count * runs);
    if (report_get(results, "refused") > 0)
        report_row("refused", "%.0f of %zu requests, which count as wrong",
                   report_get(results, "refused"), count * runs);
    if (report_get(results, "backends") > 1)
        report_row("backends", "%.0f answered, by their fingerprints, providers and text rules",
                   report_get(results, "backends"));
    if (runs > 1)
        print_flaky(results);
}

static void print_side(const json_t *report, const char *name, const char *path) {
    const json_t *side = json_object_get(report, name);
    char meaning[512];
    snprintf(meaning, sizeof meaning, " in %s: %s, %.0f run%s", path,
             text_or_empty(json_object_get(side, "settings"), "model"), report_get(side, "runs"),
             report_get(side, "runs") == 1 ? "" : "s");
    print_share(name, in_percent(side, "score"), meaning);
    if (report_get(side, "unpaired") > 0)
        report_note("warning: %.0f cases of %s have no graded partner, and are left out",
                    report_get(side, "unpaired"), path);
}

static void print_changed(const json_t *changed) {
    size_t better = 0, i;
    const json_t *entry;
    json_array_foreach (changed, i, entry)
        better += report_get(entry, "second") > report_get(entry, "first");
    report_row("changed cases", "%zu better in the second, %zu worse", better,
               json_array_size(changed) - better);
    for (i = 0; i < json_array_size(changed) && i < MOST_LISTED; i++) {
        entry = json_array_get(changed, i);
        printf("  %3.0f%% -> %3.0f%%", percent(entry, "first"), percent(entry, "second"));
        print_case(entry);
    }
    print_rest(json_array_size(changed));
}

static char *const *compared_paths;

static void print_comparison(const json_t *report) {
    estimate difference = in_percent(report, "difference");
    if (report_get(report, "other_expected") > 0)
        report_note("warning: %.0f paired cases expect another answer in the second results",
                    report_get(report, "other_expected"));
    print_side(report, "first", compared_paths[0]);
    print_side(report, "second", compared_paths[1]);
    report_row("difference", "%+.1f points (%+.1f to %+.1f) over %.0f paired cases",
               difference.value, difference.low, difference.high, report_get(report, "paired"));
    report_row("paired test", "p = %.2g: %s", report_get(report, "p_value"),
               json_is_true(json_object_get(report, "significant"))
                   ? "the scores differ"
                   : "these cases do not show a difference");
    if (isnan(report_get(report, "rerun_deviation")))
        report_row("rerun noise", "unknown: it takes two runs or more on each side");
    else
        report_row("rerun noise",
                   "%.1f points (standard deviation), %.0f%% of the difference's variance",
                   percent(report, "rerun_deviation"), percent(report, "rerun_share"));
    print_changed(json_object_get(report, "changed"));
}

static evaluation_options flags = {.cases.runs = 5, .query.max_tokens = 512, .concurrency = 8};
static int grader_choice = GRADER_AUTO;

static bool is_url(const char *operand) {
    return strstr(operand, "://") != NULL;
}

static exit_status check_output(void) {
    if (!flags.output)
        return flags.resume ? report_bad_input("--resume needs --output FILE") : EXIT_OK;
    if (strcmp(flags.output, "-") == 0)
        return report_bad_input("--output needs a file; --json prints the same results");
    if (flags.resume && measuring.overwrite)
        return report_bad_input("give --resume or --overwrite, not both");
    exit_status status = measure_check_output("output", flags.output, flags.path);
    if (status == EXIT_OK && !flags.resume && !measuring.overwrite &&
        atomic_file_has_content(flags.output))
        return report_bad_input("%s exists: go on from it with --resume, or replace it with "
                                "--overwrite",
                                flags.output);
    return status;
}

static exit_status settle_flags(const arguments *given) {
    const char *url = NULL;
    for (size_t i = 0; i < given->operand_count; i++) {
        const char **target = is_url(given->operands[i]) ? &url : &flags.path;
        if (*target)
            return report_bad_input("give one file of cases, and one URL or -m MODEL");
        *target = given->operands[i];
    }
    flags.cases.grader = (grader_kind)grader_choice;
    const char *system = flags.cases.system;
    if (!flags.path)
        return report_bad_input("give a JSONL or CSV file of cases; see `samebits agree --help`");
    if (system && measuring.endpoint.raw)
        return report_bad_input("--system needs a chat, and --raw has none");
    if (options_check_utf8("system", system) != EXIT_OK)
        return EXIT_BAD_INPUT;
    exit_status status = check_output();
    return status == EXIT_OK ? measure_flags_settle(url, NULL) : status;
}

static exit_status compare(char *const paths[2]) {
    json_t *report;
    sb_error error;
    compared_paths = paths;
    sb_status status = agreement_compare(paths[0], paths[1], &report, &error);
    bool differ = json_is_true(json_object_get(report, "significant"));
    exit_status shown = measure_report(status, &error, report, print_comparison, NULL);
    return shown == EXIT_OK && differ ? EXIT_DIFFERENT : shown;
}

static int run(const arguments *given) {
    bool has_two_files =
        given->operand_count == 2 && !is_url(given->operands[0]) && !is_url(given->operands[1]);
    if (has_two_files && strchr(given->operands[0], ':') && !sb_path_exists(given->operands[0]))
        return report_bad_input("'%s' is no file, and a URL needs http:// or https:// before it",
                                given->operands[0]);
    if (has_two_files && flags.output)
        return report_bad_input("a comparison has no --output; print it with --json");
    if (has_two_files && !measuring.endpoint.local.model)
        return compare(given->operands);
    exit_status status = settle_flags(given);
    if (status != EXIT_OK)
        return status;
    json_t *results;
    sb_error error;
    sb_status evaluated = evaluation_run(&measuring.endpoint, &flags, &results, &error);
    return measure_report(evaluated, &error, results, print_results, NULL);
}

static const option options[] = {
    {"runs", "K", "how often each case is asked (default 5)", .letter = 'k',
     .count = &flags.cases.runs, .min = 1, .max = 10000},
    {"grader", NULL,
     "the grader for cases that name none (default auto, which chooses by the form of the expected "
     "answer)",
     .choice = &grader_choice, .choices = grader_names},
    {"limit", "N", "ask only the first N cases (default: all)", .count = &flags.cases.limit,
     .min = 1},
    {"output", "FILE", "keep the results, with every answer, for a comparison", .letter = 'o',
     .text = &flags.output},
    {"resume", NULL, "ask only for the answers that the --output file lacks",
     .flag = &flags.resume},
    {"system", "TEXT", "put this system message before each case", .text = &flags.cases.system},
    {"max-tokens", "N", "the longest answer (default 512)", .count = &flags.query.max_tokens,
     .min = 1},
    {"temperature", "T", "the sampling temperature (default 0)", .real = &flags.query.temperature},
    {"seed", "N", "the seed of every request (default: none)", .integer = &flags.query.seed,
     .given = &flags.query.has_seed},
    {"concurrency", "N", "the most requests in flight (default 8)", .count = &flags.concurrency,
     .min = 1, .max = ENDPOINT_MOST_CONCURRENCY},
    {"prompts", "FILE", "another way to name CASES", .text = &flags.path},
    {0},
};

const usage agree_usage = {
    .name = "agree",
    .summary = "Score cases over repeated runs, or compare two results",
    .synopsis = "agree [OPTIONS] URL CASES | -m MODEL CASES | FIRST.json SECOND.json",
    .about = "Asks each case of a JSONL or CSV file several times and grades the answers. It "
             "reports the score with its 95% interval, how often the runs agree, and the flaky "
             "cases. Given two results files instead, it tests whether their scores differ, case "
             "by case, and exits with 1 if the difference is significant.",
    .example = "samebits agree http://localhost:8000/v1 gsm8k.jsonl -k 5 -o before.json\n"
               "samebits agree before.json after.json",
    .options = options,
    .shared_options = measure_options,
    .model = &measuring.endpoint.local,
    .max_operands = 2,
    .run = run,
};
