#include "chat/formats/formats.h"

#include "base/util.h"

#include <stdio.h>
#include <string.h>

/* The codes of pattern.h. */
#define NAME "\1"
#define NUMBER "\2"
#define ID "\3"
#define OR "\5"
#define ONE_OF(alternatives) "\4" alternatives "\6"
#define MAYBE(text) ONE_OF(text OR)

#define REASONING(...) (&(const sb_reasoning_format){__VA_ARGS__})
#define CALLS(...) (&(const sb_call_format){__VA_ARGS__})

const sb_reasoning_format sb_think_tags = {.open = "<think>", .close = "</think>"};

static const sb_reasoning_format harmony_messages = {
    .open = "<|channel|>analysis<|message|>",
    .close = "<|end|>",
    .template_word = "<|channel|>final<|message|>",
    .start = "<|start|>assistant",
    .answer_header = "<|channel|>final<|message|>",
    .aside_header = "<|channel|>commentary<|message|>",
    .answer_sign = "<|channel|>final<|message|>",
    .other_header =
        "<|channel|>" ONE_OF("final" OR "commentary") " " MAYBE("<|constrain|>") ID "<|message|>",
    .end_tokens = {"<|return|>", "<|call|>"},
};

static const sb_reasoning_format muse_messages = {
    .open = " to=self<|message|>",
    .close = "<|eom|>",
    .template_word = "to=self<|message|>",
    .start = "<|start|>assistant",
    .answer_header = " to=user<|message|>",
    .aside_header = " to=commentary<|message|>",
    .answer_sign = "to=user<|message|>",
    .other_header = "<|message|>",
    .end_tokens = {"<|eot|>"},
};

const sb_reasoning_format *const sb_reasoning_formats[] = {
    &harmony_messages,
    &muse_messages,
    &sb_think_tags,
    REASONING(.open = "[THINK]", .close = "[/THINK]"),
    REASONING(.open = "<|channel>thought", .close = "<channel|>"),
    REASONING(.open = "<seed:think>", .close = "</seed:think>"),
    REASONING(.open = "<mm:think>", .close = "</mm:think>"),
    REASONING(.open = "<|START_THINKING|>", .close = "<|END_THINKING|>"),
    REASONING(.open = "<|inner_prefix|>", .close = "<|inner_suffix|>"),
};
const size_t sb_reasoning_format_count = SB_COUNT(sb_reasoning_formats);

const sb_call_format sb_hermes_calls = {
    .name = "hermes",
    .shape = SB_CALLS_TAGGED,
    .open = "<tool_call>",
    .close = "</tool_call>",
    .arguments_key = "arguments",
    .template_words = {"<tool_call>"},
    .history_word = "tool_calls",
};

const sb_call_format sb_mistral_calls = {
    .name = "mistral",
    .shape = SB_CALLS_LISTED,
    .open = "[TOOL_CALLS]",
    .arguments_key = "arguments",
    .template_words = {"[TOOL_CALLS]"},
    .short_ids = true,
};

const sb_call_format sb_llama_calls = {
    .name = "llama",
    .shape = SB_CALLS_BARE,
    .arguments_key = "parameters",
    .other_start = "{\"type\": \"function\", \"name\": ",
    .tag = "<|python_tag|>",
    .sign = "\"parameters\"",
    .arguments_start = "\", \"parameters\": {",
    .template_words = {"ipython", "\"parameters\""},
    .one_call = true,
};

/* <function=f><parameter=key>value</parameter></function> */
#define FUNCTION_TAGS(first, last, newlines)                                                       \
    .open = (first), .close = (last), .heads = {"\n<function=" NAME ">"}, .tail = "\n" last,       \
    .notation = {.kind = SB_NOTATION_TAGS,                                                         \
                 .key_open = "\n<parameter=",                                                      \
                 .key_close = ">",                                                                 \
                 .value_close = "</parameter>",                                                    \
                 .end = "\n</function>",                                                           \
                 .padded = (newlines)}

