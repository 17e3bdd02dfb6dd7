#include "text/tokenizer/bpe.h"

#include "base/alloc.h"
#include "base/utf8.h"

enum { MERGE_LIMIT = 1 << 24 };

static sb_status append_merge(sb_bpe *bpe, sb_merge merge, sb_error *error) {
    if (bpe->merge_count == MERGE_LIMIT)
        return SB_FAIL(error, SB_ERR_LIMIT, "there are more than %d merges", MERGE_LIMIT);
    if (!SB_RESERVE(bpe->merges, bpe->merge_capacity, bpe->merge_count + 1))
        return SB_FAIL_NOMEM(error);
    bpe->merges[bpe->merge_count++] = merge;
    return SB_OK;
}

static bool find_parts(const sb_bpe *bpe, sb_string left, sb_string right, sb_merge *merge) {
    merge->left = sb_piece_table_find(bpe->pieces, left);
    if (merge->left == SB_NO_TOKEN)
        return false;
    merge->right = sb_piece_table_find(bpe->pieces, right);
    return merge->right != SB_NO_TOKEN;
}

static bool find_next_merge(const sb_bpe *bpe, sb_string left, sb_string right, sb_merge *merge) {
    char joined[SB_TOKEN_LENGTH_LIMIT];
    if (left.length + right.length > sizeof joined || !find_parts(bpe, left, right, merge))
        return false;
    memcpy(joined, left.bytes, left.length);
    memcpy(joined + left.length, right.bytes, right.length);
    merge->result =
        sb_piece_table_find(bpe->pieces, (sb_string){joined, left.length + right.length});
    merge->rank = (uint32_t)bpe->merge_count;
    return merge->result != SB_NO_TOKEN;
}

sb_status sb_bpe_add_merge(sb_bpe *bpe, sb_string left, sb_string right, sb_error *error) {
    sb_merge merge;
    if (find_next_merge(bpe, left, right, &merge))
        return append_merge(bpe, merge, error);
    return SB_FAIL(error, SB_ERR_FORMAT,
                   "the merge \"%.*s %.*s\" needs a token that the vocabulary lacks",
                   SB_PIECE_ARGUMENTS(left), SB_PIECE_ARGUMENTS(right));
}

sb_status sb_bpe_add_merge_line(sb_bpe *bpe, sb_string line, sb_error *error) {
    if (sb_string_starts_with(line, (sb_string){"#version", 8}))
        return SB_OK;
    /* Some copies of Llama 2's file have spaces inside tokens too, so each one is tried. */
    for (const char *at = line.bytes, *end = at + line.length; at < end; at++) {
        sb_merge merge;
        if (*at == ' ' && find_next_merge(bpe, sb_piece_between(line.bytes, at),
                                          sb_piece_between(at + 1, end), &merge))
            return append_merge(bpe, merge, error);
    }
    return SB_FAIL(error, SB_ERR_FORMAT,
                   "the merge \"%.*s\" needs a token that the vocabulary lacks",
                   SB_PIECE_ARGUMENTS(line));
}

sb_status sb_bpe_add_scored_merges(sb_bpe *bpe, sb_token result, float score, sb_error *error) {
    const uint32_t sign = 1u << 31, infinity = 0x7F800000;
    uint32_t bits;
    memcpy(&bits, &score, sizeof bits);
    uint32_t magnitude = bits & ~sign;
    if (magnitude > infinity)
        return SB_FAIL(error, SB_ERR_FORMAT, "the score of token %d is not a number", result);
    /* Floats of one sign are ordered as their bits are. */
    sb_merge merge = {.result = result, .rank = bits & sign ? sign + magnitude : sign - magnitude};

    sb_string whole = sb_piece_table_get(bpe->pieces, result);
    for (size_t at = 1; at < whole.length; at++) {
        sb_string left = {whole.bytes, at}, right = {whole.bytes + at, whole.length - at};
        if ((right.bytes[0] & 0xC0) != 0x80 && find_parts(bpe, left, right, &merge))
            SB_TRY(append_merge(bpe, merge, error));
    }
    return SB_OK;
}

static void find_byte_tokens(sb_bpe *bpe) {
    for (unsigned byte = 0; byte < 256; byte++) {
        char spelling[4];
        uint32_t character = bpe->byte_level ? sb_alphabet_character((uint8_t)byte) : byte;
        sb_string piece = {spelling, sb_utf8_encode(character, spelling)};
        bool is_character = bpe->byte_level || byte < 0x80;
        bpe->byte_tokens[byte] =
            is_character ? sb_piece_table_find(bpe->pieces, piece) : SB_NO_TOKEN;
    }
    sb_find_fallback_tokens(bpe->pieces, bpe->fallback_tokens);
}

static sb_digest hash_merges(const sb_merge *list, size_t count) {
    sb_hasher hasher;
    sb_hasher_start(&hasher);
    for (size_t i = 0; i < count; i++) {
        sb_hasher_add_u32(&hasher, (uint32_t)list[i].left);
        sb_hasher_add_u32(&hasher, (uint32_t)list[i].right);
        sb_hasher_add_u32(&hasher, list[i].rank);
    }
    return sb_hasher_digest(&hasher);
}

sb_status sb_bpe_finish(sb_bpe *bpe, sb_error *error) {
    if (bpe->byte_level && bpe->byte_fallback)
        return SB_FAIL(error, SB_ERR_UNSUPPORTED, "byte_fallback with ByteLevel is not supported");
    sb_merge *list = bpe->merges;
    size_t slot_count = 2 * bpe->merge_count + 1;
    sb_merge *slots = sb_alloc(slot_count, sizeof *slots);
    if (!slots)
        return SB_FAIL_NOMEM(error);
    for (size_t i = 0; i < slot_count; i++)
        slots[i] = (sb_merge){.rank = SB_NO_RANK};
    bpe->merges = slots;
    bpe->merge_capacity = slot_count;
    bpe->merges_hash = hash_merges(list, bpe->merge_count);
    for (size_t i = 0; i < bpe->merge_count; i++)
        *sb_bpe_find_merge(bpe, list[i].left, list[i].right) = list[i];
    sb_free(list);
    find_byte_tokens(bpe);
    return SB_OK;
}

void sb_bpe_hash(const sb_bpe *bpe, sb_hasher *hasher) {
    sb_hasher_add_u32(hasher, bpe->byte_level);
    sb_hasher_add_u32(hasher, bpe->byte_fallback);
    sb_hasher_add_u32(hasher, bpe->ignore_merges);
    sb_hasher_add_u32(hasher, bpe->has_unknown && bpe->fuse_unknown);
    sb_hasher_add_u32(hasher, (uint32_t)(bpe->has_unknown ? bpe->unknown : SB_NO_TOKEN));
    sb_piece_table_hash(bpe->pieces, hasher);
    sb_hasher_add_digest(hasher, bpe->merges_hash);
}

void sb_bpe_free(sb_bpe *bpe) {
    sb_free(bpe->merges);
    *bpe = (sb_bpe){0};
}
