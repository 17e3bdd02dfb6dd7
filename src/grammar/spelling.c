#include "grammar/spelling.h"

#include "base/util.h"

#include <stdlib.h>

enum { INDENT_LIMIT = 32, FIRST_PRINTABLE = 0x20, LAST_PRINTABLE = 0x7E, LAST_ASCII = 0x7F };

/* A way to write the characters from `first` to `last` as digits, most significant first. */
typedef struct numeral {
    uint32_t first, last, origin; /* `origin` is written as zero */
    uint32_t digit_count, digit_bits;
    uint32_t lead; /* UTF-8's first byte for the digit 0 */
    sb_node_id (*read_digit)(sb_network *network, const struct numeral *numeral, uint32_t position,
                             sb_range digits, sb_node_id next);
} numeral;

typedef enum { NONE, SOME, ALL } coverage;

static coverage cover(const numeral *n, sb_charset set, uint32_t low, uint32_t high) {
    uint32_t from = SB_MAX(low, n->first), to = SB_MIN(high, n->last), last;
    if (from > to)
        return NONE;
    if (!sb_charset_lookup(set, from, &last))
        return last >= to ? NONE : SOME;
    return last >= high && from == low && to == high ? ALL : SOME;
}

/* Reads the digits from `position` on, of the characters whose earlier digits make `base`. */
static sb_node_id read_digits(sb_network *network, const numeral *n, sb_charset set,
                              uint32_t position, uint32_t base, sb_node_id next) {
    if (position == n->digit_count)
        return next;
    uint32_t span = 1u << n->digit_bits * (n->digit_count - 1 - position);
    uint32_t digit_count = 1u << n->digit_bits;
    if (!sb_effort_spend(&network->effort, digit_count))
        return SB_DEAD_END;
    sb_node_id ways = SB_DEAD_END;
    for (uint32_t digit = 0; digit < digit_count; digit++) {
        uint32_t low = base + digit * span, first_digit = digit;
        coverage covered = cover(n, set, low, low + span - 1);
        if (covered == NONE)
            continue;
        while (covered == ALL && digit + 1 < digit_count &&
               cover(n, set, low, base + (digit + 2) * span - 1) == ALL)
            digit++;
        sb_node_id rest = read_digits(network, n, set, position + 1, low, next);
        ways = sb_node_either(
            network, ways,
            n->read_digit(network, n, position, (sb_range){first_digit, digit}, rest));
    }
    return ways;
}

static sb_node_id read_numeral(sb_network *network, const numeral *n, sb_charset set,
                               sb_node_id next) {
    if (cover(n, set, n->first, n->last) == NONE)
        return SB_DEAD_END;
    return read_digits(network, n, set, 0, n->origin, next);
}

static sb_node_id read_utf8_digit(sb_network *network, const numeral *n, uint32_t position,
                                  sb_range digits, sb_node_id next) {
    bool is_any_continuation = position > 0 && digits.low == 0 && digits.high == 0x3F;
    if (is_any_continuation && next >= SB_RETURN && next < SB_LONGEST_TAIL)
        return next + 1;
    uint32_t zero = position == 0 ? n->lead : 0x80;
    return sb_node_byte(network, zero + digits.low, zero + digits.high, next);
}

static sb_node_id read_hex_digit(sb_network *network, const numeral *n, uint32_t position,
                                 sb_range digits, sb_node_id next) {
    (void)n, (void)position;
    sb_node_id ways = SB_DEAD_END;
    if (digits.low < 10)
        ways = sb_node_byte(network, '0' + digits.low, '0' + SB_MIN(digits.high, 9), next);
    for (uint32_t ten = 'A'; ten <= 'a' && digits.high >= 10; ten += 'a' - 'A')
        ways = sb_node_either(
            network, ways,
            sb_node_byte(network, ten + SB_MAX(digits.low, 10) - 10, ten + digits.high - 10, next));
    return ways;
}

static sb_node_id read_hex(sb_network *network, sb_charset set, uint32_t first, uint32_t last,
                           sb_node_id next) {
    return read_numeral(network, &(numeral){first, last, 0, 4, 4, 0, read_hex_digit}, set, next);
}

static sb_node_id read_surrogate(sb_network *network, const numeral *n, uint32_t position,
                                 sb_range digits, sb_node_id next) {
    uint32_t zero = SB_FIRST_SURROGATE + (position << n->digit_bits);
    sb_range range = {zero + digits.low, zero + digits.high};
    sb_node_id hex = read_hex(network, (sb_charset){&range, 1}, range.low, range.high, next);
    return position == 0 ? hex : sb_node_text(network, "\\u", hex);
}

