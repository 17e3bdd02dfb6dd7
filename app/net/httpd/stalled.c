/* A client may stall until the idle timeout, but not once others need what it holds. */
#include "net/httpd/private.h"

#include "base/alloc.h"
#include "base/util.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { STALL_MS = 5000, MOST_DESCRIPTORS_SEARCHED = 1 << 16 };

typedef enum { BY_SENDING, BY_READING } progress;

static bool has_stalled(int socket, progress direction) {
#ifdef __linux__
    struct tcp_info info;
    if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) != 0 ||
        info.tcpi_state == TCP_LISTEN)
        return false;
    return info.tcpi_last_data_sent > STALL_MS &&
           (direction == BY_READING || info.tcpi_last_data_recv > STALL_MS);
#else
    (void)socket, (void)direction;
    return false;
#endif
}

void httpd_drop_stalled_readers(httpd *server) {
    for (httpd_exchange *each = LIST_FIRST(&server->exchanges), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (httpd_exchange_unsent(each) && has_stalled(httpd_exchange_socket(each), BY_READING))
            httpd_exchange_drop(each);
    }
}

static in_port_t port_of(int socket) {
    struct sockaddr_in6 address = {0}; /* An IPv4 address has its port in the same place. */
    getsockname(socket, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    return address.sin6_port;
}

/* A request may have waited long in the backlog, and not have been read yet. */
static bool is_idle_client(int socket, in_port_t port) {
    int unread;
    return has_stalled(socket, BY_SENDING) && port_of(socket) == port &&
           ioctl(socket, FIONREAD, &unread) == 0 && !unread;
}

/* evhttp keeps no list of connections that others can see. It frees one that has been shut down. */
void httpd_drop_idle_clients(httpd *server) {
    size_t count = (size_t)SB_MIN(sysconf(_SC_OPEN_MAX), (long)MOST_DESCRIPTORS_SEARCHED);
    bool *has_exchange = sb_alloc_zeroed(count, sizeof *has_exchange);
    if (!has_exchange)
        return;
    const httpd_exchange *exchange;
    LIST_FOREACH(exchange, &server->exchanges, link)
    if (exchange->request && (size_t)httpd_exchange_socket(exchange) < count)
        has_exchange[httpd_exchange_socket(exchange)] = true;
    in_port_t port = port_of(evhttp_bound_socket_get_fd(server->port));
    for (int socket = STDERR_FILENO + 1; (size_t)socket < count; socket++)
        if (!has_exchange[socket] && is_idle_client(socket, port))
            shutdown(socket, SHUT_RDWR);
    sb_free(has_exchange);
}
