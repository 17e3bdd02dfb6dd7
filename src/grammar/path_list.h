/* Paths of keywords in a request. Start from {0}. */
#ifndef SB_GRAMMAR_PATH_LIST_H
#define SB_GRAMMAR_PATH_LIST_H

#include "grammar/effort.h"

typedef struct {
    SB_LIST(const char *) paths;
    sb_arena texts;
} sb_path_list;

static inline void sb_path_list_add(sb_effort *effort, sb_path_list *list, const char *path,
                                    size_t length) {
    if (!sb_effort_spend(effort, length))
        return;
    const char *copy = sb_arena_strndup(&list->texts, path, length);
    if (copy)
        (void)SB_PUSH(effort, list->paths, copy);
    else
        sb_effort_out_of_memory(effort);
}

static inline void sb_path_list_free(sb_path_list *list) {
    sb_free(list->paths.items);
    sb_arena_free(&list->texts);
}

#endif
