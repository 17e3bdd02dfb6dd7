#include "chat/formats/formats.h"

#include "base/strings.h"
#include "base/util.h"

#include <stdio.h>
#include <string.h>

/* A template gets the first that fits it. */
const sb_call_format *const sb_call_formats[] = {&sb_hermes_calls, &sb_mistral_calls,
                                                 &sb_llama_calls};

static bool mentions(const char *source, const char *word) {
    return !word || strstr(source, word);
}

static const sb_call_format *find_format(const char *source) {
    /* Later families reuse these markers around calls that are not JSON. */
    if (strstr(source, "<function=") || strstr(source, "<arg_key>") || strstr(source, "[ARGS]"))
        return NULL;
    for (size_t i = 0; i < SB_CALL_FORMAT_COUNT && strstr(source, "tools"); i++) {
        const char *const *words = sb_call_formats[i]->template_words;
        if (mentions(source, words[0]) && mentions(source, words[1]))
            return sb_call_formats[i];
    }
    return NULL;
}

sb_template_traits sb_template_traits_of(const char *source) {
    source = source ? source : "";
    const sb_call_format *own = find_format(source);
    return (sb_template_traits){
        .calls = own ? own : &sb_hermes_calls,
        .writes_tools = own,
        .writes_calls = own && mentions(source, own->history_word),
        .reasons = strstr(source, SB_THINK_OPEN) || strstr(source, SB_THINK_CLOSE),
        .reads_reasoning_effort = strstr(source, "reasoning_effort"),
    };
}

void sb_call_id(const sb_call_format *format, sb_digest digest, char id[SB_CALL_ID_SIZE]) {
    char digits[SB_DIGEST_TEXT_SIZE];
    sb_digest_format(digest, digits);
    if (format->make_id)
        format->make_id(digest, id);
    else
        snprintf(id, SB_CALL_ID_SIZE, "call_%.24s", digits);
}

size_t sb_marker_length(sb_string text) {
    for (size_t i = 0; i < SB_CALL_FORMAT_COUNT && (*text.bytes == '<' || *text.bytes == '[');
         i++) {
        const sb_call_format *format = sb_call_formats[i];
        const char *markers[] = {SB_THINK_OPEN,           SB_THINK_CLOSE, format->open,
                                 format->close,           format->tag,    format->other_markers[0],
                                 format->other_markers[1]};
        for (size_t k = 0; k < SB_COUNT(markers); k++)
            if (markers[k] && sb_string_starts_with(text, sb_string_of(markers[k])))
                return strlen(markers[k]);
    }
    return 0;
}
