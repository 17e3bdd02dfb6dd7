#include "chat/traits.h"

#include "base/strings.h"
#include "chat/output.h"
#include "text/prompt.h"

#define QUESTION "Which island?"
#define TOOL "find_island"
#define VALUE "Kiritimati"
#define ARGUMENTS "{\"near\": \"" VALUE "\", \"within\": 25}"

static const char probe_text[] =
    "{\"messages\": [{\"role\": \"user\", \"content\": \"" QUESTION "\"}],"
    " \"add_generation_prompt\": true,"
    " \"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"" TOOL "\","
    "  \"description\": \"Finds one.\", \"parameters\": {\"type\": \"object\", \"properties\": {"
    "   \"near\": {\"type\": \"string\", \"description\": \"A place.\"},"
    "   \"within\": {\"type\": \"integer\", \"description\": \"Miles.\"}},"
    "  \"required\": [\"near\"]}}}]}";

typedef struct {
    const sb_text *text;
    const char *source;
    json_t *variables, *arguments;
    sb_buffer question; /* as it is rendered with the tools */
    sb_buffer call;     /* and then with a call, given in the usual way */
    bool failed;
} probe;

/* Empty if the template refuses, which is reported to whoever sends it such a chat. */
static sb_buffer render(probe *p) {
    sb_rendering rendering = {0};
    sb_status status =
        sb_text_render_spans(p->text, p->variables, NULL, (sb_spans){0}, &rendering, NULL);
    p->failed |= status == SB_ERR_NOMEM;
    sb_buffer text = {0};
    if (status == SB_OK) {
        text = rendering.text;
        rendering.text = (sb_buffer){0};
    }
    sb_rendering_free(&rendering);
    return text;
}

/* Takes over `value`. */
static void set(probe *p, const char *name, json_t *value) {
    p->failed |= json_object_set_new(p->variables, name, value) != 0;
}

static sb_buffer render_call(probe *p, unsigned wants) {
    const char *id = wants & SB_WANTS_NAMING_IDS ? "functions." TOOL ":0" : "a1b2c3d4e";
    json_t *arguments =
        wants & SB_WANTS_ARGUMENTS_AS_TEXT ? json_string(ARGUMENTS) : json_incref(p->arguments);
    set(p, "add_generation_prompt", json_false());
    set(p, "messages",
        json_pack("[{s:s, s:s}, {s:s, s:s?, s:[{s:s, s:s, s:{s:s, s:O}}]}]", "role", "user",
                  "content", QUESTION, "role", "assistant", "content",
                  wants & SB_WANTS_NO_CONTENT ? NULL : "", "tool_calls", "id", id, "type",
                  "function", "function", "name", TOOL, "arguments", arguments));
    json_decref(arguments);
    return render(p);
}

static bool has(const sb_buffer *text, const char *word) {
    return strstr(sb_buffer_text(text), word);
}

/* Where the last `marker` before the call's first value starts, or NULL. */
static const char *before_value(const sb_buffer *text, const char *marker) {
    const char *value = strstr(sb_buffer_text(text), VALUE), *last = NULL;
    for (const char *at = text->bytes; value && (at = strstr(at, marker)) && at < value; at++)
        last = at;
    return last;
}

static const char *find_answer(const probe *p, const sb_call_format *format,
                               const sb_buffer *text) {
    if (format->shape != SB_CALLS_BARE)
        return before_value(text, format->open ? format->open : format->messages->start);
    bool goes_on = p->question.length && sb_string_starts_with(sb_string_of_buffer(text),
                                                               sb_string_of_buffer(&p->question));
    return goes_on ? text->bytes + p->question.length : NULL;
}

static bool reads_back(probe *p, const sb_call_format *format, const sb_buffer *text) {
    const char *answer = find_answer(p, format, text);
    if (!answer)
        return false;
    const sb_tool tool = {.name = TOOL, .callable = true};
    sb_output_rules rules = {.tools = &tool, .tool_count = 1, .calls = format};
    if (format->messages) {
        rules.reasoning = SB_REASONING_OPTIONAL;
        rules.reasoning_format = format->messages;
    }
    sb_output output;
    sb_output_start(&output, &rules, (sb_digest){0});
    sb_output_feed(&output, sb_string_of(answer), 0);
    json_t *read = NULL;
    if (output.part_count && output.parts[0].kind == SB_PART_CALL) {
        const sb_buffer *arguments = &output.parts[0].text;
        p->failed |= sb_json_parse(sb_buffer_text(arguments), arguments->length, &read, NULL) ==
                     SB_ERR_NOMEM;
    }
    bool same = json_equal(read, p->arguments);
    p->failed |= output.failed;
    json_decref(read);
    sb_output_free(&output);
    return same;
}

static const sb_call_format *find_by_call(probe *p, unsigned *wants) {
    const sb_call_format *found = NULL;
    for (unsigned way = 0; way <= SB_WANTS_ALL && !found && !p->failed; way++) {
        sb_buffer text = render_call(p, way);
        for (size_t i = 0; i < sb_call_format_count && !found; i++)
            found = reads_back(p, sb_call_formats[i], &text) ? sb_call_formats[i] : NULL;
        *wants = found ? way : 0;
        if (way == 0)
            p->call = text;
        else
            sb_buffer_free(&text);
    }
    return found;
}

