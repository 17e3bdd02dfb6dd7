#include "cli/commands.h"

#define LEGACY(name, summary)                                                                      \
    &(const usage) {                                                                               \
#name, summary, "", "", "", .legacy = command_##name                                       \
    }

const usage *const command_table[] = {
    &run_usage,
    &chat_usage,
    LEGACY(batch, "Answer a file of OpenAI batch lines"),

    LEGACY(serve, "Serve the OpenAI API over HTTP"),

    LEGACY(verify, "Recompute recorded answers"),

    LEGACY(probe, "Find out whether an endpoint drifts, and why"),
    LEGACY(ties, "Mark the near-ties in an answer"),
    &score_usage,
    LEGACY(fliprate, "Measure how often tokens flip, and tests flake"),
    &tokenize_usage,
    LEGACY(agree, "Score cases over repeated runs, or compare two results"),

    LEGACY(proxy, "Record and replay an API for a test suite"),
    &pull_usage,
    &info_usage,
    &selftest_usage,
    &bench_usage,
    &completion_usage,
    &manual_usage,
    NULL,
};
