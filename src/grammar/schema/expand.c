#include "grammar/schema/compiler.h"

enum { DEPTH_LIMIT = 64, ALTERNATIVE_LIMIT = 1024, VISIT_WORK = 128 };

/* The schemas that are being applied to one value, innermost first. */
typedef struct visit {
    const sb_place *schema;
    const struct visit *outer;
    int depth;
} visit;

sb_conjunction sb_conjoin(sb_compiler *c, sb_conjunction schemas, const sb_place *schema) {
    if (!schema || !sb_effort_spend(c->effort, schemas.count))
        return schemas;
    for (size_t i = 0; i < schemas.count; i++)
        if (schemas.places[i]->json == schema->json)
            return schemas;
    const sb_place **places =
        sb_effort_alloc(c->effort, &c->arena, schemas.count + 1, sizeof *places);
    if (!places)
        return schemas;
    for (size_t i = 0; i < schemas.count; i++)
        places[i] = schemas.places[i];
    places[schemas.count] = schema;
    return (sb_conjunction){places, schemas.count + 1};
}

static sb_alternatives add_to_each(sb_compiler *c, sb_alternatives given, const sb_place *schema) {
    sb_conjunction *items = sb_effort_alloc(c->effort, &c->arena, given.count, sizeof *items);
    for (size_t i = 0; items && i < given.count; i++)
        items[i] = sb_conjoin(c, given.items[i], schema);
    return (sb_alternatives){items, items ? given.count : 0};
}

static sb_alternatives concatenate(sb_compiler *c, const sb_alternatives *parts, size_t count,
                                   size_t total) {
    sb_conjunction *items = sb_effort_alloc(c->effort, &c->arena, total, sizeof *items);
    size_t filled = 0;
    for (size_t i = 0; items && i < count; i++)
        for (size_t j = 0; j < parts[i].count; j++)
            items[filled++] = parts[i].items[j];
    return (sb_alternatives){items, filled};
}

static bool are_disjoint(sb_compiler *c, const sb_alternatives *branches, size_t count) {
    for (size_t i = 0; i < count && sb_effort_spend(c->effort, i); i++)
        for (size_t j = 0; j < i; j++)
            if (!sb_schema_disjoint(c, branches[i], branches[j]))
                return false;
    return true;
}

/* oneOf is anyOf when no value can satisfy two of its branches. */
static void require_disjoint(sb_compiler *c, const sb_place *schema,
                             const sb_alternatives *branches, size_t count) {
    c->comparing = true;
    sb_trial trial = sb_trial_begin(c, c->effort->work / 2);
    bool disjoint = are_disjoint(c, branches, count);
    c->comparing = false;
    if (sb_trial_overran(c, trial) || !disjoint)
        sb_schema_refuse(c, schema, SB_KEY_ONE_OF, SB_ERR_UNSUPPORTED,
                         "it cannot be enforced unless its branches differ in type, in a "
                         "constant or in a required property; anyOf can be");
}

static bool is_open(const visit *innermost, const sb_place *schema) {
    for (const visit *open = innermost; open && schema; open = open->outer)
        if (open->schema->json == schema->json)
            return true;
    return false;
}

/* In OpenAPI, a parent with a discriminator lists its children, and each child includes it. */
static bool came_from_child(sb_compiler *c, const visit *parent, const sb_place *children) {
    if (!parent->outer || !sb_schema_tag_name(c, parent->schema))
        return false;
    for (size_t i = 0; i < json_array_size(children->json) && sb_effort_ok(c->effort); i++) {
        const sb_place *child = sb_place_item(c, children, i);
        if (child && is_open(parent->outer, sb_schema_referent(c, child)))
            return true;
    }
    return false;
}

/* Zod writes an optional value as a union with this. */
static bool is_never(const json_t *schema) {
    const json_t *excluded = json_object_get(schema, "not");
    return json_is_object(excluded) && json_object_size(excluded) == 0;
}

static sb_alternatives apply(sb_compiler *c, sb_alternatives given, const sb_place *schema,
                             const visit *outer);

static sb_alternatives apply_any(sb_compiler *c, sb_alternatives given, const visit *current,
                                 sb_keyword keyword) {
    const sb_place *list = sb_schema_child(c, current->schema, keyword);
    if (!list || came_from_child(c, current, list))
        return given;
    size_t count = json_array_size(list->json), total = 0;
    sb_alternatives *branches = sb_effort_alloc(c->effort, &c->arena, count, sizeof *branches);
    if (!branches)
        return given;
    for (size_t i = 0; i < count; i++) {
        const sb_place *branch = sb_place_item(c, list, i);
        if (!branch || is_never(branch->json))
            continue;
        branches[i] = sb_schema_tag(c, apply(c, given, branch, current), current->schema, branch);
        total += branches[i].count;
        if (total > ALTERNATIVE_LIMIT) {
            sb_schema_refuse(c, current->schema, keyword, SB_ERR_LIMIT,
                             "it gives one value more than 1024 alternatives");
            return given;
        }
    }
    if (keyword == SB_KEY_ONE_OF && !c->comparing)
        require_disjoint(c, current->schema, branches, count);
    return concatenate(c, branches, count, total);
}

