#include "text/tokenizer/decoder.h"

#include "base/alloc.h"
#include "base/utf8.h"
#include "base/util.h"
#include "samebits/text.h"

/* Fails, and appends nothing, if any character is outside the alphabet. */
static bool append_alphabet_bytes(sb_buffer *output, sb_string spelling) {
    size_t original_length = output->length;
    for (size_t at = 0; at < spelling.length;) {
        int32_t code_point;
        at += sb_utf8_decode(spelling.bytes + at, spelling.length - at, &code_point);
        int byte = sb_alphabet_byte(code_point);
        if (byte < 0) {
            sb_buffer_truncate(output, original_length);
            return false;
        }
        sb_buffer_append_byte(output, (char)byte);
    }
    return true;
}

static void append_word_piece(const sb_decoder *decoder, sb_string spelling, bool is_first,
                              sb_buffer *output) {
    static const char *const tidied[][2] = {{" .", "."},     {" ?", "?"},           {" !", "!"},
                                            {" ,", ","},     {" ' ", "'"},          {" n't", "n't"},
                                            {" 'm", "'m"},   {" do not", " don't"}, {" 's", "'s"},
                                            {" 've", "'ve"}, {" 're", "'re"}};
    bool joins = !is_first && sb_string_starts_with(spelling, sb_literal_piece(&decoder->joiner));
    size_t skipped = joins ? decoder->joiner.length : 0;
    sb_buffer text = {0};
    if (!is_first && !joins && spelling.length)
        sb_buffer_append_byte(&text, ' ');
    sb_buffer_append(&text, spelling.bytes + skipped, spelling.length - skipped);
    for (size_t i = 0; decoder->tidies_spaces && i < SB_COUNT(tidied); i++) {
        /* No replacement is longer than what it replaces. */
        size_t from = strlen(tidied[i][0]), to = strlen(tidied[i][1]);
        for (char *at = text.bytes; at && (at = strstr(at, tidied[i][0])); at += to) {
            memcpy(at, tidied[i][1], to);
            memmove(at + to, at + from, (size_t)(text.bytes + text.length - (at + from)));
            sb_buffer_truncate(&text, text.length - (from - to));
        }
    }
    sb_buffer_append(output, sb_buffer_text(&text), text.length);
    output->failed |= text.failed;
    sb_buffer_free(&text);
}

static void append_token_text(sb_decoder *decoder, sb_string spelling) {
    int byte = decoder->byte_fallback ? sb_fallback_byte(spelling) : -1;
    if (byte >= 0)
        sb_buffer_append_byte(&decoder->bytes, (char)byte);
    else if (decoder->joiner.length)
        append_word_piece(decoder, spelling, false, &decoder->bytes);
    else if (decoder->from.length)
        sb_append_replacing(&decoder->bytes, spelling, &decoder->from, &decoder->to);
    else if (!decoder->byte_level || !append_alphabet_bytes(&decoder->bytes, spelling))
        sb_buffer_append(&decoder->bytes, spelling.bytes, spelling.length);
}

sb_status sb_decoder_finish(sb_decoder *decoder, const sb_piece_table *pieces,
                            const sb_added_tokens *added, sb_error *error) {
    decoder->count = (uint32_t)SB_MAX(pieces->count, (size_t)added->id_limit);
    decoder->offsets = sb_alloc_zeroed((size_t)decoder->count + 1, sizeof *decoder->offsets);
    decoder->flags = sb_alloc_zeroed(decoder->count, sizeof *decoder->flags);
    if (!decoder->offsets || !decoder->flags)
        return SB_FAIL_NOMEM(error);

    sb_find_fallback_tokens(pieces, decoder->fallback_tokens);

    /* Until the loop below reaches it, an added token's offset is its index in `added`. */
    for (uint32_t i = 0; i < added->count; i++) {
        const sb_added_token *token = &added->items[i];
        decoder->offsets[token->id] = i;
        decoder->flags[token->id] =
            SB_TOKEN_ADDED | (token->flags & SB_ADDED_SPECIAL ? SB_TOKEN_SPECIAL : 0);
    }
    for (uint32_t id = 0; id < decoder->count; id++) {
        bool is_added = decoder->flags[id] & SB_TOKEN_ADDED;
        sb_string spelling = is_added ? added->items[decoder->offsets[id]].spelling
                                      : sb_piece_table_get(pieces, (sb_token)id);
        decoder->offsets[id] = (uint32_t)decoder->bytes.length;
        if (is_added && decoder->literal_added_tokens)
            sb_buffer_append(&decoder->bytes, spelling.bytes, spelling.length);
        else
            append_token_text(decoder, spelling);
        if (decoder->bytes.length > SB_VOCABULARY_BYTES_LIMIT)
            return SB_FAIL(error, SB_ERR_LIMIT, "the tokens decode to more than %d bytes in all",
                           SB_VOCABULARY_BYTES_LIMIT);
    }
    decoder->offsets[decoder->count] = (uint32_t)decoder->bytes.length;
    return decoder->bytes.failed ? SB_FAIL_NOMEM(error) : SB_OK;
}

