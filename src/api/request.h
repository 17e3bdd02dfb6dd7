/* The one form into which chat, completion and Responses requests are read. It points into the
 * request's JSON and into its own arena. */
#ifndef SB_API_REQUEST_H
#define SB_API_REQUEST_H

#include "api/fields.h"
#include "api/service.h"
#include "chat/output.h"
#include "text/prompt.h"

enum { SB_MAX_TOP_LOGPROBS = 20, SB_MAX_TOOLS = 1024 };

/* What is parsed a second time, for a template or out of a string, has a lower limit than a body.
 */
enum { SB_MAX_INNER_VALUES = 1 << 16 };

typedef enum { SB_ROLE_SYSTEM, SB_ROLE_USER, SB_ROLE_ASSISTANT, SB_ROLE_TOOL } sb_role;

typedef struct {
    const char *id, *name;
    sb_string arguments;
} sb_past_call;

typedef struct {
    sb_role role;
    sb_string content, reasoning;
    const char *name;    /* may be NULL */
    const char *call_id; /* of the call that a tool's message answers; may be NULL */
    sb_past_call *calls;
    size_t call_count;
} sb_message;

typedef struct {
    sb_message *messages;
    size_t message_count;
    const json_t *variables; /* chat_template_kwargs */
    const char *date, *reasoning_effort;
    bool add_generation_prompt, continue_final_message;
    bool special_tokens_in_content; /* control tokens in users' and tools' text are read as such */
    bool as_sent; /* the template alone decides what it carries: nothing is folded or refused */
} sb_conversation;

typedef struct {
    const sb_token *tokens;
    size_t count;
    sb_string text; /* what `echo` repeats */
} sb_prompt;

typedef enum { SB_FORMAT_TEXT, SB_FORMAT_JSON_OBJECT, SB_FORMAT_JSON_SCHEMA } sb_format_kind;

typedef struct {
    sb_format_kind kind;
    const json_t *schema;
    bool strict;
    const char *path; /* of the schema, for messages */
} sb_format;

typedef struct {
    const sb_openai *service;
    const json_t *body;
    sb_arena arena;
    json_t *made; /* an array that owns the JSON made from it; may be NULL */

    sb_conversation conversation; /* has no messages in a completion request */
    bool add_special_tokens;
    sb_prompt *prompts;
    size_t prompt_count;
    uint64_t decoded_bytes; /* of the token ids that were turned into text */

    sb_request job; /* all that the prompts' jobs share */
    sb_string cache_salt;
    sb_format format;
    sb_tool *tools;
    size_t tool_count, tool_capacity;
    sb_output_rules output; /* has the tools too, unless none may be called */
    bool flat_tools;        /* it is a Responses request */
    bool call_required, single_call;
    bool replayed; /* from a record: no grammar, and a stop string counts wherever it falls */

    /* Arrays of strings for the reply; NULL if empty. The grammar adds to the second. */
    json_t *omitted_tools, *unenforced;

    bool stream, stream_usage, echo;
    bool return_token_ids, tokens_as_ids;
    int32_t prompt_logprobs; /* as asked; `job` also covers what `echo` needs */
} sb_api_request;

/* Reads the members that are an API's own, after those that all share. */
typedef void sb_request_reader(sb_fields *fields, sb_api_request *request);

sb_request_reader sb_read_chat, sb_read_completion, sb_read_responses;

/* Reads `body`, and renders and tokenises its prompts. Free `request` even after a fault. */
void sb_api_request_read(sb_api_request *request, const sb_openai *service, const json_t *body,
                         sb_request_reader *read, int64_t default_seed, sb_fault *fault);
void sb_api_request_free(sb_api_request *request);

/* The two halves of that. The second renders a conversation, and checks the sizes. */
void sb_api_request_read_members(sb_api_request *request, const sb_openai *service,
                                 const json_t *body, sb_request_reader *read, int64_t default_seed,
                                 sb_fault *fault);
void sb_api_request_prepare(sb_api_request *request, sb_fault *fault);

/* Parts that several APIs share. */
void sb_read_hints(sb_fields *fields, sb_api_request *request);
void sb_read_max_tokens(sb_fields *fields, const char *key, sb_api_request *request);
void sb_read_length(sb_fields *fields, sb_api_request *request); /* of chat and completions */
void sb_read_choice_count(sb_fields *fields, sb_api_request *request);
void sb_read_template_options(sb_fields *fields, sb_api_request *request);
void sb_read_reasoning_effort(sb_fields *fields, const char *key, sb_api_request *request);
void sb_read_input(sb_fields *fields, sb_api_request *request);
sb_role sb_read_role(sb_fields *message);

/* All the members of a chat request that go into its prompt. */
void sb_read_conversation(sb_fields *fields, sb_api_request *request);

/* A string, or a list of text parts joined by newlines. */
sb_string sb_read_content(sb_fields *fields, const char *key);

/* The arguments of a function that has this member for its one parameter. */
sb_string sb_read_as_arguments(sb_fields *fields, const char *key);

/* These add to the request's tools. Further ones are an input item's, and may be known already. */
void sb_read_tools(sb_fields *fields, sb_api_request *request);
void sb_read_further_tools(sb_fields *item, sb_api_request *request);
void sb_read_legacy_functions(sb_fields *fields, sb_api_request *request);

/* After all the tools. It also reads parallel_tool_calls. */
void sb_read_tool_choice(sb_fields *fields, const char *key, sb_api_request *request);

/* The name by which the model knows a tool. `namespace_name` may be NULL. */
const char *sb_qualified_name(sb_fields *fields, const char *namespace_name, const char *name);

/* `format` is the object that has "type". The other formats are vLLM's and llama-server's. */
void sb_read_format(sb_fields *format, sb_api_request *request);
void sb_read_other_formats(sb_fields *fields, sb_api_request *request);
void sb_read_response_format(sb_fields *fields, sb_api_request *request);

/* Checks how much the template would be given, and then renders the conversation. */
void sb_prepare_conversation(sb_fields *fields, sb_api_request *request);

/* These refuse what is too large, before memory is taken for it. */
void sb_check_prompt_length(sb_fields *fields, const sb_openai *service, const sb_prompt *prompt);
void sb_count_decoded_bytes(sb_fields *fields, const char *key, sb_api_request *request,
                            const sb_token *tokens, size_t count);
void sb_check_sizes(sb_fields *fields, const sb_api_request *request);

/* The dialect of the template that this request gets. */
const sb_dialect *sb_api_request_dialect(const sb_api_request *request);

/* Renders the conversation into the request's one prompt. */
void sb_render_conversation(sb_fields *fields, sb_api_request *request);

/* Tokenises a prompt's text. Faults name `key`. */
void sb_encode_prompt(sb_fields *fields, const char *key, const sb_api_request *request,
                      sb_prompt *prompt);

/* The same for a rendered conversation, whose text is not kept. */
void sb_encode_chat(sb_fields *fields, const sb_api_request *request, const sb_rendering *rendering,
                    sb_prompt *prompt);

/* The text of `tokens`, in the arena. Faults name `key`. */
sb_string sb_decode_tokens(sb_fields *fields, const char *key, sb_api_request *request,
                           const sb_token *tokens, size_t count, unsigned flags);

#endif
