#include "cli/commands.h"

#include <stdio.h>

static struct {
    model_settings model;
    bool add_special, count_only, json;
} flags;

static exit_status print_tokens(const sb_text *tokenizer, const char *text, size_t length) {
    sb_error error;
    sb_token *tokens;
    size_t count;
    if (sb_text_encode(tokenizer, text, length, flags.add_special ? SB_ENCODE_ADD_SPECIAL : 0,
                       &tokens, &count, &error) != SB_OK)
        return report_error(&error);
    if (flags.count_only) {
        printf("%zu\n", count);
    } else {
        putchar('[');
        for (size_t i = 0; i < count; i++)
            printf("%s%d", i ? ", " : "", (int)tokens[i]);
        puts("]");
    }
    sb_free(tokens);
    return EXIT_OK;
}

static int run(const arguments *given) {
    sb_error error;
    model_session session;
    if (session_open(&flags.model, SESSION_TEXT, &session, &error) != SB_OK)
        return report_error(&error);
    char *text;
    size_t length;
    exit_status status =
        options_read_text(given->operand_count ? given->operands[0] : NULL, &text, &length);
    if (status == EXIT_OK)
        status = print_tokens(session.text, text, length);
    sb_free(text);
    session_close(&session);
    return status;
}

static const option options[] = {
    {"add-special", NULL,
     "add the special tokens that the model expects around a text, such as BOS",
     .flag = &flags.add_special},
    {"count", NULL, "print only the number of tokens", .flag = &flags.count_only},
    {"json", NULL, "changes nothing, since the output is always JSON", .flag = &flags.json},
    {0},
};

const usage tokenize_usage = {
    .name = "tokenize",
    .summary = "Print the token ids of a text",
    .synopsis = "tokenize -m MODEL [OPTIONS] [TEXT]",
    .about = "Prints the token ids of TEXT, or of stdin, as a JSON array. It loads no weights.",
    .example = "samebits tokenize -m openai-community/gpt2 \"Hello world\"",
    .options = options,
    .model = &flags.model,
    .max_operands = 1,
    .run = run,
};
