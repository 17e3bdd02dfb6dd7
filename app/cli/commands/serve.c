#include "base/alloc.h"
#include "cli/commands.h"
#include "cli/guard_flags.h"
#include "models/session.h"
#include "net/supervisor.h"
#include "server/api.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_PORT = 8000 };

typedef struct {
    model_settings model;
    guard_flags guard;
    const char *host, *audit_path;
    option_texts api_keys;
    uint32_t port;
    int64_t default_seed;
    bool has_port, has_default_seed, quiet;
    uint32_t max_body_bytes, max_queue, idle_seconds, drain_seconds;
    double keepalive_seconds;
    sb_openai_options service;
    char **command;
} serve_flags;

typedef struct {
    const serve_flags *flags;
    char *keys[OPTION_MOST_TEXTS];
    size_t key_count;
    guard_rules guard;
    listener listening;
    char base_url[sizeof(listener) + sizeof "/v1"];
    audit_log *audit;
    model_session session;
    httpd *http;
    api *routes;
} server;

static bool parse_flags(char **argv, serve_flags *flags, arguments *given) {
    const option options[] = {
        {"host", "ADDRESS", "where to listen (default 127.0.0.1)", .text = &flags->host},
        {"port", "N", "0 takes any free port (default 8000, or 0 with a COMMAND)",
         .count = &flags->port, .max = UINT16_MAX, .given = &flags->has_port},
        {"api-key", "KEY",
         "what clients must send (default: SAMEBITS_API_KEY); may be repeated, and each key has a "
         "prefix cache of its own",
         .texts = &flags->api_keys},
        {"default-seed", "N",
         "the seed of a request that has none (default: a random one, or 0 with a COMMAND)",
         .integer = &flags->default_seed, .given = &flags->has_default_seed},
        {"audit-log", "FILE", "append a record of each answer, for `samebits verify`",
         .text = &flags->audit_path},
        {"served-model-name", "NAME", "what replies call the model",
         .text = &flags->service.model_name},
        {"quiet", NULL, "no log line for each request", .letter = 'q', .flag = &flags->quiet},
        {"max-body-bytes", "N", "the largest request (default 67108864, which is 64 MiB)",
         .count = &flags->max_body_bytes, .min = 1},
        {"max-depth", "N", "the nesting of a request's JSON (default 128)",
         .count = &flags->service.max_depth, .min = 1, .max = 1024},
        {"max-prompts", "N", "prompts times n, in one request (default 2048)",
         .count = &flags->service.max_prompts, .min = 1},
        {"max-queue", "N", "requests running or waiting; the next gets a 429 (default 4096)",
         .count = &flags->max_queue, .min = 1},
        {"idle-timeout", "SECONDS", "drop a client that stops sending or reading (default 300)",
         .count = &flags->idle_seconds, .min = 1},
        {"stream-keepalive", "SECONDS",
         "send a comment to a stream that is silent this long (default 15)",
         .real = &flags->keepalive_seconds, .min = 0.001, .max = 86400},
        {"drain-timeout", "SECONDS", "how long answers may go on after SIGTERM (default 30)",
         .count = &flags->drain_seconds},
        {0},
    };
    guard_option_table guard_options = guard_flags_options(&flags->guard);
    const usage syntax = {
        .synopsis = "serve -m MODEL [OPTIONS] [-- COMMAND...]",
        .about = "Serves OpenAI's API, and prints its base URL once it is ready. With a COMMAND, "
                 "runs that with OPENAI_BASE_URL and OPENAI_API_KEY set, then stops and exits with "
                 "its status. Its replies are then the same on every run.",
        .example = "samebits serve -m HuggingFaceTB/SmolLM2-135M-Instruct --default-seed 0\n"
                   "samebits serve -m HuggingFaceTB/SmolLM2-135M-Instruct -- pytest",
        .options = options,
        .shared_options = guard_options.entries,
        .model = &flags->model,
        .takes_command = true,
    };
    return options_parse(&syntax, argv, given);
}

/* An empty key is most likely an unset variable in a script, and must not open the server. */
static exit_status add_key(server *self, const char *source, const char *key) {
    if (!*key)
        return report_bad_input("%s is empty", source);
    for (const char *c = key; *c; c++)
        if (*c <= ' ' || *c > '~')
            return report_bad_input("%s must be printable ASCII without spaces", source);
    self->keys[self->key_count] = sb_strdup(key);
    return self->keys[self->key_count++] ? EXIT_OK : report_no_memory();
}

static exit_status take_keys(server *self) {
    const option_texts *given = &self->flags->api_keys;
    const char *from_environment = getenv("SAMEBITS_API_KEY");
    if (!given->count && from_environment)
        return add_key(self, "SAMEBITS_API_KEY", from_environment);
    exit_status status = EXIT_OK;
    for (size_t i = 0; i < given->count && status == EXIT_OK; i++) {
        status = add_key(self, "--api-key", given->items[i]);
        /* The text lies in argv, which other users of the machine can read. */
        memset((char *)given->items[i], '*', strlen(given->items[i]));
    }
    return status;
}

