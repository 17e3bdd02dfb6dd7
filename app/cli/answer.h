/* What `run` and `chat` share: their flags, and one answer streamed to the terminal. */
#ifndef SB_CLI_ANSWER_H
#define SB_CLI_ANSWER_H

#include "models/session.h"

#include <signal.h>

/* Start from {.top_p = 1}. */
typedef struct {
    const char *system;
    option_texts stops;
    double temperature, top_p, min_p;
    uint32_t top_k, max_tokens;
    int64_t seed;
    bool has_max_tokens, no_thinking, json;
} answer_flags;

typedef struct {
    option entries[11];
} answer_option_table;

answer_option_table answer_options(answer_flags *flags);

/* Refuses what the option parser cannot judge, before a model is loaded for nothing. */
exit_status answer_check_flags(const answer_flags *flags);

/* A conversation that holds the system message, if there is one. NULL without memory. */
json_t *answer_new_conversation(const answer_flags *flags);
bool answer_add_message(json_t *conversation, const char *role, const char *text, size_t length);

/* Sends `request`, which it releases, with the flags' parameters added. The answer goes to stdout
 * as it comes and is appended to `text`, and reasoning goes to stderr. Once *interrupted is set,
 * the answer stops. `text` and `interrupted` may be NULL. */
exit_status answer_stream(const model_session *session, const answer_flags *flags, json_t *request,
                          sb_buffer *text, const volatile sig_atomic_t *interrupted);

#endif
