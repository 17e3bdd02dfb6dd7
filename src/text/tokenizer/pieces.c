#include "text/tokenizer/pieces.h"

#include "base/alloc.h"
#include "base/util.h"

bool sb_piece_is_among(sb_string piece, const char *names) {
    for (const char *end; *names; names = end + 1) {
        end = strchr(names, ' ');
        if (sb_strings_equal(piece, sb_piece_between(names, end)))
            return true;
    }
    return false;
}

const char *sb_literal_find(const sb_literal *literal, const char *start, const char *end) {
    for (; start < end; start++)
        if (*start == literal->bytes[0] &&
            sb_string_starts_with(sb_piece_between(start, end), sb_literal_piece(literal)))
            break;
    return start;
}

void sb_literal_hash(const sb_literal *literal, sb_hasher *hasher) {
    sb_hasher_add_field(hasher, literal->bytes, literal->length);
}

void sb_append_replacing(sb_buffer *output, sb_string text, const sb_literal *from,
                         const sb_literal *to) {
    const char *at = text.bytes, *end = at + text.length;
    for (;;) {
        const char *found = sb_literal_find(from, at, end);
        sb_buffer_append(output, at, (size_t)(found - at));
        if (found == end)
            return;
        sb_buffer_append(output, to->bytes, to->length);
        at = found + from->length;
    }
}

void sb_token_list_add(sb_token_list *list, sb_token token) {
    if (list->count < list->capacity || SB_RESERVE(list->items, list->capacity, list->count + 1))
        list->items[list->count++] = token;
    else
        list->failed = true;
}

void sb_token_list_extend(sb_token_list *list, const sb_token_list *more) {
    for (size_t i = 0; i < more->count; i++)
        sb_token_list_add(list, more->items[i]);
}

void sb_token_list_hash(const sb_token_list *list, sb_hasher *hasher) {
    sb_hasher_add_u64(hasher, list->count);
    for (size_t i = 0; i < list->count; i++)
        sb_hasher_add_u32(hasher, (uint32_t)list->items[i]);
}

sb_string sb_piece_table_get(const sb_piece_table *table, sb_token id) {
    if (id < 0 || (size_t)id >= table->count)
        return (sb_string){"", 0};
    return (sb_string){table->bytes.bytes + table->places[id].offset, table->places[id].length};
}

/* The slot that holds the piece, or the free one where it belongs. */
static sb_token *find_slot(const sb_piece_table *table, sb_string piece) {
    for (uint64_t probe = sb_keyed_hash(table->key, piece.bytes, piece.length);; probe++) {
        sb_token *slot = &table->slots[probe & (table->slot_count - 1)];
        if (*slot == SB_NO_TOKEN || sb_strings_equal(sb_piece_table_get(table, *slot), piece))
            return slot;
    }
}

sb_token sb_piece_table_find(const sb_piece_table *table, sb_string piece) {
    return table->slots ? *find_slot(table, piece) : SB_NO_TOKEN;
}

static void index_piece(sb_piece_table *table, sb_token id) {
    sb_string piece = sb_piece_table_get(table, id);
    if (piece.length == 0)
        return;
    sb_token *slot = find_slot(table, piece);
    *slot = SB_MAX(*slot, id);
}

static bool reserve_slot(sb_piece_table *table) {
    if (2 * table->filled < table->slot_count)
        return true;
    size_t slot_count = SB_MAX(2 * table->slot_count, (size_t)64);
    sb_token *slots = sb_alloc(slot_count, sizeof *slots);
    if (!slots)
        return false;
    for (size_t i = 0; i < slot_count; i++)
        slots[i] = SB_NO_TOKEN;
    sb_free(table->slots);
    table->slots = slots;
    table->slot_count = slot_count;
    table->key = sb_keyed_hash_new_key();
    for (size_t id = 0; id < table->count; id++)
        index_piece(table, (sb_token)id);
    return true;
}

sb_status sb_piece_table_set(sb_piece_table *table, sb_token id, sb_string piece, sb_error *error) {
    if (id < 0 || id >= SB_TOKEN_ID_LIMIT)
        return SB_FAIL(error, SB_ERR_LIMIT, "the id of the token \"%.*s\" is not below %d",
                       SB_PIECE_ARGUMENTS(piece), SB_TOKEN_ID_LIMIT);
    if (piece.length > SB_TOKEN_LENGTH_LIMIT)
        return SB_FAIL(error, SB_ERR_LIMIT, "a token has %zu bytes, and the limit is %d",
                       piece.length, SB_TOKEN_LENGTH_LIMIT);
    if (table->bytes.length + piece.length > SB_VOCABULARY_BYTES_LIMIT)
        return SB_FAIL(error, SB_ERR_LIMIT, "the tokens have more than %d bytes in all",
                       SB_VOCABULARY_BYTES_LIMIT);
    if (sb_piece_table_get(table, id).length)
        return SB_FAIL(error, SB_ERR_FORMAT, "two tokens have the id %d", id);

    uint32_t offset = (uint32_t)table->bytes.length;
    sb_buffer_append(&table->bytes, piece.bytes, piece.length);
    if (table->bytes.failed || !reserve_slot(table) ||
        !SB_RESERVE(table->places, table->capacity, (size_t)id + 1))
        return SB_FAIL_NOMEM(error);
    while (table->count <= (size_t)id)
        table->places[table->count++] = (struct sb_piece_place){0};
    table->places[id] = (struct sb_piece_place){offset, (uint32_t)piece.length};
    table->filled++;
    index_piece(table, id);
    return SB_OK;
}

void sb_piece_table_hash(const sb_piece_table *table, sb_hasher *hasher) {
    sb_hasher_add_u64(hasher, table->count);
    for (sb_token id = 0; (size_t)id < table->count; id++) {
        sb_string piece = sb_piece_table_get(table, id);
        sb_hasher_add_field(hasher, piece.bytes, piece.length);
    }
}

void sb_piece_table_free(sb_piece_table *table) {
    sb_buffer_free(&table->bytes);
    sb_free(table->places);
    sb_free(table->slots);
    *table = (sb_piece_table){0};
}
