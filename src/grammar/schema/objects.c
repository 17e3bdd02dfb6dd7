/* Which members an object may have. members.c puts them in order. */
#include "grammar/schema/compiler.h"

#include "base/util.h"
#include "grammar/regex/regex.h"
#include "json/json.h"

#include <string.h>

enum { PATTERN_LIMIT = 16 };

typedef struct {
    const sb_place *owner, *schema; /* `schema` is NULL if a lenient pattern was dropped */
    sb_dfa keys;
} key_pattern;

/* The keys that match exactly the patterns in a bit set. */
typedef struct {
    unsigned patterns;
    sb_dfa keys;
} key_class;

typedef struct {
    sb_compiler *c;
    sb_routine *routine;
    sb_interner names; /* a name's value says whether it is required */
    uint32_t required_count;
    SB_LIST(key_pattern) patterns;
    SB_LIST(sb_string_language) allowed_keys; /* the alternatives of propertyNames */
} object;

static void add_name(object *o, const char *name, bool required) {
    uint32_t id;
    if (!name || !sb_intern(o->c->effort, &o->names, name, strlen(name), &id))
        return;
    sb_interned *entry = &o->names.entries.items[id];
    o->required_count += required && !entry->value;
    entry->value |= required;
}

static void gather_names(object *o) {
    sb_compiler *c = o->c;
    sb_conjunction schemas = o->routine->schemas;
    for (size_t i = 0; i < schemas.count; i++) {
        const char *name;
        json_t *property,
            *properties = (json_t *)sb_schema_get(c, schemas.places[i], SB_KEY_PROPERTIES);
        json_object_foreach (properties, name, property)
            add_name(o, name, false);
    }
    for (size_t i = 0; i < schemas.count; i++) {
        const json_t *required = sb_schema_get(c, schemas.places[i], SB_KEY_REQUIRED);
        for (size_t j = 0; j < json_array_size(required) && sb_effort_spend(c->effort, 1); j++) {
            const json_t *name = json_array_get(required, j);
            if (json_is_string(name) && strlen(json_string_value(name)) == json_string_length(name))
                add_name(o, json_string_value(name), true);
            else
                sb_schema_refuse(c, schemas.places[i], SB_KEY_REQUIRED, SB_ERR_ARGUMENT,
                                 "it must list property names");
        }
        add_name(o, sb_schema_tag_name(c, schemas.places[i]), true);
    }
}

static void limit_patterns(sb_compiler *c, sb_routine *routine) {
    size_t count = 0;
    for (size_t i = 0; i < routine->schemas.count; i++) {
        const sb_place *owner = routine->schemas.places[i];
        count += json_object_size(sb_schema_get(c, owner, SB_KEY_PATTERN_PROPERTIES));
        if (count > PATTERN_LIMIT) {
            sb_schema_refuse(c, owner, SB_KEY_PATTERN_PROPERTIES, SB_ERR_LIMIT,
                             "an object has more than 16 of these patterns");
            routine->schemas =
                sb_schema_drop(c, routine->schemas, SB_KEY(PATTERN_PROPERTIES), SB_JSON_OBJECT);
            return;
        }
    }
}

static void gather_patterns(object *o, const sb_place *owner) {
    sb_compiler *c = o->c;
    const sb_place *list = sb_schema_child(c, owner, SB_KEY_PATTERN_PROPERTIES);
    const char *source;
    json_t *value, *patterns = list ? (json_t *)list->json : NULL;
    json_object_foreach (patterns, source, value) {
        key_pattern pattern = {owner, sb_place_member(c, list, source), {{0}, {0}}};
        if (!pattern.schema)
            return;
        pattern.keys = sb_regex_compile(c->effort, sb_string_of(source));
        if (!sb_schema_settle(c, owner, SB_KEY_PATTERN_PROPERTIES)) {
            sb_dfa_free(&pattern.keys);
            pattern = (key_pattern){owner, NULL, sb_dfa_of_length(c->effort, 0)};
            /* Any key may be one of that pattern's, so none is additional. */
            sb_schema_drop(c, (sb_conjunction){&owner, 1}, SB_KEY(ADDITIONAL_PROPERTIES),
                           SB_JSON_OBJECT);
        }
        if (!SB_PUSH(c->effort, o->patterns, pattern))
            sb_dfa_free(&pattern.keys);
    }
}

