#include "grammar/schema/numerals.h"

#include "base/util.h"
#include "grammar/interner.h"

#include <stdlib.h>
#include <string.h>

enum { DIGIT_LIMIT = 20, EXPONENT_DIGIT_LIMIT = 2 };

typedef enum { WHOLE, FRACTION, EXPONENT, POSITIVE_EXPONENT, NEGATIVE_EXPONENT } part;

/* All that matters of the text so far. It has no padding, as it is a key. */
typedef struct {
    uint32_t carry;  /* the value so far, times ten, modulo the multiple */
    uint16_t digits; /* in this part */
    uint8_t part;
    int8_t order[2]; /* of the magnitude against each bound's, as far as both go */
    bool negative, nonzero, divisible;
    /* For an exponent between bounds, which may follow a number with one whole digit but 0. */
    bool is_mantissa;
    int8_t mantissa_order[2]; /* against each bound's significant digits */
    uint8_t exponent;
} progress;

void sb_decimal_bound_parse(const char *text, sb_decimal_bound *bound) {
    bool minus = *text == '-';
    text += minus;
    const char *exponent = strchr(text, 'e');
    long point = (long)strcspn(text, ".e") + (exponent ? strtol(exponent + 1, NULL, 10) : 0);
    bound->present = true;
    bound->lengths[WHOLE] = (uint16_t)SB_MAX(point, 1);
    for (long place = 0; *text && text != exponent; text++) {
        if (*text == '.')
            continue;
        uint8_t digit = (uint8_t)(*text - '0');
        if (place < point)
            bound->digits[WHOLE][place] = digit;
        else
            bound->digits[FRACTION][place - point] = digit;
        if (digit && place >= point)
            bound->lengths[FRACTION] = (uint16_t)(place - point + 1);
        if (digit && !bound->significant)
            bound->power = (int16_t)(point - 1 - place);
        if (digit)
            bound->significant = (uint16_t)(bound->power - (point - 1 - place) + 1);
        bound->negative |= minus && digit;
        place++;
    }
}

static unsigned digit_limit(const sb_numeral_rules *rules, part where) {
    if (where >= EXPONENT)
        return EXPONENT_DIGIT_LIMIT;
    if (where == FRACTION && rules->places)
        return rules->places;
    unsigned limit = DIGIT_LIMIT;
    for (int side = 0; side < 2; side++) {
        const sb_decimal_bound *bound = &rules->bounds[side];
        bool keeps_from_zero = bound->negative == side;
        if (where == FRACTION)
            limit = SB_MAX(limit, bound->lengths[FRACTION]);
        else if (keeps_from_zero)
            limit = SB_MAX(limit, bound->lengths[WHOLE] + 1u);
    }
    return limit;
}

static void end_whole_part(const sb_numeral_rules *rules, progress *p) {
    for (int side = 0; side < 2; side++)
        if (p->digits < rules->bounds[side].lengths[WHOLE])
            p->order[side] = -1;
    p->part = FRACTION;
    p->digits = 0;
}

static bool is_bounded(const sb_numeral_rules *rules) {
    return rules->bounds[0].present || rules->bounds[1].present;
}

static bool takes_exponent(const sb_numeral_rules *rules) {
    return !rules->integers && !rules->places;
}

static uint8_t significant_digit(const sb_decimal_bound *bound, int index) {
    int power = bound->power - index;
    if (index >= bound->significant)
        return 0;
    return power < 0 ? bound->digits[FRACTION][-power - 1]
                     : bound->digits[WHOLE][bound->lengths[WHOLE] - 1 - power];
}

static void compare_mantissa(const sb_numeral_rules *rules, progress *p, uint8_t digit) {
    if (p->part == WHOLE)
        p->is_mantissa = !p->digits && digit && takes_exponent(rules) && is_bounded(rules);
    int index = p->part == WHOLE ? 0 : 1 + p->digits;
    for (int side = 0; side < 2; side++) {
        const sb_decimal_bound *bound = &rules->bounds[side];
        if (!p->is_mantissa || !bound->significant)
            p->mantissa_order[side] = 0;
        else if (p->mantissa_order[side] == 0)
            p->mantissa_order[side] = (int8_t)SB_ORDER(digit, significant_digit(bound, index));
    }
}

static void read_exponent_digit(const sb_numeral_rules *rules, progress *p, uint8_t digit) {
    int size = 10 * p->exponent + digit, power = p->part == NEGATIVE_EXPONENT ? -size : size;
    bool is_last = ++p->digits == EXPONENT_DIGIT_LIMIT;
    for (int side = 0; side < 2; side++) {
        const sb_decimal_bound *bound = &rules->bounds[side];
        int order = bound->significant ? SB_ORDER(power, bound->power) : 1;
        p->order[side] = (int8_t)(order ? order : p->mantissa_order[side]);
        if (is_last)
            p->mantissa_order[side] = 0;
    }
    bool matters = !is_last && (rules->bounds[0].significant || rules->bounds[1].significant);
    p->exponent = matters ? digit : 0;
}