static bool mentions(const probe *p, const char *word) {
    return !word || strstr(p->source, word);
}

/* Whether the template has put the call after this format's marker, but not in its way. */
static bool misuses_marker(const probe *p, const sb_call_format *format) {
    const char *marker = format->open ? before_value(&p->call, format->open) : NULL;
    if (!marker || marker < strstr(p->call.bytes, QUESTION))
        return false;
    marker += strlen(format->open);
    marker += strspn(marker, " \n");
    return format->shape == SB_CALLS_PATTERNED || (*marker != '{' && *marker != '[');
}

static const sb_call_format *find_by_words(const probe *p) {
    for (size_t i = 0; i < sb_call_format_count && mentions(p, "tools"); i++) {
        const sb_call_format *format = sb_call_formats[i];
        const char *const *words = format->template_words;
        if (words[0] && mentions(p, words[0]) && mentions(p, words[1]) &&
            !misuses_marker(p, format))
            return format;
    }
    return NULL;
}

static const sb_call_format *find_by_token(const probe *p) {
    for (size_t i = 0; i < sb_call_format_count; i++)
        if (sb_call_formats[i]->known_by_token &&
            sb_text_added_token(p->text, sb_call_formats[i]->open) != SB_NO_TOKEN)
            return sb_call_formats[i];
    return NULL;
}

static void find_calls(probe *p, sb_template_traits *traits) {
    bool lists_tools = has(&p->question, TOOL);
    const sb_call_format *own = mentions(p, "tool_call") ? find_by_call(p, &traits->wants) : NULL;
    /* DeepSeek's templates write calls, and leave it to the system's message to list the tools. */
    if (own && (lists_tools || sb_can_be_taught(own))) {
        traits->writes_tools = lists_tools;
        traits->writes_calls = true;
    } else if ((own = find_by_words(p))) {
        traits->writes_tools = true;
        traits->writes_calls = mentions(p, own->history_word);
    } else if (lists_tools && !has(&p->call, VALUE)) {
        traits->writes_tools = (own = find_by_token(p)) != NULL;
    }
    traits->wants = traits->writes_calls ? traits->wants : 0;
    traits->writes_results = own;
    traits->has_unknown_calls = lists_tools && !own;
    traits->calls = own ? own : &sb_hermes_calls;
}

static const sb_reasoning_format *find_reasoning(const probe *p) {
    for (size_t i = 0; i < sb_reasoning_format_count; i++) {
        const sb_reasoning_format *format = sb_reasoning_formats[i];
        if (format->template_word ? mentions(p, format->template_word)
                                  : mentions(p, format->open) || mentions(p, format->close))
            return format;
    }
    return NULL;
}

static bool is_rendered_as_usual(probe *p, bool thinking) {
    set(p, "enable_thinking", json_boolean(thinking));
    sb_buffer text = render(p);
    bool same = sb_strings_equal(sb_string_of_buffer(&text), sb_string_of_buffer(&p->question));
    json_object_del(p->variables, "enable_thinking");
    sb_buffer_free(&text);
    return same;
}

static bool reads_thinking_parts(probe *p, const sb_reasoning_format *reasoning) {
    if (!reasoning || !mentions(p, "thinking"))
        return false;
    set(p, "add_generation_prompt", json_false());
    set(p, "messages",
        json_pack("[{s:s, s:s}, {s:s, s:[{s:s, s:s}, {s:s, s:s}]}]", "role", "user", "content",
                  QUESTION, "role", "assistant", "content", "type", "thinking", "thinking", VALUE,
                  "type", "text", "text", "That one."));
    sb_buffer text = render(p);
    const char *open = before_value(&text, reasoning->open);
    bool reads = open && strstr(open, VALUE) == open + strlen(reasoning->open);
    sb_buffer_free(&text);
    return reads;
}

static void examine(probe *p, bool with_tools, sb_template_traits *traits) {
    if (!with_tools)
        json_object_del(p->variables, "tools");
    p->question = render(p);
    traits->reasons_if_asked = mentions(p, "enable_thinking") && is_rendered_as_usual(p, false) &&
                               !is_rendered_as_usual(p, true);
    traits->reads_reasoning_effort = mentions(p, "reasoning_effort");
    find_calls(p, traits);
    const sb_reasoning_format *messages = traits->calls->messages;
    traits->reasoning = messages ? messages : find_reasoning(p);
    traits->reads_thinking_parts = reads_thinking_parts(p, traits->reasoning);
    /* No call but their own can stand among such messages. */
    traits->has_unknown_calls |= sb_has_messages(traits->reasoning) && !messages;
}

bool sb_template_traits_find(const sb_text *text, bool with_tools, sb_template_traits *traits) {
    *traits = (sb_template_traits){.calls = &sb_hermes_calls};
    probe p = {.text = text, .source = sb_text_chat_template(text, with_tools)};
    if (!p.source)
        return true;
    p.failed = sb_json_parse(probe_text, strlen(probe_text), &p.variables, NULL) != SB_OK ||
               sb_json_parse(ARGUMENTS, strlen(ARGUMENTS), &p.arguments, NULL) != SB_OK;
    if (!p.failed)
        examine(&p, with_tools, traits);
    json_decref(p.variables);
    json_decref(p.arguments);
    sb_buffer_free(&p.question);
    sb_buffer_free(&p.call);
    return !p.failed;
}
