#include "proxy/proxy.h"
#include "cli/commands.h"
#include "cli/guard_flags.h"
#include "cli/options.h"
#include "net/supervisor.h"

#include <inttypes.h>

/* Not serve's port, so that the two can run side by side. */
enum { DEFAULT_PORT = 8100, MAX_BODY_BYTES = 512 << 20, IDLE_SECONDS = 300 };

static const option_choice mode_choices[] = {
    {"auto", MODE_AUTO}, {"record", MODE_RECORD}, {"replay", MODE_REPLAY}, {0}};

typedef struct {
    const char *upstream, *cassettes, *host, *key_variable;
    int mode;
    option_texts ignored, scrubbed, headers;
    guard_flags guard;
    uint32_t port, connections, timeout_seconds, drain_seconds, max_body_bytes;
    bool has_mode, has_port, prune, quiet, verbose, json;
    char **command;
} proxy_flags;

typedef struct {
    const proxy_flags *flags;
    pattern *patterns[OPTION_MOST_TEXTS];
    match_rules rules;
    guard_rules guard;
    upstream upstream;
    listener listening;
    char base_url[sizeof(listener) + sizeof "/v1"];
    shelf *shelf;
    httpd *http;
    proxy *proxy;
    bool interrupted;
} proxy_server;

static bool parse_flags(char **argv, proxy_flags *flags, arguments *given) {
    const option options[] = {
        {"upstream", "URL", "the base URL to record from", .text = &flags->upstream},
        {"api-key-env", "NAME",
         "the variable that holds the upstream's key (default OPENAI_API_KEY, but only for OpenAI "
         "and OPENAI_BASE_URL)",
         .text = &flags->key_variable},
        {"cassettes", "DIR", "the folder of recordings (default cassettes)",
         .text = &flags->cassettes},
        {"mode", NULL,
         "auto records what it cannot replay, record asks again for everything, and replay never "
         "asks (default auto, or replay without --upstream)",
         .choice = &flags->mode, .choices = mode_choices, .given = &flags->has_mode},
        {"ignore", "FIELD", "match without this field, as user or messages[].name; may be repeated",
         .texts = &flags->ignored},
        {"scrub", "REGEX",
         "match without the text that this finds, and keep it out of the recorded request; may be "
         "repeated",
         .texts = &flags->scrubbed},
        {"match-header", "NAME", "also match by this header of the request; may be repeated",
         .texts = &flags->headers},
        {"prune", NULL, "if the COMMAND succeeds, delete the cassettes that it did not use",
         .flag = &flags->prune},
        {"host", "ADDRESS", "where to listen (default 127.0.0.1)", .text = &flags->host},
        {"port", "N", "0 takes any free port (default 8100, or 0 with a COMMAND)",
         .count = &flags->port, .max = UINT16_MAX, .given = &flags->has_port},
        {"connections", "N", "requests to the upstream at once (default 64)",
         .count = &flags->connections, .min = 1, .max = 1024},
        {"timeout", "SECONDS", "how long the upstream may be silent (default 600)",
         .count = &flags->timeout_seconds, .min = 1},
        {"drain-timeout", "SECONDS", "how long recordings may go on at the end (default 30)",
         .count = &flags->drain_seconds},
        {"max-body-bytes", "N", "the largest request (default 536870912, which is 512 MiB)",
         .count = &flags->max_body_bytes, .min = 1},
        {"quiet", NULL, "no log line for each request (the default with a COMMAND)", .letter = 'q',
         .flag = &flags->quiet},
        {"verbose", NULL, "a log line for each request, even with a COMMAND",
         .flag = &flags->verbose},
        {"json", NULL, "at the end, print the counts as JSON", .flag = &flags->json},
        {0},
    };
    guard_option_table guard_options = guard_flags_options(&flags->guard);
    const usage syntax = {
        .synopsis = "proxy [--upstream URL] [--cassettes DIR] [OPTIONS] [-- COMMAND...]",
        .about =
            "Records the replies of an HTTP API, one readable file each, and replays them. It "
            "prints its base URL once it is ready. With a COMMAND, it runs that with "
            "OPENAI_BASE_URL set, then stops and exits with its status, or with 1 if a request "
            "had no cassette.",
        .example = "samebits proxy --upstream https://api.openai.com/v1 --cassettes cassettes -- "
                   "pytest\n"
                   "samebits proxy --mode replay --cassettes cassettes -- pytest",
        .options = options,
        .shared_options = guard_options.entries,
        .takes_command = true,
    };
    return options_parse(&syntax, argv, given);
}

