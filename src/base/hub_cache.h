/* The layout of the Hugging Face cache, for the downloader that fills it and the loaders that read
 * it: CACHE/models--OWNER--NAME/snapshots/COMMIT/FILE links to
 * CACHE/models--OWNER--NAME/blobs/HASH.
 */
#ifndef SB_BASE_HUB_CACHE_H
#define SB_BASE_HUB_CACHE_H

#include <string.h>

#define SB_HUB_REPOSITORY "models--"
#define SB_HUB_SLASH "--" /* between the owner and the name */
#define SB_HUB_SNAPSHOTS "snapshots"
#define SB_HUB_BLOBS "blobs"

/* The first "/models--OWNER--NAME" in `path` that "/snapshots/" follows, at *end; or NULL. */
static inline const char *sb_hub_find_repository(const char *path, const char **end) {
    static const char snapshots[] = "/" SB_HUB_SNAPSHOTS "/";
    for (; (path = strstr(path, "/" SB_HUB_REPOSITORY)); path++)
        if ((*end = strchr(path + 1, '/')) && strncmp(*end, snapshots, strlen(snapshots)) == 0)
            break;
    return path;
}

#endif
