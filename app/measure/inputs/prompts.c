#include "measure/inputs/prompts.h"

#include "files/report_values.h"

#include <string.h>

static const char *const request_names[] = {"tools",
                                            "tool_choice",
                                            "response_format",
                                            "stop",
                                            "parallel_tool_calls",
                                            "functions",
                                            "function_call",
                                            "reasoning_effort",
                                            "chat_template_kwargs",
                                            "continue_final_message",
                                            "add_generation_prompt",
                                            "logit_bias",
                                            "frequency_penalty",
                                            "presence_penalty",
                                            "repetition_penalty",
                                            NULL};
static const char *const system_names[] = {"system", "system_prompt", "system_message",
                                           "instructions", NULL};
static const char *const context_names[] = {"context", "passage", "article", NULL};
static const char *const unsendable_names[] = {"image",     "images",  "image_url", "audio",
                                               "video",     "history", "few_shot",  "fewshot",
                                               "documents", NULL};

static bool is_empty(const json_t *value) {
    return !json_is_number(value) &&
           json_string_length(value) + json_array_size(value) + json_object_size(value) == 0;
}

static sb_status take_text(data_record *from, const char *const *names, const char **text,
                           sb_error *error) {
    const char *name = record_find(from, names);
    const json_t *value = record_take(from, names);
    *text = is_empty(value) ? NULL : json_string_value(value);
    if (*text || is_empty(value))
        return SB_OK;
    return SB_FAIL(error, SB_ERR_FORMAT, "\"%s\" must be a text, not %s", name,
                   sb_json_type_name(value));
}

/* ShareGPT's form. A last turn of the model's is the answer, and is left out. */
static json_t *from_share_gpt(const json_t *turns) {
    json_t *messages = json_array();
    size_t i;
    const json_t *turn;
    json_array_foreach (turns, i, turn) {
        const char *from = report_text(turn, "from") ? report_text(turn, "from") : "human";
        const char *role = sb_is_among(from, NAMES("human", "user")) ? "user"
                           : strcmp(from, "system") == 0             ? "system"
                                                                     : "assistant";
        if (i == 0 || i + 1 < json_array_size(turns) || strcmp(role, "assistant") != 0)
            messages = report_append(messages, json_pack("{s:s, s:O?}", "role", role, "content",
                                                         json_object_get(turn, "value")));
    }
    return messages;
}

static sb_status take_question(data_record *from, json_t **out, sb_error *error) {
    json_t *value = NULL;
    bool is_turns = false;
    while (is_empty(value) && record_find(from, conversation_names))
        value = record_take(from, conversation_names);
    if (json_is_string(value) && !is_empty(value))
        return SB_FAIL(error, SB_ERR_FORMAT, "the messages must be a JSON list, not a text");
    for (const char *name; is_empty(value) && (name = record_find(from, question_names));) {
        is_turns = strcmp(name, "turns") == 0;
        value = record_take(from, question_names);
    }
    json_t *first = json_array_get(value, 0);
    if (json_is_string(first) && (is_turns || json_array_size(value) == 1))
        value = first; /* MT-Bench's later turns would need the model's own answers. */
    if (json_string_length(value))
        *out = json_pack("{s:O}", "prompt", value);
    else if (json_object_get(first, "from"))
        *out = json_pack("{s:o}", "messages", from_share_gpt(value));
    else if (json_is_object(first))
        *out = json_pack("{s:o}", "messages", json_deep_copy(value));
    else
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "a prompt is a text, or an object with \"prompt\", \"question\" or "
                       "\"messages\"");
    return *out ? SB_OK : SB_FAIL_NOMEM(error);
}

/* A dataset often has a finished prompt beside its parts, which are then not said twice. */
static bool lists_all(const char *question, const choice_list *choices) {
    for (size_t i = 0; i < json_array_size(choices->texts); i++) {
        const char *text = json_string_value(json_array_get(choices->texts, i));
        const char *at = question;
        while ((at = strstr(at, text)) && *text &&
               !(at - question >= 3 && at[-1] == ' ' && (at[-3] == (char)('A' + i))))
            at++;
        if (!at)
            return false;
    }
    return true;
}

/* The context goes before the question; the input that an instruction is about and the choices go
 * after it. */
static sb_status add_parts(data_record *from, json_t *prompt, const choice_list *choices,
                           sb_error *error) {
    const char *context, *input;
    SB_TRY(take_text(from, context_names, &context, error));
    SB_TRY(take_text(from, NAMES("input"), &input, error));
    if (!context && !input && !choices->texts)
        return SB_OK;
    const json_t *messages = json_object_get(prompt, "messages");
    json_t *last = json_array_get(messages, json_array_size(messages) - 1);
    const char *member = last ? "content" : "prompt";
    const json_t *old = json_object_get(last ? last : prompt, member);
    const char *question = json_string_value(old);
    if (!question || (last && !sb_json_is_text(json_object_get(last, "role"), "user")))
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "a context, an input or choices need a last message of the user's that is "
                       "a text");
    sb_buffer text = {0};
    if (context && !strstr(question, context))
        sb_buffer_printf(&text, "%s\n\n", context);
    sb_buffer_append(&text, question, json_string_length(old));
    if (input && !strstr(question, input))
        sb_buffer_printf(&text, "\n\n%s", input);
    if (!lists_all(question, choices)) {
        sb_buffer_append_text(&text, "\n\n");
        choices_append(&text, choices);
    }
    return json_object_set_new(last ? last : prompt, member, report_take_string(&text)) == 0
               ? SB_OK
               : SB_FAIL_NOMEM(error);
}

