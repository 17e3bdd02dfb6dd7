#include "base/buffer.h"
#include "samebits/blueprint.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* A snapshot in the Hugging Face cache lies at ".../models--owner--name/snapshots/COMMIT". */
static bool append_repository(sb_buffer *name, const char *path) {
    static const char marker[] = "/models--";
    const char *owner = strstr(path, marker);
    if (!owner)
        return false;
    owner += strlen(marker);
    const char *dashes = strstr(owner, "--"), *end = strchr(owner, '/');
    if (!dashes || !end || dashes > end || strncmp(end, "/snapshots/", strlen("/snapshots/")) != 0)
        return false;
    sb_buffer_printf(name, "%.*s/%.*s", (int)(dashes - owner), owner, (int)(end - dashes - 2),
                     dashes + 2);
    return true;
}

static void append_last_part(sb_buffer *name, const char *path) {
    size_t end = strlen(path);
    while (end > 1 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    sb_buffer_append(name, path + start, end - start);
}

sb_status sb_model_name(const char *path, char **out, size_t *length, sb_error *error) {
    char resolved[PATH_MAX];
    sb_buffer name = {0};
    append_last_part(&name, path);
    if (strspn(sb_buffer_text(&name), ".") == name.length && realpath(path, resolved))
        path = resolved;
    sb_buffer_truncate(&name, 0);
    if (!append_repository(&name, path))
        append_last_part(&name, path);
    return sb_buffer_take(&name, out, length, error);
}
