#include "base/buffer.h"
#include "base/hub_cache.h"
#include "samebits/blueprint.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static bool append_repository(sb_buffer *name, const char *path) {
    const char *end, *owner = sb_hub_find_repository(path, &end);
    if (!owner)
        return false;
    owner += strlen("/" SB_HUB_REPOSITORY);
    const char *slash = strstr(owner, SB_HUB_SLASH);
    if (!slash || slash > end)
        return false;
    const char *rest = slash + strlen(SB_HUB_SLASH);
    sb_buffer_printf(name, "%.*s/%.*s", (int)(slash - owner), owner, (int)(end - rest), rest);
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
