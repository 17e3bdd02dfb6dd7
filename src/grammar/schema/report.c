/* Says where in a schema compiling failed, or what it lost. */
#include "grammar/schema/compiler.h"

#include <stdlib.h>
#include <string.h>

enum { PATH_LIMIT = 24, KEY_LIMIT = 64 }; /* how much of a path a message shows */

static void append_pointer(sb_buffer *path, const sb_place *place, int room) {
    if (!place || !place->parent || room == 0) {
        sb_buffer_append_text(path, place && place->parent ? "..." : "#");
        return;
    }
    append_pointer(path, place->parent, room - 1);
    if (place->key)
        sb_buffer_printf(path, "/%.*s", KEY_LIMIT, place->key);
    else
        sb_buffer_printf(path, "/%zu", place->index);
}

sb_status sb_schema_report_fault(const sb_compiler *c, const char *name, sb_error *error) {
    sb_buffer path = {0};
    append_pointer(&path, c->fault_place, PATH_LIMIT);
    sb_status status = path.failed ? SB_ERR_NOMEM : c->effort->status;
    if (status == SB_ERR_NOMEM)
        sb_error_set(error, status, "out of memory");
    else if (c->fault_keyword)
        sb_error_set(error, status, "%s: \"%s\" at %.256s: %s", name, c->fault_keyword, path.bytes,
                     c->effort->problem);
    else
        sb_error_set(error, status, "%s: at %.256s: %s", name, path.bytes, c->effort->problem);
    sb_buffer_free(&path);
    return status;
}

/* In the form of an error's "param". The parser has bounded the depth. */
static void append_path(sb_buffer *path, const sb_place *place) {
    if (!place->parent)
        return;
    append_path(path, place->parent);
    if (place->key)
        sb_buffer_printf(path, ".%s", place->key);
    else
        sb_buffer_printf(path, "[%zu]", place->index);
}

static void add_path(sb_compiler *c, sb_interner *found, const char *name, sb_loss loss) {
    if (!sb_effort_ok(c->effort))
        return;
    sb_buffer path = {0};
    sb_buffer_append_text(&path, name);
    append_path(&path, loss.schema);
    if (loss.keyword != SB_KEY_NONE)
        sb_buffer_printf(&path, ".%s", sb_keyword_name(loss.schema, loss.keyword));
    if (path.failed)
        sb_effort_out_of_memory(c->effort);
    sb_intern(c->effort, found, path.bytes, path.length, &(uint32_t){0});
    sb_buffer_free(&path);
}

/* Equal signatures have their keywords in the schemas of the same numbers. */
static void add_twin_paths(sb_compiler *c, sb_interner *found, const char *name, sb_twin twin) {
    sb_conjunction built = twin.routine->schemas;
    for (size_t at = twin.routine->first_loss;
         at < twin.routine->end_loss && sb_effort_spend(c->effort, built.count); at++) {
        sb_loss loss = c->losses.items[at];
        for (size_t i = 0; i < built.count && i < twin.schemas.count; i++)
            if (built.places[i]->json == loss.schema->json)
                add_path(c, found, name, (sb_loss){twin.schemas.places[i], loss.keyword});
    }
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void sb_schema_report_losses(sb_compiler *c, const char *name, sb_path_list *list) {
    sb_interner found = {0};
    for (size_t i = 0; i < c->losses.count; i++)
        add_path(c, &found, name, c->losses.items[i]);
    for (size_t i = 0; i < c->twins.count; i++)
        add_twin_paths(c, &found, name, c->twins.items[i]);
    size_t first = list->paths.count;
    for (size_t i = 0; i < found.entries.count; i++)
        sb_path_list_add(c->effort, list, found.entries.items[i].key, found.entries.items[i].size);
    if (list->paths.count > first)
        qsort(list->paths.items + first, list->paths.count - first, sizeof(char *), compare_paths);
    sb_interner_free(&found);
}
