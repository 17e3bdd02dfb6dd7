#include "net/httpd/listener.h"

#include "base/error.h"
#include "base/file.h"
#include "base/util.h"

#include <errno.h>
#include <event2/util.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum { BACKLOG = 4096, WANTED_DESCRIPTORS = 10240 };

/* The usual soft limit, 1,024 or less, is about what one OpenAI client may open by itself. */
static void raise_descriptor_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= WANTED_DESCRIPTORS)
        return;
    limit.rlim_cur = SB_MIN(limit.rlim_max, (rlim_t)WANTED_DESCRIPTORS);
    setrlimit(RLIMIT_NOFILE, &limit);
}

static int listen_on(const struct addrinfo *address) {
    int fd = socket(address->ai_family, SOCK_STREAM, 0);
    if (fd < 0)
        return -1;
    /* Accepted sockets inherit TCP_NODELAY, without which a token could wait for an ACK. */
    int on = 1;
    if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
        evutil_make_listen_socket_reuseable(fd) == 0 && evutil_make_socket_nonblocking(fd) == 0 &&
        evutil_make_socket_closeonexec(fd) == 0 &&
        bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, BACKLOG) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static bool describe(listener *listening) {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } bound = {.v6 = {0}};
    socklen_t size = sizeof bound;
    if (getsockname(listening->socket, &bound.any, &size) != 0)
        return false;

    bool is_v6 = bound.any.sa_family == AF_INET6;
    if (is_v6) {
        listening->exposed = !IN6_IS_ADDR_LOOPBACK(&bound.v6.sin6_addr);
        if (IN6_IS_ADDR_UNSPECIFIED(&bound.v6.sin6_addr))
            bound.v6.sin6_addr = in6addr_loopback;
    } else {
        listening->exposed = ntohl(bound.v4.sin_addr.s_addr) >> 24 != IN_LOOPBACKNET;
        if (bound.v4.sin_addr.s_addr == htonl(INADDR_ANY))
            bound.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    }
    char host[64], port[8];
    if (getnameinfo(&bound.any, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return false;
    snprintf(listening->base_url, sizeof listening->base_url,
             is_v6 ? "http://[%s]:%s/v1" : "http://%s:%s/v1", host, port);
    return true;
}

sb_status listener_open(const char *host, uint16_t port, listener *out, sb_error *error) {
    *out = (listener){.socket = -1};
    char service[8], name[300];
    snprintf(service, sizeof service, "%u", port);
    snprintf(name, sizeof name, "%s port %u", host, port);

    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *addresses;
    int failure = getaddrinfo(host, service, &hints, &addresses);
    if (failure)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "cannot listen on %s: %s", name,
                       gai_strerror(failure));

    raise_descriptor_limit();
    for (struct addrinfo *each = addresses; each && out->socket < 0; each = each->ai_next)
        out->socket = listen_on(each);
    sb_status status = SB_OK;
    if (out->socket < 0 || !describe(out)) {
        status = SB_FAIL_SYSTEM(error, "listen on", name);
        listener_close(out);
    }
    freeaddrinfo(addresses);
    return status;
}

void listener_close(listener *listening) {
    if (listening->socket >= 0)
        close(listening->socket);
    listening->socket = -1;
}
