#include "cli/agree.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/random.h"
#include "base/util.h"
#include "cli/agree_report.h"
#include "cli/commands.h"
#include "files/atomic_file.h"
#include "files/output.h"
#include "measure/agree/agreement.h"
#include "measure/agree/comparison.h"

#include <string.h>

enum { LONGEST_LIST_OF_NAMES = 400 };

/* The results are saved after each round, which ends with its slowest answer. */
enum { ROUND_REQUESTS_PER_CONNECTION = 16 };

static bool parse_flags(char **argv, agree_flags *flags, arguments *given) {
    option_choice graders[GRADER_KINDS + 1] = {0};
    for (int kind = 0; kind < GRADER_KINDS; kind++)
        graders[kind] = (option_choice){grader_names[kind], kind};
    int grader_choice = GRADER_AUTO;
    const option options[] = {
        {"runs", "K", "how often each case is asked (default 5)", .letter = 'k',
         .count = &flags->cases.runs, .min = 1, .max = 10000},
        {"grader", NULL,
         "for cases that name none; auto goes by the expected answer, and reads GSM8K's",
         .choice = &grader_choice, .choices = graders},
        {"limit", "N", "only the first N cases", .count = &flags->cases.limit, .min = 1},
        {"output", "FILE", "keep the results, with every answer, for a comparison", .letter = 'o',
         .text = &flags->output},
        {"resume", NULL, "ask only for the answers that the --output file lacks",
         .flag = &flags->resume},
        {"system", "TEXT", "a system message before each case", .text = &flags->cases.system},
        {"max-tokens", "N", "the longest answer (default 512)", .count = &flags->query.max_tokens,
         .min = 1},
        {"temperature", "T", "(default 0)", .real = &flags->query.temperature},
        {"seed", "N", "sent with every request (default: none)", .integer = &flags->query.seed,
         .given = &flags->query.has_seed},
        {"concurrency", "N", "requests at once (default 8)", .count = &flags->concurrency, .min = 1,
         .max = ENDPOINT_MOST_CONCURRENCY},
        {"prompts", "FILE", "another way to name CASES", .text = &flags->path},
        {0},
    };
    endpoint_option_table shared = endpoint_flags_options(&flags->shared, ENDPOINT_TAKES_LOCAL);
    const usage syntax = {
        .synopsis = "agree [OPTIONS] URL CASES | -m MODEL CASES | FIRST.json SECOND.json",
        .about =
            "Asks each case of a JSONL or CSV file several times, grades the answers, and reports "
            "the "
            "score with its 95% interval, how often the runs agree, and the flaky cases. Given "
            "two results instead, it tests their difference, paired over cases, and exits with "
            "1 if that is significant.",
        .example = "samebits agree http://localhost:8000/v1 gsm8k.jsonl -k 5 -o before.json\n"
                   "samebits agree before.json after.json",
        .options = options,
        .shared_options = shared.entries,
        .model = &flags->shared.local,
        .max_operands = 2,
    };
    bool goes_on = options_parse(&syntax, argv, given);
    flags->cases.grader = (grader_kind)grader_choice;
    return goes_on;
}

static bool is_url(const char *operand) {
    return strstr(operand, "://") != NULL;
}

/* Answers cost time and money, so whatever would lose them must show first. */
static exit_status check_output(const agree_flags *flags) {
    if (!flags->output)
        return flags->resume ? report_bad_input("--resume needs --output FILE") : EXIT_OK;
    if (strcmp(flags->output, "-") == 0)
        return report_bad_input("--output needs a file; --json prints the same results");
    if (output_is_input(flags->output, flags->path))
        return report_bad_input("--output would overwrite the cases in %s", flags->output);
    if (flags->resume && flags->shared.overwrite)
        return report_bad_input("give --resume or --overwrite, not both");
    if (!flags->resume && !flags->shared.overwrite && atomic_file_has_content(flags->output))
        return report_bad_input("%s exists: go on from it with --resume, or replace it with "
                                "--overwrite",
                                flags->output);
    sb_error error;
    return atomic_file_check(flags->output, &error) == SB_OK ? EXIT_OK : report_error(&error);
}

