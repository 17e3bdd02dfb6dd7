/* Character classes and normal forms from pinned tables, so that no system library decides a token.
 * All text here must be valid UTF-8. */
#ifndef SB_TEXT_UNICODE_UNICODE_H
#define SB_TEXT_UNICODE_UNICODE_H

#include "base/utf8.h"
#include "text/unicode/tables.h"

enum {
    SB_CLASS_UPPER = 1 << 0,    /* \p{Lu}, \p{Lt} */
    SB_CLASS_LOWER = 1 << 1,    /* \p{Ll} */
    SB_CLASS_CASELESS = 1 << 2, /* \p{Lm}, \p{Lo} */
    SB_CLASS_MARK = 1 << 3,     /* \p{M} */
    SB_CLASS_NUMBER = 1 << 4,   /* \p{N} */
    SB_CLASS_SPACE = 1 << 5,    /* \s */
    SB_CLASS_DIGIT = 1 << 6,    /* \p{N} as the Digits step sees it, from a later Unicode */
    SB_CLASS_WORD = 1 << 7,     /* \w */
    SB_CLASS_LETTER = SB_CLASS_UPPER | SB_CLASS_LOWER | SB_CLASS_CASELESS,
};

/* Rarer classes, in a table of their own. BERT's steps use an older Unicode. */
enum {
    SB_TRAIT_BERT_CONTROL = 1 << 0,
    SB_TRAIT_BERT_IDEOGRAPH = 1 << 1,
    SB_TRAIT_BERT_ACCENT = 1 << 2,
    SB_TRAIT_BERT_PUNCTUATION = 1 << 3,
    SB_TRAIT_SYMBOL = 1 << 4, /* \p{P}, \p{S} */
    SB_TRAIT_HAN = 1 << 5,    /* \p{Han} */
};

typedef struct {
    unsigned classes;
    const char *end;
} sb_character;

static inline sb_character sb_character_in_runs(const uint32_t *runs, size_t count, const char *at,
                                                const char *end) {
    int32_t code_point;
    size_t size = sb_utf8_decode(at, (size_t)(end - at), &code_point);
    return (sb_character){sb_unicode_run_value(runs, count, (uint32_t)code_point), at + size};
}

/* The character that starts at `at`, which is before `end`. */
static inline sb_character sb_character_at(const char *at, const char *end) {
    if ((uint8_t)*at < 0x80)
        return (sb_character){sb_unicode_ascii_classes[(uint8_t)*at], at + 1};
    return sb_character_in_runs(sb_unicode_class_runs, sb_unicode_class_runs_count, at, end);
}

/* The same, with SB_TRAIT_* as its classes. */
static inline sb_character sb_character_traits_at(const char *at, const char *end) {
    if ((uint8_t)*at < 0x80)
        return (sb_character){sb_unicode_ascii_traits[(uint8_t)*at], at + 1};
    return sb_character_in_runs(sb_unicode_trait_runs, sb_unicode_trait_runs_count, at, end);
}

/* Where the character that ends at `at` starts. */
static inline const char *sb_character_before(const char *at) {
    do
        at--;
    while ((*at & 0xC0) == 0x80);
    return at;
}

/* The end of the run of characters that are in any of `classes`. */
static inline const char *sb_skip_classes(const char *at, const char *end, unsigned classes) {
    while (at < end) {
        sb_character character = sb_character_at(at, end);
        if (!(character.classes & classes))
            break;
        at = character.end;
    }
    return at;
}

/* The start of such a run that ends at `at`. */
static inline const char *sb_skip_classes_backwards(const char *at, const char *start,
                                                    unsigned classes) {
    while (at > start && sb_character_at(sb_character_before(at), at).classes & classes)
        at = sb_character_before(at);
    return at;
}

void sb_unicode_append_nfc(sb_buffer *output, const char *text, size_t length);
void sb_unicode_append_nfd(sb_buffer *output, const char *text, size_t length);

/* Each character by itself, so a final sigma is like any other. */
void sb_unicode_append_lower_case(sb_buffer *output, const char *text, size_t length);

/* The end of the extended grapheme cluster that starts at `at`, which is before `end`. Regional
 * indicators are not paired. */
const char *sb_grapheme_end(const char *at, const char *end);

#endif
