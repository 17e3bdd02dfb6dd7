#include "chat/constraint.h"

#include "base/alloc.h"
#include "base/strings.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { CACHE_SIZE = 32, MAX_CACHED_KEY = 1 << 20 };

typedef struct {
    sb_buffer key;
    sb_grammar *grammar;
    uint64_t last_use;
} cache_entry;

/* Counted, because a cancelled job may use the token index after the service is freed. */
struct sb_grammar_cache {
    atomic_size_t references;
    pthread_mutex_t lock;
    const sb_vocabulary *vocabulary;
    sb_token_index *index; /* made on first use */
    cache_entry entries[CACHE_SIZE];
    uint64_t uses;
};

sb_grammar_cache *sb_grammar_cache_create(const sb_vocabulary *vocabulary) {
    sb_grammar_cache *cache = SB_NEW(sb_grammar_cache);
    if (!cache || pthread_mutex_init(&cache->lock, NULL) != 0) {
        sb_free(cache);
        return NULL;
    }
    atomic_init(&cache->references, 1);
    cache->vocabulary = vocabulary;
    return cache;
}

static void free_entry(cache_entry *entry) {
    sb_grammar_release(entry->grammar);
    sb_buffer_free(&entry->key);
}

void sb_grammar_cache_release(sb_grammar_cache *cache) {
    if (!cache || atomic_fetch_sub(&cache->references, 1) > 1)
        return;
    for (size_t i = 0; i < CACHE_SIZE; i++)
        free_entry(&cache->entries[i]);
    sb_token_index_free(cache->index);
    pthread_mutex_destroy(&cache->lock);
    sb_free(cache);
}

/* Also makes sure of the index. *out is NULL on a miss. */
static sb_status look_up(sb_grammar_cache *cache, const sb_buffer *key, sb_grammar **out,
                         sb_error *error) {
    sb_status status = SB_OK;
    *out = NULL;
    pthread_mutex_lock(&cache->lock);
    if (!cache->index)
        status = sb_token_index_create(cache->vocabulary, &cache->index, error);
    for (cache_entry *entry = cache->entries; entry < cache->entries + CACHE_SIZE && !*out;
         entry++) {
        if (entry->grammar && strcmp(entry->key.bytes, key->bytes) == 0) {
            entry->last_use = ++cache->uses;
            *out = sb_grammar_retain(entry->grammar);
        }
    }
    pthread_mutex_unlock(&cache->lock);
    return status;
}

/* Takes over `key`. */
static void remember(sb_grammar_cache *cache, sb_buffer *key, sb_grammar *grammar) {
    pthread_mutex_lock(&cache->lock);
    cache_entry *oldest = cache->entries;
    for (size_t i = 1; i < CACHE_SIZE; i++)
        if (cache->entries[i].last_use < oldest->last_use)
            oldest = &cache->entries[i];
    cache_entry evicted = *oldest;
    *oldest = (cache_entry){*key, sb_grammar_retain(grammar), ++cache->uses};
    pthread_mutex_unlock(&cache->lock);
    *key = (sb_buffer){0};
    free_entry(&evicted);
}

sb_status sb_grammar_cache_get(sb_grammar_cache *cache, const sb_output_rules *rules,
                               sb_grammar **out, const char **failed_schema, sb_error *error) {
    *out = NULL;
    if (!sb_language_is_needed(rules))
        return SB_OK;
    sb_buffer key = {0};
    sb_language_describe(&key, rules);
    sb_status status = key.failed ? SB_FAIL_NOMEM(error) : look_up(cache, &key, out, error);
    if (status == SB_OK && !*out) {
        status = sb_language_compile(rules, cache->index, out, failed_schema, error);
        if (status == SB_OK && key.length <= MAX_CACHED_KEY)
            remember(cache, &key, *out);
    }
    sb_buffer_free(&key);
    return status;
}

typedef struct {
    sb_grammar_cache *cache;
    sb_grammar *grammar;
} loan;

static sb_status start_matcher(void *context, void **state) {
    sb_matcher *matcher = NULL;
    sb_status status = sb_matcher_create(((loan *)context)->grammar, &matcher);
    *state = matcher;
    return status;
}

static sb_status allowed_tokens(void *state, const uint32_t **mask) {
    return sb_matcher_allowed(state, mask);
}

static sb_status accept_token(void *state, sb_token token) {
    return sb_matcher_accept(state, token);
}

static void finish_matcher(void *state) {
    sb_matcher_free(state);
}

static void end_loan(void *context) {
    loan *lent = context;
    sb_grammar_release(lent->grammar);
    sb_grammar_cache_release(lent->cache);
    sb_free(lent);
}

sb_status sb_submit_constrained(sb_engine *engine, sb_request job, sb_grammar_cache *cache,
                                sb_grammar *grammar, sb_job **out, sb_error *error) {
    if (!grammar)
        return sb_engine_submit(engine, &job, out, error);
    loan *lent = SB_NEW(loan);
    if (!lent)
        return SB_FAIL_NOMEM(error);
    atomic_fetch_add(&cache->references, 1);
    *lent = (loan){cache, sb_grammar_retain(grammar)};
    job.constraint = (sb_constraint){.context = lent,
                                     .start = start_matcher,
                                     .allowed = allowed_tokens,
                                     .accept = accept_token,
                                     .finish = finish_matcher,
                                     .release = end_loan};
    sb_status status = sb_engine_submit(engine, &job, out, error);
    if (status != SB_OK)
        end_loan(lent);
    return status;
}

void sb_exempt_from_stops(sb_request *job, const sb_output_rules *rules) {
    const sb_call_format *calls = rules->calls;
    const sb_reasoning_format *format = rules->reasoning_format;
    if (sb_has_messages(format)) { /* all before the answer's own message is exempt */
        if (rules->reasoning != SB_REASONING_NONE)
            job->reasoning = (sb_markers){sb_string_of(""), sb_string_of(format->answer_sign)};
        return;
    }
    if (rules->reasoning != SB_REASONING_NONE)
        job->reasoning =
            (sb_markers){sb_string_of(rules->reasoning == SB_REASONING_OPEN ? "" : format->open),
                         sb_string_of(format->close)};
    if (rules->tool_count)
        job->calls = (sb_markers){sb_string_of(calls->open ? calls->open : calls->arguments_start),
                                  sb_string_of(calls->close)};
}
