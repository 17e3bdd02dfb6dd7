/* A listening TCP socket. */
#ifndef SB_NET_LISTENER_H
#define SB_NET_LISTENER_H

#include "samebits/base.h"

typedef struct {
    int socket;       /* non-blocking; -1 once closed or handed over */
    const char *name; /* the host, as it was given */
    bool exposed;     /* other machines can reach it */
    char origin[96];  /* where this machine reaches it, as "http://127.0.0.1:8000" */
} listener;

/* `host` is borrowed. Port 0 takes any free one. Connections wait in the backlog until a server
 * takes the socket. */
sb_status listener_open(const char *host, uint16_t port, listener *out, sb_error *error);
void listener_close(listener *listening);

#endif