json_t *prompt_with_system(json_t *prompt, const char *system) {
    json_t *text = json_object_get(prompt, "prompt");
    json_t *messages = json_pack("[{s:s, s:s}]", "role", "system", "content", system);
    if (text)
        messages =
            report_append(messages, json_pack("{s:s, s:O}", "role", "user", "content", text));
    const json_t *rest = json_object_get(prompt, "messages");
    for (size_t i = 0; i < json_array_size(rest); i++)
        messages = report_append(messages, json_incref(json_array_get(rest, i)));
    json_object_del(prompt, "prompt");
    return report_merge(prompt, json_pack("{s:o}", "messages", messages));
}

sb_status prompt_take(data_record *from, json_t **out, choice_list *choices, sb_error *error) {
    *out = NULL;
    *choices = (choice_list){0};
    for (const char *name; (name = record_find(from, unsendable_names));)
        if (!is_empty(record_take(from, unsendable_names)))
            return SB_FAIL(error, SB_ERR_FORMAT,
                           "\"%s\" cannot be sent as it is: put it into \"messages\", or remove it",
                           name);
    const char *system;
    SB_TRY(take_question(from, out, error));
    SB_TRY(choices_take(from, choices, error));
    SB_TRY(add_parts(from, *out, choices, error));
    SB_TRY(take_text(from, system_names, &system, error));
    const json_t *first = json_array_get(json_object_get(*out, "messages"), 0);
    if (system && !sb_json_is_text(json_object_get(first, "content"), system))
        *out = prompt_with_system(*out, system);
    return (*out = record_move(from, request_names, *out)) ? SB_OK : SB_FAIL_NOMEM(error);
}

static sb_status add_prompt(void *prompts, data_record *next, sb_error *error) {
    json_t *prompt;
    choice_list choices;
    sb_status status = prompt_take(next, &prompt, &choices, error);
    choices_free(&choices);
    if (status == SB_OK && json_array_append(prompts, prompt) != 0)
        status = SB_FAIL_NOMEM(error);
    json_decref(prompt);
    return status;
}

static json_t *built_in_prompts(size_t count) {
    static const char *const texts[PROMPTS_BUILT_IN] = {
        "Tell me about Richard Feynman.",
        "Write a short story about a lighthouse keeper who finds a map.",
        "Explain how a hash table works, with an example in Python.",
        "Plan a three-day walking trip for someone who dislikes crowds.",
        "Why did the Roman Republic end? Weigh the main explanations.",
        "Describe an imaginary city built on a glacier.",
        "A train covers 180 km in 2.5 hours. Work out its speed, step by step, in three units.",
        "Give me a recipe that uses lentils, lemons and whatever else you like.",
        "Compare living by the sea with living in the mountains.",
        "Draft a polite letter that asks a landlord to mend the heating.",
        "How do vaccines train the immune system?",
        "Invent a board game and set out its rules.",
        "Suggest ten names for a bakery, and say what each brings to mind.",
        "Review a film that does not exist.",
        "What should a beginner know before learning the cello?",
        "Continue this poem: The last bus left an hour ago,",
    };
    json_t *prompts = json_array();
    for (size_t i = 0; i < count && i < PROMPTS_BUILT_IN; i++)
        prompts = report_append(prompts, json_pack("{s:s}", "prompt", texts[i]));
    return prompts;
}

sb_status prompts_read(const char *path, size_t built_in, json_t **out, sb_error *error) {
    if (!path)
        return (*out = built_in_prompts(built_in)) ? SB_OK : SB_FAIL_NOMEM(error);
    record_reader reader = {"prompts", .may_be_text = true, .take = add_prompt,
                            .context = json_array()};
    sb_status status =
        reader.context ? record_file_read(path, &reader, error) : SB_FAIL_NOMEM(error);
    if (status != SB_OK)
        json_decref(reader.context);
    *out = status == SB_OK ? reader.context : NULL;
    return status;
}

const char *prompt_text(const json_t *prompt) {
    const json_t *messages = json_object_get(prompt, "messages");
    const json_t *last = json_array_get(messages, json_array_size(messages) - 1);
    const json_t *text = json_object_get(last ? last : prompt, last ? "content" : "prompt");
    if (json_is_array(text))
        text = json_object_get(json_array_get(text, 0), "text");
    return json_is_string(text) ? json_string_value(text) : "";
}