static exit_status settle_flags(proxy_flags *flags) {
    if (!flags->has_mode && !flags->upstream)
        flags->mode = MODE_REPLAY;
    if (!flags->has_port && !flags->command)
        flags->port = DEFAULT_PORT;
    if (flags->mode != MODE_REPLAY && !flags->upstream)
        return report_bad_input("--mode %s needs --upstream URL", mode_choices[flags->mode].name);
    if (!*flags->cassettes)
        return report_bad_input("--cassettes is empty");
    if (flags->prune && !flags->command)
        return report_bad_input("--prune needs a COMMAND, as in `-- pytest`: only its exit status "
                                "tells that the run was complete");
    return EXIT_OK;
}

static sb_status read_rules(proxy_server *self, sb_error *error) {
    const proxy_flags *flags = self->flags;
    self->rules = (match_rules){flags->ignored.items,  flags->ignored.count, self->patterns,
                                flags->scrubbed.count, flags->headers.items, flags->headers.count};
    for (size_t i = 0; i < flags->ignored.count; i++)
        SB_TRY(key_check_field(flags->ignored.items[i], error));
    for (size_t i = 0; i < flags->scrubbed.count; i++)
        SB_TRY(pattern_compile(flags->scrubbed.items[i], &self->patterns[i], error));
    return SB_OK;
}

static exit_status read_inputs(proxy_server *self) {
    const proxy_flags *flags = self->flags;
    sb_error error;
    if (read_rules(self, &error) != SB_OK ||
        (flags->mode != MODE_REPLAY &&
         upstream_parse(flags->upstream, flags->key_variable, &self->upstream, &error)))
        return report_error(&error);
    shelf_options options = {flags->cassettes, (proxy_mode)flags->mode, self->rules,
                             .many_runs = !flags->command};
    return shelf_open(&options, &self->shelf, &error) == SB_OK ? EXIT_OK : report_error(&error);
}

static exit_status open_port(proxy_server *self) {
    const proxy_flags *flags = self->flags;
    sb_error error;
    if (listener_open(flags->host, (uint16_t)flags->port, &self->listening, &error) != SB_OK)
        return report_error(&error);
    snprintf(self->base_url, sizeof self->base_url, "%s/v1", self->listening.origin);
    if (self->listening.exposed)
        report_note("warning: anyone who can reach %s can use this proxy", flags->host);
    self->upstream.lends_key = !self->listening.exposed || flags->key_variable;
    return EXIT_OK;
}

static void announce(const void *context) {
    const proxy_server *self = context;
    const proxy_flags *flags = self->flags;
    if (flags->mode == MODE_REPLAY)
        report_note("replaying %s at %s", flags->cassettes, self->base_url);
    else
        report_note("%s %s in %s at %s",
                    flags->mode == MODE_RECORD ? "recording" : "replaying or recording",
                    self->upstream.shown.bytes, flags->cassettes, self->base_url);
    if (!flags->command) { /* A command has stdout to itself. */
        puts(self->base_url);
        report_flush();
    }
}

static sb_status run(proxy_server *self, int *command_status, sb_error *error) {
    const proxy_flags *flags = self->flags;
    bool logs = flags->verbose || (!flags->quiet && !flags->command);
    httpd_options http = {.max_body_bytes = flags->max_body_bytes,
                          .idle_seconds = IDLE_SECONDS,
                          .logs_requests = logs,
                          .guard = self->guard};
    proxy_options calls = {.shelf = self->shelf,
                           .rules = &self->rules,
                           .mode = (proxy_mode)flags->mode,
                           .upstream = &self->upstream,
                           .connections = flags->connections,
                           .timeout_seconds = flags->timeout_seconds,
                           .max_body_bytes = flags->max_body_bytes};
    supervisor_options life = {.drain_seconds = flags->drain_seconds,
                               .command = flags->command,
                               .base_url = self->base_url,
                               .ready = announce,
                               .ready_context = self,
                               .interrupted = &self->interrupted};
    SB_TRY(httpd_create(&self->listening, &http, &self->http, error));
    SB_TRY(proxy_create(self->http, &calls, &self->proxy, error));
    return supervisor_run(self->http, proxy_handle, self->proxy, &life, command_status, error);
}

