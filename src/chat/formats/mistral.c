/* [TOOL_CALLS][{"name": "f", "arguments": {}}, ...] */
#include "chat/formats/formats.h"

#include <string.h>

enum { ID_LENGTH = 9 };

static const char alphanumerics[] =
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

static bool accepts_id(const char *id) {
    return strlen(id) == ID_LENGTH && strspn(id, alphanumerics) == ID_LENGTH;
}

static void make_id(sb_digest digest, char id[SB_CALL_ID_SIZE]) {
    const uint64_t base = sizeof alphanumerics - 1;
    for (int i = 0; i < ID_LENGTH; i++, digest.low /= base)
        id[i] = alphanumerics[digest.low % base];
    id[ID_LENGTH] = '\0';
}

const sb_call_format sb_mistral_calls = {
    .shape = SB_CALLS_LISTED,
    .open = "[TOOL_CALLS]",
    .arguments_key = "arguments",
    .template_words = {"[TOOL_CALLS]"},
    .other_markers = {"[THINK]", "[/THINK]"},
    .accepts_id = accepts_id,
    .make_id = make_id,
};
