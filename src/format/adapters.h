/* Adapters, such as LoRA's, are not applied, and the base without one is another model. */
#ifndef SB_FORMAT_ADAPTERS_H
#define SB_FORMAT_ADAPTERS_H

#include "format/gguf.h"

/* SB_ERR_UNSUPPORTED if there is one, with its base or alone. Only the first names the path. */
sb_status sb_folder_refuse_adapter(const char *folder, sb_error *error);
sb_status sb_gguf_refuse_adapter(const sb_gguf *gguf, sb_error *error);

#endif
