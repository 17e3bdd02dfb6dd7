/* Proofs that two schemas share no value. A proof that is not found may still exist. */
#include "grammar/schema/compiler.h"

enum { DEPTH_LIMIT = 3 };

static bool are_disjoint(sb_compiler *c, sb_alternatives a, sb_alternatives b, int depth);

static bool lists_none_of(sb_compiler *c, sb_conjunction schemas, sb_constants constants) {
    for (size_t i = 0; i < constants.count; i++)
        if (sb_schema_lists(c, schemas, constants.values[i]))
            return false;
    return true;
}

static bool differ_in(sb_compiler *c, sb_conjunction a, sb_conjunction b, const json_t *name,
                      int depth) {
    const char *key = json_string_value(name);
    return key && are_disjoint(c, sb_schema_expand_property(c, a, key),
                               sb_schema_expand_property(c, b, key), depth + 1);
}

/* Whether `a` requires a property that can have no value which `b` allows. */
static bool requires_difference(sb_compiler *c, sb_conjunction a, sb_conjunction b, int depth) {
    for (size_t i = 0; i < a.count; i++) {
        const json_t *discriminator = sb_schema_get(c, a.places[i], SB_KEY_DISCRIMINATOR);
        if (differ_in(c, a, b, json_object_get(discriminator, "propertyName"), depth))
            return true;
        const json_t *required = sb_schema_get(c, a.places[i], SB_KEY_REQUIRED);
        for (size_t j = 0; j < json_array_size(required) && sb_effort_spend(c->effort, 1); j++)
            if (differ_in(c, a, b, json_array_get(required, j), depth))
                return true;
    }
    return false;
}

static bool exclude_each_other(sb_compiler *c, sb_conjunction a, sb_conjunction b, int depth) {
    /* Only the types that one of them is written in can matter. */
    unsigned shared = sb_schema_types(c, a) & sb_schema_types(c, b) &
                      (sb_schema_intended_types(c, a) | sb_schema_intended_types(c, b));
    if (sb_schema_is_constant(c, a))
        return lists_none_of(c, b, sb_schema_constants(c, a, shared));
    if (sb_schema_is_constant(c, b))
        return sb_schema_constants(c, b, shared).count == 0;
    if (shared == SB_JSON_OBJECT && depth < DEPTH_LIMIT)
        return requires_difference(c, a, b, depth) || requires_difference(c, b, a, depth);
    return shared == 0;
}

static bool are_disjoint(sb_compiler *c, sb_alternatives a, sb_alternatives b, int depth) {
    for (size_t i = 0; i < a.count; i++)
        for (size_t j = 0; j < b.count; j++)
            if (!sb_effort_spend(c->effort, 1) ||
                !exclude_each_other(c, a.items[i], b.items[j], depth))
                return false;
    return true;
}

bool sb_schema_disjoint(sb_compiler *c, sb_alternatives a, sb_alternatives b) {
    return are_disjoint(c, a, b, 0);
}
