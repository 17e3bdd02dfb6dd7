#include "grammar/schema/compiler.h"

#include "base/util.h"
#include "json/json.h"

#include <math.h>
#include <string.h>

enum { LOOKUP_WORK = 4, SCAN_WORK = 128, MADE_WORK = 512 };
enum { SCHEMA = SB_JSON_OBJECT | SB_JSON_BOOLEAN };

typedef struct {
    const char *name;
    unsigned applies_to, takes;
} keyword_facts;

/* Any other keyword is an annotation. */
static const keyword_facts keywords[] = {
    [SB_KEY_REF] = {"$ref", SB_JSON_ANY, SB_JSON_STRING},
    [SB_KEY_ALL_OF] = {"allOf", SB_JSON_ANY, SB_JSON_ARRAY},
    [SB_KEY_ANY_OF] = {"anyOf", SB_JSON_ANY, SB_JSON_ARRAY},
    [SB_KEY_ONE_OF] = {"oneOf", SB_JSON_ANY, SB_JSON_ARRAY},
    [SB_KEY_TYPE] = {"type", SB_JSON_ANY, SB_JSON_STRING | SB_JSON_ARRAY},
    [SB_KEY_ENUM] = {"enum", SB_JSON_ANY, SB_JSON_ARRAY},
    [SB_KEY_CONST] = {"const", SB_JSON_ANY, SB_JSON_ANY},
    [SB_KEY_MINIMUM] = {"minimum", SB_JSON_NUMBER, SB_JSON_NUMBER},
    [SB_KEY_MAXIMUM] = {"maximum", SB_JSON_NUMBER, SB_JSON_NUMBER},
    [SB_KEY_EXCLUSIVE_MINIMUM] = {"exclusiveMinimum", SB_JSON_NUMBER,
                                  SB_JSON_NUMBER | SB_JSON_BOOLEAN},
    [SB_KEY_EXCLUSIVE_MAXIMUM] = {"exclusiveMaximum", SB_JSON_NUMBER,
                                  SB_JSON_NUMBER | SB_JSON_BOOLEAN},
    [SB_KEY_MULTIPLE_OF] = {"multipleOf", SB_JSON_NUMBER, SB_JSON_NUMBER},
    [SB_KEY_MIN_LENGTH] = {"minLength", SB_JSON_STRING, SB_JSON_INTEGER},
    [SB_KEY_MAX_LENGTH] = {"maxLength", SB_JSON_STRING, SB_JSON_INTEGER},
    [SB_KEY_PATTERN] = {"pattern", SB_JSON_STRING, SB_JSON_STRING},
    [SB_KEY_FORMAT] = {"format", SB_JSON_STRING, SB_JSON_STRING},
    [SB_KEY_CONTENT_ENCODING] = {"contentEncoding", SB_JSON_STRING, SB_JSON_STRING},
    [SB_KEY_ITEMS] = {"items", SB_JSON_ARRAY, SCHEMA | SB_JSON_ARRAY},
    [SB_KEY_PREFIX_ITEMS] = {"prefixItems", SB_JSON_ARRAY, SB_JSON_ARRAY},
    [SB_KEY_ADDITIONAL_ITEMS] = {"additionalItems", SB_JSON_ARRAY, SCHEMA},
    [SB_KEY_MIN_ITEMS] = {"minItems", SB_JSON_ARRAY, SB_JSON_INTEGER},
    [SB_KEY_MAX_ITEMS] = {"maxItems", SB_JSON_ARRAY, SB_JSON_INTEGER},
    [SB_KEY_UNIQUE_ITEMS] = {"uniqueItems", SB_JSON_ARRAY, SB_JSON_BOOLEAN},
    [SB_KEY_PROPERTIES] = {"properties", SB_JSON_OBJECT, SB_JSON_OBJECT},
    [SB_KEY_PATTERN_PROPERTIES] = {"patternProperties", SB_JSON_OBJECT, SB_JSON_OBJECT},
    [SB_KEY_ADDITIONAL_PROPERTIES] = {"additionalProperties", SB_JSON_OBJECT, SCHEMA},
    [SB_KEY_PROPERTY_NAMES] = {"propertyNames", SB_JSON_OBJECT, SCHEMA},
    [SB_KEY_REQUIRED] = {"required", SB_JSON_OBJECT, SB_JSON_ARRAY},
    [SB_KEY_MIN_PROPERTIES] = {"minProperties", SB_JSON_OBJECT, SB_JSON_INTEGER},
    [SB_KEY_MAX_PROPERTIES] = {"maxProperties", SB_JSON_OBJECT, SB_JSON_INTEGER},
    [SB_KEY_DISCRIMINATOR] = {"discriminator", SB_JSON_OBJECT, SB_JSON_ANY},
    [SB_KEY_UNENFORCEABLE] = {"not", SB_JSON_ANY, SB_JSON_ANY},
    {"if", SB_JSON_ANY, SB_JSON_ANY},
    {"$dynamicRef", SB_JSON_ANY, SB_JSON_ANY},
    {"$recursiveRef", SB_JSON_ANY, SB_JSON_ANY},
    {"contains", SB_JSON_ARRAY, SB_JSON_ANY},
    {"unevaluatedItems", SB_JSON_ARRAY, SB_JSON_ANY},
    {"unevaluatedProperties", SB_JSON_OBJECT, SB_JSON_ANY},
    {"dependencies", SB_JSON_OBJECT, SB_JSON_ANY},
    {"dependentRequired", SB_JSON_OBJECT, SB_JSON_ANY},
    {"dependentSchemas", SB_JSON_OBJECT, SB_JSON_ANY},
};

