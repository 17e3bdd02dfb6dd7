/* The one form into which chat, completion and Responses requests are read. It points into the
 * request's JSON and into its own arena. */
#ifndef SB_OPENAI_REQUEST_H
#define SB_OPENAI_REQUEST_H

#include "openai/fields.h"
#include "openai/output.h"
#include "openai/service.h"

enum { SB_MAX_TOP_LOGPROBS = 20 };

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

    sb_conversation conversation; /* has no messages in a completion request */
    bool add_special_tokens;
    sb_prompt *prompts;
    size_t prompt_count;

    sb_request job; /* all that the prompts' jobs share */
    sb_string cache_salt;
    sb_format format;
    sb_output_rules output; /* holds the tools, unless tool_choice is "none" */
    bool flat_tools;        /* they came without a "function" level, as in Responses */
    bool call_required, single_call;
    bool replayed; /* from a record: no grammar, and a stop string counts wherever it falls */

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
void sb_read_max_tokens(sb_fields *fields, const char *key, sb_api_request *request);
void sb_read_choice_count(sb_fields *fields, sb_api_request *request);
void sb_read_template_options(sb_fields *fields, sb_api_request *request);
void sb_read_reasoning_effort(sb_fields *fields, const char *key, sb_api_request *request);
void sb_read_messages(sb_fields *fields, sb_api_request *request);
void sb_read_tools(sb_fields *fields, sb_api_request *request);
sb_role sb_read_role(sb_fields *message);

/* A string, or a list of text parts joined by newlines. */
sb_string sb_read_content(sb_fields *fields, const char *key);

/* `format` has "type". `details` has "schema" and "strict", and may be the same object. */
void sb_read_format(sb_fields *format, sb_fields *details, sb_api_request *request);
void sb_read_response_format(sb_fields *fields, sb_api_request *request);

/* The dialect of the template that this request gets. */
const sb_dialect *sb_api_request_dialect(const sb_api_request *request);

/* Renders the conversation into the request's one prompt. */
void sb_render_conversation(sb_fields *fields, sb_api_request *request);

/* Tokenises a prompt's text. Faults name `key`. */
void sb_encode_prompt(sb_fields *fields, const char *key, const sb_api_request *request,
                      sb_prompt *prompt);

/* The text of `tokens`, in the arena. Faults name `key`. */
sb_string sb_decode_tokens(sb_fields *fields, const char *key, const sb_text *text,
                           const sb_token *tokens, size_t count, unsigned flags);

#endif