static sb_string_language string_keys(sb_compiler *c, sb_conjunction schemas) {
    sb_string_language keys = sb_schema_strings(c, schemas);
    if (!sb_schema_is_constant(c, schemas))
        return keys;
    sb_constants constants = sb_schema_constants(c, schemas, SB_JSON_STRING);
    sb_string *words = sb_effort_alloc(c->effort, &c->arena, constants.count, sizeof *words);
    if (!words)
        return keys;
    for (size_t i = 0; i < constants.count; i++)
        words[i] = sb_json_word(constants.values[i]);
    sb_dfa_restrict(c->effort, &keys.dfa, SB_DFA_AND,
                    sb_dfa_of_words(c->effort, words, constants.count));
    keys.spelling = SB_SPELL_JSON_PLAINLY;
    return keys;
}

/* Pydantic and Zod describe the keys of a mapping from numbers as numbers. */
static sb_string_language number_keys(sb_compiler *c, sb_conjunction schemas, unsigned types) {
    sb_dfa numerals = sb_schema_is_constant(c, schemas)
                          ? sb_schema_constant_texts(c, schemas, types)
                          : sb_schema_numerals(c, schemas, types);
    return (sb_string_language){numerals, SB_NO_MAXIMUM, SB_SPELL_JSON_PLAINLY};
}

static void gather_allowed_keys(object *o) {
    sb_compiler *c = o->c;
    sb_conjunction schemas = {0};
    for (size_t i = 0; i < o->routine->schemas.count; i++)
        schemas = sb_conjoin(
            c, schemas, sb_schema_child(c, o->routine->schemas.places[i], SB_KEY_PROPERTY_NAMES));
    sb_alternatives alternatives = sb_schema_expand(c, schemas);
    for (size_t i = 0; i < alternatives.count; i++) {
        sb_conjunction alternative = alternatives.items[i];
        unsigned types = sb_schema_types(c, alternative);
        types &= types & SB_JSON_STRING ? SB_JSON_STRING : SB_JSON_NUMBER;
        if (!types)
            continue;
        sb_schema_refuse_unenforceable(c, alternative, types);
        sb_string_language keys = types == SB_JSON_STRING ? string_keys(c, alternative)
                                                          : number_keys(c, alternative, types);
        if (!SB_PUSH(c->effort, o->allowed_keys, keys))
            sb_dfa_free(&keys.dfa);
    }
}

/* The schemas for a member whose key matches `patterns`. `name` is NULL unless it is named. */
static sb_conjunction member_schemas(object *o, const char *name, unsigned patterns) {
    sb_compiler *c = o->c;
    sb_conjunction schemas = {0};
    for (size_t i = 0; i < o->routine->schemas.count; i++) {
        const sb_place *owner = o->routine->schemas.places[i];
        const sb_place *named =
            name ? sb_place_member(c, sb_schema_child(c, owner, SB_KEY_PROPERTIES), name) : NULL;
        bool additional = !named;
        schemas = sb_conjoin(c, schemas, named);
        for (size_t p = 0; p < o->patterns.count; p++)
            if (patterns >> p & 1 && o->patterns.items[p].owner == owner) {
                schemas = sb_conjoin(c, schemas, o->patterns.items[p].schema);
                additional = false;
            }
        if (additional)
            schemas =
                sb_conjoin(c, schemas, sb_schema_child(c, owner, SB_KEY_ADDITIONAL_PROPERTIES));
    }
    return schemas;
}