/* Pydantic writes its own names where a bound is on a union, or follows a validator. */
static const char *const pydantic_names[] = {[SB_KEY_MINIMUM] = "ge",
                                             [SB_KEY_MAXIMUM] = "le",
                                             [SB_KEY_EXCLUSIVE_MINIMUM] = "gt",
                                             [SB_KEY_EXCLUSIVE_MAXIMUM] = "lt",
                                             [SB_KEY_MULTIPLE_OF] = "multiple_of"};

const char *sb_keyword_name(const sb_place *schema, sb_keyword keyword) {
    const char *other = keyword < SB_COUNT(pydantic_names) ? pydantic_names[keyword] : NULL;
    return other && json_is_number(json_object_get(schema->json, other)) ? other
                                                                         : keywords[keyword].name;
}

static const json_t *find_keyword(const sb_place *schema, sb_keyword keyword) {
    if (schema->dropped >> keyword & 1)
        return NULL;
    const json_t *value = json_object_get(schema->json, sb_keyword_name(schema, keyword));
    return json_is_null(value) && keyword != SB_KEY_CONST ? NULL : value;
}

sb_keyword_set sb_schema_keywords(sb_compiler *c, const sb_place *schema, sb_keyword_set wanted,
                                  unsigned types) {
    sb_keyword_set found = 0;
    for (sb_keyword keyword = 0; keyword < SB_COUNT(keywords); keyword++)
        if (wanted >> keyword & 1 && (keywords[keyword].applies_to & types) &&
            sb_effort_spend(c->effort, LOOKUP_WORK) && find_keyword(schema, keyword))
            found |= (sb_keyword_set)1 << keyword;
    return found;
}

unsigned sb_json_types(const json_t *value) {
    if (json_is_real(value))
        return floor(json_real_value(value)) == json_real_value(value) ? SB_JSON_INTEGER
                                                                       : SB_JSON_FRACTION;
    return json_is_integer(value)   ? SB_JSON_INTEGER
           : json_is_boolean(value) ? SB_JSON_BOOLEAN
           : json_is_string(value)  ? SB_JSON_STRING
           : json_is_array(value)   ? SB_JSON_ARRAY
           : json_is_object(value)  ? SB_JSON_OBJECT
                                    : SB_JSON_NULL;
}

bool sb_schema_settle(sb_compiler *c, const sb_place *schema, sb_keyword keyword) {
    if (sb_effort_ok(c->effort))
        return true;
    bool is_spent = c->effort->status == SB_ERR_LIMIT && c->effort->work == 0;
    if (c->effort->status == SB_ERR_NOMEM || is_spent || c->fault_place)
        return false;
    if (c->strict) {
        c->fault_place = schema;
        c->fault_keyword = keyword == SB_KEY_NONE ? NULL : sb_keyword_name(schema, keyword);
    } else {
        c->effort->status = SB_OK;
        (void)SB_PUSH(c->effort, c->losses, (sb_loss){schema, keyword});
    }
    return false;
}

void sb_schema_refuse(sb_compiler *c, const sb_place *schema, sb_keyword keyword, sb_status status,
                      const char *problem) {
    if (!sb_effort_ok(c->effort))
        return;
    sb_effort_fail(c->effort, status, problem);
    sb_schema_settle(c, schema, keyword);
}

