#include "base/hex.h"
#include "grammar/schema/compiler.h"

#include <string.h>

enum { DEPTH_LIMIT = 64, ALTERNATIVE_LIMIT = 1024, VISIT_WORK = 128 };

/* The schemas that are being applied to one value, innermost first. */
typedef struct visit {
    const sb_place *schema;
    const struct visit *outer;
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

/* Undoes the escapes of a URI and of a JSON Pointer, in place. */
static void unescape(char *segment) {
    char *out = segment;
    for (const char *in = segment; *in; in++) {
        if (in[0] == '%' && sb_hex_value(in[1]) >= 0 && sb_hex_value(in[2]) >= 0) {
            *out++ = (char)(sb_hex_value(in[1]) * 16 + sb_hex_value(in[2]));
            in += 2;
        } else if (in[0] == '~' && (in[1] == '0' || in[1] == '1')) {
            *out++ = *++in == '0' ? '~' : '/';
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
}

static const sb_place *step_into(sb_compiler *c, const sb_place *parent, const char *segment) {
    if (!json_is_array(parent->json))
        return sb_place_member(c, parent, segment);
    size_t index = 0, digits = strspn(segment, "0123456789");
    for (size_t i = 0; i < digits; i++)
        index = index * 10 + (size_t)(segment[i] - '0');
    return digits > 0 && digits < 9 && !segment[digits] ? sb_place_item(c, parent, index) : NULL;
}

static const sb_place *follow_pointer(sb_compiler *c, const char *pointer) {
    const sb_place *place = &c->root;
    while (place && *pointer == '/') {
        size_t length = strcspn(++pointer, "/");
        char *segment = sb_effort_alloc(c->effort, &c->arena, length / 32 + 1, 32);
        if (!segment)
            return NULL;
        unescape(memcpy(segment, pointer, length));
        place = step_into(c, place, segment);
        pointer += length;
    }
    return place;
}

/* An inner $id would make "#" mean something other than the whole schema. */
static bool has_inner_base(sb_compiler *c, const sb_place *place) {
    for (; place->parent && sb_effort_spend(c->effort, 4); place = place->parent) {
        const char *id = json_string_value(json_object_get(place->json, "$id"));
        if (id && id[0] != '#')
            return true;
    }
    return false;
}

static const sb_place *resolve_reference(sb_compiler *c, const sb_place *schema) {
    const char *reference = json_string_value(sb_schema_get(c, schema, SB_KEY_REF));
    if (!reference)
        return NULL;
    if (reference[0] != '#' || (reference[1] && reference[1] != '/') || has_inner_base(c, schema)) {
        sb_schema_refuse(c, schema, SB_KEY_REF, SB_ERR_UNSUPPORTED,
                         "only pointers into the whole schema, like #/$defs/Name, are supported");
        return NULL;
    }
    const sb_place *target = follow_pointer(c, reference + 1);
    if (!target)
        sb_schema_refuse(c, schema, SB_KEY_REF, SB_ERR_ARGUMENT, "it points at nothing");
    return target;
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

/* oneOf is anyOf when no value can satisfy two of its branches. */
static void require_disjoint(sb_compiler *c, const sb_place *schema,
                             const sb_alternatives *branches, size_t count) {
    c->comparing = true;
    for (size_t i = 0; i < count && sb_effort_spend(c->effort, i); i++)
        for (size_t j = 0; j < i; j++)
            if (!sb_schema_disjoint(c, branches[i], branches[j]))
                sb_schema_refuse(c, schema, SB_KEY_ONE_OF, SB_ERR_UNSUPPORTED,
                                 "it cannot be enforced unless its branches differ in type, in a "
                                 "constant or in a required property; anyOf can be");
    c->comparing = false;
}

static sb_alternatives apply(sb_compiler *c, sb_alternatives given, const sb_place *schema,
                             const visit *outer);

static sb_alternatives apply_any(sb_compiler *c, sb_alternatives given, const visit *current,
                                 sb_keyword keyword) {
    const sb_place *list = sb_schema_child(c, current->schema, keyword);
    if (!list)
        return given;
    size_t count = json_array_size(list->json), total = 0;
    sb_alternatives *branches = sb_effort_alloc(c->effort, &c->arena, count, sizeof *branches);
    if (!branches)
        return given;
    for (size_t i = 0; i < count; i++) {
        branches[i] = apply(c, given, sb_place_item(c, list, i), current);
        total += branches[i].count;
        if (total > ALTERNATIVE_LIMIT) {
            sb_schema_refuse(c, current->schema, keyword, SB_ERR_LIMIT,
                             "it gives one value more than 1024 alternatives");
            return given;
        }
    }
    if (keyword == SB_KEY_ONE_OF && c->strict && !c->comparing)
        require_disjoint(c, current->schema, branches, count);
    return concatenate(c, branches, count, total);
}

static void refuse_schema(sb_compiler *c, const sb_place *schema, sb_status status,
                          const char *problem) {
    if (c->strict && sb_effort_ok(c->effort)) {
        sb_effort_fail(c->effort, status, problem);
        c->fault_place = schema;
    }
}

/* Narrows each of the given alternatives by `schema`, which may be NULL. */
static sb_alternatives apply(sb_compiler *c, sb_alternatives given, const sb_place *schema,
                             const visit *outer) {
    if (!schema || json_is_true(schema->json) || !sb_effort_spend(c->effort, VISIT_WORK))
        return given;
    if (json_is_false(schema->json))
        return (sb_alternatives){0};
    if (!json_is_object(schema->json)) {
        refuse_schema(c, schema, SB_ERR_ARGUMENT, "a schema must be an object or a boolean");
        return given;
    }
    size_t depth = 0;
    for (const visit *open = outer; open; open = open->outer, depth++)
        if (open->schema->json == schema->json) {
            refuse_schema(c, schema, SB_ERR_ARGUMENT, "$ref leads back here without nesting");
            return (sb_alternatives){0};
        }
    if (depth == DEPTH_LIMIT) {
        refuse_schema(c, schema, SB_ERR_LIMIT, "$ref, allOf, anyOf and oneOf go over 64 deep");
        return given;
    }

    visit current = {schema, outer};
    given = apply(c, given, resolve_reference(c, schema), &current);
    const sb_place *all = sb_schema_child(c, schema, SB_KEY_ALL_OF);
    for (size_t i = 0; all && i < json_array_size(all->json) && sb_effort_ok(c->effort); i++)
        given = apply(c, given, sb_place_item(c, all, i), &current);
    if (sb_schema_constrains(schema))
        given = add_to_each(c, given, schema);
    return apply_any(c, apply_any(c, given, &current, SB_KEY_ANY_OF), &current, SB_KEY_ONE_OF);
}

sb_alternatives sb_schema_expand(sb_compiler *c, sb_conjunction schemas) {
    static const sb_conjunction anything = {0};
    sb_alternatives alternatives = {&anything, 1};
    for (size_t i = 0; i < schemas.count; i++)
        alternatives = apply(c, alternatives, schemas.places[i], NULL);
    return sb_effort_ok(c->effort) ? alternatives : (sb_alternatives){0};
}
