#include "models/lineup.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/utf8.h"

#include <string.h>

static const char *entry_name(const model_lineup *self, size_t index) {
    return index < self->member_count ? self->members[index].name : self->entries[index].alias;
}

/* The count of entries if none has the name. */
static size_t find_entry(const model_lineup *self, const char *name) {
    size_t index = 0;
    while (index < self->entry_count && strcmp(entry_name(self, index), name) != 0)
        index++;
    return index;
}

static sb_status add_member(model_lineup *self, session_member member, sb_error *error) {
    if (find_entry(self, member.name) < self->entry_count)
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "two models are called %s; put --served-model-name NAME after one's -m",
                       member.name);
    if (!SB_RESERVE(self->members, self->member_capacity, self->member_count + 1) ||
        !SB_RESERVE(self->entries, self->entry_capacity, self->entry_count + 1))
        return SB_FAIL_NOMEM(error);
    self->members[self->member_count++] = member;
    self->entries[self->entry_count++] = member.entry;
    return SB_OK;
}

static sb_status check_alias(const char *alias, sb_error *error) {
    const char *equals = strchr(alias, '=');
    if (!equals || equals == alias || !equals[1])
        return SB_FAIL(error, SB_ERR_ARGUMENT, "--alias needs NAME=MODEL, not '%s'", alias);
    size_t length = (size_t)(equals - alias);
    if (sb_utf8_valid_prefix(alias, length) < length)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "the name in --alias is not UTF-8");
    return SB_OK;
}

static sb_openai *find_service(const model_lineup *self, const char *model) {
    size_t index = find_entry(self, model);
    if (index < self->entry_count)
        return self->entries[index].service;
    sb_openai *found = NULL;
    size_t spellings = 0;
    for (index = 0; index < self->entry_count; index++)
        if (self->entries[index].spelling && strcmp(self->entries[index].spelling, model) == 0)
            found = spellings++ ? NULL : self->entries[index].service;
    return found;
}

static sb_status refuse_alias(const model_lineup *self, const char *alias, sb_error *error) {
    sb_buffer names = {0};
    for (size_t i = 0; i < self->member_count; i++)
        sb_buffer_printf(&names, "%s%s", i ? ", " : "", self->members[i].name);
    sb_error_set(error, SB_ERR_ARGUMENT, "--alias %s names none of the models, which are %s", alias,
                 sb_buffer_text(&names));
    sb_buffer_free(&names);
    return SB_ERR_ARGUMENT;
}

static sb_status add_alias(model_lineup *self, const char *alias, sb_error *error) {
    size_t length = strcspn(alias, "=");
    sb_openai *service = find_service(self, alias + length + 1);
    if (!service)
        return refuse_alias(self, alias, error);
    char *name = sb_strdup(alias);
    if (!name || !SB_RESERVE(self->entries, self->entry_capacity, self->entry_count + 1)) {
        sb_free(name);
        return SB_FAIL_NOMEM(error);
    }
    name[length] = '\0';
    bool is_taken = find_entry(self, name) < self->entry_count;
    self->entries[self->entry_count++] = (sb_catalog_entry){.service = service, .alias = name};
    return is_taken ? SB_FAIL(error, SB_ERR_ARGUMENT, "--alias %s: that name is taken", alias)
                    : SB_OK;
}

/* Two types or revisions of one repository are told apart as they were given. A path never is,
 * since replies do not tell where files lie. */
static const char *served_name(const model_lineup *self, size_t index,
                               const model_settings *given) {
    if (given->service.model_name)
        return given->service.model_name;
    const char *name = self->sessions[index].name;
    for (size_t i = 0; i < self->session_count; i++)
        if (i != index && strcmp(self->sessions[i].name, name) == 0 &&
            !sb_path_exists(given->model))
            return given->model;
    return name;
}

static sb_status load(model_lineup *self, model_settings settings, sb_error *error) {
    model_session *session = &self->sessions[self->session_count];
    settings.picks_adapters = true;
    SB_TRY(session_open(&settings, SESSION_MODEL, session, error));
    self->session_count++;
    sb_host_expect(self->host, session->model, session->draft);
    return SB_OK;
}

static sb_status start(model_lineup *self, size_t index, model_settings settings, sb_error *error) {
    model_session *session = &self->sessions[index];
    settings.host = self->host;
    settings.records_full_path = true;
    settings.service.model_name = served_name(self, index, &settings);
    SB_TRY(session_add_engine(session, &settings, error));
    SB_TRY(session_add_service(session, &settings, error));
    session_member members[SESSION_MOST_MEMBERS];
    size_t count = session_list_members(session, &settings, members);
    for (size_t i = 0; i < count; i++)
        SB_TRY(add_member(self, members[i], error));
    return sb_engine_start(session->engine, error);
}

/* Among several, a failure has to say whose it is. */
static sb_status blame(const model_list *models, size_t index, sb_status status, sb_error *error) {
    const char *model = models->items[index].model;
    if (status != SB_OK && models->count > 1 && !strstr(error->message, model))
        sb_error_prefix(error, "%s", model);
    return status;
}

sb_status lineup_open(model_lineup *self, const model_list *models, const char *const *aliases,
                      size_t alias_count, sb_error *error) {
    *self = (model_lineup){0};
    for (size_t i = 0; i < alias_count; i++)
        SB_TRY(check_alias(aliases[i], error));
    SB_TRY(sb_host_create(models->items[0].threads, &self->host, error));
    /* The engines divide what all the weights leave. */
    for (size_t i = 0; i < models->count; i++)
        SB_TRY(blame(models, i, load(self, models->items[i], error), error));
    for (size_t i = 0; i < models->count; i++)
        SB_TRY(blame(models, i, start(self, i, models->items[i], error), error));
    for (size_t i = 0; i < alias_count; i++)
        SB_TRY(add_alias(self, aliases[i], error));
    return SB_OK;
}

void lineup_close(model_lineup *self) {
    for (size_t i = 0; i < self->session_count; i++)
        session_close(&self->sessions[i]);
    for (size_t i = 0; i < self->entry_count; i++)
        sb_free((char *)self->entries[i].alias);
    sb_host_free(self->host);
    sb_free(self->members);
    sb_free(self->entries);
    *self = (model_lineup){0};
}
