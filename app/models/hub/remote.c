/* Questions to the hub, and what its refusals mean. */
#include "models/hub/repository.h"

#include "base/util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RETRIES = 4, FALL_BACK_SECONDS = 5 };

/* `RateLimit: "api";r=0;t=55` is on every reply. With no requests remaining it is the cause of a
 * 429, and the quota comes back in so many seconds, rounded down. */
static double seconds_until_quota(const http_response *response) {
    const char *limit = response->status == 429 ? http_header(response, "ratelimit") : NULL;
    const char *parameters = limit ? strchr(limit, ';') : NULL;
    char remaining[16], seconds[16];
    if (!parameters || sscanf(parameters, "; r = %15[0-9] ; t = %15[0-9]", remaining, seconds) != 2)
        return -1;
    return strtod(remaining, NULL) == 0 ? strtod(seconds, NULL) + 1 : -1;
}

/* The hub's own words, to put after a status, or nothing. */
static hub_path quote_message(const http_response *response) {
    const char *message = http_header(response, "x-error-message");
    return hub_format("%s%s", message ? ": " : "", message ? message : "");
}

/* An expired login gets a 401 even for a public model. If the model needs a token after all, it is
 * the first refusal that tells why. */
static sb_status send_without_token(hub_repository *repository, http_request request,
                                    http_response *response, sb_error *error) {
    http_response second;
    request.bearer_token = NULL;
    sb_status status = http_send(repository->client, &request, &second, error);
    if (status == SB_OK && (second.status == 401 || second.status == 403)) {
        http_response_free(&second);
        return SB_OK;
    }
    hub_path message = quote_message(response);
    observer_note(repository->options.observer, "going on without your token, which %s refuses%s",
                  repository->settings.endpoint.text, message.text);
    repository->settings.token = (hub_path){0};
    http_response_free(response);
    *response = second;
    return status;
}

sb_status hub_send(hub_repository *repository, http_request request, http_response *response,
                   sb_error *error) {
    *response = (http_response){0};
    if (!repository->client)
        SB_TRY(http_client_new(&repository->client, error));
    const char *token = repository->settings.token.text;
    request.bearer_token = *token ? token : NULL;
    request.observer = repository->options.observer;
    request.asked_wait = seconds_until_quota;
    request.retries = repository->fallback == HUB_FALLBACK_WHOLE ? 0 : RETRIES;
    if (repository->fallback != HUB_FALLBACK_NONE)
        request.timeout = SB_MIN(request.timeout, (double)FALL_BACK_SECONDS);
    sb_status status = http_send(repository->client, &request, response, error);
    if (status == SB_OK && response->status == 401 && request.bearer_token)
        status = send_without_token(repository, request, response, error);
    if (status == SB_ERR_SYSTEM && !response->status)
        sb_error_prefix(error, "cannot reach %s", repository->settings.endpoint.text);
    return status;
}

static bool has_error_code(const http_response *response, const char *code) {
    const char *given = http_header(response, "x-error-code");
    return given && strcmp(given, code) == 0;
}

/* Mirrors do not say what it is that they lack. */
static bool is_bare_404(const http_response *response) {
    return response->status == 404 && !http_header(response, "x-error-code");
}

sb_status hub_explain(const hub_repository *repository, const http_response *response,
                      sb_error *error) {
    const char *endpoint = repository->settings.endpoint.text;
    bool has_token = *repository->settings.token.text;
    const char *advice = has_token ? "check that your token gives access to it"
                                   : "set HF_TOKEN to a token that gives access to it";
    hub_path message = quote_message(response);
    int status = response->status;
    if (has_error_code(response, "GatedRepo"))
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "the model is gated: accept its terms at %s/%s, and %s (status %d%s)",
                       endpoint, repository->name.id, advice, status, message.text);
    if (has_error_code(response, "RevisionNotFound"))
        return SB_FAIL(error, SB_ERR_ARGUMENT, "there is no branch, tag or commit \"%s\"",
                       repository->name.revision);
    if (status == 401 && has_token && !has_error_code(response, "RepoNotFound"))
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "%s refuses your token (status 401%s), and offers no such model without "
                       "it; log in again, or set HF_TOKEN to a valid token",
                       endpoint, message.text);
    if (status == 401 || status == 403 || status == 404)
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "model not found: there is no such file or folder, and %s answers %d%s; if "
                       "the model is private, %s",
                       endpoint, status, message.text, advice);
    double wait = seconds_until_quota(response);
    if (wait >= 0)
        return SB_FAIL(error, SB_ERR_SYSTEM,
                       "the rate limit of %s is reached for the next %.0f s%s", endpoint, wait,
                       message.text);
    return SB_FAIL(error, SB_ERR_SYSTEM, "%s answers with HTTP status %d%s", endpoint, status,
                   message.text);
}

/* Once the commit is known it stands for the revision, so that all files belong together. */
static hub_path address(const hub_repository *repository, const char *prefix, const char *verb,
                        const char *file) {
    sb_buffer url = {0};
    sb_buffer_printf(&url, "%s/%s%s/%s/", repository->settings.endpoint.text, prefix,
                     repository->name.id, verb);
    http_append_escaped(&url, *repository->commit ? repository->commit : repository->name.revision,
                        "");
    sb_buffer_append_text(&url, *file ? "/" : "");
    http_append_escaped(&url, file, "/");
    hub_path result = hub_format("%s", url.failed ? "" : url.bytes);
    sb_buffer_free(&url);
    return result;
}

