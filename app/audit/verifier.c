#include "audit/verifier.h"

#include "base/alloc.h"
#include "base/strings.h"
#include "base/util.h"
#include "models/registry.h"

#include <inttypes.h>

/* Records in the engine at once. */
enum { WINDOW = 64, WINDOW_BYTES = 64 << 20 };

typedef struct {
    verify_item item;
    char *path, *id, *message; /* the item's */
    sb_exchange *exchange;     /* NULL if reading settled it */
} pending_record;

typedef struct {
    const verify_options *options;
    verify_summary *summary;
    model_registry models;
    model_session *candidates[MODEL_LIST_MOST]; /* held for the newest record */
    size_t candidate_count;
    sb_catalog_entry *entries; /* those, and their adapters */
    size_t entry_count, entry_capacity;

    pending_record window[WINDOW];
    uint64_t started, finished;
    size_t held_bytes;
    progress_bar progress;
} verifier;

/* What recomputing found outranks a broken chain, unless it found nothing wrong. */
static sb_status await_verdict(pending_record *record, const sb_verdict **verdict,
                               sb_error *error) {
    sb_reply reply;
    do
        reply = sb_exchange_wait(record->exchange);
    while (!reply.done);
    if (reply.status >= 500)
        return SB_FAIL(error, SB_ERR_SYSTEM, "%s", reply.error_message);
    sb_verdict unreadable = {.result = SB_VERDICT_UNREADABLE, .message = reply.error_message};
    const sb_verdict *found = reply.verdict ? reply.verdict : &unreadable;
    if (record->item.finding == SB_VERDICT_MATCH || found->result == SB_VERDICT_DIFFERS) {
        verify_set_finding(&record->item, found->result, found->field, found->message);
        *verdict = reply.verdict;
    }
    return SB_OK;
}

static void release_oldest(verifier *self) {
    pending_record *record = &self->window[self->finished++ % WINDOW];
    sb_exchange_free(record->exchange);
    sb_free(record->path);
    sb_free(record->id);
    sb_free(record->message);
    self->held_bytes -= record->item.length;
}

static sb_status finish_oldest(verifier *self, sb_error *error) {
    pending_record *record = &self->window[self->finished % WINDOW];
    const sb_verdict *verdict = NULL;
    if (record->exchange)
        SB_TRY(await_verdict(record, &verdict, error));
    self->summary->records++;
    self->summary->counts[record->item.finding]++;
    self->summary->recomputed |= verdict && verdict->recomputed;
    if (record->item.finding != SB_VERDICT_MATCH)
        progress_clear(&self->progress);
    SB_TRY(self->options->report(self->options->context, &record->item, verdict, error));
    release_oldest(self);
    progress_update(&self->progress, self->finished);
    return SB_OK;
}

static sb_status finish_all(verifier *self, sb_error *error) {
    while (self->finished < self->started)
        SB_TRY(finish_oldest(self, error));
    return SB_OK;
}

/* The last part of a path or of a name on the hub, without a revision or a type. */
static sb_string stem_of(const char *model) {
    sb_string stem = sb_string_of("");
    for (const char *part = model; *part; part += strcspn(part, "/"), part += *part == '/')
        if (*part != '/')
            stem = (sb_string){part, strcspn(part, "/@:")};
    return stem;
}

static bool is_named_like(const model_settings *given, const verify_item *item) {
    const char *named = json_string_value(json_object_get(item->engine, "model"));
    return named && given->model && stem_of(named).length &&
           sb_strings_equal(stem_of(given->model), stem_of(named));
}

static void release_candidates(verifier *self) {
    self->entry_count = 0;
    while (self->candidate_count)
        registry_release(self->candidates[--self->candidate_count]);
}

static sb_status add_entry(verifier *self, sb_catalog_entry entry, sb_error *error) {
    if (!SB_RESERVE(self->entries, self->entry_capacity, self->entry_count + 1))
        return SB_FAIL_NOMEM(error);
    self->entries[self->entry_count++] = entry;
    return SB_OK;
}

static bool stands_for(const session_member *given, const char *adapter, const verify_item *item) {
    return sb_json_is_text(json_object_get(item->engine, "fingerprint"), given->fingerprint) ||
           sb_strings_equal(stem_of(given->name), stem_of(adapter));
}

/* Under -m, a record chooses nothing to download or to open. Otherwise its adapter is loaded,
 * unless a given one stands for it. */
static sb_status add_entries(verifier *self, model_session *session, const model_settings *settings,
                             bool model_is_given, const verify_item *item, sb_error *error) {
    session_member members[SESSION_MOST_MEMBERS];
    size_t count = session_list_members(session, settings, members);
    const char *adapter = json_string_value(json_object_get(item->engine, "adapter"));
    if (model_is_given || !adapter) {
        for (size_t i = 0; i < count; i++)
            SB_TRY(add_entry(self, members[i].entry, error));
        return SB_OK;
    }
    size_t before = self->entry_count;
    for (size_t i = 1; i < count; i++)
        if (stands_for(&members[i], adapter, item))
            SB_TRY(add_entry(self, members[i].entry, error));
    if (self->entry_count > before)
        return SB_OK;
    sb_openai *service;
    SB_TRY(session_find_adapter(session, settings, adapter, &service, error));
    return add_entry(self, (sb_catalog_entry){.service = service}, error);
}