static sb_node_id read_any_of(sb_network *network, const numeral *numerals, size_t count,
                              sb_charset set, sb_node_id next) {
    sb_node_id ways = SB_DEAD_END;
    for (size_t i = 0; i < count; i++)
        ways = sb_node_either(network, ways, read_numeral(network, &numerals[i], set, next));
    return ways;
}

/* What may follow a backslash. */
static sb_node_id read_escape(sb_network *network, sb_charset set, sb_spelling spelling) {
    static const char characters[] = "/\"\\\b\f\n\r\t", letters[] = "/\"\\bfnrt";
    const numeral numerals[] = {
        {0, spelling == SB_SPELL_JSON ? LAST_PRINTABLE : FIRST_PRINTABLE - 1, 0, 4, 4, 0,
         read_hex_digit},
        {LAST_PRINTABLE + 1, 0xFFFF, 0, 4, 4, 0, read_hex_digit},
        {0x10000, SB_LAST_CHARACTER, 0x10000, 2, 10, 0, read_surrogate},
    };
    sb_node_id ways = sb_node_text(
        network, "u", read_any_of(network, numerals, SB_COUNT(numerals), set, SB_RETURN));
    uint32_t last;
    for (size_t i = spelling == SB_SPELL_JSON ? 0 : 1; characters[i]; i++)
        if (sb_charset_lookup(set, (uint32_t)characters[i], &last))
            ways = sb_node_either(network, ways,
                                  sb_node_word(network, (sb_string){&letters[i], 1}, SB_RETURN));
    return ways;
}

/* The characters that are one byte and stand for themselves. */
static sb_charset single_bytes(sb_spelling spelling) {
    static const sb_range ascii[] = {{0, LAST_ASCII}};
    static const sb_range in_json[] = {{' ', '"' - 1}, {'"' + 1, '\\' - 1}, {'\\' + 1, LAST_ASCII}};
    return spelling == SB_SPELL_UTF8 ? (sb_charset){ascii, SB_COUNT(ascii)}
                                     : (sb_charset){in_json, SB_COUNT(in_json)};
}

static sb_node_id read_single_bytes(sb_network *network, sb_charset set, sb_spelling spelling,
                                    sb_node_id next) {
    sb_charset single = single_bytes(spelling);
    sb_node_id ways = SB_DEAD_END;
    for (uint32_t low = 0, high; low <= LAST_ASCII; low = high + 1) {
        uint32_t set_last, single_last;
        bool in_set = sb_charset_lookup(set, low, &set_last);
        bool is_single = sb_charset_lookup(single, low, &single_last);
        high = SB_MIN(set_last, single_last);
        if (in_set && is_single)
            ways = sb_node_either(network, ways, sb_node_byte(network, low, high, next));
    }
    return ways;
}

static sb_node_id make_routine(sb_network *network, sb_charset set, sb_spelling spelling) {
    static const numeral utf8[] = {
        {0x80, 0x7FF, 0, 2, 6, 0xC0, read_utf8_digit},
        {0x800, 0xFFFF, 0, 3, 6, 0xE0, read_utf8_digit},
        {0x10000, SB_LAST_CHARACTER, 0, 4, 6, 0xF0, read_utf8_digit},
    };
    sb_node_id ways = read_single_bytes(network, set, spelling, SB_RETURN);
    ways =
        sb_node_either(network, ways, read_any_of(network, utf8, SB_COUNT(utf8), set, SB_RETURN));
    if (spelling == SB_SPELL_UTF8)
        return ways;
    return sb_node_either(network, ways,
                          sb_node_text(network, "\\", read_escape(network, set, spelling)));
}

/* Whether each character has one spelling, of one byte, as digits do. */
static bool needs_no_routine(sb_charset set, sb_spelling spelling) {
    uint32_t highest = spelling == SB_SPELL_UTF8 ? LAST_ASCII : LAST_PRINTABLE, last;
    for (size_t i = 0; i < set.count; i++)
        if (!sb_charset_lookup(single_bytes(spelling), set.ranges[i].low, &last) ||
            set.ranges[i].high > SB_MIN(last, highest))
            return false;
    return spelling != SB_SPELL_JSON;
}

/* Reads one of the characters in `ranges`, which it empties. */
static sb_node_id read_character(sb_speller *speller, sb_range_list *ranges, sb_spelling spelling,
                                 sb_node_id next) {
    sb_network *network = speller->network;
    size_t count = ranges->count;
    /* The spelling is part of the key. */
    bool complete = SB_PUSH(&network->effort, *ranges, (sb_range){spelling, 0});
    ranges->count = 0;
    if (!complete || next == SB_DEAD_END)
        return SB_DEAD_END;
    sb_charset set = {ranges->items, count};
    if (needs_no_routine(set, spelling))
        return read_single_bytes(network, set, spelling, next);

    uint32_t id;
    if (!sb_intern(&network->effort, &speller->sets, set.ranges, (count + 1) * sizeof(sb_range),
                   &id))
        return SB_DEAD_END;
    sb_node_id *routine = &speller->sets.entries.items[id].value;
    if (*routine == SB_DEAD_END)
        *routine = make_routine(network, set, spelling);
    return sb_node_make(network, SB_NODE_CALL, *routine, next);
}

