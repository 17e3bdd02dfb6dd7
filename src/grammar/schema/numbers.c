/* Gathers the keywords of a number into decimal bounds. */
#include "grammar/schema/compiler.h"

#include "base/buffer.h"
#include "grammar/schema/numerals.h"
#include "json/decimal.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define EXACT_INTEGERS 0x1p53
enum { MULTIPLE_LIMIT = 100000000, PLACE_LIMIT = 8 };

typedef struct {
    const json_t *number; /* NULL: none */
    bool exclusive;
} bound;

typedef struct {
    bound bounds[2];   /* lower, upper */
    uint32_t multiple; /* in units of 10^-places; 0: none */
    uint32_t places;
} constraints;

static int compare_with_double(const json_t *number, double other) {
    if (json_is_real(number))
        return SB_ORDER(json_real_value(number), other);
    if (other >= 0x1p63 || other < -0x1p63)
        return SB_ORDER(0, other);
    json_int_t whole = (json_int_t)floor(other), value = json_integer_value(number);
    return value != whole ? SB_ORDER(value, whole) : -(floor(other) < other);
}

int sb_number_compare(const json_t *a, const json_t *b) {
    if (json_is_real(b))
        return compare_with_double(a, json_real_value(b));
    if (json_is_real(a))
        return -compare_with_double(b, json_real_value(a));
    return SB_ORDER(json_integer_value(a), json_integer_value(b));
}

/* Whether `number` is on the allowed side of a lower (side 0) or upper (side 1) bound. */
static bool is_within(const json_t *number, bound limit, int side) {
    int order = limit.number ? sb_number_compare(number, limit.number) * (side ? -1 : 1) : 1;
    return order > 0 || (order == 0 && !limit.exclusive);
}

static void tighten(bound *limit, int side, bound other) {
    if (json_is_number(other.number) && is_within(other.number, *limit, side))
        *limit = other;
}

static uint64_t least_common_multiple(uint64_t a, uint64_t b) {
    uint64_t divisor = a;
    for (uint64_t rest = b; rest;) {
        uint64_t remainder = divisor % rest;
        divisor = rest;
        rest = remainder;
    }
    return a / divisor * b;
}

static uint32_t power_of_ten(uint32_t places) {
    return places ? 10 * power_of_ten(places - 1) : 1;
}

/* The decimal that `value` was read from, in units of 10^-places; 0 if it is no count of those. */
static uint64_t in_units(double value, uint32_t places) {
    double scale = power_of_ten(places), units = round(fabs(value) * scale);
    return units < EXACT_INTEGERS && units / scale == fabs(value) ? (uint64_t)units : 0;
}

static bool combine_multiple(constraints *all, double factor) {
    uint32_t places = all->places;
    while (places < PLACE_LIMIT && !in_units(factor, places))
        places++;
    uint64_t units = in_units(factor, places);
    uint64_t so_far = (uint64_t)all->multiple * power_of_ten(places - all->places);
    if (!units || units > MULTIPLE_LIMIT || so_far > MULTIPLE_LIMIT)
        return false;
    uint64_t multiple = least_common_multiple(units, so_far ? so_far : 1);
    if (multiple > MULTIPLE_LIMIT)
        return false;
    all->multiple = (uint32_t)multiple;
    all->places = places;
    return true;
}

static void add_multiple(sb_compiler *c, constraints *all, const sb_place *schema) {
    const json_t *factor = sb_schema_get(c, schema, SB_KEY_MULTIPLE_OF);
    if (!factor)
        return;
    if (json_number_value(factor) <= 0)
        sb_schema_refuse(c, schema, SB_KEY_MULTIPLE_OF, SB_ERR_ARGUMENT, "it must be above 0");
    else if (!combine_multiple(all, json_number_value(factor)))
        sb_schema_refuse(c, schema, SB_KEY_MULTIPLE_OF, SB_ERR_UNSUPPORTED,
                         "it cannot be enforced unless it has few digits");
}

