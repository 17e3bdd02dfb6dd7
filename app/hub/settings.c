#include "hub/repository.h"

#include "base/encoding.h"
#include "base/file.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { DEFAULT_TIMEOUT_SECONDS = 30 };

/* An empty variable counts as unset. */
static const char *variable_or(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

static bool is_on(const char *value) {
    return strcmp(value, "1") == 0 || strcasecmp(value, "on") == 0 ||
           strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0;
}

static double read_timeout(const char *name) {
    double seconds = strtod(variable_or(name, ""), NULL);
    return seconds > 0 ? seconds : DEFAULT_TIMEOUT_SECONDS;
}

static hub_path expand_home(const char *path) {
    if (path[0] != '~' || (path[1] && path[1] != '/'))
        return hub_format("%s", path);
    const char *home = variable_or("HOME", NULL);
    const struct passwd *user = home ? NULL : getpwuid(getuid());
    return hub_format("%s%s", home ? home : user ? user->pw_dir : ".", path + 1);
}

static hub_path first_word(const char *text) {
    text += strspn(text, " \t\r\n");
    return hub_format("%.*s", (int)strcspn(text, " \t\r\n"), text);
}

static hub_path read_token(const char *home) {
    const char *token = variable_or("HF_TOKEN", variable_or("HUGGING_FACE_HUB_TOKEN", NULL));
    if (token)
        return first_word(token);
    hub_path usual = hub_format("%s/token", home);
    hub_path path = expand_home(variable_or("HF_TOKEN_PATH", usual.text));
    char *text;
    size_t length;
    if (sb_file_read(path.text, HUB_PATH_SIZE, &text, &length, NULL) != SB_OK ||
        sb_encoding_to_utf8(&text, &length, path.text, NULL) != SB_OK)
        return (hub_path){0};
    hub_path stored = first_word(text);
    sb_free(text);
    return stored;
}

void hub_read_settings(hub_settings *settings) {
    hub_path usual_home = hub_format("%s/huggingface", variable_or("XDG_CACHE_HOME", "~/.cache"));
    const char *home = variable_or("HF_HOME", usual_home.text);
    hub_path usual_cache = hub_format("%s/hub", home);
    *settings = (hub_settings){
        .endpoint = hub_format("%s", variable_or("HF_ENDPOINT", "https://huggingface.co")),
        .cache = expand_home(
            variable_or("HF_HUB_CACHE", variable_or("HUGGINGFACE_HUB_CACHE", usual_cache.text))),
        .offline = is_on(variable_or("HF_HUB_OFFLINE", variable_or("TRANSFORMERS_OFFLINE", ""))),
        .lookup_timeout = read_timeout("HF_HUB_ETAG_TIMEOUT"),
        .download_timeout = read_timeout("HF_HUB_DOWNLOAD_TIMEOUT"),
    };
    if (!is_on(variable_or("HF_HUB_DISABLE_IMPLICIT_TOKEN", "")))
        settings->token = read_token(home);
    for (char *endpoint = settings->endpoint.text; hub_ends_with(endpoint, "/");)
        endpoint[strlen(endpoint) - 1] = '\0';
}
