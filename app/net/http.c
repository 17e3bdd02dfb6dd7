#include "net/http.h"

#include "base/alloc.h"
#include "base/util.h"
#include "net/url.h"

#include <curl/curl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    REDIRECT_LIMIT = 10,
    HEADER_LIMIT = 1 << 20,
    BODY_LIMIT = 256 << 20,
    LONGEST_TIMEOUT_SECONDS = 86400, /* libcurl refuses what overflows its milliseconds */
    NAP_NANOSECONDS = 200000000,     /* between two looks at `cancel` */
};

struct http_client {
    CURL *curl;
};

/* One request on the wire. */
typedef struct {
    const http_request *request;
    http_response *response;
    sb_error *error;
    sb_status failure; /* of a callback */
    bool streamed;
} transfer;

static void start_curl(void) {
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

sb_status http_client_new(http_client **out, sb_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    *out = SB_NEW(http_client);
    if (*out && ((*out)->curl = curl_easy_init()))
        return SB_OK;
    sb_free(*out);
    *out = NULL;
    return SB_FAIL_NOMEM(error);
}

void http_client_free(http_client *client) {
    if (client)
        curl_easy_cleanup(client->curl);
    sb_free(client);
}

void http_response_free(http_response *response) {
    sb_buffer_free(&response->headers);
    sb_buffer_free(&response->body);
    *response = (http_response){0};
}

const char *http_header(const http_response *response, const char *name) {
    for (size_t at = 0; at < response->headers.length && !response->headers.failed;) {
        const char *key = response->headers.bytes + at, *value = key + strlen(key) + 1;
        if (strcmp(key, name) == 0)
            return value;
        at += strlen(key) + strlen(value) + 2;
    }
    return NULL;
}

void http_append_escaped(sb_buffer *url, const char *text, const char *keep) {
    for (; *text; text++) {
        char lower = (char)(*text | 0x20);
        if ((lower >= 'a' && lower <= 'z') || strchr("0123456789-._~", *text) ||
            strchr(keep, *text))
            sb_buffer_append_byte(url, *text);
        else
            sb_buffer_printf(url, "%%%02X", (uint8_t)*text);
    }
}

/* Control characters become spaces, so that a value is safe to show on a terminal. */
static void append_header(sb_buffer *headers, const char *line, const char *colon,
                          const char *end) {
    for (const char *at = line; at < colon; at++)
        sb_buffer_append_byte(headers, (char)(*at >= 'A' && *at <= 'Z' ? *at | 0x20 : *at));
    sb_buffer_append_byte(headers, '\0');
    const char *value = colon + 1;
    while (value < end && (uint8_t)*value <= ' ')
        value++;
    while (value < end && (uint8_t)end[-1] <= ' ')
        end--;
    for (; value < end; value++)
        sb_buffer_append_byte(headers, (char)((uint8_t)*value < ' ' ? ' ' : *value));
    sb_buffer_append_byte(headers, '\0');
}

static sb_status check_size(const sb_buffer *buffer, size_t limit, sb_error *error) {
    if (buffer->length > limit)
        return SB_FAIL(error, SB_ERR_LIMIT, "the server's reply is longer than %zu bytes", limit);
    return buffer->failed ? SB_FAIL_NOMEM(error) : SB_OK;
}

static size_t on_header(char *line, size_t size, size_t count, void *context) {
    transfer *t = context;
    size_t length = size * count;
    const char *space = memchr(line, ' ', length), *colon = memchr(line, ':', length);
    if (length > 5 && memcmp(line, "HTTP/", 5) == 0 && space && line + length - space > 4) {
        /* An interim response or a proxy's may have come before this one. */
        http_response_free(t->response);
        t->response->status = (int)strtol(space, NULL, 10);
    } else if (colon && !memchr(line, '\0', length)) {
        append_header(&t->response->headers, line, colon, line + length);
    }
    t->failure = check_size(&t->response->headers, HEADER_LIMIT, t->error);
    return t->failure == SB_OK ? length : 0;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *context) {
    transfer *t = context;
    size_t length = size * count;
    if (t->request->receive && http_succeeded(t->response)) {
        t->streamed = true;
        t->failure = t->request->receive(t->request->context, t->response, bytes, length, t->error);
    } else {
        sb_buffer_append(&t->response->body, bytes, length);
        t->failure = check_size(&t->response->body, BODY_LIMIT, t->error);
    }
    return t->failure == SB_OK ? length : 0;
}

static int on_progress(void *context, curl_off_t to_receive, curl_off_t received,
                       curl_off_t to_send, curl_off_t sent) {
    (void)to_receive, (void)received, (void)to_send, (void)sent;
    transfer *t = context;
    if (*t->request->cancel)
        t->failure = SB_FAIL(t->error, SB_ERR_CANCELLED, "the request was cancelled");
    return t->failure != SB_OK;
}

/* libcurl itself reads none of these variables. */
static void trust_certificates(CURL *curl) {
    static const char *const bundles[] = {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"};
    for (size_t i = 0; i < SB_COUNT(bundles); i++) {
        const char *path = getenv(bundles[i]);
        if (path && *path)
            curl_easy_setopt(curl, CURLOPT_CAINFO, path);
    }
    const char *folder = getenv("SSL_CERT_DIR");
    if (folder && *folder)
        curl_easy_setopt(curl, CURLOPT_CAPATH, folder);
}

static void describe_request(CURL *curl, const http_request *request) {
    char agent[64];
    snprintf(agent, sizeof agent, "samebits/%s", sb_version());
    curl_easy_setopt(curl, CURLOPT_USERAGENT, agent);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 256L << 10);
    if (request->body) {
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_length);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body);
    }
    if (request->method && strcmp(request->method, "HEAD") == 0)
        curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    else
        curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method ? request->method : "GET");
    if (request->timeout > 0) {
        long seconds = (long)SB_MIN(request->timeout + 0.999, (double)LONGEST_TIMEOUT_SECONDS);
        curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, seconds);
        curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, seconds);
        curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    }
}

