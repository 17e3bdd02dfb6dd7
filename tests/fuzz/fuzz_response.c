/* What other servers send. Parts: a digit that picks one of the readers below, and what that takes.
 * Nothing is sent: this program stands in for libcurl's transfer, and has no address to go to.
 * A cassette must replay the bytes that the client got, under the same key, however the reply was
 * cut into pieces. No path from the hub may leave the cache. */
#include "support/fuzz.h"

#include "base/alloc.h"
#include "measure/endpoint/vectors.h"
#include "measure/flips/gap_log.h"
#include "measure/probe/comparison.h"
#include "measure/probe/ties.h"
#include "models/hub/repository.h"
#include "proxy/cassette.h"
#include "proxy/recording.h"
#include "proxy/request.h"

#include <curl/curl.h>
#include <math.h>
#include <stdarg.h>

static struct {
    sb_string head, body;
    size_t piece; /* how many bytes of the body arrive at once */
    curl_write_callback on_header, on_body;
    void *context;
} wire;

CURLcode(curl_easy_setopt)(CURL *curl, CURLoption option, ...) {
    (void)curl;
    va_list arguments;
    va_start(arguments, option);
    if (option == CURLOPT_HEADERFUNCTION)
        wire.on_header = va_arg(arguments, curl_write_callback);
    else if (option == CURLOPT_WRITEFUNCTION)
        wire.on_body = va_arg(arguments, curl_write_callback);
    else if (option == CURLOPT_WRITEDATA)
        wire.context = va_arg(arguments, void *);
    va_end(arguments);
    return CURLE_OK;
}

static bool deliver(curl_write_callback callback, sb_string *rest, size_t length) {
    char *copy = fuzz_text((sb_string){rest->bytes, length});
    bool taken = callback(copy, 1, length, wire.context) == length;
    sb_free(copy);
    *rest = (sb_string){rest->bytes + length, rest->length - length};
    return taken;
}

CURLcode curl_easy_perform(CURL *curl) {
    (void)curl;
    for (sb_string rest = wire.head; rest.length;) {
        const char *end = memchr(rest.bytes, '\n', rest.length);
        if (!deliver(wire.on_header, &rest, end ? (size_t)(end + 1 - rest.bytes) : rest.length))
            return CURLE_WRITE_ERROR;
    }
    for (sb_string rest = wire.body; rest.length;)
        if (!deliver(wire.on_body, &rest, SB_MIN(wire.piece, rest.length)))
            return CURLE_WRITE_ERROR;
    return CURLE_OK;
}

static http_client *client(void) {
    static http_client *kept;
    require(kept || http_client_new(&kept, NULL) == SB_OK, "");
    return kept;
}

/* ---- Two answers of an endpoint that is being measured ---- */

static bool read_answer(sb_string body, endpoint_answer *answer) {
    sb_error error = {0};
    if (!fuzz_succeeded(answer_parse(body.bytes, body.length, answer, &error), &error))
        return false;
    fuzz_require_utf8(answer->output.bytes, answer->output.length);
    for (size_t i = 0; i < answer->token_count; i++)
        require(!(token_gap(&answer->tokens[i]) < 0), "the likeliest candidate comes first");
    require(!compare_answers(answer, answer).splits, answer->output.bytes);

    json_t *prompt = json_pack("{s:s}", "prompt", "a");
    json_t *ties = ties_describe(prompt, answer, &(tie_options){.threshold = 1, .noise = 0.1});
    require(ties, "");
    json_decref(ties);
    json_decref(prompt);
    return true;
}

static bool measure(sb_string input) {
    endpoint_answer a = {0}, b = {0};
    bool are_answers = read_answer(fuzz_next_part(&input), &a) && read_answer(input, &b);
    if (are_answers) {
        require(compare_answers(&a, &b).splits == compare_answers(&b, &a).splits, "");
        gap_log log = {0};
        require(gap_log_add_group(&log, "a", NULL) == SB_OK &&
                    gap_group_add_answers(log.groups, &a, &b, NULL) == SB_OK,
                "");
        require(log.groups->pairs->compared <= log.groups->pairs->count, "");
        gap_log_free(&log);
    }
    answer_free(&a);
    answer_free(&b);
    return are_answers;
}

/* ---- The reply to a request for two embeddings ---- */

static bool embeddings(sb_string body) {
    endpoint_answer answer;
    sb_error error = {0};
    bool read = fuzz_succeeded(vectors_parse(body.bytes, body.length, 2, &answer, &error), &error);
    for (size_t i = 0; read && i < 2; i++)
        require(isfinite(answer.vectors[i][answer.dimensions - 1]), "");
    answer_free(&answer);
    return read;
}

/* ---- The proxy: a request's query, type and body, then the upstream's head and body ---- */

static const match_rules no_rules;

static void pass_on(void *sent, const http_response *head, const sb_buffer *events) {
    (void)head;
    if (strcmp(events->bytes, ":\n\n") != 0)
        sb_buffer_append(sent, events->bytes, events->length);
}

