/* What the commands `serve` and `proxy` share. */
#ifndef SB_CLI_LISTEN_FLAGS_H
#define SB_CLI_LISTEN_FLAGS_H

#include "cli/options.h"
#include "net/httpd/supervisor.h"

extern const option listen_options[];

/* Fills in what those flags and the command say, and leaves the other members alone. */
void listen_flags_apply(char **command, uint16_t default_port, httpd_options *http,
                        supervisor_options *life);

/* Tells whoever waits on stdout that the server is ready. A command has stdout to itself. */
void listen_print_url(const httpd *server, const supervisor_options *life);

/* Reports why a server could not run, and gives the status to exit with. */
int listen_report_error(const sb_error *error, const supervisor_outcome *outcome);

#endif