/* A run that went wrong may have stopped short of requests that a whole one makes. */
static const char *reason_not_to_prune(const proxy_server *self, int status) {
    proxy_counts counts = proxy_count(self->proxy);
    if (self->interrupted)
        return "the run was interrupted";
    if (status != EXIT_OK)
        return "the run failed";
    if (shelf_count_fate(self->shelf, FATE_REFUSED))
        return "the upstream refused a request";
    return counts.replayed + counts.recorded ? NULL : "no request came";
}

static int prune(const proxy_server *self, int status, size_t *removed) {
    const char *reason = reason_not_to_prune(self, status);
    sb_error error;
    if (reason)
        report_note("nothing was pruned, because %s", reason);
    else if (shelf_prune(self->shelf, removed, &error) != SB_OK)
        return report_error(&error);
    return status;
}

static exit_status print_summary(const proxy_server *self, size_t pruned) {
    proxy_counts counts = proxy_count(self->proxy);
    const report_count rows[] = {{"replayed", counts.replayed},
                                 {"recorded", counts.recorded},
                                 {"missed", counts.missed},
                                 {"not_recorded", counts.not_recorded},
                                 {"failed", counts.failed},
                                 {"unused", shelf_count_unused(self->shelf)},
                                 {"pruned", pruned},
                                 {0}};
    if (self->flags->json)
        return report_json(report_add_counts(json_object(), rows));
    sb_buffer line = {0};
    for (size_t i = 0; rows[i].name; i++) {
        if (i >= 3 && !rows[i].value)
            continue;
        sb_buffer_printf(&line, "%s%" PRIu64 " ", i ? ", " : "", rows[i].value);
        for (const char *c = rows[i].name; *c; c++)
            sb_buffer_append_byte(&line, (char)(*c == '_' ? ' ' : *c));
    }
    report_note("%s", sb_buffer_text(&line));
    sb_buffer_free(&line);
    return EXIT_OK;
}

/* A suite may swallow an error, so its own success is not enough. */
static int conclude(const proxy_server *self, int status) {
    proxy_counts counts = proxy_count(self->proxy);
    bool has_command = self->flags->command;
    if (status == EXIT_OK && counts.failed)
        status = EXIT_FAILED;
    if (status == EXIT_OK && has_command &&
        (counts.missed || shelf_count_fate(self->shelf, FATE_UNREACHABLE)))
        status = EXIT_DIFFERENT;
    if (has_command && !counts.replayed && !counts.recorded && !counts.missed &&
        !counts.not_recorded && !counts.failed)
        report_note("warning: no request came; does the command read OPENAI_BASE_URL?");
    size_t pruned = 0;
    if (self->flags->prune)
        status = prune(self, status, &pruned);
    return print_summary(self, pruned) == EXIT_OK ? status : EXIT_FAILED;
}

int command_proxy(char **argv) {
    proxy_flags flags = {.cassettes = "cassettes",
                         .host = "127.0.0.1",
                         .connections = 64,
                         .timeout_seconds = 600,
                         .drain_seconds = 30,
                         .max_body_bytes = MAX_BODY_BYTES};
    arguments given;
    if (!parse_flags(argv, &flags, &given))
        return given.exit;
    flags.command = given.command;

    proxy_server self = {.flags = &flags, .listening.socket = -1};
    sb_error error;
    int status = settle_flags(&flags);
    if (status == EXIT_OK)
        status = guard_flags_rules(&flags.guard, &self.guard);
    if (status == EXIT_OK)
        status = read_inputs(&self);
    if (status == EXIT_OK)
        status = open_port(&self);
    if (status == EXIT_OK && run(&self, &status, &error) == SB_OK) {
        status = conclude(&self, status);
    } else if (self.http || status == EXIT_OK) {
        report_error(&error);
        status = status ? status : EXIT_FAILED;
    }
    proxy_free(self.proxy);
    httpd_free(self.http);
    shelf_close(self.shelf);
    listener_close(&self.listening);
    upstream_free(&self.upstream);
    for (size_t i = 0; i < flags.scrubbed.count; i++)
        pattern_free(self.patterns[i]);
    return status;
}