const json_t *sb_schema_get(sb_compiler *c, const sb_place *schema, sb_keyword keyword) {
    if (!sb_effort_spend(c->effort, LOOKUP_WORK))
        return NULL;
    const json_t *value = find_keyword(schema, keyword);
    if (!value)
        return NULL;
    bool is_count = keywords[keyword].takes == SB_JSON_INTEGER;
    if ((sb_json_types(value) & keywords[keyword].takes) &&
        !(is_count && json_number_value(value) < 0))
        return value;
    sb_schema_refuse(c, schema, keyword, SB_ERR_ARGUMENT,
                     is_count ? "it must be an integer of at least 0"
                              : "its value is of the wrong type");
    return NULL;
}

static const sb_place *make_place(sb_compiler *c, sb_place place) {
    sb_place *copy = place.json ? sb_effort_alloc(c->effort, &c->arena, 1, sizeof *copy) : NULL;
    if (copy)
        *copy = place;
    return copy;
}

const sb_place *sb_schema_child(sb_compiler *c, const sb_place *schema, sb_keyword keyword) {
    return make_place(
        c, (sb_place){sb_schema_get(c, schema, keyword), schema, keywords[keyword].name, 0, 0});
}

const sb_place *sb_place_member(sb_compiler *c, const sb_place *parent, const char *key) {
    if (!parent || !sb_effort_spend(c->effort, LOOKUP_WORK + strlen(key)))
        return NULL;
    return make_place(c, (sb_place){json_object_get(parent->json, key), parent, key, 0, 0});
}

const sb_place *sb_place_item(sb_compiler *c, const sb_place *parent, size_t index) {
    if (!parent)
        return NULL;
    return make_place(c, (sb_place){json_array_get(parent->json, index), parent, NULL, index, 0});
}

const sb_place *sb_place_make(sb_compiler *c, const sb_place *parent, const char *key,
                              json_t *schema) {
    if (!c->made)
        c->made = json_array();
    if (json_array_append_new(c->made, schema) != 0) {
        sb_effort_out_of_memory(c->effort);
        return NULL;
    }
    sb_effort_spend(c->effort, MADE_WORK);
    return make_place(c, (sb_place){schema, parent, key, 0, 0});
}

static void refuse_each(sb_compiler *c, sb_conjunction schemas, sb_keyword keyword,
                        const char *problem) {
    for (size_t i = 0; i < schemas.count; i++)
        if (sb_schema_get(c, schemas.places[i], keyword))
            sb_schema_refuse(c, schemas.places[i], keyword, SB_ERR_UNSUPPORTED, problem);
}

void sb_schema_refuse_unenforceable(sb_compiler *c, sb_conjunction schemas, unsigned types) {
    for (sb_keyword keyword = SB_KEY_UNENFORCEABLE; keyword < SB_COUNT(keywords); keyword++)
        if (keywords[keyword].applies_to & types)
            refuse_each(c, schemas, keyword, "it cannot be enforced");
}

static bool is_specific(sb_keyword keyword, unsigned types) {
    return keywords[keyword].applies_to != SB_JSON_ANY && (keywords[keyword].applies_to & types);
}

void sb_schema_refuse_specific(sb_compiler *c, sb_conjunction schemas, unsigned types,
                               const char *problem) {
    for (sb_keyword keyword = 0; keyword < SB_COUNT(keywords); keyword++)
        if (is_specific(keyword, types))
            refuse_each(c, schemas, keyword, problem);
}

bool sb_schema_constrains(const sb_place *schema) {
    for (sb_keyword keyword = SB_KEY_TYPE; keyword < SB_COUNT(keywords); keyword++)
        if (find_keyword(schema, keyword))
            return true;
    return false;
}

const sb_place *sb_schema_with(sb_compiler *c, sb_conjunction schemas, sb_keyword keyword) {
    for (size_t i = 0; i < schemas.count; i++)
        if (sb_schema_get(c, schemas.places[i], keyword))
            return schemas.places[i];
    return NULL;
}

static unsigned named_types(sb_compiler *c, const sb_place *schema, const json_t *name) {
    static const struct {
        const char *name, *in_capitals; /* as Google's libraries write it */
        unsigned types;
    } names[] = {{"null", "NULL", SB_JSON_NULL},          {"boolean", "BOOLEAN", SB_JSON_BOOLEAN},
                 {"integer", "INTEGER", SB_JSON_INTEGER}, {"number", "NUMBER", SB_JSON_NUMBER},
                 {"string", "STRING", SB_JSON_STRING},    {"array", "ARRAY", SB_JSON_ARRAY},
                 {"object", "OBJECT", SB_JSON_OBJECT}};
    for (size_t i = 0; i < SB_COUNT(names); i++)
        if (sb_json_is_text(name, names[i].name) || sb_json_is_text(name, names[i].in_capitals))
            return names[i].types;
    sb_schema_refuse(c, schema, SB_KEY_TYPE, SB_ERR_ARGUMENT, "it names no JSON type");
    return SB_JSON_ANY;
}

