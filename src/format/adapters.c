#include "format/adapters.h"

#include "base/error.h"
#include "base/model_folder.h"

#include <string.h>

/* This is the file that makes transformers apply one. */
sb_status sb_folder_refuse_adapter(const char *folder, sb_error *error) {
    char *path;
    SB_TRY(sb_model_folder_find(folder, "adapter_config.json", &path, error));
    if (!path)
        return SB_OK;
    sb_free(path);
    return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                   "%s holds a PEFT adapter (adapter_config.json), and adapters are not supported: "
                   "merge it into its base with merge_and_unload(), and save that in a new folder",
                   folder);
}

sb_status sb_gguf_refuse_adapter(const sb_gguf *gguf, sb_error *error) {
    sb_string type = {0};
    SB_TRY(sb_gguf_get_string(gguf, "general.type", &type, error));
    if (!type.bytes || strcmp(type.bytes, "adapter") != 0)
        return SB_OK;
    return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                   "this is an adapter, and adapters are not supported: merge it into its base "
                   "with llama-export-lora");
}
