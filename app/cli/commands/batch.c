#include "batch/batch.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "files/input.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static void print_line(const char *line, size_t length) {
    terminal_write_json(stdout, line, length);
}

static struct {
    batch_options batch;
    bool resume, overwrite, check, json;
} flags = {.batch = {.output = "-", .observer = &console, .print = print_line}};

static bool writes_to_stdout(void) {
    return strcmp(flags.batch.output, "-") == 0;
}

static exit_status print_json_summary(const batch_summary *summary) {
    const sb_engine_counters *engine = &summary->engine;
    const report_count counts[] = {
        {"lines", summary->lines},
        {"failed", summary->failed},
        {"resumed", summary->resumed},
        {"prompt_tokens", engine->prompt_tokens},
        {"generated_tokens", engine->generated_tokens},
        {"steps", engine->steps},
        {"batch_sequences_max", engine->batch_sequences_max},
        {"prefix_cache_hit_tokens", engine->prefix_cache_hit_tokens},
        {"preemptions", engine->preemptions},
        {"draft_accepted_tokens", engine->draft_tokens_accepted},
        {"draft_rejected_tokens", engine->draft_tokens_rejected},
        {"draft_model_accepted_tokens", engine->draft_model_tokens_accepted},
        {"draft_model_rejected_tokens", engine->draft_model_tokens_rejected},
        {0},
    };
    json_t *time = json_pack("{s:o}", "seconds", report_number(summary->seconds));
    return report_json(report_merge(report_add_counts(json_object(), counts), time));
}

static exit_status check(void) {
    sb_error error;
    batch_summary summary;
    if (batch_check(&flags.batch, &summary, &error) != SB_OK)
        return report_error(&error);
    if (flags.json)
        printf("{\"lines\":%" PRIu64 ",\"failed\":%" PRIu64 "}\n", summary.lines, summary.failed);
    if (!summary.failed)
        return EXIT_OK;
    return report_bad_input("%" PRIu64 " of %" PRIu64 " lines are bad", summary.failed,
                            summary.lines);
}

static exit_status answer(void) {
    sb_error error;
    batch_summary summary;
    if (batch_run(&flags.batch, &summary, &error) != SB_OK)
        return report_error(&error);
    if (summary.lines == 0)
        report_note("%s holds no requests", input_name(flags.batch.input));
    else if (summary.failed)
        report_note("%" PRIu64 " of %" PRIu64 " lines failed, and have an error in the output",
                    summary.failed, summary.lines);
    bool json = flags.json && !writes_to_stdout();
    if (summary.lines && !json && isatty(STDERR_FILENO))
        report_note(
            "%" PRIu64 " lines (%" PRIu64 " from before), %" PRIu64 " tokens generated in %.1f s",
            summary.lines, summary.resumed, summary.engine.generated_tokens, summary.seconds);
    if ((json && print_json_summary(&summary) != EXIT_OK) || summary.has_server_error)
        return EXIT_FAILED;
    return summary.failed ? EXIT_BAD_INPUT : EXIT_OK;
}

static int run(const arguments *given) {
    if (flags.check && (!writes_to_stdout() || flags.resume || flags.overwrite))
        return report_bad_input("--check prints to stdout, and writes no results");
    if (flags.resume && flags.overwrite)
        return report_bad_input("--resume keeps the output and --overwrite replaces it: pick one");
    if (flags.resume && writes_to_stdout())
        return report_bad_input("--resume needs the file to go on from, as -o OUT.jsonl");
    flags.batch.input = given->operands[0];
    flags.batch.mode = flags.resume      ? OUTPUT_RESUME
                       : flags.overwrite ? OUTPUT_OVERWRITE
                                         : OUTPUT_NEW;
    if (flags.check)
        return check();
    return answer();
}

static const option options[] = {
    {"output", "FILE", "where the results go (default: stdout)", .letter = 'o',
     .text = &flags.batch.output},
    {"resume", NULL, "keep the whole lines of an earlier run, and do the rest",
     .flag = &flags.resume},
    {"overwrite", NULL, "replace an output file that exists", .flag = &flags.overwrite},
    {"check", NULL, "load no model: print each line as it is understood, or its error",
     .flag = &flags.check},
    {"json", NULL, "with -o or --check, print a summary as JSON at the end", .flag = &flags.json},
    {0},
};

const usage batch_usage = {
    .name = "batch",
    .summary = "Answer a file of OpenAI batch lines",
    .synopsis = "batch -m MODEL [OPTIONS] IN.jsonl [-o OUT.jsonl]",
    .about = "Answers a file of OpenAI batch lines, or stdin for -, in input order. The output "
             "is the same byte for byte on any machine. A bad line gets an error line, the "
             "rest still run, and the exit status is 2.",
    .example =
        "echo '{\"custom_id\": \"a\", \"method\": \"POST\", \"url\": \"/v1/completions\",' \\\n"
        "     '\"body\": {\"prompt\": \"Once upon a time\"}}' > in.jsonl\n"
        "samebits batch -m openai-community/gpt2 in.jsonl -o out.jsonl",
    .options = options,
    .model = &flags.batch.model,
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