static void check_replay(const json_t *record, const sb_buffer *cassette, const sb_buffer *sent) {
    json_t *stored;
    http_response replayed;
    request_key then, now;
    sb_error error = {0};
    const char *path = fuzz_write("cassette.json", fuzz_bytes(cassette));
    require(cassette_read(path, &stored, &error) == SB_OK && stored, error.message);
    require(cassette_render(stored, &replayed, &error) == SB_OK, error.message);
    require(fuzz_same(&replayed.body, sent) || json_object_get(stored, "scrubbed"),
            cassette->bytes);
    require(key_of(stored, &no_rules, &then, &error) == SB_OK &&
                key_of(record, &no_rules, &now, &error) == SB_OK,
            error.message);
    require(strcmp(then.hash, now.hash) == 0, cassette->bytes);
    json_decref(then.value);
    json_decref(now.value);
    http_response_free(&replayed);
    json_decref(stored);
}

/* `sent` gets what the client would, and `cassette` stays empty unless the reply is whole. */
static json_t *record(const wire_request *request, sb_buffer *cassette, sb_buffer *sent) {
    secrets known = {0};
    recording run = {.secrets = &known, .origin = "http://a", .stream = pass_on, .context = sent};
    require(request_describe(request, &no_rules, &known, &run.record, &run.error) == SB_OK,
            run.error.message);
    recording_result result =
        recording_run(&run, client(), (http_request){.url = "http://a.invalid"});
    require(result != RECORDING_BROKEN || !fuzz_succeeded(run.error.status, &run.error), "");
    if (result == RECORDING_WHOLE) {
        cassette_write(cassette, run.record);
        sb_buffer_append(sent, run.reply.body.bytes, run.reply.body.length);
    }
    recording_free(&run);
    sb_buffer_free(&known.values);
    return run.record;
}

static bool proxy(sb_string input) {
    char *query = fuzz_text(fuzz_next_part(&input)), *type = fuzz_text(fuzz_next_part(&input));
    sb_string body = fuzz_next_part(&input);
    wire_request request = {.method = "POST",
                            .path = "/v1/a",
                            .query = query,
                            .content_type = type,
                            .body = body.bytes,
                            .body_length = body.length};
    wire.head = fuzz_next_part(&input);
    wire.body = input;

    sb_buffer cassettes[2] = {{0}}, sent[2] = {{0}};
    json_t *recorded = record(&request, &cassettes[0], &sent[0]);
    bool is_whole = cassettes[0].length;
    if (is_whole)
        check_replay(recorded, &cassettes[0], &sent[0]);
    wire.piece = 1 + input.length % 7;
    json_decref(record(&request, &cassettes[1], &sent[1]));
    require(fuzz_same(&cassettes[0], &cassettes[1]) && fuzz_same(&sent[0], &sent[1]),
            "where the body was cut into pieces made a difference");

    for (int i = 0; i < 2; i++) {
        sb_buffer_free(&cassettes[i]);
        sb_buffer_free(&sent[i]);
    }
    json_decref(recorded);
    sb_free(query);
    sb_free(type);
    return is_whole;
}

/* ---- The hub: a model's name, then the head and body that answer a lookup and a listing ---- */

static void require_inside_cache(hub_path path) {
    require(strncmp(path.text, "cache/models--", strlen("cache/models--")) == 0 &&
                !strstr(path.text, "/../") && !hub_ends_with(path.text, "/.."),
            path.text);
}

static bool look_up(hub_repository repository) {
    hub_file found;
    sb_error error = {0};
    if (!fuzz_succeeded(hub_look_up(&repository, "a", &found, &error), &error) || !found.exists)
        return false;
    require_inside_cache(hub_snapshot_path(&repository, found.etag));
    return true;
}

static bool pick_file(hub_repository repository) {
    json_t *files;
    const char *first;
    sb_error error = {0};
    bool picked =
        fuzz_succeeded(hub_list(&repository, &files, &error), &error) &&
        fuzz_succeeded(hub_pick_gguf(files, repository.name.variant, &first, &error), &error);
    if (picked) {
        hub_path last = hub_gguf_part(first, hub_gguf_part_count(first));
        require(strlen(last.text) == strlen(first) && hub_is_safe_path(last.text), last.text);
        require_inside_cache(hub_snapshot_path(&repository, last.text));
    }
    json_decref(files);
    return picked;
}

static bool hub(sb_string input) {
    hub_repository repository = {
        .settings = {.endpoint = {"http://hub.invalid"}, .cache = {"cache"}},
        .client = client(),
        .fallback = HUB_FALLBACK_WHOLE}; /* so nothing is tried again */
    char *name = fuzz_text(fuzz_next_part(&input));
    bool is_name = hub_parse_name(name, &repository.name);
    sb_free(name);
    if (!is_name)
        return false;
    require_inside_cache(hub_snapshot_path(&repository, repository.name.revision));
    require_inside_cache(hub_snapshot_path(&repository, repository.name.variant));
    wire.head = fuzz_next_part(&input);
    wire.body = input;
    bool exists = look_up(repository);
    return pick_file(repository) && exists;
}

bool fuzz_input(sb_string input) {
    static fuzz_reader *const readers[] = {measure, proxy, hub, embeddings};
    wire.piece = SIZE_MAX;
    return fuzz_dispatch(readers, SB_COUNT(readers), input);
}
