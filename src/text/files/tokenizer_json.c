#include "text/files/tokenizer_json.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/util.h"
#include "text/files/json_cursor.h"
#include "json/json.h"

enum { FILE_LIMIT = 256 << 20 };

/* Where the two large members of "model" lie in the file. */
typedef struct {
    sb_string vocab, merges;
} large_members;

json_t *sb_added_token_content(const json_t *token) {
    json_t *content = json_is_object(token) ? json_object_get(token, "content") : (json_t *)token;
    return json_is_string(content) ? content : NULL;
}

sb_status sb_tokenizer_read_added_token(sb_tokenizer *tokenizer, const json_t *token,
                                        bool always_special, sb_error *error) {
    static const struct {
        const char *key;
        unsigned flag;
    } options[] = {{"normalized", SB_ADDED_NORMALIZED},
                   {"single_word", SB_ADDED_SINGLE_WORD},
                   {"lstrip", SB_ADDED_LEFT_STRIP},
                   {"rstrip", SB_ADDED_RIGHT_STRIP}};
    if (!sb_added_token_content(token))
        return SB_FAIL(error, SB_ERR_FORMAT, "an added token has no content");
    bool special = false;
    SB_TRY(sb_json_read_flag(token, "special", &special, error));
    unsigned flags = special || always_special ? SB_ADDED_SPECIAL : 0;
    for (size_t i = 0; i < SB_COUNT(options); i++) {
        bool is_set = options[i].flag == SB_ADDED_NORMALIZED && !(flags & SB_ADDED_SPECIAL);
        SB_TRY(sb_json_read_flag(token, options[i].key, &is_set, error));
        flags |= is_set ? options[i].flag : 0;
    }
    sb_string content = sb_piece_of_json(sb_added_token_content(token));
    sb_token id = sb_tokenizer_find(tokenizer, content);
    if (id == SB_NO_TOKEN)
        id = SB_MAX((sb_token)tokenizer->bpe.pieces.filled, tokenizer->added.id_limit);
    return sb_added_tokens_add(&tokenizer->added, content, id, flags, error);
}

static void find_in_model(sb_json_cursor *cursor, large_members *large) {
    for (size_t i = 0; sb_json_cursor_next(cursor, "{}", i); i++) {
        sb_string key = sb_json_cursor_skip(cursor);
        sb_json_cursor_expect(cursor, ":");
        sb_string value = sb_json_cursor_skip(cursor);
        if (sb_piece_is(key, "\"vocab\""))
            large->vocab = value;
        else if (sb_piece_is(key, "\"merges\""))
            large->merges = value;
    }
}

static sb_status find_large_members(char *text, large_members *large, sb_error *error) {
    sb_json_cursor cursor = {.start = text, .at = text};
    for (size_t i = 0; sb_json_cursor_next(&cursor, "{}", i); i++) {
        sb_string key = sb_json_cursor_skip(&cursor);
        sb_json_cursor_expect(&cursor, ":");
        if (sb_piece_is(key, "\"model\""))
            find_in_model(&cursor, large);
        else
            sb_json_cursor_skip(&cursor);
    }
    return sb_json_cursor_status(&cursor, error);
}

/* Parses the file with null in the place of the large members. */
static sb_status parse_the_rest(sb_string text, large_members large, json_t **root,
                                sb_error *error) {
    bool vocab_is_first = (uintptr_t)large.vocab.bytes < (uintptr_t)large.merges.bytes;
    sb_string holes[] = {vocab_is_first ? large.vocab : large.merges,
                         vocab_is_first ? large.merges : large.vocab};
    sb_buffer rest = {0};
    const char *at = text.bytes;
    for (size_t i = 0; i < SB_COUNT(holes); i++) {
        if (!holes[i].bytes)
            continue;
        sb_buffer_append(&rest, at, (size_t)(holes[i].bytes - at));
        sb_buffer_append_text(&rest, "null");
        at = holes[i].bytes + holes[i].length;
    }
    sb_buffer_append(&rest, at, (size_t)(text.bytes + text.length - at));
    sb_status status = rest.failed ? SB_FAIL_NOMEM(error)
                                   : sb_json_parse_bounded(rest.bytes, rest.length, root, error);
    sb_buffer_free(&rest);
    return status;
}

static sb_status read_vocab(sb_bpe *bpe, sb_json_cursor cursor, sb_error *error) {
    for (size_t i = 0; sb_json_cursor_next(&cursor, "{}", i); i++) {
        sb_string piece = sb_json_cursor_string(&cursor);
        sb_json_cursor_expect(&cursor, ":");
        sb_token id = sb_json_cursor_number(&cursor);
        if (!cursor.expected)
            SB_TRY(sb_piece_table_set(&bpe->pieces, id, piece, error));
    }
    return sb_json_cursor_status(&cursor, error);
}

