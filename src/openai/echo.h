#ifndef SB_OPENAI_ECHO_H
#define SB_OPENAI_ECHO_H

#include "openai/request.h"

/* The members of a Responses request that its reply repeats. */
void sb_echo_settings(sb_buffer *out, const sb_api_request *request);

#endif
