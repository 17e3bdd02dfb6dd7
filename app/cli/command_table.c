#include "cli/commands.h"

#define LEGACY(name, summary)                                                                      \
    &(const usage) {                                                                               \
#name, summary, "", "", "", .legacy = command_##name                                       \
    }

const usage *const command_table[] = {
    &run_usage,
    &chat_usage,
    LEGACY(batch, "Answer a file of OpenAI batch lines"),

    &serve_usage,

    LEGACY(verify, "Recompute recorded answers"),

    &probe_usage,
    &ties_usage,
    &score_usage,
    &fliprate_usage,
    &tokenize_usage,
    &agree_usage,

    &proxy_usage,
    &pull_usage,
    &info_usage,
    &selftest_usage,
    &bench_usage,
    &completion_usage,
    &manual_usage,
    NULL,
};
