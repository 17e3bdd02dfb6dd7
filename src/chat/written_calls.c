#include "chat/written_calls.h"

#include "base/strings.h"

static void write_pattern(sb_composition *c, const char *pattern, size_t number, sb_string name,
                          uint32_t source) {
    while (pattern && (pattern = sb_pattern_spell(&c->text, pattern, number)))
        sb_compose_text(c, name, source, true);
}

void sb_write_tool_prompt(sb_composition *c, const sb_call_format *format, json_t *tools,
                          uint32_t source) {
    sb_buffer *text = &c->text;
    sb_buffer_append_text(
        text,
        "# Tools\n\nYou can call these functions, each described by one line of JSON:\n<tools>\n");
    for (size_t i = 0; i < json_array_size(tools); i++) {
        sb_compose_json(c, json_incref(json_array_get(tools, i)), source);
        sb_buffer_append_byte(text, '\n');
    }
    json_decref(tools);
    sb_buffer_printf(text, "</tools>\n\nTo call one, write:\n%s", format->open);
    if (format->shape != SB_CALLS_PATTERNED) {
        sb_buffer_append_text(
            text, "\n{\"name\": <function name>, \"arguments\": <JSON object>}\n</tool_call>\n"
                  "Its result will come back between <tool_response> and </tool_response>.");
        return;
    }
    write_pattern(c, format->heads[0], 0, sb_string_of("FUNCTION_NAME"), source);
    sb_buffer_append_text(text, "JSON_ARGUMENTS");
    write_pattern(c, format->tail, 0, (sb_string){0}, source);
}

static void write_keywords(sb_composition *c, json_t *arguments, uint32_t source) {
    sb_buffer_append_byte(&c->text, '(');
    size_t start = c->text.length;
    const char *key;
    json_t *value;
    json_object_foreach (arguments, key, value) {
        sb_compose_separator(c, start, ", ");
        sb_compose_text(c, sb_string_of(key), source, true);
        sb_buffer_append_byte(&c->text, '=');
        if (json_is_boolean(value))
            sb_buffer_append_text(&c->text, json_is_true(value) ? "True" : "False");
        else if (json_is_null(value))
            sb_buffer_append_text(&c->text, "None");
        else
            sb_compose_json(c, json_incref(value), source);
    }
    if (json_is_string(arguments)) /* as after a cut answer */
        sb_compose_json(c, json_incref(arguments), source);
    sb_buffer_append_byte(&c->text, ')');
}

static void write_patterned(sb_composition *c, const sb_call_format *format, json_t *calls,
                            uint32_t source) {
    for (size_t i = 0, count = json_array_size(calls); i < count; i++) {
        json_t *call = json_array_get(calls, i), *arguments = json_object_get(call, "arguments");
        sb_string name = sb_string_of(json_string_value(json_object_get(call, "name")));
        bool opens = i == 0 || !format->next;
        sb_buffer_append_text(&c->text, opens ? format->open : "");
        write_pattern(c, opens ? format->heads[0] : format->next, i, name, source);
        if (format->notation.kind == SB_NOTATION_PYTHON)
            write_keywords(c, arguments, source);
        else
            sb_compose_json(c, json_incref(arguments), source);
        if (i + 1 == count || !format->next)
            write_pattern(c, format->tail, i, name, source);
    }
}

void sb_write_calls(sb_composition *c, const sb_call_format *format, json_t *calls, size_t start,
                    uint32_t source) {
    bool is_own = format->shape == SB_CALLS_PATTERNED &&
                  (sb_can_be_taught(format) || format->notation.kind == SB_NOTATION_PYTHON);
    if (is_own)
        write_patterned(c, format, calls, source);
    for (size_t i = 0; !is_own && i < json_array_size(calls); i++) {
        sb_compose_separator(c, start, "\n");
        sb_buffer_printf(&c->text, "%s\n", sb_hermes_calls.open);
        sb_compose_json(c, json_incref(json_array_get(calls, i)), source);
        sb_buffer_printf(&c->text, "\n%s", sb_hermes_calls.close);
    }
    json_decref(calls);
}
