#include "measure/prompts.h"

#include "base/utf8.h"
#include "base/util.h"
#include "io/input.h"
#include "io/jsonl.h"
#include "io/report_values.h"
#include "io/shallow_json.h"

#include <inttypes.h>

sb_status prompt_from_json(const json_t *value, json_t **out, sb_error *error) {
    static const char *const kept[] = {"tools", "tool_choice", "response_format", "stop"};
    if (sb_json_member(value, "body"))
        value = json_object_get(value, "body");
    const json_t *messages = json_object_get(value, "messages");
    const json_t *text = json_is_string(value) ? value : json_object_get(value, "prompt");
    *out = NULL;
    if (!shallow_json_fits(value))
        return SB_FAIL(error, SB_ERR_LIMIT, "it is nested more than %d deep", SHALLOW_JSON_DEPTH);
    if (json_array_size(messages))
        *out = json_pack("{s:O}", "messages", messages);
    else if (json_string_length(text))
        *out = json_pack("{s:O}", "prompt", text);
    else
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "a prompt is a text, or an object with \"prompt\" or \"messages\"");
    for (size_t i = 0; i < SB_COUNT(kept); i++)
        *out = report_merge(*out, json_pack("{s:O*}", kept[i], sb_json_member(value, kept[i])));
    return *out ? SB_OK : SB_FAIL_NOMEM(error);
}

static sb_status add_prompt(json_t *prompts, const json_t *value, sb_error *error) {
    json_t *prompt;
    SB_TRY(prompt_from_json(value, &prompt, error));
    return json_array_append_new(prompts, prompt) == 0 ? SB_OK : SB_FAIL_NOMEM(error);
}

static sb_status add_each(json_t *prompts, const json_t *value, sb_error *error) {
    if (!json_is_array(value))
        return add_prompt(prompts, value, error);
    for (size_t i = 0; i < json_array_size(value); i++)
        SB_TRY(add_prompt(prompts, json_array_get(value, i), error));
    return SB_OK;
}

static sb_status add_line(json_t *prompts, const jsonl_record *line, bool is_json,
                          sb_error *error) {
    if (is_json && line->value)
        return add_each(prompts, line->value, error);
    if (is_json || sb_utf8_valid_prefix(line->text, line->length) < line->length)
        return SB_FAIL(error, SB_ERR_FORMAT, "%s", line->problem.message);
    json_t *prompt = json_pack("{s:s%}", "prompt", line->text, line->length);
    return json_array_append_new(prompts, prompt) == 0 ? SB_OK : SB_FAIL_NOMEM(error);
}

/* The first line says which kind of file this is. */
static sb_status add_lines(json_t *prompts, jsonl_reader *lines, const char *name,
                           sb_error *error) {
    bool is_json = false;
    for (jsonl_record line; jsonl_next(lines, &line);) {
        if (json_array_size(prompts) == 0)
            is_json = *line.text == '{' || json_is_string(line.value) || json_is_array(line.value);
        sb_status status = add_line(prompts, &line, is_json, error);
        if (status != SB_OK) {
            sb_error_prefix(error, "%s, line %" PRIu64, name, line.line);
            return status;
        }
    }
    SB_TRY(jsonl_status(lines, error));
    return json_array_size(prompts) ? SB_OK
                                    : SB_FAIL(error, SB_ERR_FORMAT, "%s has no prompts", name);
}

sb_status prompts_read(const char *path, json_t **out, sb_error *error) {
    jsonl_reader *lines;
    *out = NULL;
    SB_TRY(jsonl_open(path, &lines, error));
    json_t *prompts = json_array();
    sb_status status =
        prompts ? add_lines(prompts, lines, input_name(path), error) : SB_FAIL_NOMEM(error);
    jsonl_close(lines);
    if (status == SB_OK)
        *out = prompts;
    else
        json_decref(prompts);
    return status;
}

json_t *prompts_built_in(size_t count) {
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

const char *prompt_text(const json_t *prompt) {
    const json_t *messages = json_object_get(prompt, "messages");
    const json_t *last = json_array_get(messages, json_array_size(messages) - 1);
    const json_t *text = json_object_get(last ? last : prompt, last ? "content" : "prompt");
    if (json_is_array(text))
        text = json_object_get(json_array_get(text, 0), "text");
    return json_is_string(text) ? json_string_value(text) : "";
}
