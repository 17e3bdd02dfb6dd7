#include "models/hub/repository.h"

#include "base/alloc.h"
#include "base/file.h"

#include <string.h>

static sb_status gather_cached(hub_repository *repository, hub_source source, hub_path *path,
                               sb_error *error) {
    if (!hub_read_ref(repository))
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "there is no such file or folder, and the model is not in the cache");
    return hub_gather(repository, source, path, error);
}

static sb_status gather_offline(hub_repository *repository, hub_path *path, sb_error *error) {
    sb_error cause;
    sb_status status = gather_cached(repository, HUB_FROM_CACHE_AS_IT_IS, path, &cause);
    if (status != SB_OK)
        sb_error_set(error, status, "%s (looked in %s alone, since HF_HUB_OFFLINE is set)",
                     cause.message, repository->settings.cache.text);
    return status;
}

static hub_fallback survey_cache(hub_repository *repository, hub_path *path) {
    if (gather_cached(repository, HUB_FROM_WHOLE_CACHE, path, NULL) == SB_OK)
        return HUB_FALLBACK_WHOLE;
    if (gather_cached(repository, HUB_FROM_CACHE_AS_IT_IS, path, NULL) == SB_OK)
        return HUB_FALLBACK_PARTIAL;
    return HUB_FALLBACK_NONE;
}

static sb_status gather_latest(hub_repository *repository, hub_path *path, sb_error *error) {
    repository->commit[0] = '\0';
    SB_TRY(hub_gather(repository, HUB_FROM_NETWORK, path, error));
    /* The branch moves last, so that an update that is cut short leaves the old model in use. */
    return hub_write_ref(repository, error);
}

static sb_status gather(hub_repository *repository, hub_path *path, sb_error *error) {
    if (repository->settings.offline)
        return gather_offline(repository, path, error);
    repository->fallback = survey_cache(repository, path);
    if (repository->fallback == HUB_FALLBACK_WHOLE && !repository->options.refresh)
        return SB_OK;
    sb_error cause;
    sb_status status = gather_latest(repository, path, &cause);
    if (status == SB_OK)
        return SB_OK;
    if (repository->fallback == HUB_FALLBACK_NONE)
        return SB_FAIL(error, status, "%s", cause.message);
    observer_note(repository->options.observer, "using the cached copy of %s: %s",
                  repository->name.id, cause.message);
    return gather_cached(repository, HUB_FROM_CACHE_AS_IT_IS, path, error);
}

static sb_status fill_model(hub_model *model, const char *path, const char *name, sb_error *error) {
    *model = (hub_model){sb_strdup(path), sb_strdup(name)};
    if (model->path && model->name)
        return SB_OK;
    hub_model_free(model);
    return SB_FAIL_NOMEM(error);
}

sb_status hub_resolve(const char *argument, const hub_options *options, hub_model *model,
                      sb_error *error) {
    *model = (hub_model){0};
    if (sb_path_exists(argument))
        return fill_model(model, argument, argument, error);
    hub_repository repository = {.options = *options};
    const hub_name *name = &repository.name;
    if (!hub_parse_name(argument, &repository.name) || hub_ends_with(name->id, ".gguf"))
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "%s: no such file or folder, and not a name like owner/name[@revision] or "
                       "owner/name:Q4_K_M",
                       argument);
    hub_read_settings(&repository.settings);
    hub_path path;
    sb_status status = gather(&repository, &path, error);
    http_client_free(repository.client);
    if (status != SB_OK) {
        sb_error_prefix(error, "%s", argument);
        return sb_blame_system(status, error);
    }
    hub_path pinned = hub_format("%s@%s%s%s", name->id, repository.commit,
                                 *name->variant ? ":" : "", name->variant);
    return fill_model(model, path.text, pinned.text, error);
}

void hub_model_free(hub_model *model) {
    sb_free(model->path);
    sb_free(model->name);
    *model = (hub_model){0};
}