static exit_status settle_flags(agree_flags *flags, const arguments *given) {
    for (size_t i = 0; i < given->operand_count; i++) {
        const char **target = is_url(given->operands[i]) ? &flags->url : &flags->path;
        if (*target)
            return report_bad_input("give one file of cases, and one URL or -m MODEL");
        *target = given->operands[i];
    }
    const char *system = flags->cases.system;
    if (!flags->path)
        return report_bad_input("give a JSONL or CSV file of cases; see `samebits agree --help`");
    if (system && flags->shared.raw)
        return report_bad_input("--system needs a chat, and --raw has none");
    if (options_check_utf8("system", system) != EXIT_OK)
        return EXIT_BAD_INPUT;
    return check_output(flags);
}

static exit_status save(const evaluation *self) {
    sb_error error;
    if (self->output &&
        results_file_write(self->output, self->settings, self->cases.entries, &error) != SB_OK)
        return report_error(&error);
    return EXIT_OK;
}

typedef struct {
    uint32_t index, run;
} question;

/* Run by run, each in an order of its own: a case that always met the same neighbours would hide
 * what they do to it. */
static size_t list_open_questions(const evaluation *self, question *out) {
    size_t count = 0;
    for (uint32_t run = 0; run < self->flags->cases.runs; run++) {
        size_t start = count;
        uint64_t random = run;
        for (uint32_t index = 0; index < json_array_size(self->cases.entries); index++) {
            if (cases_has_answer(&self->cases, index, run))
                continue;
            size_t place = start + sb_random_below(&random, (uint32_t)(count - start + 1));
            out[count++] = out[place];
            out[place] = (question){index, run};
        }
    }
    return count;
}

endpoint_query agree_query(const evaluation *self, uint32_t index, uint32_t run) {
    endpoint_query query = self->flags->query;
    cases_fill_query(&self->cases, index, &query);
    /* A server draws a seed for a request without one, but a local model would always take 0. */
    if (!self->flags->url && !query.has_seed) {
        query.has_seed = true;
        query.seed = run;
    }
    return query;
}

static exit_status keep_answers(evaluation *self, const question *questions,
                                const completion *answers, size_t count) {
    sb_error error;
    exit_status status = EXIT_OK;
    for (size_t i = 0; i < count; i++) {
        question asked = questions[i];
        if (!answers[i].answered && !answers[i].refusal)
            continue;
        if (cases_add_answer(&self->cases, asked.index, asked.run, &answers[i], &error) != SB_OK &&
            status == EXIT_OK)
            status = report_error(&error);
        if (self->output)
            results_file_add(self->output, self->cases.entries, asked.index, asked.run);
    }
    if (self->output &&
        results_file_commit(self->output, self->settings, self->cases.entries, &error) != SB_OK)
        return report_error(&error);
    return status;
}

/* Where every request is refused, the fault is in the settings and not in a case. */
static exit_status explain_refusals(const endpoint_query *query, const char *refusal) {
    if (strcasestr(refusal, "temperature") && query->temperature == 0)
        report_note("the model refuses temperature 0: give --temperature 1 to measure how its "
                    "samples vary, and --seed N too to see whether they repeat");
    return report_bad_input("%s", refusal);
}

/* What did come is kept, whatever became of the rest. */
static exit_status ask_round(evaluation *self, const question *questions, size_t count) {
    endpoint_query *queries = sb_alloc(count, sizeof *queries);
    completion *answers = queries ? sb_alloc_zeroed(count, sizeof *answers) : NULL;
    if (!answers) {
        sb_free(queries);
        return report_no_memory();
    }
    for (size_t i = 0; i < count; i++)
        queries[i] = agree_query(self, questions[i].index, questions[i].run);
    sb_error error;
    endpoint_round round = {queries, count, self->flags->concurrency, .keep_going = true};
    exit_status status = endpoint_ask(self->session.target, &round, answers, &error) == SB_OK
                             ? EXIT_OK
                             : report_error(&error);
    for (size_t i = 0; i < count; i++)
        self->has_answers |= answers[i].answered;
    exit_status kept = EXIT_OK;
    if (self->has_answers)
        kept = keep_answers(self, questions, answers, count);
    else if (status == EXIT_OK)
        status = explain_refusals(&queries[0], answers[0].refusal);
    completions_free(answers, count);
    sb_free(queries);
    return status == EXIT_OK ? kept : status;
}