static sb_status add_header(struct curl_slist **list, const char *line, sb_error *error) {
    if (strpbrk(line, "\r\n"))
        return SB_FAIL(error, SB_ERR_ARGUMENT, "a header or token contains a line break");
    struct curl_slist *longer = curl_slist_append(*list, line);
    if (!longer)
        return SB_FAIL_NOMEM(error);
    *list = longer;
    return SB_OK;
}

static sb_status list_headers(const http_request *request, bool with_token,
                              struct curl_slist **list, sb_error *error) {
    SB_TRY(add_header(list, "Expect:", error)); /* or libcurl waits before a long body */
    for (const char *const *line = request->headers; line && *line; line++)
        SB_TRY(add_header(list, *line, error));
    if (!with_token || !request->bearer_token)
        return SB_OK;
    sb_buffer line = {0};
    sb_buffer_printf(&line, "Authorization: Bearer %s", request->bearer_token);
    sb_status status = line.failed ? SB_FAIL_NOMEM(error) : add_header(list, line.bytes, error);
    sb_buffer_free(&line);
    return status;
}

static http_fault fault_of(CURLcode result) {
    switch (result) {
    case CURLE_GOT_NOTHING:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
    case CURLE_PARTIAL_FILE:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
        return HTTP_FAULT_BROKEN;
    case CURLE_OPERATION_TIMEDOUT:
        return HTTP_FAULT_SILENT;
    case CURLE_COULDNT_CONNECT:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_SSL_CONNECT_ERROR:
        return HTTP_FAULT_UNREACHABLE;
    default:
        return HTTP_FAULT_NONE;
    }
}

static sb_status perform(CURL *curl, const char *url, struct curl_slist *headers, transfer *t) {
    char cause[CURL_ERROR_SIZE] = "";
    curl_easy_reset(curl);
    describe_request(curl, t->request);
    trust_certificates(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, t);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, t);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, t);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, (long)!t->request->cancel);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause);
    CURLcode result = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    if (t->failure != SB_OK || result == CURLE_OK)
        return t->failure;
    t->response->fault = fault_of(result);
    return SB_FAIL(t->error, SB_ERR_SYSTEM, "%s", *cause ? cause : curl_easy_strerror(result));
}

