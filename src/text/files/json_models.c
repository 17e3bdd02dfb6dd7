#include "text/files/tokenizer_json.h"

#include "base/util.h"
#include "text/files/json_cursor.h"
#include "text/files/steps/steps.h"

static sb_status open_member(sb_large_members large, sb_string member, const char *name,
                             sb_json_cursor *cursor, sb_error *error) {
    *cursor = (sb_json_cursor){large.file, (char *)member.bytes, NULL};
    return member.bytes ? SB_OK : SB_FAIL(error, SB_ERR_FORMAT, "there is no model.%s", name);
}

static sb_status read_vocab(sb_piece_table *pieces, sb_json_cursor cursor, sb_error *error) {
    for (size_t i = 0; sb_json_cursor_next(&cursor, "{}", i); i++) {
        sb_string piece = sb_json_cursor_string(&cursor);
        sb_json_cursor_expect(&cursor, ":");
        sb_token id = sb_json_cursor_number(&cursor);
        if (!cursor.expected)
            SB_TRY(sb_piece_table_set(pieces, id, piece, error));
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

/* SB_NO_TOKEN if there is none. */
static sb_status read_unknown(const sb_piece_table *pieces, const json_t *model, sb_token *id,
                              sb_error *error) {
    sb_string unknown = sb_piece_of_json(sb_json_member(model, "unk_token"));
    *id = sb_piece_table_find(pieces, unknown);
    if (unknown.length && *id == SB_NO_TOKEN)
        return SB_FAIL(error, SB_ERR_FORMAT, "the unk_token \"%.*s\" is not in the vocabulary",
                       SB_PIECE_ARGUMENTS(unknown));
    return SB_OK;
}

static sb_status refuse_bpe_options(const json_t *model, sb_error *error) {
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    if (json_number_value(sb_json_member(model, "dropout")) != 0)
        return SB_FAIL(error, SB_ERR_UNSUPPORTED, "BPE dropout is not supported");
    for (size_t i = 0; i < SB_COUNT(affixes); i++) {
        const json_t *affix = sb_json_member(model, affixes[i]);
        if (affix && !sb_json_is_text(affix, ""))
            return SB_FAIL(error, SB_ERR_UNSUPPORTED, "%s is not supported", affixes[i]);
    }
    return SB_OK;
}

static sb_status read_bpe(sb_tokenizer *tokenizer, const json_t *model, sb_json_cursor vocab,
                          sb_large_members large, sb_error *error) {
    sb_bpe *bpe = &tokenizer->bpe;
    sb_json_cursor merges;
    SB_TRY(refuse_bpe_options(model, error));
    SB_TRY(open_member(large, large.merges, "merges", &merges, error));
    SB_TRY(sb_json_read_flag(model, "byte_fallback", &bpe->byte_fallback, error));
    SB_TRY(sb_json_read_flag(model, "ignore_merges", &bpe->ignore_merges, error));
    SB_TRY(sb_json_read_flag(model, "fuse_unk", &bpe->fuse_unknown, error));
    SB_TRY(read_vocab(&tokenizer->pieces, vocab, error));
    SB_TRY(read_merges(bpe, merges, error));
    SB_TRY(read_unknown(&tokenizer->pieces, model, &bpe->unknown, error));
    bpe->has_unknown = bpe->unknown != SB_NO_TOKEN;
    return SB_OK;
}

static sb_status read_wordpiece(sb_tokenizer *tokenizer, const json_t *model, sb_json_cursor vocab,
                                sb_error *error) {
    sb_wordpiece *wordpiece = &tokenizer->wordpiece;
    sb_token longest = sb_token_of_json(sb_json_member(model, "max_input_chars_per_word"));
    if (longest == SB_NO_TOKEN)
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "max_input_chars_per_word must be a whole number from 0 up");
    wordpiece->longest_word = (uint32_t)longest;
    if (!sb_json_is_text(sb_json_member(model, "continuing_subword_prefix"), ""))
        SB_TRY(sb_step_read_literal(&(sb_step_reader){.error = error}, model,
                                    "continuing_subword_prefix", &wordpiece->prefix));
    SB_TRY(read_vocab(&tokenizer->pieces, vocab, error));
    return read_unknown(&tokenizer->pieces, model, &wordpiece->unknown, error);
}

/* `tokenizers` reads a number by dividing its digits by a power of ten, which rounds twice. That
 * decides between paths whose true scores are equal, as for "aa a" and "a aa". */
static double rounded_twice(sb_string number, double exact) {
    enum { EXACT_POWERS = 22 };
    uint64_t digits = 0;
    double divisor = 1;
    int places = -1; /* before the point */
    for (size_t i = number.bytes[0] == '-';
         i < number.length && !strchr(" \t\r\n", number.bytes[i]); i++) {
        unsigned digit = (unsigned)(number.bytes[i] - '0');
        if (number.bytes[i] == '.') {
            places = 0;
            continue;
        }
        if (digit > 9 || places == EXACT_POWERS || digits > (UINT64_MAX - digit) / 10)
            return exact; /* no trainer writes such a score */
        digits = digits * 10 + digit;
        divisor *= places >= 0 ? 10 : 1;
        places += places >= 0;
    }
    return (number.bytes[0] == '-' ? -(double)digits : (double)digits) / divisor;
}

static sb_status read_scored_piece(sb_tokenizer *tokenizer, sb_json_cursor *cursor,
                                   bool exact_scores, sb_error *error) {
    sb_token id = (sb_token)tokenizer->pieces.count;
    sb_json_cursor_expect(cursor, "[");
    sb_string piece = sb_json_cursor_string(cursor);
    sb_json_cursor_expect(cursor, ",");
    sb_string number = sb_json_cursor_skip(cursor);
    sb_json_cursor_expect(cursor, "]");
    SB_TRY(sb_json_cursor_status(cursor, error));
    json_t *value;
    SB_TRY(sb_error_in("a score", sb_json_parse_bounded(number.bytes, number.length, &value, error),
                       error));
    bool is_number = json_is_number(value);
    double score = json_number_value(value);
    json_decref(value);
    if (!is_number)
        return SB_FAIL(error, SB_ERR_FORMAT, "the score of token %d is not a number", id);
    SB_TRY(sb_piece_table_set(&tokenizer->pieces, id, piece, error));
    return sb_unigram_add_score(&tokenizer->unigram,
                                exact_scores ? score : rounded_twice(number, score), error);
}

static sb_status read_unigram(sb_tokenizer *tokenizer, const json_t *model, sb_json_cursor vocab,
                              bool exact_scores, sb_error *error) {
    tokenizer->unigram.unknown = sb_token_of_json(sb_json_member(model, "unk_id"));
    SB_TRY(sb_json_read_flag(model, "byte_fallback", &tokenizer->unigram.byte_fallback, error));
    for (size_t i = 0; sb_json_cursor_next(&vocab, "[]", i); i++)
        SB_TRY(read_scored_piece(tokenizer, &vocab, exact_scores, error));
    return sb_json_cursor_status(&vocab, error);
}

static sb_status find_model(const json_t *model, sb_large_members large, sb_tokenizer_model *kind,
                            sb_error *error) {
    static const char *const names[] = {[SB_PIECES_BPE] = "BPE",
                                        [SB_PIECES_WORDPIECE] = "WordPiece",
                                        [SB_PIECES_UNIGRAM] = "Unigram"};
    const json_t *type = sb_json_member(model, "type");
    if (!type) { /* as in old files */
        *kind = large.merges.bytes                                   ? SB_PIECES_BPE
                : json_object_get(model, "max_input_chars_per_word") ? SB_PIECES_WORDPIECE
                : json_object_get(model, "unk_id")                   ? SB_PIECES_UNIGRAM
                                                                     : SB_PIECES_BPE;
        return SB_OK;
    }
    for (*kind = 0; *kind < SB_COUNT(names); ++*kind)
        if (sb_json_is_text(type, names[*kind]))
            return SB_OK;
    return SB_FAIL(
        error, SB_ERR_UNSUPPORTED,
        "the tokenizer model \"%.*s\" is not supported (supported: BPE, WordPiece, Unigram)",
        SB_PIECE_ARGUMENTS(sb_piece_of_json(type)));
}

sb_status sb_tokenizer_read_model(sb_tokenizer *tokenizer, const json_t *model,
                                  sb_large_members large, bool exact_scores, sb_error *error) {
    sb_json_cursor vocab;
    SB_TRY(find_model(model, large, &tokenizer->model, error));
    SB_TRY(open_member(large, large.vocab, "vocab", &vocab, error));
    if (tokenizer->model == SB_PIECES_BPE)
        return read_bpe(tokenizer, model, vocab, large, error);
    return tokenizer->model == SB_PIECES_WORDPIECE
               ? read_wordpiece(tokenizer, model, vocab, error)
               : read_unigram(tokenizer, model, vocab, exact_scores, error);
}
