/* When a server stops: on a signal, or when the command that it was started for ends. */
#ifndef SB_NET_SUPERVISOR_H
#define SB_NET_SUPERVISOR_H

#include "net/httpd.h"

/* The OPENAI_API_KEY of a command that would have none. */
#define SUPERVISOR_STAND_IN_KEY "samebits"

typedef struct {
    uint32_t drain_seconds; /* for requests in progress to finish, once told to stop */
    char *const *command;   /* NULL, or a program and its arguments, ending with NULL */
    const char *base_url;   /* for the command's OPENAI_BASE_URL */
    const char *api_key;    /* for its OPENAI_API_KEY; NULL if any key will do */

    /* May be NULL. Called once signals are handled, before the command starts. */
    void (*ready)(const void *context);
    /* Needed after supervisor_outlive_hangups(). It gets `ready_context` too. */
    void (*reopen)(const void *context);
    const void *ready_context;

    bool *interrupted; /* may be NULL; set if a signal asks for a stop, whatever the command does */
} supervisor_options;

/* From here on, SIGHUP is a request to reopen files, unless it means that the terminal has closed.
 * Call it before anything slow. */
void supervisor_outlive_hangups(void);

/* Runs the server until it has drained. Without a command, SIGTERM, SIGINT or SIGHUP begins the
 * drain and a second one cuts it short. With one, those signals go to the command. Either way the
 * process is gone a few seconds after the second, or after the time to drain.
 *
 * *exit_status is 0, or the command's as a shell reports it: 128 + N for signal N, and along with a
 * failure, 127 if it was not found and 126 if it could not be run.
 *
 * A process calls this once: the signal handlers stay. */
sb_status supervisor_run(httpd *server, httpd_handler *handler, void *context,
                         const supervisor_options *options, int *exit_status, sb_error *error);

#endif