/* <invoke name="f"><parameter name="key">value</parameter></invoke>, with a prefix on each tag. */
#define INVOKE(prefix) "\n<" prefix "invoke name=\"" NAME "\">"
#define PARAMETER_TAGS(prefix, string, other)                                                      \
    .notation = {.kind = SB_NOTATION_TAGS,                                                         \
                 .key_open = "\n<" prefix "parameter name=\"",                                     \
                 .key_close = (string),                                                            \
                 .other_key_close = (other),                                                       \
                 .value_close = "</" prefix "parameter>",                                          \
                 .end = "\n</" prefix "invoke>"}
#define INVOKE_TAGS(block, prefix)                                                                 \
    .open = "<" block ">", .close = "</" block ">", .heads = {INVOKE(prefix)},                     \
    .next = INVOKE(prefix), .tail = "\n</" block ">"
#define DSML(block, space)                                                                         \
    INVOKE_TAGS("｜DSML｜" block, "｜DSML｜" space),                                               \
        PARAMETER_TAGS("｜DSML｜" space, "\" string=\"true\">", "\" string=\"false\">")

/* Calls that each have a pair of markers, in a section that has its own. */
#define SECTION(first, head, tail_of_call, last)                                                   \
    .open = (first), .close = (last), .heads = {head}, .next = tail_of_call "\n" head,             \
    .tail = tail_of_call "\n" last

#define SPACE_OR_NEWLINE ONE_OF(" " OR "\n")

/* An array of JSON objects, each of which has its arguments last. */
#define ARRAY(first, object, last)                                                                 \
    .open = (first), .heads = {"\n[\n" object}, .next = "}," SPACE_OR_NEWLINE "" object,           \
    .tail = "}\n]" last
#define NAME_AND_ARGUMENTS "{\"name\": \"" NAME "\", \"arguments\": "

#define HARMONY_CHANNEL "<|channel|>" ONE_OF("commentary" OR "analysis")
#define HARMONY_TYPE ONE_OF(" json" OR " <|constrain|>json" OR " code" OR) "<|message|>"

