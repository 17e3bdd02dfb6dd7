#include "cli/answer.h"
#include "cli/commands.h"

static json_t *chat_request(const answer_flags *flags, const char *prompt, size_t length) {
    json_t *conversation = answer_new_conversation(flags);
    if (answer_add_message(conversation, "user", prompt, length))
        return json_pack("{s:o}", "messages", conversation);
    json_decref(conversation);
    return NULL;
}

/* A completion stops after 16 tokens unless told otherwise. */
static json_t *raw_request(const char *prompt, size_t length) {
    return json_pack("{s:s%, s:I}", "prompt", prompt, length, "max_tokens",
                     (json_int_t)SB_UNLIMITED);
}

static exit_status run(const model_session *session, const answer_flags *flags, bool raw,
                       const char *prompt, size_t length) {
    if (!raw && !sb_text_chat_template(session->text, false)) {
        if (flags->system)
            return report_bad_input("%s has no chat template, so --system needs --chat-template",
                                    session->name);
        report_note("%s has no chat template, so it continues the prompt as with --raw",
                    session->name);
        raw = true;
    }
    json_t *request = raw ? raw_request(prompt, length) : chat_request(flags, prompt, length);
    return answer_stream(session, flags, request, NULL, NULL);
}

int command_run(char **argv) {
    model_flags model = {0};
    answer_flags flags = {.top_p = 1};
    bool raw = false;
    const option options[] = {
        {"raw", NULL, "continue the prompt as it is, without the chat template", .flag = &raw},
        {0},
    };
    answer_option_table shared = answer_options(&flags);
    const usage syntax = {
        .synopsis = "run -m MODEL [OPTIONS] PROMPT",
        .about = "Streams one answer to stdout, and any reasoning to stderr. A PROMPT of - is read "
                 "from stdin.",
        .example = "samebits run -m HuggingFaceTB/SmolLM2-135M-Instruct \"Why is the sky blue?\"",
        .options = options,
        .shared_options = shared.entries,
        .model = &model,
        .min_operands = 1,
        .max_operands = 1,
    };
    arguments given;
    if (!options_parse(&syntax, argv, &given))
        return given.exit;
    if (raw && flags.system)
        return report_bad_input("--system needs the chat template, which --raw leaves out");

    char *prompt = NULL;
    size_t length = 0;
    model_session session = {0};
    exit_status status = answer_check_flags(&flags);
    if (status == EXIT_OK)
        status = options_read_text(given.operands[0], &prompt, &length);
    if (status == EXIT_OK)
        status = session_open(&model, SESSION_SERVICE, &session);
    if (status == EXIT_OK)
        status = run(&session, &flags, raw, prompt, length);
    session_close(&session);
    sb_free(prompt);
    return status;
}
