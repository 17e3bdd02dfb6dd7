#include "text/tokenizer/character_map.h"

#include "text/unicode/unicode.h"

enum { UNIT_BYTES = 4, SHORT_GRAPHEME_BYTES = 5 };

/* It bounds a text's growth. The longest in NFKC has 33 bytes. */
enum { REPLACEMENT_LIMIT = 64 };

static uint32_t read_u32(const char *at) {
    const uint8_t *bytes = (const uint8_t *)at;
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

sb_status sb_character_map_finish(sb_character_map *map, sb_error *error) {
    if (map->compiled.failed)
        return SB_FAIL_NOMEM(error);
    const char *bytes = map->compiled.bytes;
    size_t length = map->compiled.length;
    if (length < UNIT_BYTES || read_u32(bytes) > length - UNIT_BYTES)
        return SB_FAIL(error, SB_ERR_FORMAT, "precompiled_charsmap is cut short");
    map->unit_count = read_u32(bytes) / UNIT_BYTES;
    sb_string all = sb_piece_between(bytes + UNIT_BYTES * (map->unit_count + 1), bytes + length);
    if (sb_utf8_valid_prefix(all.bytes, all.length) < all.length)
        return SB_FAIL(error, SB_ERR_FORMAT, "precompiled_charsmap has text that is not UTF-8");
    for (size_t at = 0; at < all.length; at += strlen(all.bytes + at) + 1)
        if (strlen(all.bytes + at) > REPLACEMENT_LIMIT)
            return SB_FAIL(error, SB_ERR_LIMIT,
                           "precompiled_charsmap has a replacement of more than %d bytes",
                           REPLACEMENT_LIMIT);
    map->replacements = all;
    return SB_OK;
}

/* A unit has a label in bits 0 to 7, whether a key ends there in bit 8, and from bit 10 up an
 * offset to its children, which bit 9 multiplies by 256. A leaf has bit 31 and a value. Outside the
 * trie, all is a leaf whose value is out of range. */
static uint32_t unit_at(const sb_character_map *map, uint32_t index) {
    return index < map->unit_count
               ? read_u32(map->compiled.bytes + UNIT_BYTES * ((size_t)index + 1))
               : UINT32_MAX;
}

static uint32_t children_offset(uint32_t unit) {
    return unit >> 10 << (unit & 1 << 9 ? 8 : 0);
}

static const char *replacement_at(const sb_character_map *map, uint32_t leaf) {
    const char *all = map->replacements.bytes;
    size_t at = leaf & INT32_MAX;
    return at < map->replacements.length && (all[at] & 0xC0) != 0x80 ? all + at : NULL;
}

/* For the shortest key with which the text starts, or NULL. */
static const char *find_replacement(const sb_character_map *map, const char *at, const char *end) {
    for (uint32_t index = children_offset(unit_at(map, 0)); at < end && *at; at++) {
        index ^= (uint8_t)*at;
        uint32_t unit = unit_at(map, index);
        if ((unit & 0x800000FF) != (uint8_t)*at)
            break;
        index ^= children_offset(unit);
        if (unit & 1 << 8)
            return replacement_at(map, unit_at(map, index));
    }
    return NULL;
}

static void append_characters(const sb_character_map *map, const char *at, const char *end,
                              sb_buffer *output) {
    while (at < end) {
        int32_t code_point;
        size_t size = sb_utf8_decode(at, (size_t)(end - at), &code_point);
        const char *replacement = find_replacement(map, at, at + size);
        sb_buffer_append(output, replacement ? replacement : at,
                         replacement ? strlen(replacement) : size);
        at += size;
    }
}

/* As in `tokenizers`, and not in SentencePiece: a short grapheme is replaced whole even if only its
 * start is a key, and any other goes character by character. */
void sb_character_map_append(const sb_character_map *map, sb_string text, sb_buffer *output) {
    for (const char *at = text.bytes, *end = at + text.length, *stop; at < end; at = stop) {
        stop = sb_grapheme_end(at, end);
        const char *whole =
            stop - at <= SHORT_GRAPHEME_BYTES ? find_replacement(map, at, stop) : NULL;
        if (whole)
            sb_buffer_append_text(output, whole);
        else
            append_characters(map, at, stop, output);
    }
}