static constraints gather(sb_compiler *c, sb_conjunction schemas) {
    constraints all = {0};
    for (size_t i = 0; i < schemas.count; i++) {
        for (int side = 0; side < 2; side++) {
            const json_t *plain = sb_schema_get(c, schemas.places[i], SB_KEY_MINIMUM + side);
            const json_t *exclusive =
                sb_schema_get(c, schemas.places[i], SB_KEY_EXCLUSIVE_MINIMUM + side);
            /* Draft 4 has a boolean there. */
            tighten(&all.bounds[side], side, (bound){plain, json_is_true(exclusive)});
            tighten(&all.bounds[side], side, (bound){exclusive, true});
        }
        add_multiple(c, &all, schemas.places[i]);
    }
    return all;
}

bool sb_number_fits(sb_compiler *c, sb_conjunction schemas, const json_t *number) {
    constraints all = gather(c, schemas);
    if (!is_within(number, all.bounds[0], 0) || !is_within(number, all.bounds[1], 1))
        return false;
    if (!all.multiple)
        return true;
    double value = json_number_value(number);
    if (value != floor(value)) {
        uint64_t units = in_units(value, all.places);
        return units && units % all.multiple == 0;
    }
    int64_t remainder = json_is_integer(number) ? json_integer_value(number) % all.multiple
                                                : (int64_t)fmod(value, all.multiple);
    return remainder * power_of_ten(all.places) % all.multiple == 0;
}

/* A reader rounds a fraction to a double, which must still be within the bound. Rounding keeps
 * order, so it is enough to stay within the nearest double that is. */
static double nearest_within(bound limit, int side) {
    double value = json_number_value(limit.number);
    int order = compare_with_double(limit.number, value) * (side ? -1 : 1);
    bool outside = order > 0 || (order == 0 && limit.exclusive);
    return outside ? nextafter(value, side ? -DBL_MAX : DBL_MAX) : value;
}

static void write_bound(sb_compiler *c, bound limit, int side, bool integers,
                        sb_decimal_bound *out) {
    double value = json_number_value(limit.number);
    bool exact = integers || value == 0; /* no short numeral rounds to zero */
    if (!exact)
        value = nearest_within(limit, side);
    sb_buffer text = {0};
    if (exact && json_is_integer(limit.number))
        sb_buffer_printf(&text, "%" JSON_INTEGER_FORMAT, json_integer_value(limit.number));
    else if (fabs(value) >= EXACT_INTEGERS)
        sb_buffer_printf(&text, "%.0f", value);
    else
        sb_decimal_append(&text, value);
    if (text.failed)
        sb_effort_out_of_memory(c->effort);
    else
        sb_decimal_bound_parse(text.bytes, out);
    out->exclusive = limit.exclusive && (exact || fabs(value) == DBL_MAX);
    sb_buffer_free(&text);
}

sb_dfa sb_schema_numerals(sb_compiler *c, sb_conjunction schemas, unsigned types) {
    constraints all = gather(c, schemas);
    sb_numeral_rules rules = {.integers = types == SB_JSON_INTEGER || (all.multiple && !all.places),
                              .multiple = all.multiple ? all.multiple : 1,
                              .places = all.places};
    for (int side = 0; side < 2; side++)
        if (all.bounds[side].number)
            write_bound(c, all.bounds[side], side, rules.integers, &rules.bounds[side]);

    const sb_place *multiple = all.multiple ? sb_schema_with(c, schemas, SB_KEY_MULTIPLE_OF) : NULL;
    sb_dfa dfa = sb_numerals_compile(c->effort, &rules);
    if (multiple && !sb_schema_settle(c, multiple, SB_KEY_MULTIPLE_OF)) {
        sb_dfa_free(&dfa);
        rules.multiple = 1;
        dfa = sb_numerals_compile(c->effort, &rules);
    }
    return dfa;
}