unsigned sb_schema_types(sb_compiler *c, sb_conjunction schemas) {
    unsigned types = SB_JSON_ANY;
    for (size_t i = 0; i < schemas.count; i++) {
        const sb_place *schema = schemas.places[i];
        const json_t *type = sb_schema_get(c, schema, SB_KEY_TYPE);
        unsigned listed = json_is_string(type) ? named_types(c, schema, type) : 0;
        for (size_t j = 0; j < json_array_size(type) && sb_effort_spend(c->effort, LOOKUP_WORK);
             j++)
            listed |= named_types(c, schema, json_array_get(type, j));
        if (type)
            types &= listed;
    }
    return types;
}

unsigned sb_schema_intended_types(sb_compiler *c, sb_conjunction schemas) {
    if (sb_schema_with(c, schemas, SB_KEY_TYPE) || sb_schema_is_constant(c, schemas))
        return sb_schema_types(c, schemas);
    unsigned types = 0;
    if (sb_schema_with(c, schemas, SB_KEY_PROPERTIES) ||
        sb_schema_with(c, schemas, SB_KEY_REQUIRED))
        types |= SB_JSON_OBJECT;
    if (sb_schema_with(c, schemas, SB_KEY_ITEMS) || sb_schema_with(c, schemas, SB_KEY_PREFIX_ITEMS))
        types |= SB_JSON_ARRAY;
    return types ? types : SB_JSON_ANY;
}

static uint32_t read_count(const json_t *count, uint32_t absent) {
    return count ? (uint32_t)SB_MIN(json_number_value(count), (double)SB_NO_MAXIMUM) : absent;
}

sb_range sb_schema_counts(sb_compiler *c, sb_conjunction schemas, sb_keyword minimum) {
    sb_range counts = {0, SB_NO_MAXIMUM};
    for (size_t i = 0; i < schemas.count; i++) {
        uint32_t low = read_count(sb_schema_get(c, schemas.places[i], minimum), 0);
        uint32_t high = read_count(sb_schema_get(c, schemas.places[i], minimum + 1), SB_NO_MAXIMUM);
        counts = (sb_range){SB_MAX(counts.low, low), SB_MIN(counts.high, high)};
    }
    return counts;
}

bool sb_schema_is_scalar(sb_compiler *c, sb_conjunction schemas, unsigned types) {
    return !(types & (SB_JSON_ARRAY | SB_JSON_OBJECT)) && !sb_schema_is_constant(c, schemas);
}

/* Scalars are told apart by what their keywords say, and the rest by which schemas they are. */
bool sb_schema_signature(sb_compiler *c, sb_conjunction schemas, unsigned types, sb_position at,
                         uint32_t *id) {
    bool by_identity = !sb_schema_is_scalar(c, schemas, types);
    sb_buffer signature = {0};
    sb_buffer_printf(&signature, "%u %d %d %d %d %u", types, by_identity, c->strict,
                     (int)c->notation->kind, (int)at.level, at.rivals);
    for (size_t i = 0; i < schemas.count && sb_effort_spend(c->effort, SCAN_WORK); i++) {
        uint64_t identity[] = {(uintptr_t)schemas.places[i]->json, schemas.places[i]->dropped};
        if (by_identity)
            sb_buffer_append(&signature, identity, sizeof identity);
        for (sb_keyword keyword = 0; !by_identity && keyword < SB_KEY_UNENFORCEABLE; keyword++) {
            const json_t *value =
                is_specific(keyword, types) ? sb_schema_get(c, schemas.places[i], keyword) : NULL;
            if (value && sb_effort_spend(c->effort, json_string_length(value))) {
                sb_buffer_printf(&signature, " %zu %s:", i, keywords[keyword].name);
                sb_json_write(&signature, value, NULL);
            }
        }
    }
    if (signature.failed)
        sb_effort_out_of_memory(c->effort);
    bool numbered = sb_intern(c->effort, &c->signatures, signature.bytes, signature.length, id);
    sb_buffer_free(&signature);
    return numbered;
}
