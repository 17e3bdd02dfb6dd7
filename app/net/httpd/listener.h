/* A listening TCP socket. */
#ifndef SB_NET_HTTPD_LISTENER_H
#define SB_NET_HTTPD_LISTENER_H

#include "samebits/base.h"

typedef struct {
    int socket;        /* non-blocking; -1 once closed or handed over */
    bool exposed;      /* other machines can reach it */
    char base_url[96]; /* where this machine reaches it */
} listener;

/* Port 0 takes any free one. Connections wait in the backlog until a server
 * takes the socket. */
sb_status listener_open(const char *host, uint16_t port, listener *out, sb_error *error);
void listener_close(listener *listening);

#endif
