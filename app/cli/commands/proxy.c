#include "proxy/proxy.h"
#include "cli/commands.h"
#include "cli/listen_flags.h"

#include <inttypes.h>

/* Not serve's port, so that the two can run side by side. */
enum { DEFAULT_PORT = 8100 };

static const sb_named_value mode_choices[] = {
    {"auto", MODE_AUTO}, {"record", MODE_RECORD}, {"replay", MODE_REPLAY}, {0}};

static struct {
    int mode;
    option_texts ignored, scrubbed, headers;
    bool has_mode, prune, quiet, verbose, json;
} flags;

static proxy_options settings = {
    .http = {.max_body_bytes = 512 << 20, .idle_seconds = 300},
    .calls = {.cassettes.folder = "cassettes", .connections = 64, .timeout_seconds = 600},
    .observer = &console};

static sb_status settle_flags(char **command, pattern **patterns, sb_error *error) {
    shelf_options *cassettes = &settings.calls.cassettes;
    listen_flags_apply(command, DEFAULT_PORT, &settings.http, &settings.life);
    settings.http.logs_requests = flags.verbose || (!flags.quiet && !command);
    cassettes->mode =
        flags.has_mode || settings.upstream_url ? (proxy_mode)flags.mode : MODE_REPLAY;
    cassettes->many_runs = !command;
    cassettes->rules =
        (match_rules){flags.ignored.items,  flags.ignored.count, patterns,
                      flags.scrubbed.count, flags.headers.items, flags.headers.count};
    if (cassettes->mode != MODE_REPLAY && !settings.upstream_url)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "--mode %s needs --upstream URL",
                       mode_choices[flags.mode].name);
    if (!*cassettes->folder)
        return SB_FAIL(error, SB_ERR_ARGUMENT, "--cassettes is empty");
    if (flags.prune && !command)
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "--prune needs a COMMAND, as in `-- pytest`: only its exit status tells "
                       "that the run was complete");
    for (size_t i = 0; i < flags.ignored.count; i++)
        SB_TRY(key_check_field(flags.ignored.items[i], error));
    for (size_t i = 0; i < flags.scrubbed.count; i++)
        SB_TRY(pattern_compile(flags.scrubbed.items[i], &patterns[i], error));
    return SB_OK;
}

static void announce(const proxy *self) {
    const shelf_options *cassettes = &settings.calls.cassettes;
    const char *base_url = httpd_base_url(self->calls.http);
    if (cassettes->mode == MODE_REPLAY)
        report_note("replaying %s at %s", cassettes->folder, base_url);
    else
        report_note("%s %s in %s at %s",
                    cassettes->mode == MODE_RECORD ? "recording" : "replaying or recording",
                    self->calls.upstream.shown.bytes, cassettes->folder, base_url);
    listen_print_url(self->calls.http, &settings.life);
}

static exit_status print_summary(const proxy *self, size_t pruned) {
    proxy_counts counts = self->calls.counts;
    const report_count rows[] = {{"replayed", counts.replayed},
                                 {"recorded", counts.recorded},
                                 {"missed", counts.missed},
                                 {"not_recorded", counts.not_recorded},
                                 {"failed", counts.failed},
                                 {"unused", shelf_count(self->calls.shelf).unused},
                                 {"pruned", pruned},
                                 {0}};
    if (flags.json)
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

static int conclude(const proxy *self) {
    static const int statuses[] = {[PROXY_COMPLETE] = EXIT_OK,
                                   [PROXY_UNANSWERED] = EXIT_DIFFERENT,
                                   [PROXY_FAILED] = EXIT_FAILED};
    int status =
        self->outcome.exit_status ? self->outcome.exit_status : statuses[proxy_judge(self)];
    size_t pruned = 0;
    sb_error error;
    if (flags.prune && proxy_prune(self, &pruned, &error) != SB_OK)
        status = report_error(&error);
    return print_summary(self, pruned) == EXIT_OK ? status : EXIT_FAILED;
}

static int serve(void) {
    proxy self;
    sb_error error;
    sb_status status = proxy_open(&self, &settings, &error);
    if (status == SB_OK) {
        announce(&self);
        status = proxy_run(&self, &error);
    }
    int exit = status == SB_OK ? conclude(&self) : listen_report_error(&error, &self.outcome);
    proxy_close(&self);
    return exit;
}

static int run(const arguments *given) {
    static pattern *patterns[OPTION_MOST_TEXTS];
    sb_error error;
    int status = settle_flags(given->command, patterns, &error) == SB_OK
                     ? serve()
                     : (int)report_error(&error);
    for (size_t i = 0; i < flags.scrubbed.count; i++)
        pattern_free(patterns[i]);
    return status;
}

static const option options[] = {
    {"upstream", "URL", "the base URL of the API to record", .text = &settings.upstream_url},
    {"api-key-env", "NAME",
     "the environment variable that holds the upstream's key (default OPENAI_API_KEY, which goes "
     "only to OpenAI and to OPENAI_BASE_URL)",
     .text = &settings.key_variable},
    {"cassettes", "DIR", "the folder of recordings (default cassettes)",
     .text = &settings.calls.cassettes.folder},
    {"mode", NULL,
     "auto records what it cannot replay, record asks again for everything, and replay never "
     "asks (default auto, or replay without --upstream)",
     .choice = &flags.mode, .choices = mode_choices, .given = &flags.has_mode},
    {"ignore", "FIELD", "match requests without this field, as user or messages[].name",
     .texts = &flags.ignored},
    {"scrub", "REGEX",
     "match requests without the text that this finds, and keep it out of the recorded request",
     .texts = &flags.scrubbed},
    {"match-header", "NAME",
     "also match requests by this header (default: only anthropic-version and those that end in "
     "-beta)",
     .texts = &flags.headers},
    {"prune", NULL, "if the COMMAND succeeds, delete the cassettes that it did not use",
     .flag = &flags.prune},
    {"connections", "N", "the most requests to the upstream at once (default 64)",
     .count = &settings.calls.connections, .min = 1, .max = 1024},
    {"timeout", "SECONDS", "how long the upstream may be silent (default 600)",
     .count = &settings.calls.timeout_seconds, .min = 1},
    {"max-body-bytes", "N", "the largest request body (default 536870912, which is 512 MiB)",
     .count = &settings.http.max_body_bytes, .min = 1},
    {"quiet", NULL, "do not log each request (the default with a COMMAND)", .letter = 'q',
     .flag = &flags.quiet},
    {"verbose", NULL, "log each request, even with a COMMAND", .flag = &flags.verbose},
    {"json", NULL, "at the end, print the counts as JSON", .flag = &flags.json},
    {0},
};

const usage proxy_usage = {
    .name = "proxy",
    .summary = "Record and replay an API for a test suite",
    .synopsis = "proxy [--upstream URL] [--cassettes DIR] [OPTIONS] [-- COMMAND...]",
    .about = "Records the replies of an HTTP API, one readable file each, and replays them. It "
             "prints its base URL once it is ready. With a COMMAND, it runs that with "
             "OPENAI_BASE_URL set, then stops and exits with its status, or with 1 if a request "
             "had no cassette.",
    .example = "samebits proxy --upstream https://api.openai.com/v1 --cassettes cassettes -- "
               "pytest\n"
               "samebits proxy --mode replay --cassettes cassettes -- pytest",
    .options = options,
    .shared_options = listen_options,
    .takes_command = true,
    .run = run,
};