/* It has no routines if propertyNames rules the name out, or it cannot be written. */
static const sb_value *named_value(object *o, const sb_interned *name) {
    static const sb_value nothing = {0};
    sb_string key = {name->key, name->size};
    bool allowed = false;
    for (size_t i = 0; i < o->allowed_keys.count && !allowed; i++)
        allowed = sb_string_fits(o->c, &o->allowed_keys.items[i], key);
    allowed &= sb_can_write_key(o->c, o->routine->at, key);
    /* A place keeps its key, and must outlive the names. */
    const char *lasting = allowed ? sb_arena_strndup(&o->c->arena, key.bytes, key.length) : NULL;
    if (allowed && !lasting)
        sb_effort_out_of_memory(o->c->effort);
    if (!lasting)
        return &nothing;
    unsigned patterns = 0;
    for (size_t p = 0; p < o->patterns.count; p++)
        patterns |= (unsigned)sb_dfa_accepts(o->c->effort, &o->patterns.items[p].keys, key) << p;
    sb_position at = sb_member_position(o->c, o->routine->at, lasting);
    return sb_schema_value(o->c, member_schemas(o, lasting, patterns), SB_JSON_ANY, at,
                           name->value ? o->routine : NULL);
}

static sb_member *named_members(object *o) {
    sb_compiler *c = o->c;
    size_t count = o->names.entries.count;
    sb_member *members = sb_effort_alloc(c->effort, &c->arena, count, sizeof *members);
    for (size_t i = 0; i < count && sb_effort_ok(c->effort); i++) {
        const sb_interned *name = &o->names.entries.items[i];
        sb_buffer key = {0};
        if (sb_has_bare_keys(c, o->routine->at))
            sb_buffer_append(&key, name->key, name->size);
        else
            sb_json_write_string(&key, name->key, name->size, false);
        members[i].key = sb_schema_keep(c, &key);
        members[i].value = named_value(o, name);
        members[i].required = name->value;
    }
    return members;
}

/* Every key but the named ones. A NUL is left out, since some parsers refuse it in a key. */
static sb_dfa unnamed_keys(object *o) {
    sb_effort *effort = o->c->effort;
    sb_dfa keys = {0};
    sb_dfa_add_state(effort, &keys, true);
    sb_dfa_add_edge(effort, &keys, (sb_range){1, SB_LAST_CHARACTER}, 0);
    size_t count = o->names.entries.count;
    sb_string *words = sb_effort_alloc(effort, &o->c->arena, count, sizeof *words);
    if (!words)
        return keys;
    for (size_t i = 0; i < count; i++)
        words[i] = (sb_string){o->names.entries.items[i].key, o->names.entries.items[i].size};
    sb_dfa_restrict(effort, &keys, SB_DFA_AND_NOT, sb_dfa_of_words(effort, words, count));
    return keys;
}

static sb_node_id read_class_member(object *o, const key_class *class) {
    sb_compiler *c = o->c;
    sb_position at = o->routine->at, inner = sb_member_position(c, at, NULL);
    const sb_value *value =
        sb_schema_value(c, member_schemas(o, NULL, class->patterns), SB_JSON_ANY, inner, NULL);
    sb_node_id rest = sb_read_mark(c, at, SB_MARK_COLON, sb_read_value(c, value, SB_RETURN));
    sb_node_id ways = SB_DEAD_END;
    for (size_t i = 0; i < o->allowed_keys.count && rest != SB_DEAD_END; i++) {
        sb_string_language keys = o->allowed_keys.items[i];
        keys.dfa = sb_dfa_combine(c->effort, &keys.dfa, SB_DFA_AND, &class->keys);
        if (class->patterns)
            keys.spelling = SB_SPELL_JSON_PLAINLY;
        ways = sb_node_either(c->network, ways,
                              sb_has_bare_keys(c, at) ? sb_read_bare_key(c, &keys, rest)
                                                      : sb_read_string(c, &keys, rest));
        sb_dfa_free(&keys.dfa);
    }
    return ways;
}

/* Splits `class` by each pattern from `index` on, and reads a member of any of the pieces. */
static sb_node_id read_split_member(object *o, const key_class *class, size_t index, bool open) {
    sb_effort *effort = o->c->effort;
    if (sb_dfa_is_empty(effort, &class->keys))
        return SB_DEAD_END;
    if (index == o->patterns.count)
        return class->patterns || open ? read_class_member(o, class) : SB_DEAD_END;
    sb_node_id ways = SB_DEAD_END;
    for (unsigned matches = 0; matches < 2; matches++) {
        key_class piece = {class->patterns | matches << index,
                           sb_dfa_combine(effort, &class->keys,
                                          matches ? SB_DFA_AND : SB_DFA_AND_NOT,
                                          &o->patterns.items[index].keys)};
        ways = sb_node_either(o->c->network, ways, read_split_member(o, &piece, index + 1, open));
        sb_dfa_free(&piece.keys);
    }
    return ways;
}

