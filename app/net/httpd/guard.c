/* Keeps web pages away from a server that has no key. A browser sends any page's requests to any
 * address, and lets the page read the replies if its own name is made to resolve there. The Origin
 * header gives away the first, and the Host header the second. */
#include "net/httpd/private.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._"

/* The parts of an origin, or of a Host header, which has no scheme. */
typedef struct {
    char scheme[32], name[256]; /* an IPv6 address is without its brackets */
    long port;                  /* 0 for the scheme's usual one */
} site;

static bool copy_part(char *into, size_t size, const char *text, size_t length) {
    snprintf(into, size, "%.*s", (int)length, text);
    return length > 0 && length < size;
}

static bool parse_host(const char *text, site *out) {
    bool is_v6 = *text == '[';
    text += is_v6;
    size_t length = strspn(text, is_v6 ? "0123456789abcdefABCDEF:." : NAME_CHARACTERS);
    if (!copy_part(out->name, sizeof out->name, text, length) || (is_v6 && text[length] != ']'))
        return false;
    if (out->name[length - 1] == '.')
        out->name[length - 1] = '\0';
    text += length + is_v6;
    if (*text == ':') {
        out->port = strtol(++text, NULL, 10);
        text += strspn(text, "0123456789");
    }
    return !*text || strcmp(text, "/") == 0;
}

static bool parse_origin(const char *text, site *out) {
    const char *separator = strstr(text, "://");
    if (!separator ||
        !copy_part(out->scheme, sizeof out->scheme, text, (size_t)(separator - text)) ||
        !parse_host(separator + strlen("://"), out))
        return false;
    if (out->port == (strcasecmp(out->scheme, "https") == 0 ? 443 : 80))
        out->port = 0;
    return true;
}

static bool is_address(const char *name) {
    struct in6_addr address;
    return inet_pton(AF_INET, name, &address) == 1 || inet_pton(AF_INET6, name, &address) == 1;
}

/* A client that connects to 0.0.0.0 or :: reaches loopback too. */
static bool is_loopback(const char *name) {
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, name, &v4) == 1)
        return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET || v4.s_addr == htonl(INADDR_ANY);
    if (inet_pton(AF_INET6, name, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6) || IN6_IS_ADDR_UNSPECIFIED(&v6);
    const char *dot = strrchr(name, '.');
    return strcasecmp(dot ? dot + 1 : name, "localhost") == 0;
}

static bool is_wildcard(const char *rule) {
    return strcmp(rule, "*") == 0;
}

static bool is_same_origin(const char *a, const char *b) {
    site first = {0}, second = {0};
    if (!parse_origin(a, &first) || !parse_origin(b, &second))
        return strcmp(a, b) == 0;
    return strcasecmp(first.scheme, second.scheme) == 0 &&
           strcasecmp(first.name, second.name) == 0 && first.port == second.port;
}

static bool allows_origin(const httpd_options *rules, const char *origin) {
    for (size_t i = 0; i < rules->origin_count; i++)
        if (is_wildcard(rules->origins[i]) || is_same_origin(rules->origins[i], origin))
            return true;
    return false;
}

static bool is_own_host(const httpd_options *rules, const site *host) {
    for (size_t i = 0; i < rules->host_count; i++) {
        site allowed = {0};
        if (is_wildcard(rules->hosts[i]) ||
            (parse_host(rules->hosts[i], &allowed) && strcasecmp(allowed.name, host->name) == 0))
            return true;
    }
    return is_loopback(host->name) || strcasecmp(host->name, rules->host) == 0;
}

/* To agree with the Host header is not enough: a stranger's name may resolve to this server. */
static bool is_own_origin(const httpd_options *rules, const char *text, const site *host) {
    site origin = {0};
    if (!parse_origin(text, &origin) || origin.port != host->port)
        return false;
    if (strcasecmp(origin.name, host->name) == 0)
        return is_address(host->name) || is_own_host(rules, host);
    return is_loopback(origin.name) && is_loopback(host->name);
}

/* A page's images, scripts and frames are fetched without an Origin. A followed link is no harm. */
static bool is_embedded_by_other_site(const httpd_exchange *exchange) {
    const char *from = httpd_header(exchange, "Sec-Fetch-Site");
    const char *destination = httpd_header(exchange, "Sec-Fetch-Dest");
    return from && (strcmp(from, "cross-site") == 0 || strcmp(from, "same-site") == 0) &&
           !(destination && strcmp(destination, "document") == 0);
}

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
    const httpd_options *rules = &exchange->server->options;
    const char *origin = httpd_header(exchange, "Origin"), *name = httpd_header(exchange, "Host");
    bool is_allowed = origin && allows_origin(rules, origin);

    /* Every browser sends a Host, so a request without one is not a page's. */
    site host = {0};
    bool has_host = name && *name;
    if (has_host && !parse_host(name, &host))
        host = (site){0};
    bool is_foreign_host =
        has_host && !exchange->server->listening.exposed && !is_own_host(rules, &host);
    bool is_foreign_page = origin ? !is_allowed && !is_own_origin(rules, origin, &host)
                                  : is_embedded_by_other_site(exchange);
    if (rules->has_key || (!is_foreign_host && !is_foreign_page))
        return !is_allowed || !answer_cors(exchange);
    if (is_foreign_host)
        httpd_reply_error(exchange, 403, "host_not_allowed",
                          "the Host '%.255s' is not a name of this server; see --allow-host", name);
    else
        httpd_reply_error(exchange, 403, "origin_not_allowed",
                          "web pages from %.255s may not use this server; see --allow-origin",
                          origin ? origin : "other sites");
    return false;
}

sb_status httpd_guard_check(const httpd_options *rules, sb_error *error) {
    for (size_t i = 0; i < rules->origin_count; i++) {
        const char *origin = rules->origins[i];
        if (!is_wildcard(origin) && strcmp(origin, "null") != 0 &&
            !parse_origin(origin, &(site){0}))
            return SB_FAIL(error, SB_ERR_ARGUMENT,
                           "--allow-origin needs an origin without a path, as "
                           "https://app.example:8443, or *, not '%s'",
                           origin);
    }
    for (size_t i = 0; i < rules->host_count; i++)
        if (!is_wildcard(rules->hosts[i]) && !parse_host(rules->hosts[i], &(site){0}))
            return SB_FAIL(error, SB_ERR_ARGUMENT,
                           "--allow-host needs a name, as llm.example, or *, not '%s'",
                           rules->hosts[i]);
    return SB_OK;
}