static sb_status send_to(CURL *curl, const char *url, transfer *t) {
    http_response_free(t->response);
    if (!url_is_http(url))
        return SB_FAIL(t->error, SB_ERR_ARGUMENT, "%s is not an http:// or https:// address", url);
    struct curl_slist *headers = NULL;
    sb_status status =
        list_headers(t->request, url_same_origin(t->request->url, url), &headers, t->error);
    if (status == SB_OK)
        status = perform(curl, url, headers, t);
    curl_slist_free_all(headers);
    return status;
}

static const char *redirect_to_follow(CURL *curl, const http_request *request) {
    const char *target = NULL;
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &target);
    if (!target || request->follow == HTTP_FOLLOW_NONE)
        return NULL;
    return request->follow == HTTP_FOLLOW_ALL || url_same_origin(request->url, target) ? target
                                                                                       : NULL;
}

static sb_status send_and_follow(CURL *curl, transfer *t) {
    SB_TRY(send_to(curl, t->request->url, t));
    const char *target;
    for (int hops = 0; (target = redirect_to_follow(curl, t->request)); hops++) {
        if (hops == REDIRECT_LIMIT)
            return SB_FAIL(t->error, SB_ERR_SYSTEM, "more than %d redirects", REDIRECT_LIMIT);
        char *url = sb_strdup(target); /* the next request frees libcurl's copy */
        sb_status status = url ? send_to(curl, url, t) : SB_FAIL_NOMEM(t->error);
        sb_free(url);
        SB_TRY(status);
    }
    return SB_OK;
}

static double read_seconds(const char *text, double unit) {
    return text && *text >= '0' && *text <= '9' ? strtod(text, NULL) * unit : -1;
}

double http_retry_after(const http_response *response) {
    const char *text = http_header(response, "retry-after");
    double seconds = read_seconds(http_header(response, "retry-after-ms"), 0.001);
    if (seconds >= 0 || (seconds = read_seconds(text, 1)) >= 0)
        return seconds;
    time_t date = text ? curl_getdate(text, NULL) : -1;
    return date >= 0 ? SB_MAX(difftime(date, time(NULL)), 0.0) : -1;
}

sb_status http_wait(double seconds, const atomic_bool *cancel, sb_error *error) {
    for (int64_t left = (int64_t)(seconds * 1e9); left > 0 && !(cancel && *cancel);
         left -= NAP_NANOSECONDS)
        nanosleep(&(struct timespec){.tv_nsec = (long)SB_MIN(left, NAP_NANOSECONDS)}, NULL);
    return cancel && *cancel ? SB_FAIL(error, SB_ERR_CANCELLED, "the request was cancelled")
                             : SB_OK;
}

static bool may_pass(const transfer *t, sb_status result) {
    int status = t->response->status;
    if (result != SB_OK)
        return !t->streamed && t->response->fault == HTTP_FAULT_BROKEN;
    return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

static double seconds_to_wait(const transfer *t, unsigned tries) {
    double seconds = t->request->asked_wait ? t->request->asked_wait(t->response) : -1;
    if (seconds >= 0 || (seconds = http_retry_after(t->response)) >= 0)
        return seconds;
    return 0.25 * (1 << SB_MIN(tries, 6u));
}

sb_status http_send(http_client *client, const http_request *request, http_response *response,
                    sb_error *error) {
    *response = (http_response){0};
    for (unsigned tries = 0;; tries++) {
        transfer t = {.request = request, .response = response, .error = error};
        sb_status status = send_and_follow(client->curl, &t);
        double seconds = seconds_to_wait(&t, tries);
        if (tries == request->retries || !may_pass(&t, status) ||
            seconds > HTTP_LONGEST_WAIT_SECONDS)
            return status;
        char cause[32];
        snprintf(cause, sizeof cause, "HTTP status %d", response->status);
        observer_note(request->observer, "%s; trying again in %g s",
                      response->fault ? "the connection broke" : cause, seconds);
        SB_TRY(http_wait(seconds, request->cancel, error));
    }
}