static exit_status ask_all(evaluation *self) {
    const agree_flags *flags = self->flags;
    size_t total = json_array_size(self->cases.entries) * flags->cases.runs;
    question *questions = sb_alloc_zeroed(total, sizeof *questions);
    if (!questions)
        return report_no_memory();
    size_t count = list_open_questions(self, questions), done = 0;
    self->has_answers = count < total;
    exit_status status =
        endpoint_session_budget(&self->session, &flags->shared, count, flags->query.max_tokens);
    size_t round = (size_t)ROUND_REQUESTS_PER_CONNECTION * flags->concurrency;
    for (; status == EXIT_OK && done < count; done += round)
        status = ask_round(self, questions + done, SB_MIN(count - done, round));
    sb_free(questions);
    exit_status saved = status == EXIT_OK || (done && self->has_answers) ? save(self) : EXIT_OK;
    if (status != EXIT_OK && done && self->has_answers && flags->output &&
        sb_path_exists(flags->output))
        report_note("--resume goes on from the answers in %s", flags->output);
    return status == EXIT_OK ? saved : status;
}

static exit_status read_cases(evaluation *self) {
    sb_error error;
    if (cases_read(self->flags->path, &self->flags->cases, &self->cases, &error) != SB_OK)
        return report_error(&error);
    sb_buffer names = {0};
    const char *name;
    const json_t *value;
    json_object_foreach (self->cases.unused, name, value) {
        if (names.length < LONGEST_LIST_OF_NAMES)
            sb_buffer_printf(&names, "%s%s", names.length ? ", " : "", name);
    }
    if (names.length)
        report_note("these members of the cases are neither sent nor graded: %s", names.bytes);
    sb_buffer_free(&names);
    return EXIT_OK;
}

static exit_status evaluate(const agree_flags *flags) {
    evaluation self = {.flags = flags};
    exit_status status = read_cases(&self);
    if (status == EXIT_OK)
        status = agree_begin(&self);
    if (status == EXIT_OK)
        status = ask_all(&self);
    if (status == EXIT_OK)
        status = endpoint_report(&flags->shared, NULL,
                                 agreement_results(self.settings, self.cases.entries),
                                 agree_print_results);
    json_decref(self.settings);
    results_file_close(self.output);
    endpoint_session_close(&self.session);
    cases_free(&self.cases);
    return status;
}

static exit_status compare(char *const paths[2], bool as_json) {
    json_t *first = NULL, *second = NULL, *report = NULL;
    sb_error error;
    exit_status status = EXIT_OK;
    if (agreement_read(paths[0], true, &first, &error) != SB_OK ||
        agreement_read(paths[1], true, &second, &error) != SB_OK ||
        agreement_compare(first, second, &report, &error) != SB_OK)
        status = report_error(&error);
    else if (as_json)
        status = report_json(json_incref(report));
    else
        agree_print_comparison(report, paths);
    if (status == EXIT_OK && json_is_true(json_object_get(report, "significant")))
        status = EXIT_DIFFERENT;
    json_decref(first);
    json_decref(second);
    json_decref(report);
    return status;
}

int command_agree(char **argv) {
    agree_flags flags = {.cases.runs = 5, .query.max_tokens = 512, .concurrency = 8};
    arguments given;
    if (!parse_flags(argv, &flags, &given))
        return given.exit;
    bool has_two_files =
        given.operand_count == 2 && !is_url(given.operands[0]) && !is_url(given.operands[1]);
    if (has_two_files && strchr(given.operands[0], ':') && !sb_path_exists(given.operands[0]))
        return report_bad_input("'%s' is no file, and a URL needs http:// or https:// before it",
                                given.operands[0]);
    if (has_two_files && flags.output)
        return report_bad_input("a comparison has no --output; print it with --json");
    if (has_two_files && !flags.shared.local.model)
        return compare(given.operands, flags.shared.json);
    exit_status status = settle_flags(&flags, &given);
    if (status == EXIT_OK)
        status = evaluate(&flags);
    return status;
}
