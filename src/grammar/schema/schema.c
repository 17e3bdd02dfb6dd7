#include "grammar/schema/schema.h"

#include "base/buffer.h"
#include "base/fpenv.h"
#include "base/util.h"
#include "grammar/schema/compiler.h"

enum { PATH_LIMIT = 24, KEY_LIMIT = 64 }; /* how much of a path a message shows */

static const unsigned type_groups[] = {SB_JSON_NULL,   SB_JSON_BOOLEAN, SB_JSON_NUMBER,
                                       SB_JSON_STRING, SB_JSON_ARRAY,   SB_JSON_OBJECT};

sb_word sb_schema_keep(sb_compiler *c, sb_buffer *text) {
    sb_word word = {NULL, text->length};
    if (!text->failed && sb_effort_spend(c->effort, text->length))
        word.bytes = sb_arena_strndup(&c->arena, text->bytes, text->length);
    if (!word.bytes)
        sb_effort_out_of_memory(c->effort);
    sb_buffer_free(text);
    return word;
}

static void add_routine(sb_compiler *c, sb_value *value, sb_conjunction schemas, unsigned types) {
    uint32_t id;
    if (!types || !sb_schema_signature(c, schemas, types, &id))
        return;
    if (id == c->routines.count) {
        sb_routine *routine = sb_effort_alloc(c->effort, &c->arena, 1, sizeof *routine);
        if (!routine || !SB_PUSH(c->effort, c->routines, routine))
            return;
        *routine = (sb_routine){
            .entry = sb_node_placeholder(c->network), .types = types, .schemas = schemas};
    }
    value->routines[value->count++] = c->routines.items[id];
}

/* A schema without "type" that describes members or items is taken to mean an object or array. */
static unsigned intended_types(sb_compiler *c, sb_conjunction schemas) {
    if (sb_schema_has(c, schemas, SB_KEY_TYPE) || sb_schema_is_constant(c, schemas))
        return sb_schema_types(c, schemas);
    unsigned types = 0;
    if (sb_schema_has(c, schemas, SB_KEY_PROPERTIES) || sb_schema_has(c, schemas, SB_KEY_REQUIRED))
        types |= SB_JSON_OBJECT;
    if (sb_schema_has(c, schemas, SB_KEY_ITEMS) || sb_schema_has(c, schemas, SB_KEY_PREFIX_ITEMS))
        types |= SB_JSON_ARRAY;
    return types ? types : SB_JSON_ANY;
}

const sb_value *sb_schema_value(sb_compiler *c, sb_conjunction schemas, unsigned types,
                                sb_routine *needed_by) {
    static const sb_value nothing = {0};
    sb_alternatives alternatives = sb_schema_expand(c, schemas);
    sb_value *value = sb_effort_alloc(c->effort, &c->arena, 1, sizeof *value);
    sb_routine **routines = sb_effort_alloc(c->effort, &c->arena, alternatives.count,
                                            SB_COUNT(type_groups) * sizeof *routines);
    if (!value || !routines)
        return &nothing;
    *value = (sb_value){schemas.count ? schemas.places[0] : NULL, routines, 0, NULL};
    for (size_t i = 0; i < alternatives.count; i++) {
        sb_conjunction alternative = alternatives.items[i];
        unsigned allowed = types & intended_types(c, alternative);
        sb_schema_refuse_unenforceable(c, alternative, allowed);
        if (sb_schema_is_constant(c, alternative))
            add_routine(c, value, alternative, allowed);
        else
            for (size_t group = 0; group < SB_COUNT(type_groups); group++)
                add_routine(c, value, alternative, allowed & type_groups[group]);
    }
    if (needed_by) {
        value->also_needed = needed_by->needs;
        needed_by->needs = value;
    }
    return value;
}

sb_node_id sb_read_value(sb_compiler *c, const sb_value *value, sb_node_id next) {
    sb_node_id ways = SB_DEAD_END;
    for (size_t i = 0; i < value->count; i++)
        ways =
            sb_node_either(c->network, ways,
                           sb_node_make(c->network, SB_NODE_CALL, value->routines[i]->entry, next));
    return ways;
}

sb_node_id sb_read_space(sb_compiler *c, sb_node_id next) {
    if (c->one_line)
        return sb_node_either(c->network, sb_node_text(c->network, " ", next), next);
    return sb_spell_whitespace(&c->speller, next);
}

sb_node_id sb_read_separator(sb_compiler *c, const char *separator, sb_node_id next) {
    return sb_node_text(c->network, separator, sb_read_space(c, next));
}

static sb_node_id build_routine(sb_compiler *c, sb_routine *routine) {
    if (sb_schema_is_constant(c, routine->schemas))
        return sb_build_constants(c, routine);
    if (routine->types == SB_JSON_NULL)
        return sb_node_text(c->network, "null", SB_RETURN);
    if (routine->types == SB_JSON_BOOLEAN) {
        sb_node_id yes = sb_node_text(c->network, "true", SB_RETURN);
        return sb_node_either(c->network, yes, sb_node_text(c->network, "false", SB_RETURN));
    }
    if (routine->types == SB_JSON_ARRAY)
        return sb_build_array(c, routine);
    if (routine->types == SB_JSON_OBJECT)
        return sb_build_object(c, routine);
    if (routine->types & SB_JSON_NUMBER)
        return sb_build_number(c, routine);
    sb_string_language language = sb_schema_strings(c, routine->schemas);
    sb_node_id entry = sb_read_string(c, &language, SB_RETURN);
    sb_dfa_free(&language.dfa);
    return entry;
}

