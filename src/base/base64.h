#ifndef SB_BASE_BASE64_H
#define SB_BASE_BASE64_H

#include "base/buffer.h"

/* RFC 4648's, with padding. */
void sb_base64_append(sb_buffer *out, const void *bytes, size_t length);

#endif
