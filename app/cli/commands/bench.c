#include "cli/bench.h"

#include "base/alloc.h"
#include "cli/commands.h"

#include <stdio.h>

enum {
    MAX_TOKENS = 1 << 20,
    KV_SLACK = 64, /* for a stream's last page, which is seldom full */
};

typedef struct {
    uint32_t repeat;
    bool json, paced;
} run_flags;

static sb_status measure_all(benchmark *bench, const workload *work, sb_error *error) {
    progress_bar bar = progress_start(&console, "measuring", "runs", 0, bench->repeat);
    sb_status status = SB_OK;
    for (uint32_t round = 0; round < bench->repeat && status == SB_OK; round++) {
        status = bench_measure(bench, work, round, error);
        progress_update(&bar, round + 1);
    }
    progress_clear(&bar);
    return status;
}

static exit_status print_line(json_t *value) {
    exit_status status = report_json(value);
    return report_flush() ? EXIT_FAILED : status;
}

/* One run for each line of stdin, so that a script can take turns with another program. */
static exit_status run_paced(const model_session *session, benchmark *bench, const workload *work) {
    exit_status status = print_line(json_pack("{s:b}", "ready", true));
    for (int next; status == EXIT_OK && (next = getchar()) != EOF;) {
        if (next != '\n')
            continue;
        sb_error error;
        status = bench_measure(bench, work, 0, &error) == SB_OK
                     ? print_line(bench_json(session, bench, work))
                     : report_error(&error);
    }
    return status;
}

static exit_status run_and_report(const model_session *session, benchmark *bench,
                                  const workload *work, const run_flags *how) {
    sb_error error;
    if (bench_warm_up(bench, work, &error) != SB_OK)
        return report_error(&error);
    if (how->paced)
        return run_paced(session, bench, work);
    if (measure_all(bench, work, &error) != SB_OK)
        return report_error(&error);
    if (how->json)
        return report_json(bench_json(session, bench, work));
    bench_print(session, bench, work);
    return EXIT_OK;
}

static exit_status run_benchmark(const model_session *session, const workload *work,
                                 const run_flags *how) {
    sb_request request = sb_request_defaults();
    request.ignore_end_tokens = true;
    request.sampling.temperature = (float)work->temperature;
    request.sampling.top_p = (float)work->top_p;
    benchmark bench = {.engine = session->engine,
                       .request = request,
                       .vocabulary_size = sb_model_describe(session->model)->vocabulary_size,
                       .prompts =
                           sb_alloc(work->parallel * bench_prompt_length(work), sizeof(sb_token)),
                       .row_length = bench_prompt_length(work),
                       .repeat = how->paced ? 1 : how->repeat};
    if (!bench.prompts)
        return report_no_memory();
    exit_status status = run_and_report(session, &bench, work, how);
    sb_free(bench.prompts);
    return status;
}

/* Unless told otherwise, the engine is made just large enough to run every stream at once. */
static exit_status open_engine(model_flags *flags, const workload *work, model_session *session) {
    exit_status status = session_open(flags, SESSION_MODEL, session);
    if (status != EXIT_OK)
        return status;
    uint32_t length = (uint32_t)bench_prompt_length(work) + work->generate + 1;
    uint32_t limit =
        flags->context ? flags->context : sb_model_describe(session->model)->max_context;
    if (length > limit)
        return report_bad_input("--depth, --prompt and --generate need a context of %u tokens, and "
                                "the limit is %u",
                                length, limit);
    flags->context = length;
    flags->speculate_given = true; /* answers to random ids loop, and drafts would flatter them */
    if (!flags->max_batch)
        flags->max_batch = work->parallel;
    if (!flags->kv_tokens)
        flags->kv_tokens = work->parallel * (length + KV_SLACK);
    return session_add_engine(session, flags);
}

int command_bench(char **argv) {
    model_flags model = {.tokenizer_is_optional = true};
    workload work = {.prompt = 512, .generate = 128, .parallel = 1, .top_p = 1};
    run_flags how = {.repeat = 3};
    const option options[] = {
        {"prompt", "N", "prompt tokens in each stream (default 512)", .count = &work.prompt,
         .max = MAX_TOKENS},
        {"generate", "N", "tokens that each stream then generates (default 128)",
         .count = &work.generate, .max = MAX_TOKENS},
        {"parallel", "N", "streams at once (default 1)", .count = &work.parallel, .min = 1,
         .max = BENCH_MAX_PARALLEL},
        {"depth", "N", "untimed tokens before each prompt (default 0)", .count = &work.depth,
         .max = MAX_TOKENS},
        {"temperature", "T", "0 is greedy (default 0)", .real = &work.temperature, .max = 2},
        {"top-p", "P", "with a temperature, sample from this much of the mass (default 1)",
         .real = &work.top_p, .max = 1},
        {"repeat", "N", "runs after the warm-up; the median counts (default 3)",
         .count = &how.repeat, .min = 1, .max = BENCH_MAX_REPEAT},
        {"paced", NULL, "make one run, and print a line of JSON, for each line of stdin",
         .flag = &how.paced},
        {"json", NULL, "print JSON", .flag = &how.json},
        {0},
    };
    const usage syntax = {
        .synopsis = "bench -m MODEL [OPTIONS]",
        .about = "Measures prefill and decode speed over all streams, and peak memory, on prompts "
                 "of random token ids. It drafts no tokens unless --speculate is given.",
        .example = "samebits bench -m HuggingFaceTB/SmolLM2-135M-Instruct --parallel 16",
        .options = options,
        .model = &model,
    };
    arguments given;
    if (!options_parse(&syntax, argv, &given))
        return given.exit;
    if (!work.prompt && !work.generate)
        return report_bad_input("--prompt and --generate are both 0, so there is nothing to time");
    if (work.depth && model.no_prefix_cache)
        return report_bad_input("--depth keeps its tokens in the prefix cache, so it cannot go "
                                "with --no-prefix-cache");

    model_session session;
    exit_status status = open_engine(&model, &work, &session);
    if (status == EXIT_OK)
        status = run_benchmark(&session, &work, &how);
    session_close(&session);
    return status;
}