/* Empty "properties" are how a tool says that it takes no arguments, but anywhere else they are how
 * generators describe an object of any shape. */
static bool lists_properties(sb_compiler *c, const sb_place *schema) {
    const json_t *properties = sb_schema_get(c, schema, SB_KEY_PROPERTIES);
    return json_object_size(properties) || (properties && c->is_arguments && !schema->parent);
}

/* Whether keys that the schema says nothing about are written. */
static bool is_open(object *o) {
    sb_conjunction schemas = o->routine->schemas;
    bool invited = false, listed = o->patterns.count;
    for (size_t i = 0; i < schemas.count; i++) {
        const json_t *rest = sb_schema_get(o->c, schemas.places[i], SB_KEY_ADDITIONAL_PROPERTIES);
        if (json_is_false(rest))
            return false;
        sb_keyword_set lost = schemas.places[i]->dropped;
        invited |= rest || (lost & (SB_KEY(PROPERTIES) | SB_KEY(PATTERN_PROPERTIES)));
        listed |= lists_properties(o->c, schemas.places[i]);
    }
    return invited || !listed;
}

/* A routine for one member that is not named. */
static sb_node_id build_unnamed_member(object *o) {
    bool open = is_open(o);
    if (!open && !o->patterns.count)
        return SB_DEAD_END;
    key_class all = {0, unnamed_keys(o)};
    sb_node_id routine = read_split_member(o, &all, 0, open);
    sb_dfa_free(&all.keys);
    return routine;
}

static void refuse_minimum(object *o, uint32_t minimum) {
    for (size_t i = 0; i < o->routine->schemas.count; i++) {
        sb_conjunction one = {&o->routine->schemas.places[i], 1};
        if (sb_schema_counts(o->c, one, SB_KEY_MIN_PROPERTIES).low == minimum)
            sb_schema_refuse(o->c, one.places[0], SB_KEY_MIN_PROPERTIES, SB_ERR_UNSUPPORTED,
                             "it cannot be enforced on keys that have no names, which may repeat");
    }
}

static sb_node_id read_object(object *o) {
    sb_compiler *c = o->c;
    sb_range counts = sb_schema_counts(c, o->routine->schemas, SB_KEY_MIN_PROPERTIES);
    if (counts.high < SB_MAX(counts.low, o->required_count))
        return SB_DEAD_END;

    sb_node_id unnamed = build_unnamed_member(o);
    /* Unnamed keys may repeat, so together they count as one. */
    uint32_t most_owed = (uint32_t)o->names.entries.count + 1;
    if (counts.low > most_owed && unnamed == SB_DEAD_END)
        return SB_DEAD_END;
    if (counts.low > most_owed)
        refuse_minimum(o, counts.low);
    counts.low = SB_MIN(counts.low, most_owed);
    return sb_read_members(c, (sb_members){named_members(o), o->names.entries.count,
                                           o->required_count, unnamed, counts, o->routine->at});
}

sb_node_id sb_build_object(sb_compiler *c, sb_routine *routine) {
    object o = {.c = c, .routine = routine};
    limit_patterns(c, routine);
    gather_names(&o);
    for (size_t i = 0; i < routine->schemas.count; i++)
        gather_patterns(&o, routine->schemas.places[i]);
    gather_allowed_keys(&o);
    sb_node_id entry = read_object(&o);

    for (size_t i = 0; i < o.patterns.count; i++)
        sb_dfa_free(&o.patterns.items[i].keys);
    for (size_t i = 0; i < o.allowed_keys.count; i++)
        sb_dfa_free(&o.allowed_keys.items[i].dfa);
    sb_free(o.patterns.items);
    sb_free(o.allowed_keys.items);
    sb_interner_free(&o.names);
    return entry;
}
