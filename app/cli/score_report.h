/* What `score` measured, and how it is printed. */
#ifndef SB_CLI_SCORE_REPORT_H
#define SB_CLI_SCORE_REPORT_H

#include "models/session.h"

typedef struct {
    const model_session *session;
    const model_session *reference; /* NULL without --against */
    uint32_t window, stride;
    sb_token *tokens;
    size_t token_count;
    sb_digest digest; /* over the prompt digests of the windows */

    /* One entry for each token that was scored, in order. The last three need a reference. */
    size_t scored;
    size_t *positions;
    float *logprobs, *reference_logprobs, *divergences, *agreements;
} text_scores;

exit_status score_print_json(const text_scores *scores);
exit_status score_print_text(const text_scores *scores, bool per_token);

#endif
