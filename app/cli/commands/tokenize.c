#include "cli/commands.h"
#include "models/session.h"

#include <stdio.h>

static exit_status print_tokens(const sb_text *tokenizer, const char *text, size_t length,
                                bool add_special, bool count_only) {
    sb_error error;
    sb_token *tokens;
    size_t count;
    if (sb_text_encode(tokenizer, text, length, add_special ? SB_ENCODE_ADD_SPECIAL : 0, &tokens,
                       &count, &error) != SB_OK)
        return report_error(&error);
    if (count_only) {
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

int command_tokenize(char **argv) {
    model_flags model = {0};
    bool add_special = false, count_only = false, json = false;
    const option options[] = {
        {"add-special", NULL, "add what the model expects around a text, such as BOS",
         .flag = &add_special},
        {"count", NULL, "print only the number of tokens", .flag = &count_only},
        {"json", NULL, "changes nothing: the output is always JSON", .flag = &json},
        {0},
    };
    const usage syntax = {
        .synopsis = "tokenize -m MODEL [OPTIONS] [TEXT]",
        .about = "Prints the token ids of TEXT, or of stdin, as a JSON array. It loads no weights.",
        .example = "samebits tokenize -m openai-community/gpt2 \"Hello world\"",
        .options = options,
        .model = &model,
        .max_operands = 1,
    };
    arguments given;
    if (!options_parse(&syntax, argv, &given))
        return given.exit;

    char *text = NULL;
    size_t length = 0;
    model_session session;
    exit_status status = session_open(&model, SESSION_TEXT, &session);
    if (status == EXIT_OK)
        status = options_read_text(given.operand_count ? given.operands[0] : NULL, &text, &length);
    if (status == EXIT_OK)
        status = print_tokens(session.text, text, length, add_special, count_only);
    sb_free(text);
    session_close(&session);
    return status;
}