static sb_string token_text(const sb_decoder *decoder, sb_token id) {
    const char *bytes = sb_buffer_text(&decoder->bytes);
    if (id < 0 || (uint32_t)id >= decoder->count)
        return (sb_string){bytes, 0};
    return sb_piece_between(bytes + decoder->offsets[id], bytes + decoder->offsets[id + 1]);
}

/* If the fallback bytes from `start` on are not UTF-8, `tokenizers` replaces every one of them. */
static void close_fallback_run(sb_buffer *text, size_t start) {
    size_t length = text->length - start;
    if (length == 0 || sb_utf8_valid_prefix(text->bytes + start, length) == length)
        return;
    sb_buffer_truncate(text, start);
    while (length--)
        sb_utf8_append(text, SB_REPLACEMENT_CHARACTER);
}

static void join_tokens(const sb_decoder *decoder, const sb_piece_table *pieces,
                        const sb_token *tokens, size_t count, bool skip_special, sb_buffer *text) {
    size_t run_start = 0;
    bool is_first = true;
    for (size_t i = 0; i < count; i++) {
        sb_string piece = token_text(decoder, tokens[i]);
        if (piece.length == 0 || (skip_special && decoder->flags[tokens[i]] & SB_TOKEN_SPECIAL))
            continue;
        bool is_fallback = decoder->byte_fallback &&
                           decoder->fallback_tokens[(uint8_t)piece.bytes[0]] == tokens[i];
        if (!is_fallback)
            close_fallback_run(text, run_start);
        sb_string spelling = sb_piece_table_get(pieces, tokens[i]);
        if (is_first && decoder->trims_first_token && spelling.length)
            sb_append_replacing(text, spelling, &decoder->from, &SB_LITERAL(""));
        else if (is_first && decoder->joiner.length && !decoder->flags[tokens[i]])
            append_word_piece(decoder, spelling, true, text);
        else if (is_first && decoder->joiner.length && piece.bytes[0] == ' ') /* an added token */
            sb_buffer_append(text, piece.bytes + 1, piece.length - 1);
        else
            sb_buffer_append(text, piece.bytes, piece.length);
        if (!is_fallback)
            run_start = text->length;
        is_first = false;
    }
    close_fallback_run(text, run_start);
}

void sb_decoder_decode(const sb_decoder *decoder, const sb_piece_table *pieces,
                       const sb_token *tokens, size_t count, bool skip_special, sb_buffer *output) {
    sb_buffer joined = {0};
    join_tokens(decoder, pieces, tokens, count, skip_special, &joined);
    sb_string text = sb_string_of_buffer(&joined), strip = sb_literal_piece(&decoder->strip);
    for (uint32_t i = 0; i < decoder->strip_count && sb_string_starts_with(text, strip); i++)
        text = (sb_string){text.bytes + strip.length, text.length - strip.length};
    sb_utf8_append_repaired(output, text.bytes, text.length, false);
    output->failed |= joined.failed;
    sb_buffer_free(&joined);
}

void sb_decoder_hash(const sb_decoder *decoder, sb_hasher *hasher) {
    sb_hasher_add_u32(hasher, decoder->byte_level);
    sb_hasher_add_u32(hasher, decoder->byte_fallback);
    sb_hasher_add_u32(hasher, decoder->literal_added_tokens);
    sb_literal_hash(&decoder->from, hasher);
    sb_literal_hash(&decoder->to, hasher);
    sb_hasher_add_u32(hasher, decoder->trims_first_token);
    sb_literal_hash(&decoder->strip, hasher);
    sb_hasher_add_u32(hasher, decoder->strip_count);
    if (decoder->joiner.length) {
        sb_literal_hash(&decoder->joiner, hasher);
        sb_hasher_add_u32(hasher, decoder->tidies_spaces);
    }
}

void sb_decoder_free(sb_decoder *decoder) {
    sb_free(decoder->offsets);
    sb_free(decoder->flags);
    sb_buffer_free(&decoder->bytes);
    *decoder = (sb_decoder){0};
}