hub_path hub_file_url(const hub_repository *repository, const char *file) {
    return address(repository, "", "resolve", file);
}

static sb_status fail_unlike_hub(const hub_repository *repository, const char *missing,
                                 sb_error *error) {
    return SB_FAIL(error, SB_ERR_SYSTEM,
                   "%s does not answer like a Hugging Face hub: it gives no %s",
                   repository->settings.endpoint.text, missing);
}

static sb_status take_commit(hub_repository *repository, const char *commit, sb_error *error) {
    commit = *repository->commit ? repository->commit : commit;
    if (!commit || !hub_is_hash(commit, HUB_SHA1_DIGITS))
        return fail_unlike_hub(repository, "commit", error);
    const char *asked = repository->name.revision;
    if (hub_is_hash(asked, HUB_SHA1_DIGITS) && strcmp(asked, commit) != 0)
        return SB_FAIL(error, SB_ERR_SYSTEM, "%s offers commit %s instead",
                       repository->settings.endpoint.text, commit);
    memmove(repository->commit, commit, sizeof repository->commit);
    repository->fallback = HUB_FALLBACK_NONE; /* What the cache has may be out of date. */
    return SB_OK;
}

static sb_status read_metadata(hub_repository *repository, const http_response *response,
                               hub_file *found, sb_error *error) {
    SB_TRY(take_commit(repository, http_header(response, "x-repo-commit"), error));
    const char *etag = http_header(response, "x-linked-etag");
    etag = etag ? etag : http_header(response, "etag");
    etag = etag ? etag + strspn(etag, "W/\"") : "";
    hub_path hash = hub_format("%.*s", (int)strcspn(etag, "\""), etag);
    if (!hub_is_hash(hash.text, HUB_SHA1_DIGITS) && !hub_is_hash(hash.text, HUB_SHA256_DIGITS))
        return fail_unlike_hub(repository, "hash to check a file against", error);
    const char *size = http_header(response, "x-linked-size");
    if (!size && http_succeeded(response))
        size = http_header(response, "content-length");
    if (!size || !*size || size[strspn(size, "0123456789")] || strlen(size) > 18)
        return fail_unlike_hub(repository, "size", error);
    *found = (hub_file){.exists = true, .size = strtoull(size, NULL, 10)};
    memcpy(found->etag, hash.text, strlen(hash.text) + 1);
    return SB_OK;
}

static sb_status read_lookup(hub_repository *repository, const http_response *response,
                             hub_file *found, sb_error *error) {
    if (response->status < 400)
        return read_metadata(repository, response, found, error);
    if (!is_bare_404(response) && !has_error_code(response, "EntryNotFound"))
        return hub_explain(repository, response, error);
    return SB_OK;
}

sb_status hub_look_up(hub_repository *repository, const char *file, hub_file *found,
                      sb_error *error) {
    static const char *const headers[] = {"Accept-Encoding: identity", NULL};
    *found = (hub_file){0};
    hub_path url = hub_file_url(repository, file);
    http_request request = {.method = "HEAD",
                            .url = url.text,
                            .headers = headers,
                            .follow = HTTP_FOLLOW_SAME_ORIGIN,
                            .timeout = repository->settings.lookup_timeout};
    http_response response;
    sb_status status = hub_send(repository, request, &response, error);
    if (status == SB_OK)
        status = read_lookup(repository, &response, found, error);
    http_response_free(&response);
    return status;
}

static sb_status read_listing(hub_repository *repository, const json_t *reply, json_t **files,
                              sb_error *error) {
    const json_t *siblings = json_object_get(reply, "siblings");
    if (!json_is_array(siblings))
        return fail_unlike_hub(repository, "list of files", error);
    SB_TRY(take_commit(repository, json_string_value(json_object_get(reply, "sha")), error));
    *files = json_array();
    for (size_t i = 0; i < json_array_size(siblings); i++) {
        const char *path =
            json_string_value(json_object_get(json_array_get(siblings, i), "rfilename"));
        if (path && hub_is_safe_path(path) && json_array_append_new(*files, json_string(path)))
            return SB_FAIL_NOMEM(error);
    }
    return SB_OK;
}

sb_status hub_list(hub_repository *repository, json_t **files, sb_error *error) {
    *files = NULL;
    hub_path url = address(repository, "api/models/", "revision", "");
    http_request request = {
        .url = url.text, .follow = HTTP_FOLLOW_ALL, .timeout = repository->settings.lookup_timeout};
    http_response response;
    sb_status status = hub_send(repository, request, &response, error);
    if (status == SB_OK && is_bare_404(&response) && *repository->name.variant)
        status = SB_FAIL(error, SB_ERR_ARGUMENT,
                         "%s lists no such model; with a mirror that lists none, put the GGUF "
                         "file's whole name after the colon",
                         repository->settings.endpoint.text);
    if (status == SB_OK && !http_succeeded(&response))
        status = hub_explain(repository, &response, error);
    if (status == SB_OK) {
        json_t *reply;
        sb_json_parse(response.body.bytes, response.body.length, &reply, NULL);
        status = read_listing(repository, reply, files, error);
        json_decref(reply);
    }
    http_response_free(&response);
    return status;
}
