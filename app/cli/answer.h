/* What `run` and `chat` share: their flags, and one answer streamed to the terminal. */
#ifndef SB_CLI_ANSWER_H
#define SB_CLI_ANSWER_H

#include "cli/options.h"

#include <signal.h>

typedef struct {
    model_settings model;
    const char *system;
    option_texts stops;
    double temperature, top_p, min_p;
    uint32_t top_k, max_tokens;
    int64_t seed;
    bool has_max_tokens, no_thinking, json;
} answer_settings;

extern answer_settings answer_flags;
extern const option answer_options[];

/* Checks the flags, and loads the model. A failure is reported. */
exit_status answer_open(model_session *session);

/* A conversation that holds the system message, if there is one. NULL without memory. */
json_t *answer_new_conversation(void);
bool answer_add_message(json_t *conversation, const char *role, const char *text, size_t length);

/* Sends `request`, which it releases, with the flags' parameters added. The answer goes to stdout
 * as it comes and is appended to `text`, and reasoning goes to stderr. Once *interrupted is set,
 * the answer stops. `text` and `interrupted` may be NULL. */
exit_status answer_stream(const model_session *session, json_t *request, sb_buffer *text,
                          const volatile sig_atomic_t *interrupted);

#endif
