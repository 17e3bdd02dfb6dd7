#include "grammar/phrase.h"

#include "grammar/token_index.h"

sb_node_id sb_node_phrase(sb_network *network, const sb_phrase_tokens *tokens, sb_string text,
                          sb_node_id next) {
    if (!text.length)
        return next;
    sb_token token = SB_NO_TOKEN;
    size_t length = 1;
    for (size_t i = 0; i < tokens->count; i++) {
        sb_string bytes = sb_token_bytes(tokens->vocabulary, tokens->items[i]);
        if (bytes.length > length && sb_string_starts_with(text, bytes) &&
            sb_token_role_of(tokens->vocabulary, tokens->items[i]) == SB_ROLE_SPECIAL) {
            token = tokens->items[i];
            length = bytes.length;
        }
    }
    sb_string rest = {text.bytes + length, text.length - length};
    next = sb_node_phrase(network, tokens, rest, next);
    if (token != SB_NO_TOKEN)
        return sb_node_make(network, SB_NODE_TOKEN, (uint32_t)token, next);
    sb_node_id byte = sb_node_word(network, (sb_string){text.bytes, 1}, next);
    return text.bytes[0] == '\n' ? sb_node_either(network, byte, next) : byte;
}
