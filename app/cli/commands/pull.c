#include "cli/commands.h"
#include "cli/options.h"
#include "files/terminal.h"
#include "models/hub/hub.h"

static exit_status print_model(const hub_model *model, bool json) {
    if (json)
        return report_json(json_pack("{s:s, s:s}", "model", model->name, "path", model->path));
    terminal_printf(stdout, "%s\n", model->path);
    return EXIT_OK;
}

int command_pull(char **argv) {
    hub_options wanted = {0};
    bool quiet = false;
    bool if_missing = false, json = false;
    const option options[] = {
        {"tokenizer-only", .help = "leave out the weights", .flag = &wanted.text_only},
        {"if-missing", .help = "as -m does: use a cached model without asking the hub",
         .flag = &if_missing},
        {"quiet", .letter = 'q', .help = "show no progress", .flag = &quiet},
        {"json", .help = "print the model's name with its commit, and its path", .flag = &json},
        {0},
    };
    const usage syntax = {
        .synopsis = "pull [OPTIONS] MODEL",
        .about = "Downloads a model into the Hugging Face cache, or brings it up to date, and "
                 "prints its path. MODEL is owner/name[@revision], with :TYPE after it for a GGUF "
                 "file. A download that was cut short goes on where it stopped.",
        .example = "samebits pull HuggingFaceTB/SmolLM2-135M-Instruct\n"
                   "samebits pull Qwen/Qwen3-0.6B-GGUF:Q8_0",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
    };
    arguments given;
    if (!options_parse(&syntax, argv, &given))
        return given.exit;
    wanted.refresh = !if_missing;
    wanted.observer = quiet ? NULL : &console;
    hub_model model;
    sb_error error;
    if (hub_resolve(given.operands[0], &wanted, &model, &error) != SB_OK)
        return report_external_error(&error);
    exit_status result = print_model(&model, json);
    hub_model_free(&model);
    return result;
}
