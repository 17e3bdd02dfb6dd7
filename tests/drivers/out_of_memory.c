/* out_of_memory MODEL STRIDE URL BODY [URL BODY]...: fails each STRIDE-th allocation, once and for
 * good, and exits 1 at an outcome that is neither the clean one nor "out of memory", or at a leak.
 *
 * With one request, failures reach from loading the model to that request's record. With more, they
 * reach over the first, while the others are in mid-answer. It prints its counts as JSON. */
#include "samebits/openai.h"
#include "support/testing.h"

#include <malloc.h>
#include <stdio.h>

enum { MAX_REQUESTS = 8, HEAD_START = 2 };

static const char *path;
static long successes = -1;
static bool lasting;
static struct { long faults, refused, neighbours_kept, neighbours_refused; } counts;

static void insist(bool condition, const char *what, const char *detail) {
    if (condition)
        return;
    fprintf(stderr, "after %ld allocations%s: %s\n%s\n", successes, lasting ? ", lasting" : "",
            what, detail);
    exit(1);
}

/* ---- A server without sockets ---- */

typedef struct {
    sb_model *model;
    sb_text *text;
    sb_engine *engine;
    sb_openai *service;
} server;

static bool succeeded(sb_status status, const sb_error *error) {
    insist(status == SB_OK || (status == SB_ERR_NOMEM && error->status == status), "a wrong error",
           error->message);
    return status == SB_OK;
}

static bool load(server *s) {
    sb_error error = {0};
    sb_model_options options = {.threads = 1};
    return succeeded(sb_model_load(path, &options, &s->model, &error), &error) &&
           succeeded(sb_text_load(path, NULL, &s->text, &error), &error);
}

/* Drafts would move the places where a stream is cut. */
static bool start(server *s) {
    sb_error error = {0};
    sb_engine_options options = {
        .compute.threads = 1, .kv_tokens = 4096, .speculate = SB_NO_SPECULATION};
    const sb_vocabulary *vocabulary = sb_text_vocabulary(s->text);
    return succeeded(sb_engine_create(s->model, vocabulary, &options, &s->engine, &error),
                     &error) &&
           succeeded(sb_openai_create(s->engine, s->model, s->text, NULL, &s->service, &error),
                     &error);
}

static void stop(server *s) {
    if (s->engine) {
        while (sb_engine_step(s->engine))
            continue;
        sb_engine_counters left = sb_engine_read_counters(s->engine);
        insist(!left.kv_tokens_in_use && !left.requests_running && !left.requests_waiting,
               "the engine is not empty", "");
    }
    sb_openai_free(s->service);
    sb_engine_free(s->engine);
    s->service = NULL;
    s->engine = NULL;
}

static void unload(server *s) {
    sb_text_free(s->text);
    sb_model_free(s->model);
}

/* ---- Requests ---- */

typedef struct {
    const char *url, *body;
    char *clean; /* its first transcript */
    sb_exchange *exchange;
} request;

/* Not an sb_buffer, which would fail with everything else. */
typedef struct {
    char bytes[1 << 20];
    size_t length;
} transcript;

static void write_down(transcript *out, const char *bytes, size_t length) {
    insist(length < sizeof out->bytes - out->length, "the transcript is full", "");
    if (length)
        memcpy(out->bytes + out->length, bytes, length);
    out->length += length;
    out->bytes[out->length] = '\0';
}

static bool submit(const server *s, request *r) {
    sb_error error = {0};
    sb_exchange_options options = {.reproducible = true};
    return succeeded(sb_exchange_start(s->service, r->url, r->body, strlen(r->body), &options,
                                       &r->exchange, &error),
                     &error);
}

static bool write_record(const request *r, transcript *out) {
    if (!sb_openai_route(r->url)->generates)
        return true;
    sb_error error = {0};
    char *record;
    size_t length;
    bool made = succeeded(sb_exchange_record(r->exchange, NULL, &record, &length, &error), &error);
    if (made)
        write_down(out, record, length);
    sb_free(record);
    return made;
}

/* What a stream said before the error must be the start of the clean one. */
static void check_refusal(const request *r, const transcript *got) {
    const char *error = strstr(got->bytes, "\"code\":\"out_of_memory\"");
    insist(error && r->clean, "a wrong failure", got->bytes);
    size_t before = (size_t)(error - got->bytes);
    while (before && (before < 2 || memcmp(got->bytes + before - 2, "\n\n", 2) != 0))
        before--;
    insist(strncmp(got->bytes, r->clean, before) == 0, "a wrong start", got->bytes);
}