/* Builds routine `index`, unless an earlier schema has the same one. */
static sb_node_id find_or_build(sb_compiler *c, size_t index) {
    sb_routine *routine = c->routines.items[index];
    const sb_interned *signature = &c->signatures.entries.items[index];
    routine->is_shared =
        sb_schema_is_scalar(c, routine->schemas, routine->types) &&
        sb_intern(c->effort, c->shared, signature->key, signature->size, &routine->shared_id);
    if (routine->is_shared && c->shared->entries.items[routine->shared_id].value != SB_DEAD_END)
        return c->shared->entries.items[routine->shared_id].value;
    return build_routine(c, routine);
}

/* Only once it is certain that the nodes stay. */
static void share_routines(sb_compiler *c) {
    for (size_t i = 0; i < c->routines.count; i++) {
        const sb_routine *routine = c->routines.items[i];
        sb_interned *shared =
            routine->is_shared ? &c->shared->entries.items[routine->shared_id] : NULL;
        if (shared && shared->value == SB_DEAD_END)
            shared->value = routine->entry;
    }
}

static bool is_satisfiable(const sb_compiler *c, const sb_value *value) {
    for (size_t i = 0; i < value->count; i++)
        if (!sb_node_is_dead(c->network, value->routines[i]->entry))
            return true;
    return false;
}

/* Follows required values down to the one that nothing satisfies. */
static void blame(sb_compiler *c, const sb_value *value) {
    for (size_t steps = 0; steps <= c->routines.count; steps++) {
        c->fault_place = value->place;
        const sb_value *cause = value->count == 1 ? value->routines[0]->needs : NULL;
        while (cause && is_satisfiable(c, cause))
            cause = cause->also_needed;
        if (!cause) {
            sb_effort_fail(c->effort, SB_ERR_ARGUMENT, "no value satisfies this schema");
            return;
        }
        value = cause;
    }
    sb_effort_fail(c->effort, SB_ERR_ARGUMENT,
                   "no value satisfies this schema, since it requires itself without end");
}

static void append_path(sb_buffer *path, const sb_place *place, int room) {
    if (!place || !place->parent || room == 0) {
        sb_buffer_append_text(path, place && place->parent ? "..." : "#");
        return;
    }
    append_path(path, place->parent, room - 1);
    if (place->key)
        sb_buffer_printf(path, "/%.*s", KEY_LIMIT, place->key);
    else
        sb_buffer_printf(path, "/%zu", place->index);
}

static sb_status report(const sb_compiler *c, sb_error *error) {
    sb_buffer path = {0};
    append_path(&path, c->fault_place, PATH_LIMIT);
    sb_status status = path.failed ? SB_ERR_NOMEM : c->effort->status;
    if (status == SB_ERR_NOMEM)
        sb_error_set(error, status, "out of memory");
    else if (c->fault_keyword)
        sb_error_set(error, status, "\"%s\" at %.256s: %s", c->fault_keyword, path.bytes,
                     c->effort->problem);
    else
        sb_error_set(error, status, "at %.256s: %s", path.bytes, c->effort->problem);
    sb_buffer_free(&path);
    return status;
}

static void compile(sb_compiler *c, unsigned types, sb_id_list *routines) {
    sb_node_id first = (sb_node_id)c->network->nodes.count;
    const sb_place *root = &c->root;
    const sb_value *value = sb_schema_value(c, (sb_conjunction){&root, 1}, types, NULL);
    for (size_t i = 0; i < c->routines.count && sb_effort_ok(c->effort); i++) {
        sb_routine *routine = c->routines.items[i];
        sb_node_fill(c->network, routine->entry, find_or_build(c, i));
    }
    sb_network_prune(c->network, first);
    if (sb_effort_ok(c->effort) && !is_satisfiable(c, value))
        blame(c, value);
    for (size_t i = 0; i < value->count; i++)
        (void)SB_PUSH(c->effort, *routines, value->routines[i]->entry);
    if (sb_effort_ok(c->effort))
        share_routines(c);
}

sb_status sb_schema_compile(sb_network *network, sb_shared_routines *shared, const json_t *schema,
                            unsigned flags, sb_id_list *routines, sb_error *error) {
    sb_compiler c = {.network = network,
                     .effort = &network->effort,
                     .shared = shared,
                     .speller = {.network = network},
                     .root = {.json = schema},
                     .strict = flags & SB_SCHEMA_STRICT,
                     .any_order = flags & SB_SCHEMA_ANY_ORDER,
                     .one_line = flags & SB_SCHEMA_ONE_LINE};
    size_t node_count = network->nodes.count, routine_count = routines->count;
    sb_fpenv saved = sb_fpenv_enter();
    compile(&c, flags & SB_SCHEMA_OBJECT ? SB_JSON_OBJECT : SB_JSON_ANY, routines);
    sb_fpenv_leave(saved);

    sb_status status = sb_effort_ok(c.effort) ? SB_OK : report(&c, error);
    if (status != SB_OK) {
        sb_network_rewind(network, (sb_node_id)node_count);
        routines->count = routine_count;
        c.effort->status = SB_OK;
    }
    sb_speller_free(&c.speller);
    sb_interner_free(&c.signatures);
    sb_free(c.routines.items);
    sb_arena_free(&c.arena);
    return status;
}