static int compare_edges(const void *left, const void *right) {
    const sb_dfa_edge *a = left, *b = right;
    return a->target != b->target ? SB_ORDER(a->target, b->target)
                                  : SB_ORDER(a->range.low, b->range.low);
}

typedef struct {
    sb_speller *speller;
    sb_spelling spelling;
    uint32_t max_length;
    uint32_t *distances;
    sb_node_id first_state;
    sb_range_list ranges;
} translation;

/* Reads a character of t->ranges, if there is then still room to reach acceptance from `target`. */
static sb_node_id read_toward(translation *t, uint32_t target) {
    sb_network *network = t->speller->network;
    uint32_t distance = t->distances[target];
    sb_node_id next = distance < t->max_length ? t->first_state + target : SB_DEAD_END;
    if (t->max_length == SB_NO_MAXIMUM)
        return read_character(t->speller, &t->ranges, t->spelling, next);
    next = sb_node_make(network, SB_NODE_COUNT, t->max_length, next);
    next = read_character(t->speller, &t->ranges, t->spelling, next);
    return sb_node_make(network, SB_NODE_BELOW, t->max_length - distance, next);
}

static sb_node_id read_edges(translation *t, sb_dfa_edge *edges, size_t count) {
    sb_network *network = t->speller->network;
    sb_node_id ways = SB_DEAD_END;
    qsort(edges, count, sizeof *edges, compare_edges);
    for (size_t i = 0; i < count && SB_PUSH(&network->effort, t->ranges, edges[i].range); i++)
        if (i + 1 == count || edges[i + 1].target != edges[i].target)
            ways = sb_node_either(network, ways, read_toward(t, edges[i].target));
    return ways;
}

sb_node_id sb_spell(sb_speller *speller, const sb_dfa *dfa, sb_spelling spelling,
                    uint32_t max_length, sb_node_id next) {
    sb_network *network = speller->network;
    translation t = {speller,
                     spelling,
                     max_length,
                     sb_dfa_distances(&network->effort, dfa),
                     (sb_node_id)network->nodes.count,
                     {0}};
    if (!t.distances || t.distances[0] == SB_DFA_NOWHERE || t.distances[0] > max_length) {
        sb_free(t.distances);
        return SB_DEAD_END;
    }
    sb_dfa_edge *edges = sb_memdup(dfa->edges.items, dfa->edges.count, sizeof *edges);
    if (!edges)
        sb_effort_out_of_memory(&network->effort);
    for (size_t state = 0; state < dfa->states.count; state++)
        sb_node_placeholder(network);
    for (uint32_t state = 0; edges && state < dfa->states.count; state++) {
        const sb_dfa_state *from = &dfa->states.items[state];
        sb_node_id ways =
            read_edges(&t, edges + from->first_edge, from->end_edge - from->first_edge);
        sb_node_fill(network, t.first_state + state,
                     sb_node_either(network, ways, from->accepting ? next : SB_DEAD_END));
    }
    sb_free(edges);
    sb_free(t.distances);
    sb_free(t.ranges.items);
    return sb_effort_ok(&network->effort) ? t.first_state : SB_DEAD_END;
}

static sb_node_id make_whitespace(sb_network *network) {
    sb_node_id indent = SB_RETURN;
    for (int i = 0; i < INDENT_LIMIT; i++) {
        sb_node_id space = sb_node_text(network, " ", indent);
        sb_node_id blank = sb_node_either(network, space, sb_node_text(network, "\t", indent));
        indent = sb_node_either(network, blank, SB_RETURN);
    }
    sb_node_id second_line = sb_node_either(network, sb_node_text(network, "\n", indent), indent);
    sb_node_id lines = sb_node_text(network, "\n", second_line);
    return sb_node_either(network, lines, sb_node_text(network, " ", SB_RETURN));
}

sb_node_id sb_spell_whitespace(sb_speller *speller, sb_node_id next) {
    sb_network *network = speller->network;
    if (speller->whitespace == SB_DEAD_END)
        speller->whitespace = make_whitespace(network);
    return sb_node_either(network, sb_node_make(network, SB_NODE_CALL, speller->whitespace, next),
                          next);
}

void sb_speller_free(sb_speller *speller) {
    sb_interner_free(&speller->sets);
}
