#include "measure/endpoint/endpoint.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/util.h"
#include "measure/endpoint/negotiation.h"
#include "measure/endpoint/quirks.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

static const double QUIET_SECONDS = 10; /* between two notes about retries */

struct endpoint {
    negotiator server;
    char *model;
    http_client *clients[ENDPOINT_MOST_CONCURRENCY]; /* one for each worker, kept across rounds */

    pthread_mutex_t lock; /* guards the rest, and the round under way */
    unsigned dialect;
    uint64_t requests, retries, requests_before_bar;
    double next_retry_note;
    progress_bar bar;
};

typedef struct {
    endpoint *target;
    const endpoint_round *round;
    completion *answers;
    size_t next;
    sb_error failure; /* the first */
} running_round;

typedef struct {
    running_round *shared;
    http_client *client;
    pthread_t thread;
} worker;

static void note(endpoint *target, const char *message) {
    if (message)
        observer_note(target->server.way.options.observer, "%s", message);
}

static void on_retry(void *context, const char *message) {
    endpoint *target = context;
    pthread_mutex_lock(&target->lock);
    target->retries++;
    if (sb_clock_seconds() >= target->next_retry_note) {
        note(target, message);
        target->next_retry_note = sb_clock_seconds() + QUIET_SECONDS;
    }
    pthread_mutex_unlock(&target->lock);
}

static sb_status take_first_model(endpoint *target, const http_response *reply, sb_error *error) {
    json_t *list = NULL;
    sb_json_parse(sb_buffer_text(&reply->body), reply->body.length, &list, NULL);
    const json_t *models = json_is_array(list) ? list : json_object_get(list, "data");
    const char *name = json_string_value(json_object_get(json_array_get(models, 0), "id"));
    sb_status status = SB_OK;
    if (!name)
        status = SB_FAIL(error, SB_ERR_ARGUMENT, "%s/models lists no model; name one with --model",
                         sb_buffer_text(&target->server.way.shown));
    else if (!(target->model = sb_strdup(name)))
        status = SB_FAIL_NOMEM(error);
    json_decref(list);
    return status;
}

static sb_status connect_to(endpoint *target, sb_error *error) {
    const endpoint_options *options = &target->server.way.options;
    if (!options->service) {
        SB_TRY(transport_locate(&target->server.way, error));
        SB_TRY(http_client_new(&target->clients[0], error));
    }
    if (options->model)
        return (target->model = sb_strdup(options->model)) ? SB_OK : SB_FAIL_NOMEM(error);
    http_response reply;
    sb_status status =
        negotiation_get(&target->server, target->clients[0], "/models", &reply, error);
    if (status == SB_OK)
        status = take_first_model(target, &reply, error);
    http_response_free(&reply);
    return status;
}

sb_status endpoint_new(const endpoint_options *options, endpoint **out, sb_error *error) {
    endpoint *target = *out = SB_NEW(endpoint);
    if (!target)
        return SB_FAIL_NOMEM(error);
    target->server.way.options = *options;
    target->server.on_retry = on_retry;
    target->server.context = target;
    target->dialect = options->raw ? DIALECT_RAW : 0;
    pthread_mutex_init(&target->lock, NULL);
    sb_status status = connect_to(target, error);
    if (status != SB_OK) {
        endpoint_free(target);
        *out = NULL;
    }
    return status;
}

void endpoint_free(endpoint *target) {
    if (!target)
        return;
    for (size_t i = 0; i < SB_COUNT(target->clients); i++)
        http_client_free(target->clients[i]);
    pthread_mutex_destroy(&target->lock);
    transport_free(&target->server.way);
    sb_free(target->model);
    sb_free(target);
}

/* Only a change that led to an answer is kept. */
static void adopt(endpoint *target, unsigned dialect) {
    for (unsigned change = 1; change <= dialect; change <<= 1)
        if (dialect & ~target->dialect & change)
            note(target, dialect_explain(change));
    target->dialect |= dialect;
}

