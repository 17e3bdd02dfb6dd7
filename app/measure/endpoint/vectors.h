/* The reply of an OpenAI-compatible /embeddings. */
#ifndef SB_MEASURE_ENDPOINT_VECTORS_H
#define SB_MEASURE_ENDPOINT_VECTORS_H

#include "measure/endpoint/answer.h"

/* As answer_parse(), for a request with `count` texts. It fills in the answer's vectors, in the
 * order of the texts, and what tells its backend. */
sb_status vectors_parse(const char *body, size_t length, size_t count, endpoint_answer *out,
                        sb_error *error);

#endif
