/* Whether a model could run, told from what precedes its weights. */
#include "models/hub/repository.h"

#include "samebits/blueprint.h"
#include "samebits/text.h"

#include <string.h>

static sb_status check_text(const char *path, sb_error *error) {
    sb_text *text;
    sb_status status = sb_text_load(path, NULL, &text, error);
    sb_text_free(text);
    return status;
}

/* The library names files by their place in the cache, which would crowd out the cause. */
static sb_status refuse(sb_status status, const sb_error *cause, const char *path, const char *name,
                        sb_error *error) {
    if (status == SB_ERR_NOMEM)
        return SB_FAIL_NOMEM(error);
    const char *found = strstr(cause->message, path);
    const char *rest = found ? found + strlen(path) : cause->message;
    if (found && *rest == '/') {
        rest++;
        name = "";
    }
    return SB_FAIL(error, SB_ERR_UNSUPPORTED, "its weights were not downloaded: %.*s%s%s",
                   found ? (int)(found - cause->message) : 0, cause->message, found ? name : "",
                   rest);
}

sb_status hub_check_folder(const hub_repository *repository, sb_error *error) {
    hub_path folder = hub_snapshot_path(repository, "");
    sb_error cause;
    sb_status status = sb_model_check(folder.text, &cause);
    if (status == SB_OK && !repository->options.tokenizer_is_optional)
        status = check_text(folder.text, &cause);
    return status == SB_OK ? SB_OK : refuse(status, &cause, folder.text, "the repository", error);
}

sb_status hub_check_gguf(const hub_repository *repository, const char *path, const char *file,
                         bool *is_decided, sb_error *error) {
    sb_error model_cause, text_cause;
    sb_status model = sb_model_check(path, &model_cause), text = check_text(path, &text_cause);
    /* A header that has not all arrived is SB_ERR_FORMAT to both. */
    *is_decided = model != SB_ERR_FORMAT || text != SB_ERR_FORMAT;
    if (*is_decided && model != SB_OK)
        return refuse(model, &model_cause, path, file, error);
    if (*is_decided && text != SB_OK && !repository->options.tokenizer_is_optional)
        return refuse(text, &text_cause, path, file, error);
    return SB_OK;
}
