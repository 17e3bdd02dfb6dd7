#include "embed/embed.h"
#include "cli/commands.h"
#include "files/atomic_file.h"
#include "files/output.h"

#include <stdio.h>
#include <string.h>

static bool print_line(const char *line, size_t length) {
    fwrite(line, 1, length, stdout);
    return report_flush() == 0;
}

static struct {
    embed_options embed;
    bool json;
} flags = {.embed = {.observer = &console, .print = print_line}};

static exit_status check_output(const char *path) {
    const char *suffix = strrchr(path, '.');
    if (!suffix || strcmp(suffix, ".npy") != 0)
        return report_bad_input(
            "-o takes a name that ends in .npy; for JSON lines, redirect stdout");
    if (flags.json)
        return report_bad_input("give -o for an array or --json for lines, not both");
    if (output_is_input(path, "-"))
        return report_bad_input("-o would overwrite the input in %s", path);
    if (!flags.embed.overwrite && atomic_file_has_content(path))
        return report_bad_input("%s exists: pass --overwrite to replace it", path);
    sb_error error;
    return atomic_file_check(path, &error) == SB_OK ? EXIT_OK : report_error(&error);
}

static int run(const arguments *given) {
    exit_status status = flags.embed.output ? check_output(flags.embed.output) : EXIT_OK;
    if (status != EXIT_OK)
        return status;
    bool names_stdin = given->operand_count == 1 && strcmp(given->operands[0], "-") == 0;
    flags.embed.texts = given->operands;
    flags.embed.text_count = names_stdin ? 0 : given->operand_count;
    sb_error error;
    if (embed_run(&flags.embed, &error) == SB_OK)
        return EXIT_OK;
    /* main() tells why stdout has failed. */
    return error.status == SB_ERR_CANCELLED ? EXIT_FAILED : (int)report_error(&error);
}

static const option options[] = {
    {"output", "FILE.npy", "write one float32 array in NumPy's format, with a row for each text",
     .letter = 'o', .text = &flags.embed.output},
    {"overwrite", NULL, "replace that file if it exists", .flag = &flags.embed.overwrite},
    {"prompt-name", "NAME", "put this prompt of the model's before each text, such as query",
     .text = &flags.embed.request.prompt_name},
    {"prompt", "TEXT", "put this before each text instead", .text = &flags.embed.request.prompt},
    {"dimensions", "N", "keep the first N components (default: all)",
     .count = &flags.embed.request.dimensions, .min = 1},
    {"normalize", NULL, "give vectors length 1, even if the model does not",
     .flag = &flags.embed.request.normalise},
    {"truncate", NULL, "cut a text that is too long, which is otherwise an error",
     .flag = &flags.embed.request.truncate},
    {"json", NULL, "print JSON lines, as it does anyway without -o", .flag = &flags.json},
    {0},
};

const usage embed_usage = {
    .name = "embed",
    .summary = "Turn texts into vectors",
    .synopsis = "embed -m MODEL [OPTIONS] [TEXT...]",
    .about = "Prints a JSON line with the embedding and its digest for each TEXT, or for each line "
             "of stdin. A text's vector has the same bits whatever the other texts are.",
    .example = "samebits embed -m sentence-transformers/all-MiniLM-L6-v2 \"Hello world\"\n"
               "samebits embed -m sentence-transformers/all-MiniLM-L6-v2 -o vectors.npy <texts.txt",
    .options = options,
    .model = &flags.embed.model,
    .max_operands = SIZE_MAX,
    .run = run,
};
