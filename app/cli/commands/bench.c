#include "base/machine.h"
#include "cli/commands.h"
#include "measure/speed/speed.h"

#include <math.h>
#include <stdio.h>

static struct {
    model_settings model;
    workload work;
    uint32_t repeat;
    bool json, paced;
} flags = {.work = {.prompt = 512, .generate = 128, .parallel = 1, .top_p = 1}, .repeat = 3};

enum { MAX_TOKENS = 1 << 20 };

static void print_rate(const char *label, const float *rates, uint32_t count) {
    estimate speed = speed_median(rates, count);
    if (!isnan(speed.value))
        report_row(label, "%.1f tokens/s (median of %u, from %.1f to %.1f)", speed.value, count,
                   speed.low, speed.high);
}

static void print_summary(const benchmark *bench) {
    const model_session *session = &bench->session;
    const workload *work = &bench->work;
    const sb_model_info *model = sb_model_describe(session->model);
    const sb_engine_info *engine = sb_engine_describe(session->engine);
    report_row("model", "%s, %s", session->name, model->dtype);
    report_row("kernels", "%s, %u threads", engine->kernels, engine->options.compute.threads);
    report_row("workload", "%u x (%u prompt + %u generated), at depth %u", work->parallel,
               work->prompt, work->generate, work->depth);
    print_rate("prefill", bench->prefill_rates, bench->repeat);
    print_rate("decode", bench->decode_rates, bench->repeat);
    report_row("peak memory", "%.0f MB, with %.0f MB of weights and %.0f MB of KV",
               (double)sb_machine_peak_memory() / 1e6, (double)model->weight_bytes / 1e6,
               (double)bench->peak_kv_bytes / 1e6);
}

static exit_status print_line(json_t *value) {
    exit_status status = report_json(value);
    return report_flush() ? EXIT_FAILED : status;
}

/* One run for each line of stdin, so that a script can take turns with another program. */
static exit_status run_paced(benchmark *bench) {
    exit_status status = print_line(json_pack("{s:b}", "ready", true));
    for (int next; status == EXIT_OK && (next = getchar()) != EOF;) {
        if (next != '\n')
            continue;
        sb_error error;
        status = speed_measure(bench, 1, &error) == SB_OK ? print_line(speed_json(bench))
                                                          : report_error(&error);
    }
    return status;
}

static int run(const arguments *given) {
    (void)given;
    if (!flags.work.prompt && !flags.work.generate)
        return report_bad_input("--prompt and --generate are both 0, so there is nothing to time");
    if (flags.work.depth && flags.model.no_prefix_cache)
        return report_bad_input("--depth keeps its tokens in the prefix cache, so it cannot go "
                                "with --no-prefix-cache");

    benchmark bench;
    sb_error error;
    exit_status status = EXIT_OK;
    if (speed_open(flags.model, &flags.work, &bench, &error) != SB_OK ||
        (!flags.paced && speed_measure(&bench, flags.repeat, &error) != SB_OK))
        status = report_error(&error);
    else if (flags.paced)
        status = run_paced(&bench);
    else if (flags.json)
        status = report_json(speed_json(&bench));
    else
        print_summary(&bench);
    speed_close(&bench);
    return status;
}

static const option options[] = {
    {"prompt", "N", "prompt tokens in each stream (default 512)", .count = &flags.work.prompt,
     .max = MAX_TOKENS},
    {"generate", "N", "tokens that each stream then generates (default 128)",
     .count = &flags.work.generate, .max = MAX_TOKENS},
    {"parallel", "N", "streams that run at once (default 1)", .count = &flags.work.parallel,
     .min = 1, .max = SPEED_MAX_PARALLEL},
    {"same-prompt", NULL, "give all streams one prompt, so that in an MoE model they share experts",
     .flag = &flags.work.same_prompt},
    {"depth", "N",
     "tokens already in the context before each prompt, which are not timed (default 0)",
     .count = &flags.work.depth, .max = MAX_TOKENS},
    {"temperature", "T", "how freely to sample (default 0, which is greedy)",
     .real = &flags.work.temperature, .max = 2},
    {"top-p", "P", "sample among the likeliest tokens whose probabilities add up to P (default 1)",
     .real = &flags.work.top_p, .max = 1},
    {"repeat", "N", "timed runs after the warm-up, whose median is reported (default 3)",
     .count = &flags.repeat, .min = 1, .max = SPEED_MAX_REPEAT},
    {"paced", NULL, "make one run, and print a line of JSON, for each line of stdin",
     .flag = &flags.paced},
    {"json", NULL, "print JSON", .flag = &flags.json},
    {0},
};

const usage bench_usage = {
    .name = "bench",
    .summary = "Measure speed and memory",
    .synopsis = "bench -m MODEL [OPTIONS]",
    .about = "Measures prefill and decode speed over all streams, and peak memory, on prompts "
             "of random token ids. It drafts no tokens unless --speculate or --draft is given.",
    .example = "samebits bench -m HuggingFaceTB/SmolLM2-135M-Instruct --parallel 16",
    .options = options,
    .model = &flags.model,
    .run = run,
};
