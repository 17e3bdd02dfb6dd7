#include "api/openai/reply.h"
#include "base/util.h"

#include <string.h>

static const sb_api *const apis[] = {&sb_chat_api, &sb_completion_api, &sb_responses_api};

const sb_api *sb_api_find(const char *url) {
    for (size_t i = 0; i < SB_COUNT(apis); i++)
        if (strcmp(url, apis[i]->route.url) == 0)
            return apis[i];
    return NULL;
}
