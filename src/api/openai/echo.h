#ifndef SB_API_OPENAI_ECHO_H
#define SB_API_OPENAI_ECHO_H

#include "api/request.h"

/* The members of a Responses request that its reply repeats. */
void sb_echo_settings(sb_buffer *out, const sb_api_request *request);

#endif
