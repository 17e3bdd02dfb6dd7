/* The strings and lists that the stages of a tokenizer pass around. */
#ifndef SB_TEXT_TOKENIZER_PIECES_H
#define SB_TEXT_TOKENIZER_PIECES_H

#include "base/hash.h"
#include "base/strings.h"
#include "text/vocabulary.h"

enum { SB_TOKEN_ID_LIMIT = 1 << 22, SB_TOKEN_LENGTH_LIMIT = 4096 };
enum { SB_VOCABULARY_BYTES_LIMIT = 32 << 20 };

static inline sb_string sb_piece_between(const char *start, const char *end) {
    return (sb_string){start, (size_t)(end - start)};
}

static inline bool sb_piece_is(sb_string piece, const char *text) {
    return sb_strings_equal(piece, sb_string_of(text));
}

/* Each of `names` is followed by a space. */
bool sb_piece_is_among(sb_string piece, const char *names);

/* The arguments for "%.*s" in a message. */
#define SB_PIECE_ARGUMENTS(piece) (int)((piece).length < 80 ? (piece).length : 80), (piece).bytes

/* Takes the pieces that a stage cuts, none of them empty. */
typedef sb_status sb_piece_sink(void *context, sb_string piece);

/* A short string that a step holds by value. */
typedef struct {
    char bytes[15];
    uint8_t length;
} sb_literal;

#define SB_LITERAL(text) ((sb_literal){text, sizeof(text) - 1})
#define SB_SPACE_MARK "\xE2\x96\x81" /* U+2581, which SentencePiece writes for a space */

static inline sb_string sb_literal_piece(const sb_literal *literal) {
    return (sb_string){literal->bytes, literal->length};
}

/* Where the first occurrence of a literal that is not empty starts, or `end`. */
const char *sb_literal_find(const sb_literal *literal, const char *start, const char *end);

void sb_literal_hash(const sb_literal *literal, sb_hasher *hasher);

void sb_append_replacing(sb_buffer *output, sb_string text, const sb_literal *from,
                         const sb_literal *to);

/* Start from {0}. As with sb_buffer, a failed allocation sets `failed`. */
typedef struct {
    sb_token *items;
    size_t count, capacity;
    bool failed;
} sb_token_list;

void sb_token_list_add(sb_token_list *list, sb_token token);
void sb_token_list_extend(sb_token_list *list, const sb_token_list *more);
void sb_token_list_hash(const sb_token_list *list, sb_hasher *hasher);

/* Strings by id, and ids by string. Start from {0}. */
typedef struct {
    sb_buffer bytes;
    struct sb_piece_place {
        uint32_t offset, length;
    } * places;
    size_t count, capacity; /* of places; an id that was never set has the empty string */
    size_t filled;          /* ids that were set */
    sb_token *slots;        /* open addressing */
    size_t slot_count;
    uint64_t key; /* of the hash that picks a slot */
} sb_piece_table;

/* An id can be set once. Of two ids with one string, the higher is found. */
sb_status sb_piece_table_set(sb_piece_table *table, sb_token id, sb_string piece, sb_error *error);

/* Valid until the next id is set. */
sb_string sb_piece_table_get(const sb_piece_table *table, sb_token id);

/* SB_NO_TOKEN if it is absent. */
sb_token sb_piece_table_find(const sb_piece_table *table, sb_string piece);

void sb_piece_table_hash(const sb_piece_table *table, sb_hasher *hasher);
void sb_piece_table_free(sb_piece_table *table);

#endif