/* Samples without a seed differ on the steadiest server, so they would say nothing about it. */
static sb_status check_it_can_repeat(endpoint *target, unsigned dialect, sb_error *error) {
    const json_t *extra = target->server.way.options.extra;
    if (!dialect_only_samples(dialect, extra))
        return SB_OK;
    const char *cause = dialect & DIALECT_NO_TEMPERATURE ? "the model refuses temperature 0"
                                                         : "--extra rules out temperature 0";
    if (!dialect_sends_seed(dialect, extra))
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "%s and no seed can be sent, so its answers are samples that need not "
                       "repeat; `samebits agree --temperature 1` measures how they vary",
                       cause);
    char message[128];
    snprintf(message, sizeof message, "%s, so every request gets a seed and is judged by that",
             cause);
    if (target->requests == 0)
        note(target, message);
    return SB_OK;
}

static void *work(void *context) {
    const worker *self = context;
    running_round *shared = self->shared;
    endpoint *target = shared->target;
    pthread_mutex_lock(&target->lock);
    while (shared->next < shared->round->count && shared->failure.status == SB_OK) {
        size_t index = shared->next++;
        completion *answer = &shared->answers[index];
        negotiation terms = {.query = &shared->round->queries[index],
                             .model = target->model,
                             .dialect = target->dialect,
                             .is_first = target->requests == 0,
                             .keep_going = shared->round->keep_going};
        pthread_mutex_unlock(&target->lock);

        sb_error error;
        sb_status status = negotiation_ask(&target->server, self->client, &terms, answer, &error);

        pthread_mutex_lock(&target->lock);
        if (status == SB_OK && terms.query->must_repeat &&
            (status = check_it_can_repeat(target, terms.dialect, &error)) != SB_OK)
            completion_free(answer);
        if (status != SB_OK && shared->failure.status == SB_OK)
            shared->failure = error;
        if (answer->answered)
            adopt(target, terms.dialect);
        target->requests += status == SB_OK;
        progress_update(&target->bar, target->requests - target->requests_before_bar);
    }
    pthread_mutex_unlock(&target->lock);
    return NULL;
}

sb_status endpoint_ask(endpoint *target, const endpoint_round *round, completion *answers,
                       sb_error *error) {
    uint64_t limit = target->server.way.options.max_requests;
    if (limit && target->requests + round->count > limit)
        return SB_FAIL(error, SB_ERR_LIMIT, "this needs more than %" PRIu64 " requests", limit);

    running_round shared = {.target = target, .round = round, .answers = answers};
    worker workers[ENDPOINT_MOST_CONCURRENCY];
    size_t count = SB_MIN(round->count, SB_MIN(SB_MAX(round->concurrency, 1u), SB_COUNT(workers)));
    for (size_t i = 0; i < count; i++) {
        if (!target->server.way.options.service && !target->clients[i])
            SB_TRY(http_client_new(&target->clients[i], error));
        workers[i] = (worker){.shared = &shared, .client = target->clients[i]};
    }

    /* The workers wait for the lock, so that their first requests leave together. */
    size_t started = 0;
    pthread_mutex_lock(&target->lock);
    while (started < count &&
           pthread_create(&workers[started].thread, NULL, work, &workers[started]) == 0)
        started++;
    if (started < count)
        sb_error_set(&shared.failure, SB_ERR_NOMEM, "cannot start %zu threads", count);
    pthread_mutex_unlock(&target->lock);
    for (size_t i = 0; i < started; i++)
        pthread_join(workers[i].thread, NULL);

    progress_clear(&target->bar);
    if (error && shared.failure.status != SB_OK)
        *error = shared.failure;
    return shared.failure.status;
}

void endpoint_expect(endpoint *target, const char *label, uint64_t requests) {
    target->bar =
        progress_start(target->server.way.options.observer, label, "requests", 0, requests);
    target->requests_before_bar = target->requests;
}

endpoint_facts endpoint_describe(endpoint *target) {
    return (endpoint_facts){
        .url = target->server.way.shown.bytes,
        .model = target->model,
        .requests = target->requests,
        .retries = target->retries,
        .raw = target->dialect & DIALECT_RAW,
        .refuses_seed = target->dialect & DIALECT_NO_SEED,
        .only_samples = dialect_only_samples(target->dialect, target->server.way.options.extra),
    };
}
