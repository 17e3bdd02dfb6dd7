#include "text/unicode/unicode.h"

#include "base/alloc.h"

#include <string.h>

/* A Hangul syllable is a leading consonant, a vowel and maybe a trailing consonant (never number
 * 0). Its code point follows from theirs. */
enum { SYLLABLE_BASE = 0xAC00, LEAD_BASE = 0x1100, VOWEL_BASE = 0x1161, TRAIL_BASE = 0x11A7 };
enum { LEADS = 19, VOWELS = 21, TRAILS = 28, SYLLABLES = LEADS * VOWELS * TRAILS };

/* A segment is written out in parts once it has this many characters. */
enum { SEGMENT_LENGTH = 1024 };

typedef struct {
    uint32_t code_point : 24, combining_class : 8;
} character;

typedef struct {
    character *items;
    size_t count, capacity;
    bool composes, failed;
} segment;

/* For NFC, Hangul syllables stay whole, since they would only be put together again. */
static void append_decomposed(segment *text, uint32_t code_point) {
    uint64_t entry = sb_unicode_find_entry(
        sb_unicode_decompositions, sb_unicode_decompositions_count, code_point, 2 * SB_FIELD_BITS);
    uint32_t syllable = code_point - SYLLABLE_BASE;
    if (syllable < SYLLABLES && !text->composes) {
        append_decomposed(text, LEAD_BASE + syllable / (VOWELS * TRAILS));
        append_decomposed(text, VOWEL_BASE + syllable / TRAILS % VOWELS);
        if (syllable % TRAILS)
            append_decomposed(text, TRAIL_BASE + syllable % TRAILS);
    } else if (entry) {
        append_decomposed(text, entry >> SB_FIELD_BITS & SB_FIELD_MASK);
        if (entry & SB_FIELD_MASK)
            append_decomposed(text, entry & SB_FIELD_MASK);
    } else if (SB_RESERVE(text->items, text->capacity, text->count + 1)) {
        uint8_t combining_class = sb_unicode_run_value(sb_unicode_combining_runs,
                                                       sb_unicode_combining_runs_count, code_point);
        text->items[text->count] = (character){code_point, combining_class};
        text->count++;
    } else {
        text->failed = true;
    }
}

/* By class, and otherwise in their order. */
static bool sort_run(character *marks, size_t count) {
    character *unsorted = sb_memdup(marks, count, sizeof *marks);
    if (!unsorted)
        return false;
    size_t places[256 + 1] = {0};
    for (size_t i = 0; i < count; i++)
        places[unsorted[i].combining_class + 1]++;
    for (size_t i = 1; i <= 256; i++)
        places[i] += places[i - 1];
    for (size_t i = 0; i < count; i++)
        marks[places[unsorted[i].combining_class]++] = unsorted[i];
    sb_free(unsorted);
    return true;
}

static void sort_marks(segment *text) {
    const character *items = text->items;
    for (size_t start = 0, end = 0; start < text->count; start = ++end) {
        bool is_sorted = true;
        for (; end < text->count && items[end].combining_class; end++)
            is_sorted &=
                end == start || items[end - 1].combining_class <= items[end].combining_class;
        if (!is_sorted)
            text->failed |= !sort_run(text->items + start, end - start);
    }
}

/* 0 if the two do not compose. */
static uint32_t compose_pair(uint32_t first, uint32_t second) {
    uint32_t lead = first - LEAD_BASE, vowel = second - VOWEL_BASE;
    uint32_t syllable = first - SYLLABLE_BASE, trail = second - TRAIL_BASE;
    if (lead < LEADS && vowel < VOWELS)
        return SYLLABLE_BASE + (lead * VOWELS + vowel) * TRAILS;
    if (syllable < SYLLABLES && syllable % TRAILS == 0 && trail > 0 && trail < TRAILS)
        return first + trail;
    uint64_t pair = (uint64_t)first << SB_FIELD_BITS | second;
    return sb_unicode_find_entry(sb_unicode_compositions, sb_unicode_compositions_count, pair,
                                 SB_FIELD_BITS) &
           SB_FIELD_MASK;
}

static void compose(segment *text) {
    character *starter = NULL, *last = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < text->count; i++) {
        character next = text->items[i];
        bool reaches_starter =
            starter && (last == starter || last->combining_class < next.combining_class);
        uint32_t whole = reaches_starter ? compose_pair(starter->code_point, next.code_point) : 0;
        if (whole) {
            starter->code_point = whole;
            continue;
        }
        last = &text->items[kept++];
        *last = next;
        if (next.combining_class == 0)
            starter = last;
    }
    text->count = kept;
}

/* A character below U+0300 is in NFC and joins nothing before it, and one below U+00C0 is in NFD.
 * These are their first bytes. */
static uint8_t first_unstable_byte(const segment *text) {
    return text->composes ? 0xCC : 0xC3;
}

static bool starts_stable_character(const segment *text, char byte) {
    return (byte & 0xC0) != 0x80 && (uint8_t)byte < first_unstable_byte(text);
}

/* Writes the segment but for its last `kept` characters, which start the next. */
static void flush(sb_buffer *output, segment *text, size_t kept) {
    sort_marks(text);
    if (text->composes)
        compose(text);
    for (size_t i = 0; i + kept < text->count; i++)
        sb_utf8_append(output, text->items[i].code_point);
    if (kept)
        memmove(text->items, text->items + text->count - kept, kept * sizeof *text->items);
    text->count = kept;
}

/* Normalises up to the next stable character, and returns where that is. */
static const char *append_segment(sb_buffer *output, segment *text, const char *at,
                                  const char *end) {
    do {
        int32_t code_point;
        at += sb_utf8_decode(at, (size_t)(end - at), &code_point);
        append_decomposed(text, (uint32_t)code_point);
        /* Nothing moves or joins across a character of class 0. */
        if (text->count >= SEGMENT_LENGTH && !text->items[text->count - 1].combining_class)
            flush(output, text, 1);
    } while (at < end && !starts_stable_character(text, *at));
    flush(output, text, 0);
    return at;
}

static void append_normalized(sb_buffer *output, const char *text, size_t length, bool composes) {
    segment scratch = {.composes = composes};
    for (const char *end = text + length; text < end;) {
        const char *at = text;
        while (at < end && (uint8_t)*at < first_unstable_byte(&scratch))
            at++;
        if (at > text && at < end)
            at = sb_character_before(at); /* what follows may join it */
        sb_buffer_append(output, text, (size_t)(at - text));
        text = at < end ? append_segment(output, &scratch, at, end) : end;
    }
    output->failed |= scratch.failed;
    sb_free(scratch.items);
}

void sb_unicode_append_nfc(sb_buffer *output, const char *text, size_t length) {
    append_normalized(output, text, length, true);
}

void sb_unicode_append_nfd(sb_buffer *output, const char *text, size_t length) {
    append_normalized(output, text, length, false);
}