/* Returns false if memory ran out. */
static bool finish(const server *s, request *r) {
    static transcript got;
    got.length = 0;
    sb_reply reply;
    do {
        reply = sb_exchange_pump(r->exchange);
        write_down(&got, reply.events.bytes, reply.events.length);
        insist(reply.done || sb_engine_step(s->engine), "the reply is lost", got.bytes);
    } while (!reply.done);
    write_down(&got, reply.body.bytes, reply.body.length);
    if (reply.status == 500)
        check_refusal(r, &got);
    bool whole = reply.status != 500 && write_record(r, &got);
    sb_exchange_free(r->exchange);
    if (whole && !r->clean)
        r->clean = strdup(got.bytes);
    insist(!whole || (r->clean && strcmp(got.bytes, r->clean) == 0), "another reply", got.bytes);
    return whole;
}

static bool ask(const server *s, request *r) {
    return submit(s, r) && finish(s, r);
}

/* ---- Rounds. Each says whether an allocation failed; the first one lets all through. ---- */

static void arm(void) {
    if (successes >= 0)
        fail_allocation_after(successes, lasting);
}

static bool disarm(bool answered) {
    bool failed = restore_allocation();
    insist(answered || failed, "out of memory without a cause", "");
    counts.faults += failed;
    counts.refused += !answered;
    return failed;
}

static bool round_from_files(request *r) {
    server s = {0};
    arm();
    bool failed = disarm(load(&s) && start(&s) && ask(&s, r));
    insist(!s.service || ask(&s, r), "the engine is broken", "");
    stop(&s);
    unload(&s);
    return failed;
}

/* The engine is new each time, so that what a failure leaves in a cache is used afterwards. */
static bool round_among_others(server *s, request *requests, size_t count) {
    insist(start(s), "cannot start", "");
    for (size_t i = 1; i < count; i++)
        insist(submit(s, &requests[i]), "cannot submit", "");
    for (int i = 0; i < HEAD_START; i++)
        sb_engine_step(s->engine);
    insist(sb_engine_read_counters(s->engine).requests_running >= count - 1, "too short", "");
    arm();
    bool answered = ask(s, requests), failed = disarm(answered);
    while (sb_engine_step(s->engine))
        continue;
    for (size_t i = 1; i < count; i++) {
        bool kept = finish(s, &requests[i]);
        insist(kept || failed, "a neighbour is out of memory without a cause", "");
        counts.neighbours_kept += kept && !answered;
        counts.neighbours_refused += !kept;
    }
    insist(ask(s, requests), "the engine is broken", "");
    stop(s);
    return failed;
}

/* Exact if GLIBC_TUNABLES has glibc.malloc.tcache_count=0. A sanitizer does its own counting. */
static size_t bytes_in_use(void) {
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static bool run_round(server *s, request *requests, size_t count) {
    size_t before = bytes_in_use();
    bool failed = count == 1 ? round_from_files(requests) : round_among_others(s, requests, count);
    insist(successes < 0 || bytes_in_use() == before, "a leak", "");
    return failed;
}

int main(int argc, char **argv) {
    request requests[MAX_REQUESTS] = {0};
    size_t count = 0;
    for (int i = 3; i + 1 < argc && count < MAX_REQUESTS; i += 2)
        requests[count++] = (request){.url = argv[i], .body = argv[i + 1]};
    insist(count, "usage: out_of_memory MODEL STRIDE URL BODY [URL BODY]...", "");
    path = argv[1];
    long stride = strtol(argv[2], NULL, 10);
    server shared = {0};
    insist(load(&shared), "cannot load", path);
    run_round(&shared, requests, count);
    for (int pass = 0; pass < 2; pass++) {
        lasting = pass;
        for (successes = lasting ? stride / 2 : 0; run_round(&shared, requests, count);)
            successes += stride;
    }
    unload(&shared);
    printf("{\"faults\": %ld, \"refused\": %ld, \"neighbours_kept\": %ld, "
           "\"neighbours_refused\": %ld}\n%s",
           counts.faults, counts.refused, counts.neighbours_kept, counts.neighbours_refused,
           requests->clean);
    for (size_t i = 0; i < count; i++)
        free(requests[i].clean);
    return 0;
}
