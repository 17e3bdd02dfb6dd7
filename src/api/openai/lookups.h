/* The routes that need no engine. Each writes its whole reply. A GET has no fields. */
#ifndef SB_API_OPENAI_LOOKUPS_H
#define SB_API_OPENAI_LOOKUPS_H

#include "api/request.h"

typedef void sb_lookup(sb_buffer *out, const sb_openai *service, sb_fields *fields);

sb_lookup sb_list_models, sb_describe_model, sb_tokenize, sb_detokenize, sb_describe_tokenizer;

#endif
