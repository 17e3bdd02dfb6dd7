#include "cli/listen_flags.h"

#include <stdio.h>

static struct {
    const char *host;
    uint32_t port, drain_seconds;
    bool has_port;
    option_texts origins, hosts;
} flags = {.host = "127.0.0.1", .drain_seconds = 30};

const option listen_options[] = {
    {"host", "ADDRESS", "the address to listen on (default 127.0.0.1)", .text = &flags.host},
    {"port", "N",
     "the port to listen on; 0 takes any free one (default 8000 for serve and 8100 for proxy, or 0 "
     "with a COMMAND)",
     .count = &flags.port, .max = UINT16_MAX, .given = &flags.has_port},
    {"allow-origin", "ORIGIN",
     "let in web pages from this origin (CORS), as http://localhost:3000, or * for all (default: "
     "none)",
     .texts = &flags.origins},
    {"allow-host", "NAME",
     "accept this name in the Host header, or * for all (default: on loopback, only its own names)",
     .texts = &flags.hosts},
    {"drain-timeout", "SECONDS",
     "how long requests may go on after SIGTERM or the end of the COMMAND (default 30)",
     .count = &flags.drain_seconds},
    {0},
};

void listen_flags_apply(char **command, uint16_t default_port, httpd_options *http,
                        supervisor_options *life) {
    http->host = flags.host;
    http->port = flags.has_port || command ? (uint16_t)flags.port : default_port;
    http->origins = flags.origins.items;
    http->origin_count = flags.origins.count;
    http->hosts = flags.hosts.items;
    http->host_count = flags.hosts.count;
    *life = (supervisor_options){flags.drain_seconds, command};
}

void listen_print_url(const httpd *server, const supervisor_options *life) {
    if (life->command)
        return;
    puts(httpd_base_url(server));
    report_flush();
}

int listen_report_error(const sb_error *error, const supervisor_outcome *outcome) {
    int status = report_error(error);
    return outcome->exit_status ? outcome->exit_status : status;
}
