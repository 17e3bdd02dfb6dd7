/* The models of one server, on one host, and the names by which requests pick them. */
#ifndef SB_MODELS_LINEUP_H
#define SB_MODELS_LINEUP_H

#include "models/session.h"

typedef struct {
    sb_host *host;
    model_session sessions[MODEL_LIST_MOST];
    size_t session_count;

    session_member *members;
    size_t member_count, member_capacity;
    sb_catalog_entry *entries; /* the members, and then the aliases, which own their names */
    size_t entry_count, entry_capacity;
} model_lineup;

/* Loads every model and starts its engine. Each alias is "NAME=MODEL". The texts in `models` are
 * borrowed. *self must stay where it is, and be closed whatever the result. */
sb_status lineup_open(model_lineup *self, const model_list *models, const char *const *aliases,
                      size_t alias_count, sb_error *error);

/* Free every exchange first. A zeroed lineup is allowed. */
void lineup_close(model_lineup *self);

static inline sb_catalog lineup_catalog(const model_lineup *self) {
    return (sb_catalog){self->entries, self->entry_count};
}

#endif
