/* Turns the guard's verdict into a refusal, or into CORS headers. */
#include "net/httpd_private.h"

#include <string.h>

static void echo_header(httpd_exchange *exchange, const char *asked, const char *answer) {
    const char *value = httpd_header(exchange, asked);
    if (value)
        httpd_add_header(exchange, answer, value);
}

/* Returns whether the request was a preflight, which has no key and so is answered here. */
static bool answer_cors(httpd_exchange *exchange) {
    echo_header(exchange, "Origin", "Access-Control-Allow-Origin");
    httpd_add_header(exchange, "Vary", "Origin");
    if (strcmp(httpd_method(exchange), "OPTIONS") != 0 ||
        !httpd_header(exchange, "Access-Control-Request-Method")) {
        httpd_add_header(exchange, "Access-Control-Expose-Headers", "*");
        return false;
    }
    echo_header(exchange, "Access-Control-Request-Method", "Access-Control-Allow-Methods");
    echo_header(exchange, "Access-Control-Request-Headers", "Access-Control-Allow-Headers");
    echo_header(exchange, "Access-Control-Request-Private-Network",
                "Access-Control-Allow-Private-Network");
    httpd_add_header(exchange, "Access-Control-Max-Age", "600");
    httpd_reply(exchange, HTTP_NOCONTENT, "text/plain", NULL);
    return true;
}

bool httpd_guard_admits(httpd_exchange *exchange) {
    const httpd *server = exchange->server;
    guard_request request = {.origin = httpd_header(exchange, "Origin"),
                             .host = httpd_header(exchange, "Host"),
                             .fetch_site = httpd_header(exchange, "Sec-Fetch-Site"),
                             .fetch_destination = httpd_header(exchange, "Sec-Fetch-Dest"),
                             .listening_name = server->listening_name,
                             .on_loopback = server->on_loopback};
    guard_verdict verdict = guard_judge(&server->options.guard, &request);
    if (verdict == GUARD_PASS_WITH_CORS)
        return !answer_cors(exchange);
    if (verdict == GUARD_FOREIGN_HOST)
        httpd_reply_error(exchange, 403, "host_not_allowed",
                          "the Host '%.255s' is not a name of this server; see --allow-host",
                          request.host);
    else if (verdict == GUARD_FOREIGN_ORIGIN)
        httpd_reply_error(exchange, 403, "origin_not_allowed",
                          "web pages from %.255s may not use this server; see --allow-origin",
                          request.origin ? request.origin : "other sites");
    return verdict == GUARD_PASS;
}