static bool read_digit(const sb_numeral_rules *rules, progress *p, uint8_t digit) {
    bool follows_leading_zero = p->part == WHOLE && p->digits && !p->nonzero;
    if (follows_leading_zero || p->digits == digit_limit(rules, p->part))
        return false;
    if (p->part >= EXPONENT) {
        read_exponent_digit(rules, p, digit);
        return true;
    }
    compare_mantissa(rules, p, digit);
    for (int side = 0; side < 2; side++) {
        const sb_decimal_bound *bound = &rules->bounds[side];
        if (bound->present && p->part == WHOLE && p->digits >= bound->lengths[WHOLE])
            p->order[side] = 1;
        else if (bound->present && p->order[side] == 0)
            p->order[side] = (int8_t)SB_ORDER(digit, bound->digits[p->part][p->digits]);
    }
    uint32_t remainder = (p->carry + digit) % rules->multiple;
    p->carry = remainder * 10 % rules->multiple;
    p->divisible = remainder == 0;
    p->nonzero |= digit != 0;
    p->digits++;
    return true;
}

static bool is_multiple(const sb_numeral_rules *rules, progress p) {
    if (p.part == WHOLE)
        end_whole_part(rules, &p);
    while (p.digits < rules->places)
        read_digit(rules, &p, 0);
    return p.divisible;
}

static bool is_acceptable(const sb_numeral_rules *rules, progress p) {
    if (!p.digits || !is_multiple(rules, p) || (p.negative && !p.nonzero))
        return false;
    if (p.part == WHOLE)
        end_whole_part(rules, &p);
    for (int side = 0; side < 2; side++) {
        const sb_decimal_bound *bound = &rules->bounds[side];
        bool is_shorter = p.part == FRACTION && p.digits < bound->lengths[FRACTION];
        int order = p.order[side] ? p.order[side] : -is_shorter;
        if (p.negative != bound->negative)
            order = 1;
        int inward = order * (p.negative ? -1 : 1) * (side ? -1 : 1);
        if (bound->present && (inward < 0 || (inward == 0 && bound->exclusive)))
            return false;
    }
    return true;
}

/* Between bounds, the mantissa must be within them too. Otherwise a model that starts on 7 for a
 * score up to 5 would be let through, and then be made to write 7e-1. */
static bool start_exponent(const sb_numeral_rules *rules, progress *p) {
    if (is_bounded(rules) ? !p->is_mantissa || !is_acceptable(rules, *p) : !takes_exponent(rules))
        return false;
    int length = p->part == WHOLE ? 1 : 1 + p->digits;
    for (int side = 0; side < 2; side++) {
        p->order[side] = 0;
        if (p->mantissa_order[side] == 0 && length < rules->bounds[side].significant)
            p->mantissa_order[side] = -1;
    }
    p->part = EXPONENT;
    p->digits = 0;
    return true;
}

static bool read_character(const sb_numeral_rules *rules, progress *p, char character) {
    if (character >= '0' && character <= '9')
        return read_digit(rules, p, (uint8_t)(character - '0'));
    if (character == '-' && p->part == WHOLE && !p->digits && !p->negative) {
        p->negative = true;
    } else if ((character == '-' || character == '+') && p->part == EXPONENT && !p->digits) {
        p->part = character == '-' ? NEGATIVE_EXPONENT : POSITIVE_EXPONENT;
    } else if (character == '.' && p->part == WHOLE && p->digits && !rules->integers) {
        end_whole_part(rules, p);
    } else if ((character == 'e' || character == 'E') && p->part <= FRACTION && p->digits) {
        return start_exponent(rules, p);
    } else {
        return false;
    }
    return true;
}

/* Whether more digits can only lead further outside a bound. This merely saves states. */
static bool is_hopeless(const sb_numeral_rules *rules, progress p) {
    const sb_decimal_bound *outer = &rules->bounds[!p.negative];
    return outer->present && p.part == WHOLE && p.digits > outer->lengths[WHOLE];
}

sb_dfa sb_numerals_compile(sb_effort *effort, const sb_numeral_rules *rules) {
    sb_dfa dfa = {0};
    sb_interner seen = {0};
    uint32_t id;
    sb_intern(effort, &seen, &(progress){0}, sizeof(progress), &id);
    for (size_t state = 0; state < seen.entries.count; state++) {
        const progress *from = seen.entries.items[state].key;
        if (!sb_dfa_add_state(effort, &dfa, is_acceptable(rules, *from)))
            break;
        for (const char *character = "+-.0123456789Ee"; *character; character++) {
            progress next = *from;
            if (read_character(rules, &next, *character) && !is_hopeless(rules, next) &&
                sb_intern(effort, &seen, &next, sizeof next, &id))
                sb_dfa_add_edge(effort, &dfa, (sb_range){(uint8_t)*character, (uint8_t)*character},
                                id);
        }
    }
    sb_interner_free(&seen);
    return dfa;
}