/* OpenAPI's way to add null. It holds whatever else the schema says, as generators mean it to. */
static bool is_nullable(const json_t *schema) {
    return json_is_true(json_object_get(schema, "nullable")) ||
           json_is_true(json_object_get(schema, "x-nullable"));
}

static sb_alternatives add_null(sb_compiler *c, sb_alternatives given, sb_alternatives narrowed,
                                const sb_place *schema) {
    const sb_place *null = sb_place_make(c, schema, "nullable", json_pack("{s:s}", "type", "null"));
    sb_conjunction *items = sb_effort_alloc(c->effort, &c->arena, given.count, sizeof *items);
    size_t count = 0;
    for (size_t i = 0; items && i < given.count; i++)
        if (sb_schema_types(c, given.items[i]) & SB_JSON_NULL)
            items[count++] = sb_conjoin(c, given.items[i], null);
    return concatenate(c, (sb_alternatives[]){narrowed, {items, count}}, 2, narrowed.count + count);
}

static sb_alternatives apply_keywords(sb_compiler *c, sb_alternatives given, const visit *current) {
    const sb_place *schema = current->schema;
    given = apply(c, given, sb_schema_referent(c, schema), current);
    const sb_place *all = sb_schema_child(c, schema, SB_KEY_ALL_OF);
    for (size_t i = 0; all && i < json_array_size(all->json) && sb_effort_ok(c->effort); i++)
        given = apply(c, given, sb_place_item(c, all, i), current);
    if (sb_schema_constrains(schema))
        given = add_to_each(c, given, schema);
    return apply_any(c, apply_any(c, given, current, SB_KEY_ANY_OF), current, SB_KEY_ONE_OF);
}

/* Narrows each of the given alternatives by `schema`, which may be NULL. */
static sb_alternatives apply(sb_compiler *c, sb_alternatives given, const sb_place *schema,
                             const visit *outer) {
    if (!schema || json_is_true(schema->json) || !sb_effort_spend(c->effort, VISIT_WORK))
        return given;
    if (json_is_false(schema->json))
        return (sb_alternatives){0};
    if (!json_is_object(schema->json)) {
        sb_schema_refuse(c, schema, SB_KEY_NONE, SB_ERR_ARGUMENT,
                         "a schema must be an object or a boolean");
        return given;
    }
    if (is_open(outer, schema)) {
        if (!sb_schema_tag_name(c, schema))
            sb_schema_refuse(c, schema, SB_KEY_NONE, SB_ERR_ARGUMENT,
                             "$ref leads back here without nesting");
        return given;
    }
    visit current = {schema, outer, outer ? outer->depth + 1 : 0};
    if (current.depth == DEPTH_LIMIT) {
        sb_schema_refuse(c, schema, SB_KEY_NONE, SB_ERR_LIMIT,
                         "$ref, allOf, anyOf and oneOf go over 64 deep");
        return given;
    }
    sb_alternatives narrowed = apply_keywords(c, given, &current);
    return is_nullable(schema->json) ? add_null(c, given, narrowed, schema) : narrowed;
}

static sb_alternatives apply_all(sb_compiler *c, sb_conjunction schemas) {
    static const sb_conjunction anything = {0};
    sb_alternatives alternatives = {&anything, 1};
    for (size_t i = 0; i < schemas.count; i++)
        alternatives = apply(c, alternatives, schemas.places[i], NULL);
    return sb_effort_ok(c->effort) ? alternatives : (sb_alternatives){0};
}

sb_alternatives sb_schema_expand(sb_compiler *c, sb_conjunction schemas) {
    sb_trial trial = sb_trial_begin(c, c->effort->work / 2);
    sb_alternatives alternatives = apply_all(c, schemas);
    if (!sb_trial_overran(c, trial))
        return alternatives;
    sb_keyword_set applicators = SB_KEY(REF) | SB_KEY(ALL_OF) | SB_KEY(ANY_OF) | SB_KEY(ONE_OF);
    return apply_all(c, sb_schema_drop(c, schemas, applicators, SB_JSON_ANY));
}

sb_alternatives sb_schema_expand_property(sb_compiler *c, sb_conjunction schemas,
                                          const char *name) {
    sb_conjunction property = {0};
    for (size_t i = 0; i < schemas.count; i++) {
        const sb_place *schema = schemas.places[i];
        const sb_place *own =
            sb_place_member(c, sb_schema_child(c, schema, SB_KEY_PROPERTIES), name);
        if (!own && !sb_schema_get(c, schema, SB_KEY_PATTERN_PROPERTIES))
            own = sb_schema_child(c, schema, SB_KEY_ADDITIONAL_PROPERTIES);
        property = sb_conjoin(c, property, own);
    }
    return apply_all(c, property);
}
