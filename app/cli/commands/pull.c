#include "cli/commands.h"
#include "cli/terminal.h"

static struct { bool text_only, if_missing, quiet, json; } flags;

static int run(const arguments *given) {
    hub_options wanted = {.text_only = flags.text_only,
                          .refresh = !flags.if_missing,
                          .observer = flags.quiet ? NULL : &console};
    hub_model model;
    sb_error error;
    if (hub_resolve(given->operands[0], &wanted, &model, &error) != SB_OK)
        return report_error(&error);
    exit_status status = EXIT_OK;
    if (flags.json)
        status = report_json(json_pack("{s:s, s:s}", "model", model.name, "path", model.path));
    else
        terminal_printf(stdout, "%s\n", model.path);
    hub_model_free(&model);
    return status;
}

static const option options[] = {
    {"tokenizer-only", NULL, "leave out the weights", .flag = &flags.text_only},
    {"if-missing", NULL, "use a cached model without asking the hub for updates, as -m does",
     .flag = &flags.if_missing},
    {"quiet", NULL, "show no progress or notes", .letter = 'q', .flag = &flags.quiet},
    {"json", NULL, "print the model's name with its commit, and its path, as JSON",
     .flag = &flags.json},
    {0},
};

const usage pull_usage = {
    .name = "pull",
    .summary = "Download a model",
    .synopsis = "pull [OPTIONS] MODEL",
    .about = "Downloads a model into the Hugging Face cache, or brings it up to date, and "
             "prints its path. MODEL is owner/name[@revision], with :TYPE after it for a GGUF "
             "file. A download that was cut short resumes where it stopped.",
    .example = "samebits pull HuggingFaceTB/SmolLM2-135M-Instruct\n"
               "samebits pull Qwen/Qwen3-0.6B-GGUF:Q8_0",
    .options = options,
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