/* These come before the model, which can take minutes to load. */
static exit_status open_port_and_log(server *self) {
    const serve_flags *flags = self->flags;
    sb_error error;
    if (listener_open(flags->host, (uint16_t)flags->port, &self->listening, &error) != SB_OK)
        return report_error(&error);
    snprintf(self->base_url, sizeof self->base_url, "%s/v1", self->listening.origin);
    if (self->listening.exposed && !self->key_count)
        report_note("warning: anyone who can reach %s can use this server; set --api-key or "
                    "SAMEBITS_API_KEY",
                    flags->host);
    if (flags->audit_path && audit_log_open(flags->audit_path, &self->audit, &error) != SB_OK)
        return report_error(&error);
    return EXIT_OK;
}

static exit_status load_model(server *self) {
    const serve_flags *flags = self->flags;
    model_settings settings = flags->model;
    settings.service = flags->service;
    settings.records_full_path = true;
    sb_error error;
    sb_status status = session_open(&settings, SESSION_SERVICE, &self->session, &error);
    return status == SB_OK ? EXIT_OK : report_error(&error);
}

static sb_status start_threads(server *self, sb_error *error) {
    const serve_flags *flags = self->flags;
    httpd_options http = {.max_body_bytes = flags->max_body_bytes,
                          .idle_seconds = flags->idle_seconds,
                          .logs_requests = !flags->quiet,
                          .guard = self->guard};
    http.guard.has_key = self->key_count > 0;
    api_options routes = {.engine = self->session.engine,
                          .service = self->session.service,
                          .audit = self->audit,
                          .keys = (const char *const *)self->keys,
                          .key_count = self->key_count,
                          .default_seed = flags->has_default_seed ? &flags->default_seed : NULL,
                          .reproducible = flags->command != NULL,
                          .keepalive_seconds = flags->keepalive_seconds,
                          .max_queue = flags->max_queue};
    SB_TRY(sb_engine_start(self->session.engine, error));
    SB_TRY(httpd_create(&self->listening, &http, &self->http, error));
    return api_create(self->http, &routes, &self->routes, error);
}

static void announce(const void *context) {
    const server *self = context;
    const sb_engine_info *info = sb_engine_describe(self->session.engine);
    report_note("serving %s at %s (fingerprint %s, context %u)%s", self->session.name,
                self->base_url, info->fingerprint, info->options.context,
                self->flags->has_default_seed
                    ? ""
                    : "; samples without a seed will differ, unless you give --default-seed");
    if (info->options.kv_tokens < info->options.context)
        report_note("the KV pool holds %u tokens, so a longer sequence gets an error",
                    info->options.kv_tokens);
    if (!self->flags->command) { /* A command has stdout to itself. */
        puts(self->base_url);
        report_flush();
    }
}

static void reopen_log(const void *context) {
    const server *self = context;
    api_reopen_log(self->routes);
}

static int run(server *self) {
    supervisor_options options = {.drain_seconds = self->flags->drain_seconds,
                                  .command = self->flags->command,
                                  .base_url = self->base_url,
                                  .api_key = self->keys[0],
                                  .ready = announce,
                                  .reopen = reopen_log,
                                  .ready_context = self};
    sb_error error;
    int status = EXIT_OK;
    if (start_threads(self, &error) == SB_OK &&
        supervisor_run(self->http, api_handle, self->routes, &options, &status, &error) == SB_OK)
        return status;
    report_error(&error);
    return status ? status : EXIT_FAILED;
}

static void close_server(server *self) {
    api_free(self->routes);
    if (self->routes && self->audit)
        report_note("the audit log's last hash is %s", audit_log_last(self->audit).hex);
    httpd_free(self->http);
    session_close(&self->session);
    audit_log_close(self->audit);
    listener_close(&self->listening);
    for (size_t i = 0; i < self->key_count; i++)
        sb_free(self->keys[i]);
}

int command_serve(char **argv) {
    serve_flags flags = {.host = "127.0.0.1",
                         .max_body_bytes = 64 << 20,
                         .max_queue = 4096,
                         .idle_seconds = 300,
                         .keepalive_seconds = 15,
                         .drain_seconds = 30};
    arguments given;
    if (!parse_flags(argv, &flags, &given))
        return given.exit;
    flags.command = given.command;
    if (!flags.has_port && !flags.command)
        flags.port = DEFAULT_PORT;
    flags.has_default_seed |= flags.command != NULL;
    if (flags.audit_path || !flags.command)
        supervisor_outlive_hangups();

    server self = {.flags = &flags, .listening.socket = -1};
    int status = take_keys(&self);
    if (status == EXIT_OK)
        status = guard_flags_rules(&flags.guard, &self.guard);
    if (status == EXIT_OK)
        status = open_port_and_log(&self);
    if (status == EXIT_OK)
        status = load_model(&self);
    if (status == EXIT_OK)
        status = run(&self);
    close_server(&self);
    return status;
}
