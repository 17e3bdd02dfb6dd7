/* The one way from a model to its files. A model may come from anyone, and git and tar keep links,
 * so a link in its folder must not make us read the user's other files. */
#ifndef SB_BASE_MODEL_FOLDER_H
#define SB_BASE_MODEL_FOLDER_H

#include "samebits/base.h"

/* Makes *path "folder/name", or NULL if there is nothing of that name. What is there must be a
 * regular file in a place that docs/reference/limits.md allows. The folder is the user's choice,
 * and may itself be a link. Release *path with sb_free(). */
sb_status sb_model_folder_find(const char *folder, const char *name, char **path, sb_error *error);

/* The same, but the file must be there. */
sb_status sb_model_folder_require(const char *folder, const char *name, char **path,
                                  sb_error *error);

/* The same for config.json, without which a folder is no model. */
sb_status sb_model_folder_require_config(const char *folder, char **path, sb_error *error);

/* The file that makes transformers apply an adapter. */
#define SB_ADAPTER_CONFIG "adapter_config.json"
#define SB_ADAPTER_WEIGHTS "adapter_model.safetensors"

/* For readers that apply none: the base without its adapter is another model. So this is
 * SB_ERR_UNSUPPORTED if the folder holds one, with its base or alone. */
sb_status sb_model_folder_refuse_adapter(const char *folder, sb_error *error);

#endif
