#include "models/hub/repository.h"

#include "base/file.h"
#include "files/input.h"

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

/* "~" or "~user" at the start. An unknown user stays as written. */
static hub_path expand_home(const char *path) {
    if (*path != '~')
        return hub_format("%s", path);
    const char *rest = path + strcspn(path, "/");
    hub_path name = hub_format("%.*s", (int)(rest - path - 1), path + 1);
    const char *home = *name.text ? NULL : variable_or("HOME", NULL);
    if (!home) {
        const struct passwd *user = *name.text ? getpwnam(name.text) : getpwuid(getuid());
        home = user ? user->pw_dir : NULL;
    }
    return home ? hub_format("%s%s", home, rest) : hub_format("%s", path);
}

/* The value of the $NAME or ${NAME} that `text` begins with, or NULL. */
static const char *read_reference(const char *text, size_t *length) {
    static const char word[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
    if (*text != '$')
        return NULL;
    bool has_braces = text[1] == '{' && strchr(text, '}');
    const char *start = text + 1 + has_braces;
    size_t name_length = has_braces ? strcspn(start, "}") : strspn(start, word);
    *length = (size_t)(start - text) + name_length + has_braces;
    hub_path name = hub_format("%.*s", (int)name_length, start);
    return getenv(name.text);
}

/* As huggingface_hub reads a path, since Docker, systemd and .env files expand nothing: the home,
 * then each variable that is set, then the home that a variable may have brought. */
static hub_path expand(const char *path) {
    hub_path given = expand_home(path);
    sb_buffer text = {0};
    for (const char *at = given.text; *at;) {
        size_t length;
        const char *value = read_reference(at, &length);
        sb_buffer_append(&text, value ? value : at, value ? strlen(value) : 1);
        at += value ? length : 1;
    }
    hub_path expanded = expand_home(text.failed ? "" : sb_buffer_text(&text));
    sb_buffer_free(&text);
    return expanded;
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
    hub_path path = expand(variable_or("HF_TOKEN_PATH", usual.text));
    char *text;
    if (input_read_text(path.text, &text, NULL, NULL) != SB_OK)
        return (hub_path){0};
    hub_path stored = first_word(text);
    sb_free(text);
    return stored;
}

void hub_read_settings(hub_settings *settings) {
    hub_path usual_home = hub_format("%s/huggingface", variable_or("XDG_CACHE_HOME", "~/.cache"));
    hub_path home = expand(variable_or("HF_HOME", usual_home.text));
    hub_path usual_cache = hub_format("%s/hub", home.text);
    *settings = (hub_settings){
        .endpoint = hub_format("%s", variable_or("HF_ENDPOINT", "https://huggingface.co")),
        .cache = expand(
            variable_or("HF_HUB_CACHE", variable_or("HUGGINGFACE_HUB_CACHE", usual_cache.text))),
        .offline = is_on(variable_or("HF_HUB_OFFLINE", variable_or("TRANSFORMERS_OFFLINE", ""))),
        .lookup_timeout = read_timeout("HF_HUB_ETAG_TIMEOUT"),
        .download_timeout = read_timeout("HF_HUB_DOWNLOAD_TIMEOUT"),
    };
    if (!is_on(variable_or("HF_HUB_DISABLE_IMPLICIT_TOKEN", "")))
        settings->token = read_token(home.text);
    for (char *endpoint = settings->endpoint.text; hub_ends_with(endpoint, "/");)
        endpoint[strlen(endpoint) - 1] = '\0';
}
