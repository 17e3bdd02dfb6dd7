#include "base/alloc.h"
#include "cli/commands.h"
#include "cli/listen_flags.h"
#include "server/server.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_PORT = 8000 };
_Static_assert((int)OPTION_MOST_TEXTS <= (int)ROUTES_MOST_KEYS, "each --api-key needs a place");

static model_settings model;
static option_texts api_keys, aliases;
static bool quiet;
static server_options flags = {.http = {.max_body_bytes = 64 << 20, .idle_seconds = 300},
                               .calls.keepalive_seconds = 15,
                               .max_queue = 4096};

/* An empty key is most likely an unset variable in a script, and must not open the server. */
static exit_status add_key(const char *source, const char *key) {
    if (!*key)
        return report_bad_input("%s is empty", source);
    for (const char *c = key; *c; c++)
        if (*c <= ' ' || *c > '~')
            return report_bad_input("%s must be printable ASCII without spaces", source);
    flags.keys[flags.key_count] = sb_strdup(key);
    return flags.keys[flags.key_count++] ? EXIT_OK : report_no_memory();
}

static exit_status take_keys(void) {
    const char *from_environment = getenv("SAMEBITS_API_KEY");
    if (!api_keys.count && from_environment)
        return add_key("SAMEBITS_API_KEY", from_environment);
    exit_status status = EXIT_OK;
    for (size_t i = 0; i < api_keys.count && status == EXIT_OK; i++) {
        status = add_key("--api-key", api_keys.items[i]);
        /* The text lies in argv, which other users of the machine can read. */
        memset((char *)api_keys.items[i], '*', strlen(api_keys.items[i]));
    }
    return status;
}

static void announce_model(const server *self, const session_member *member) {
    const sb_engine_info *info = sb_engine_describe(member->session->engine);
    bool generates = sb_model_describe(member->session->model)->kind == SB_MODEL_GENERATOR;
    report_note("serving %s at %s (fingerprint %s, context %u)%s", member->name,
                httpd_base_url(self->routes.http), member->fingerprint, info->options.context,
                flags.calls.has_default_seed || !generates
                    ? ""
                    : "; samples without a seed will differ, unless you give --default-seed");
    if (generates && info->options.kv_tokens < info->options.context)
        report_note("the KV pool holds %u tokens, so a longer sequence gets an error",
                    info->options.kv_tokens);
}

static void announce(const server *self) {
    for (size_t i = 0; i < self->models.member_count; i++)
        announce_model(self, &self->models.members[i]);
    listen_print_url(self->routes.http, &flags.life);
}

static int serve(void) {
    server self;
    supervisor_outcome outcome = {0};
    sb_error error;
    sb_status status = server_open(&self, &flags, &error);
    if (status == SB_OK) {
        announce(&self);
        status = server_run(&self, &outcome, &error);
    }
    int exit = status == SB_OK ? outcome.exit_status : listen_report_error(&error, &outcome);
    server_close(&self);
    return exit;
}

static int run(const arguments *given) {
    listen_flags_apply(given->command, DEFAULT_PORT, &flags.http, &flags.life);
    flags.observer = &console;
    flags.aliases = aliases.items;
    flags.alias_count = aliases.count;
    flags.http.logs_requests = !quiet;
    flags.calls.reproducible = given->command != NULL;
    flags.calls.has_default_seed |= given->command != NULL;
    int status = take_keys();
    if (status == EXIT_OK)
        status = serve();
    for (size_t i = 0; i < flags.key_count; i++)
        sb_free(flags.keys[i]);
    return status;
}

static const option options[] = {
    {"api-key", "KEY",
     "a key that clients must send; each key has its own prefix cache (default: SAMEBITS_API_KEY, "
     "or none)",
     .texts = &api_keys},
    {"default-seed", "N",
     "the seed of a request that has none (default: a random one, or 0 with a COMMAND)",
     .integer = &flags.calls.default_seed, .given = &flags.calls.has_default_seed},
    {"audit-log", "FILE", "append a record of each answer to this file, for `samebits verify`",
     .text = &flags.audit_path},
    {"served-model-name", "NAME",
     "the model's name in replies (default: owner/name, or the last part of its path)",
     .text = &model.service.model_name, .per_model = true},
    {"alias", "NAME=MODEL", "another name by which requests can pick one of the models",
     .texts = &aliases},
    {"quiet", NULL, "do not log each request", .letter = 'q', .flag = &quiet},
    {"max-body-bytes", "N", "the largest request body (default 67108864, which is 64 MiB)",
     .count = &flags.http.max_body_bytes, .min = 1},
    {"max-depth", "N", "the deepest nesting of a request's JSON (default 128)",
     .count = &model.service.max_depth, .min = 1, .max = 1024},
    {"max-prompts", "N",
     "the most answers to one request: its prompts times n, or its texts to embed (default 2048)",
     .count = &model.service.max_prompts, .min = 1},
    {"max-queue", "N", "the most requests running or waiting; the next gets a 429 (default 4096)",
     .count = &flags.max_queue, .min = 1},
    {"idle-timeout", "SECONDS",
     "drop a client that has not sent or read for this long (default 300)",
     .count = &flags.http.idle_seconds, .min = 1},
    {"stream-keepalive", "SECONDS",
     "send a comment to a stream that has been silent for this long (default 15)",
     .real = &flags.calls.keepalive_seconds, .min = 0.001, .max = 86400},
    {0},
};

const usage serve_usage = {
    .name = "serve",
    .summary = "Serve models over HTTP",
    .synopsis = "serve [-m] MODEL [-m MODEL]... [OPTIONS] [-- COMMAND...]",
    .about = "Serves OpenAI's, Anthropic's and Ollama's APIs, and prints the base URL of the first "
             "once it is ready. A request's `model` picks among several. --dtype, --context, "
             "--chat-template, --draft, --draft-dtype, --lora, --device, --gpu-layers and "
             "--served-model-name are for the model before them, or for all if they precede the "
             "first; other options are for all. With a COMMAND, it runs that with the clients' "
             "base URLs and keys set, then stops and exits with its status. The replies are then "
             "the same on every run.",
    .example = "samebits serve HuggingFaceTB/SmolLM2-135M-Instruct --default-seed 0\n"
               "samebits serve -m ibm-granite/granite-4.0-350m --dtype q8_0 -m "
               "sentence-transformers/all-MiniLM-L6-v2 -- pytest",
    .options = options,
    .shared_options = listen_options,
    .model = &model,
    .models = &flags.models,
    .takes_model_first = true,
    .takes_command = true,
    .run = run,
};
