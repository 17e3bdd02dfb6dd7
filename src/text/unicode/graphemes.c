/* The rules of Unicode's annex 29. */
#include "text/unicode/unicode.h"

/* The values of sb_unicode_grapheme_runs. */
enum {
    OTHER,
    CONTROL,
    PREPEND,
    SPACING_MARK,
    EXTEND,          /* from here to JOINER, all extend a cluster */
    CONJUNCT_EXTEND, /* and from here they may also stand inside an Indic conjunct */
    LINKER,
    JOINER,
    CONSONANT,
    PICTOGRAPH,
    LEAD, /* the parts of Hangul */
    VOWEL,
    TRAIL,
    OPEN_SYLLABLE,
    CLOSED_SYLLABLE,
};

/* What the end of a cluster is in the middle of. */
typedef enum { NOTHING, CONJUNCT, LINKED_CONJUNCT, EMOJI, JOINED_EMOJI } sequence;

static sb_character kind_at(const char *at, const char *end) {
    if ((uint8_t)*at < 0x80)
        return (sb_character){*at < ' ' || *at == 0x7F ? CONTROL : OTHER, at + 1};
    return sb_character_in_runs(sb_unicode_grapheme_runs, sb_unicode_grapheme_runs_count, at, end);
}

static sequence advance(sequence open, unsigned kind) {
    if (kind == CONSONANT || kind == PICTOGRAPH)
        return kind == CONSONANT ? CONJUNCT : EMOJI;
    if (open == EMOJI && kind >= EXTEND && kind <= JOINER)
        return kind == JOINER ? JOINED_EMOJI : EMOJI;
    if ((open == CONJUNCT || open == LINKED_CONJUNCT) && kind >= CONJUNCT_EXTEND && kind <= JOINER)
        return kind == LINKER ? LINKED_CONJUNCT : open;
    return NOTHING;
}

static bool joins(unsigned last, sequence open, unsigned next) {
    if (last == CONTROL || next == CONTROL)
        return false;
    if (last == PREPEND || (next >= SPACING_MARK && next <= JOINER))
        return true;
    if (next == CONSONANT || next == PICTOGRAPH)
        return open == (next == CONSONANT ? LINKED_CONJUNCT : JOINED_EMOJI);
    if (last == LEAD)
        return next >= LEAD && next != TRAIL;
    if (last == VOWEL || last == OPEN_SYLLABLE)
        return next == VOWEL || next == TRAIL;
    return (last == TRAIL || last == CLOSED_SYLLABLE) && next == TRAIL;
}

const char *sb_grapheme_end(const char *at, const char *end) {
    if (end - at >= 2 && at[0] == '\r' && at[1] == '\n')
        return at + 2;
    sb_character last = kind_at(at, end);
    for (sequence open = NOTHING; last.end < end;) {
        open = advance(open, last.classes);
        sb_character next = kind_at(last.end, end);
        if (!joins(last.classes, open, next.classes))
            break;
        last = next;
    }
    return last.end;
}
