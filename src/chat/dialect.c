#include "chat/dialect.h"

#include <stdio.h>
#include <string.h>

enum { MISTRAL_ID_LENGTH = 9 };

static const char alphanumerics[] =
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

static bool detect_form(const char *source, sb_call_form *form) {
    /* Later families reuse these markers around calls that are not JSON. */
    bool other_form =
        strstr(source, "<function=") || strstr(source, "<arg_key>") || strstr(source, "[ARGS]");
    if (other_form || !strstr(source, "tools"))
        return false;
    if (strstr(source, SB_HERMES_OPEN))
        *form = SB_CALLS_HERMES;
    else if (strstr(source, SB_MISTRAL_OPEN))
        *form = SB_CALLS_MISTRAL;
    else if (strstr(source, "ipython") && strstr(source, "\"parameters\""))
        *form = SB_CALLS_LLAMA;
    else
        return false;
    return true;
}

sb_dialect sb_dialect_detect(const char *source) {
    sb_dialect dialect = {.form = SB_CALLS_HERMES};
    if (!source)
        return dialect;
    dialect.writes_tools = detect_form(source, &dialect.form);
    dialect.writes_calls =
        dialect.writes_tools && (dialect.form != SB_CALLS_HERMES || strstr(source, "tool_calls"));
    dialect.reasons = strstr(source, SB_THINK_OPEN) || strstr(source, SB_THINK_CLOSE);
    dialect.reads_reasoning_effort = strstr(source, "reasoning_effort");
    return dialect;
}

const char *sb_dialect_arguments_key(sb_call_form form) {
    return form == SB_CALLS_LLAMA ? "parameters" : "arguments";
}

void sb_dialect_call_id(sb_call_form form, sb_digest digest, char id[SB_CALL_ID_SIZE]) {
    if (form != SB_CALLS_MISTRAL) {
        char digits[SB_DIGEST_TEXT_SIZE];
        sb_digest_format(digest, digits);
        snprintf(id, SB_CALL_ID_SIZE, "call_%.24s", digits);
        return;
    }
    const uint64_t base = sizeof alphanumerics - 1;
    for (int i = 0; i < MISTRAL_ID_LENGTH; i++, digest.low /= base)
        id[i] = alphanumerics[digest.low % base];
    id[MISTRAL_ID_LENGTH] = '\0';
}

bool sb_dialect_accepts_call_id(sb_call_form form, const char *id) {
    return form != SB_CALLS_MISTRAL ||
           (strlen(id) == MISTRAL_ID_LENGTH && strspn(id, alphanumerics) == MISTRAL_ID_LENGTH);
}