const sb_call_format *const sb_call_formats[] = {
    CALLS(.name = "qwen-coder", FUNCTION_TAGS("<tool_call>", "</tool_call>", true),
          .template_words = {"<tool_call>", "<function="}, .history_word = "tool_calls"),
    CALLS(.name = "seed", FUNCTION_TAGS("<seed:tool_call>", "</seed:tool_call>", false)),
    CALLS(.name = "glm", .open = "<tool_call>", .close = "</tool_call>", .heads = {NAME},
          .notation = {.kind = SB_NOTATION_TAGS,
                       .key_open = "\n<arg_key>",
                       .key_close = "</arg_key>\n<arg_value>",
                       .value_close = "</arg_value>",
                       .end = "\n</tool_call>"},
          .template_words = {"<tool_call>", "<arg_key>"}, .history_word = "tool_calls",
          .end_tokens = {"<|observation|>", "<|user|>"}),
    CALLS(.name = "gemma", .open = "<|tool_call>", .close = "<tool_call|>", .heads = {"call:" NAME},
          .tail = "<tool_call|>", .notation = {.kind = SB_NOTATION_BARE, .quote = "<|\"|>"},
          .end_tokens = {"<|tool_response>", "<turn|>"}),
    CALLS(.name = "harmony", .messages = &harmony_messages,
          .heads = {" to=functions." NAME HARMONY_CHANNEL HARMONY_TYPE,
                    HARMONY_CHANNEL " to=functions." NAME HARMONY_TYPE},
          .one_call = true, .needs_descriptions = true),
    CALLS(.name = "muse", .messages = &muse_messages,
          .heads = {" to=" NAME "<|message|><atem:function_calls>" INVOKE("atem:")},
          .next = INVOKE("atem:"), .tail = "\n</atem:function_calls>",
          PARAMETER_TAGS("atem:", "\">", NULL)),
    CALLS(.name = "minimax", INVOKE_TAGS("minimax:tool_call", ""), PARAMETER_TAGS("", "\">", NULL)),
    CALLS(.name = "dsml", DSML("function_calls", "")),
    CALLS(.name = "dsml-4", DSML("tool_calls", "")),
    CALLS(.name = "dsml-4.1", DSML(" calls", " ")),
    CALLS(.name = "deepseek",
          SECTION("<｜tool▁calls▁begin｜>",
                  "<｜tool▁call▁begin｜>function<｜tool▁sep｜>" NAME "\n```json\n",
                  "\n```<｜tool▁call▁end｜>", "<｜tool▁calls▁end｜>")),
    CALLS(.name = "deepseek-3.1",
          SECTION("<｜tool▁calls▁begin｜>", "<｜tool▁call▁begin｜>" NAME "<｜tool▁sep｜>",
                  "<｜tool▁call▁end｜>", "<｜tool▁calls▁end｜>")),
    CALLS(.name = "kimi",
          SECTION("<|tool_calls_section_begin|>",
                  "<|tool_call_begin|>functions." NAME ":" NUMBER "<|tool_call_argument_begin|>",
                  "<|tool_call_end|>", "<|tool_calls_section_end|>"),
          .template_words = {"<|tool_calls_section_begin|>"}),
    CALLS(.name = "mistral-args", .open = "[TOOL_CALLS]",
          .heads = {NAME ONE_OF(OR "[CALL_ID]" ID) "[ARGS]"},
          .template_words = {"[TOOL_CALLS]", "[ARGS]"}, .short_ids = true),
    CALLS(.name = "lfm", .open = "<|tool_call_start|>", .close = "<|tool_call_end|>",
          .heads = {"[" NAME}, .next = ", " NAME, .tail = "]<|tool_call_end|>",
          .notation = {.kind = SB_NOTATION_PYTHON}, .known_by_token = true),
    CALLS(.name = "olmo", .open = "<function_calls>", .close = "</function_calls>", .heads = {NAME},
          .next = "\n" NAME, .tail = "</function_calls>", .notation = {.kind = SB_NOTATION_PYTHON}),
    CALLS(.name = "functionary", .open = "<function=", .close = "</function>", .heads = {NAME ">"},
          .tail = "</function>"),
    CALLS(.name = "nemotron", ARRAY("<TOOLCALL>", NAME_AND_ARGUMENTS, "</TOOLCALL>"),
          .close = "</TOOLCALL>", .template_words = {"<TOOLCALL>"}, .history_word = "tool_calls"),
    CALLS(.name = "apriel", ARRAY("<tool_calls>", NAME_AND_ARGUMENTS, "</tool_calls>"),
          .close = "</tool_calls>"),
    CALLS(.name = "granite-3", ARRAY("<|tool_call|>", NAME_AND_ARGUMENTS, ""),
          .template_words = {"<|tool_call|>", "available_tools"}, .history_word = "tool_calls"),
    CALLS(.name = "apertus", ARRAY("<|tools_prefix|>", "{\"" NAME "\": ", "<|tools_suffix|>"),
          .close = "<|tools_suffix|>"),
    CALLS(.name = "command",
          ARRAY("<|START_ACTION|>",
                MAYBE("    ") "{\"tool_call_id\": \"" NUMBER "\", \"tool_name\": \"" NAME
                              "\", \"parameters\": ",
                "<|END_ACTION|>"),
          .close = "<|END_ACTION|>"),
    CALLS(.name = "gigachat", .open = "<|function_call|>", .heads = {NAME_AND_ARGUMENTS},
          .tail = "}", .one_call = true),
    &sb_hermes_calls,
    &sb_mistral_calls,
    &sb_llama_calls,
};
const size_t sb_call_format_count = SB_COUNT(sb_call_formats);

bool sb_accepts_call_id(const sb_call_format *format, const char *id) {
    return !format->short_ids ||
           (strlen(id) == SB_SHORT_ID_LENGTH && strspn(id, SB_ALPHANUMERICS) == SB_SHORT_ID_LENGTH);
}

void sb_call_id(const sb_call_format *format, sb_digest digest, char id[SB_CALL_ID_SIZE]) {
    static const char characters[] = SB_ALPHANUMERICS;
    const uint64_t base = sizeof characters - 1;
    char digits[SB_DIGEST_TEXT_SIZE];
    sb_digest_format(digest, digits);
    snprintf(id, SB_CALL_ID_SIZE, "call_%.24s", digits);
    if (!format->short_ids)
        return;
    for (int i = 0; i < SB_SHORT_ID_LENGTH; i++, digest.low /= base)
        id[i] = characters[digest.low % base];
    id[SB_SHORT_ID_LENGTH] = '\0';
}