static sb_status read_merge(sb_bpe *bpe, sb_json_cursor *cursor, sb_error *error) {
    bool is_pair = sb_json_cursor_accept(cursor, '[');
    sb_string first = sb_json_cursor_string(cursor);
    SB_TRY(sb_json_cursor_status(cursor, error));
    if (!is_pair)
        return sb_bpe_add_merge_line(bpe, first, error);
    sb_json_cursor_expect(cursor, ",");
    sb_string second = sb_json_cursor_string(cursor);
    sb_json_cursor_expect(cursor, "]");
    SB_TRY(sb_json_cursor_status(cursor, error));
    return sb_bpe_add_merge(bpe, first, second, error);
}

static sb_status read_merges(sb_bpe *bpe, sb_json_cursor cursor, sb_error *error) {
    for (size_t i = 0; sb_json_cursor_next(&cursor, "[]", i); i++)
        SB_TRY(read_merge(bpe, &cursor, error));
    return sb_json_cursor_status(&cursor, error);
}

static sb_status refuse_other_models(const json_t *model, sb_error *error) {
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    const json_t *type = sb_json_member(model, "type"); /* old files have none */
    if (type && !sb_json_is_text(type, "BPE"))
        return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                       "the tokenizer model \"%.*s\" is not supported (supported: BPE)",
                       SB_PIECE_ARGUMENTS(sb_piece_of_json(type)));
    if (json_number_value(sb_json_member(model, "dropout")) != 0)
        return SB_FAIL(error, SB_ERR_UNSUPPORTED, "BPE dropout is not supported");
    for (size_t i = 0; i < SB_COUNT(affixes); i++) {
        const json_t *affix = sb_json_member(model, affixes[i]);
        if (affix && !sb_json_is_text(affix, ""))
            return SB_FAIL(error, SB_ERR_UNSUPPORTED, "%s is not supported", affixes[i]);
    }
    return SB_OK;
}

static sb_status read_model(sb_bpe *bpe, const json_t *model, char *text, large_members large,
                            sb_error *error) {
    SB_TRY(refuse_other_models(model, error));
    if (!large.vocab.bytes || !large.merges.bytes)
        return SB_FAIL(error, SB_ERR_FORMAT, "there is no model.%s",
                       large.vocab.bytes ? "merges" : "vocab");
    SB_TRY(sb_json_read_flag(model, "byte_fallback", &bpe->byte_fallback, error));
    SB_TRY(sb_json_read_flag(model, "ignore_merges", &bpe->ignore_merges, error));
    SB_TRY(sb_json_read_flag(model, "fuse_unk", &bpe->fuse_unknown, error));
    SB_TRY(read_vocab(bpe, (sb_json_cursor){text, (char *)large.vocab.bytes, NULL}, error));
    SB_TRY(read_merges(bpe, (sb_json_cursor){text, (char *)large.merges.bytes, NULL}, error));

    sb_string unknown = sb_piece_of_json(sb_json_member(model, "unk_token"));
    bpe->unknown = sb_piece_table_find(&bpe->pieces, unknown);
    bpe->has_unknown = bpe->unknown != SB_NO_TOKEN;
    if (unknown.length && !bpe->has_unknown)
        return SB_FAIL(error, SB_ERR_FORMAT, "the unk_token \"%.*s\" is not in the vocabulary",
                       SB_PIECE_ARGUMENTS(unknown));
    return SB_OK;
}

static sb_status read_added_tokens(sb_tokenizer *tokenizer, const json_t *tokens, sb_error *error) {
    if (tokens && !json_is_array(tokens))
        return SB_FAIL(error, SB_ERR_FORMAT, "added_tokens must be an array, not %s",
                       sb_json_type_name(tokens));
    for (size_t i = 0; i < json_array_size(tokens); i++)
        SB_TRY(sb_tokenizer_read_added_token(tokenizer, json_array_get(tokens, i), false, error));
    return SB_OK;
}

static sb_status read_text(sb_tokenizer *tokenizer, char *text, size_t length, sb_error *error) {
    large_members large = {0};
    json_t *root;
    SB_TRY(find_large_members(text, &large, error));
    SB_TRY(parse_the_rest((sb_string){text, length}, large, &root, error));
    sb_status status =
        read_model(&tokenizer->bpe, sb_json_member(root, "model"), text, large, error);
    if (status == SB_OK)
        status = sb_tokenizer_read_steps(tokenizer, root, error);
    if (status == SB_OK)
        status = read_added_tokens(tokenizer, sb_json_member(root, "added_tokens"), error);
    json_decref(root);
    return status;
}

sb_status sb_tokenizer_read_json(sb_tokenizer *tokenizer, const char *path, sb_error *error) {
    char *text;
    size_t length;
    SB_TRY(sb_file_read(path, FILE_LIMIT, &text, &length, error));
    sb_status status = read_text(tokenizer, text, length, error);
    sb_free(text);
    return sb_error_in(path, status, error);
}