/* A record's context is applied to it alone, so that needs no engine of its own. */
static sb_status add_candidate(verifier *self, const model_settings *given, const verify_item *item,
                               sb_error *error) {
    model_settings settings = self->options->settings_for(*given, item->engine);
    if (!settings.model)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "%s:%" PRIu64 " names no model; give one with -m",
                       item->path, item->line);
    settings.picks_adapters = true;
    if (!registry_has(&self->models, &settings)) {
        SB_TRY(finish_all(self, error)); /* since their models may have to make room */
        progress_clear(&self->progress);
        if (!given->model)
            observer_note(self->options->observer,
                          "loading %s, which %s:%" PRIu64 " names (-m gives another)",
                          settings.model, item->path, item->line);
    }
    /* The server that wrote the record may have had higher limits than the defaults. */
    settings.service = (sb_openai_options){
        .max_prompts = 1 << 20, .max_depth = 1024 + 8, .reads_any_record = true};
    SB_TRY(registry_acquire(&self->models, &settings, &self->candidates[self->candidate_count],
                            error));
    return add_entries(self, self->candidates[self->candidate_count++], &settings,
                       given->model != NULL, item, error);
}

/* The given models that are named like the record's, or else all. Its fingerprint picks one. */
static sb_status find_candidates(verifier *self, const verify_item *item, sb_error *error) {
    const model_list *given = self->options->models;
    bool any_is_alike = false;
    for (size_t i = 0; i < given->count; i++)
        any_is_alike |= is_named_like(&given->items[i], item);
    release_candidates(self);
    for (size_t i = 0; i < given->count; i++)
        if (!any_is_alike || is_named_like(&given->items[i], item))
            SB_TRY(add_candidate(self, &given->items[i], item, error));
    return SB_OK;
}

/* Whether models that the record does not need may have left too small a KV pool for it. It has
 * fewer tokens than bytes. */
static bool is_cramped(const verifier *self, const verify_item *item) {
    if (registry_count(&self->models) <= self->candidate_count)
        return false;
    for (size_t i = 0; i < self->candidate_count; i++) {
        const sb_engine_options *has = &sb_engine_describe(self->candidates[i]->engine)->options;
        if (has->kv_tokens && has->kv_tokens < SB_MIN(has->context, item->length))
            return !self->options->models->items[0].kv_tokens;
    }
    return false;
}

static sb_status load_models_for(verifier *self, const verify_item *item, sb_error *error) {
    SB_TRY(find_candidates(self, item, error));
    if (!is_cramped(self, item))
        return SB_OK;
    SB_TRY(finish_all(self, error));
    release_candidates(self);
    registry_free(&self->models);
    return find_candidates(self, item, error);
}

static sb_status start_verifying(const verifier *self, const verify_item *item, sb_exchange **out,
                                 sb_error *error) {
    return sb_exchange_start_among((sb_catalog){self->entries, self->entry_count}, "/v1/verify",
                                   item->body, item->length, NULL, out, error);
}

static sb_status take_item(void *context, const verify_item *item, sb_error *error) {
    verifier *self = context;
    if (item->body)
        SB_TRY(load_models_for(self, item, error));
    while (self->started - self->finished == WINDOW ||
           (self->held_bytes && self->held_bytes + item->length > WINDOW_BYTES))
        SB_TRY(finish_oldest(self, error));

    pending_record *record = &self->window[self->started++ % WINDOW];
    *record = (pending_record){.path = sb_strdup(item->path),
                               .id = item->id ? sb_strdup(item->id) : NULL,
                               .message = sb_strdup(item->message ? item->message : "")};
    record->item = (verify_item){
        .path = record->path, .line = item->line, .id = record->id, .length = item->length};
    verify_set_finding(&record->item, item->finding, item->field, record->message);
    self->held_bytes += item->length;
    if (!record->path || (item->id && !record->id) || !record->message)
        return SB_FAIL_NOMEM(error);
    return item->body ? start_verifying(self, item, &record->exchange, error) : SB_OK;
}

static sb_status conclude(verify_summary *summary, sb_error *error) {
    static const sb_verdict_result worst_first[] = {SB_VERDICT_DIFFERS,     SB_VERDICT_OTHER_MODEL,
                                                    SB_VERDICT_OLDER_RULES, SB_VERDICT_UNREADABLE,
                                                    SB_VERDICT_INCOMPLETE,  SB_VERDICT_TOKENS_MATCH,
                                                    SB_VERDICT_MATCH};
    for (size_t i = 0; i < SB_COUNT(worst_first); i++) {
        summary->worst = worst_first[i];
        if (summary->counts[summary->worst])
            return SB_OK;
    }
    return SB_FAIL(error, SB_ERR_FORMAT, "there are no records to verify");
}

sb_status verify_files(const verify_options *options, verify_summary *summary, sb_error *error) {
    *summary = (verify_summary){0};
    verifier self = {.options = options,
                     .summary = summary,
                     .progress = progress_start(options->observer, "verifying", "records", 0, 0)};
    verify_reader reader = {take_item, &self, options->chain, options->observer};
    sb_status status = verify_read(&reader, options->paths, options->path_count, error);
    if (status == SB_OK)
        status = finish_all(&self, error);
    progress_clear(&self.progress);
    while (self.finished < self.started)
        release_oldest(&self);
    release_candidates(&self);
    sb_free(self.entries);
    registry_free(&self.models);
    return status == SB_OK ? conclude(summary, error) : status;
}
