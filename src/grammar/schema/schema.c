#include "grammar/schema/schema.h"

#include "base/fpenv.h"
#include "base/util.h"
#include "grammar/schema/compiler.h"

enum { ATTEMPT_LIMIT = 64 };

static const unsigned type_groups[] = {SB_JSON_NULL,   SB_JSON_BOOLEAN, SB_JSON_NUMBER,
                                       SB_JSON_STRING, SB_JSON_ARRAY,   SB_JSON_OBJECT};

sb_string sb_schema_keep(sb_compiler *c, sb_buffer *text) {
    sb_string word = {NULL, text->length};
    if (!text->failed && sb_effort_spend(c->effort, text->length))
        word.bytes = sb_arena_strndup(&c->arena, text->bytes, text->length);
    if (!word.bytes)
        sb_effort_out_of_memory(c->effort);
    sb_buffer_free(text);
    return word;
}

static void add_routine(sb_compiler *c, sb_value *value, sb_conjunction schemas, unsigned types,
                        sb_position at) {
    uint32_t id;
    if (!types || !sb_schema_signature(c, schemas, types, at, &id))
        return;
    if (id == c->routines.count) {
        sb_routine *routine = sb_effort_alloc(c->effort, &c->arena, 1, sizeof *routine);
        if (!routine || !SB_PUSH(c->effort, c->routines, routine))
            return;
        *routine = (sb_routine){
            .at = at, .entry = sb_node_placeholder(c->network), .types = types, .schemas = schemas};
    } else if (!c->strict && sb_schema_is_scalar(c, schemas, types)) {
        (void)SB_PUSH(c->effort, c->twins, (sb_twin){c->routines.items[id], schemas});
    }
    value->routines[value->count++] = c->routines.items[id];
}

/* How often nothing has satisfied the value at `place`. NULL on failure. */
static uint32_t *excuses(sb_compiler *c, const sb_place *place) {
    uint64_t address = (uintptr_t)place->json;
    uint32_t id;
    return sb_intern(c->effort, c->excused, &address, sizeof address, &id)
               ? &c->excused->entries.items[id].value
               : NULL;
}

static sb_conjunction relax(sb_compiler *c, sb_conjunction schemas, const sb_place *place) {
    const uint32_t *count = place && c->excused->entries.count ? excuses(c, place) : NULL;
    for (uint32_t i = 0; count && i < *count; i++)
        schemas = sb_schema_relax(c, schemas);
    return schemas;
}

const sb_value *sb_schema_value(sb_compiler *c, sb_conjunction schemas, unsigned types,
                                sb_position at, sb_routine *needed_by) {
    static const sb_value nothing = {0};
    sb_alternatives alternatives = sb_schema_expand(c, schemas);
    sb_value *value = sb_effort_alloc(c->effort, &c->arena, 1, sizeof *value);
    sb_routine **routines = sb_effort_alloc(c->effort, &c->arena, alternatives.count,
                                            SB_COUNT(type_groups) * sizeof *routines);
    if (!value || !routines)
        return &nothing;
    *value = (sb_value){schemas.count ? schemas.places[0] : NULL, routines, 0, NULL,
                        alternatives.count == 0};
    for (size_t i = 0; i < alternatives.count; i++) {
        sb_conjunction alternative = relax(c, alternatives.items[i], value->place);
        unsigned allowed = types & sb_schema_intended_types(c, alternative);
        sb_schema_refuse_unenforceable(c, alternative, allowed);
        if (sb_schema_is_constant(c, alternative))
            add_routine(c, value, alternative, allowed, at);
        else
            for (size_t group = 0; group < SB_COUNT(type_groups); group++)
                add_routine(c, value, alternative, allowed & type_groups[group], at);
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

static sb_node_id read_texts(sb_compiler *c, sb_dfa texts) {
    sb_node_id entry = sb_spell(&c->speller, &texts, SB_SPELL_UTF8, SB_NO_MAXIMUM, SB_RETURN);
    sb_dfa_free(&texts);
    return entry;
}

/* The templates of the other notations let Python spell these words, so their models may too. */
static sb_node_id read_word(sb_compiler *c, const char *json, const char *python) {
    sb_node_id word = sb_node_text(c->network, json, SB_RETURN);
    if (c->notation->kind == SB_NOTATION_JSON)
        return word;
    return sb_node_either(c->network, word, sb_node_text(c->network, python, SB_RETURN));
}

/* `types` are of one group. */
static sb_node_id build_type(sb_compiler *c, sb_routine *routine, unsigned types) {
    if (types == SB_JSON_NULL)
        return read_word(c, "null", "None");
    if (types == SB_JSON_BOOLEAN) {
        sb_node_id yes = read_word(c, "true", "True");
        return sb_node_either(c->network, yes, read_word(c, "false", "False"));
    }
    if (types == SB_JSON_ARRAY)
        return sb_build_array(c, routine);
    if (types == SB_JSON_OBJECT)
        return sb_build_object(c, routine);
    if (types & SB_JSON_NUMBER)
        return read_texts(c, sb_schema_numerals(c, routine->schemas, types));
    sb_string_language language = sb_schema_strings(c, routine->schemas);
    sb_node_id entry = sb_read_string(c, &language, SB_RETURN);
    sb_dfa_free(&language.dfa);
    return entry;
}

static sb_node_id build_types(sb_compiler *c, sb_routine *routine, unsigned types) {
    if (sb_schema_is_constant(c, routine->schemas))
        return read_texts(c, sb_schema_constant_texts(c, routine->schemas, types));
    sb_node_id ways = SB_DEAD_END; /* there are several only if an enum was dropped */
    for (size_t group = 0; group < SB_COUNT(type_groups); group++)
        if (types & type_groups[group])
            ways = sb_node_either(c->network, ways,
                                  build_type(c, routine, types & type_groups[group]));
    return ways;
}

static sb_node_id build_raw_strings(sb_compiler *c, const sb_routine *routine) {
    sb_string_language strings = {.max_length = SB_NO_MAXIMUM};
    if (sb_schema_is_constant(c, routine->schemas))
        strings.dfa = sb_schema_constant_strings(c, routine->schemas);
    else
        strings = sb_schema_strings(c, routine->schemas);
    sb_node_id entry = sb_read_raw_string(c, routine->at, &strings);
    sb_dfa_free(&strings.dfa);
    return entry;
}

static sb_node_id build_routine(sb_compiler *c, sb_routine *routine) {
    sb_refuse_compound_constants(c, routine);
    unsigned raw = sb_has_raw_strings(c, routine->at) ? routine->types & SB_JSON_STRING : 0;
    sb_node_id ways =
        sb_read_in_place(c, routine->at, build_types(c, routine, routine->types & ~raw));
    return raw ? sb_node_either(c->network, ways, build_raw_strings(c, routine)) : ways;
}

/* What a routine of a lenient schema may spend: half of what can be spared. Enums and patterns
 * leave some for objects and arrays, and those leave enough to name what the rest lose. */
static size_t share_of_work(const sb_compiler *c, const sb_routine *routine) {
    enum { FOR_NAMES = SB_STRICT_WORK / 2, SMALL_SHARE = SB_STRICT_WORK / 256 };
    size_t left = c->effort->work;
    size_t kept = routine->types & (SB_JSON_ARRAY | SB_JSON_OBJECT) ? 0 : SB_STRICT_WORK;
    if (left < FOR_NAMES)
        return 0;
    return SB_MAX(SB_MIN((left - SB_MIN(left, kept)) / 2, SB_STRICT_WORK), SMALL_SHARE);
}

/* Goes on in the routines for any value of these types. */
static sb_node_id read_any(sb_compiler *c, unsigned types, sb_position at) {
    const sb_value *any = sb_schema_value(c, (sb_conjunction){0}, types, at, NULL);
    sb_node_id ways = SB_DEAD_END;
    for (size_t i = 0; i < any->count; i++)
        ways = sb_node_either(c->network, ways, any->routines[i]->entry);
    return ways;
}

static sb_node_id build_what_fits(sb_compiler *c, sb_routine *routine) {
    if (c->strict || !sb_schema_can_shrink(c, routine->schemas, routine->types))
        return build_routine(c, routine);
    routine->types = sb_schema_listed_types(c, routine->schemas, routine->types);
    do {
        sb_routine before = *routine;
        sb_trial trial = sb_trial_begin(c, share_of_work(c, routine));
        sb_node_id entry = build_routine(c, routine);
        if (!sb_trial_overran(c, trial))
            return entry;
        *routine = before;
        routine->schemas = sb_schema_shrink(c, routine->schemas, routine->types);
    } while (sb_schema_can_shrink(c, routine->schemas, routine->types));
    return read_any(c, routine->types, routine->at);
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
    routine->first_loss = c->losses.count;
    sb_node_id entry = build_what_fits(c, routine);
    routine->end_loss = c->losses.count;
    /* A later schema would not know what it lost. */
    routine->is_shared &= routine->end_loss == routine->first_loss;
    return entry;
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

/* Follows required values down to the one that nothing satisfies. Returns the last on the way that
 * has keywords to lose, or NULL. */
static const sb_place *blame(sb_compiler *c, const sb_value *value, const char **problem) {
    const sb_place *culprit = NULL;
    for (size_t steps = 0; value && steps <= c->routines.count; steps++) {
        c->fault_place = value->place;
        culprit = value->is_false ? culprit : value->place;
        value = value->count == 1 ? value->routines[0]->needs : NULL;
        while (value && is_satisfiable(c, value))
            value = value->also_needed;
    }
    *problem = value ? "no value satisfies this schema, since it requires itself without end"
                     : "no value satisfies this schema";
    return culprit;
}

/* Fails, and says whether another attempt, with one more schema excused, may do better. */
static bool refuse_unsatisfiable(sb_compiler *c, const sb_value *value) {
    const char *problem;
    const sb_place *culprit = blame(c, value, &problem);
    uint32_t *count = culprit && !c->strict ? excuses(c, culprit) : NULL;
    if (count)
        ++*count;
    sb_effort_fail(c->effort, SB_ERR_ARGUMENT, problem);
    return count != NULL;
}

/* Says whether to try again. */
static bool compile(sb_compiler *c, sb_schema_target target, const char *name) {
    unsigned types = c->is_arguments ? SB_JSON_OBJECT : SB_JSON_ANY;
    sb_node_id first = (sb_node_id)c->network->nodes.count;
    const sb_place *root = &c->root;
    sb_position at = {c->notation->kind == SB_NOTATION_JSON ? SB_AT_VALUE : SB_AT_ARGUMENTS, 0};
    const sb_value *value = sb_schema_value(c, (sb_conjunction){&root, 1}, types, at, NULL);
    for (size_t i = 0; i < c->routines.count && sb_effort_ok(c->effort); i++) {
        sb_routine *routine = c->routines.items[i];
        sb_node_fill(c->network, routine->entry, find_or_build(c, i));
    }
    sb_network_prune(c->network, first);
    if (sb_effort_ok(c->effort) && !is_satisfiable(c, value))
        return refuse_unsatisfiable(c, value);
    for (size_t i = 0; i < value->count; i++)
        (void)SB_PUSH(c->effort, *target.routines, value->routines[i]->entry);
    sb_schema_report_losses(c, name, target.unenforced);
    if (sb_effort_ok(c->effort))
        share_routines(c);
    return false;
}

void sb_compiler_free(sb_compiler *c) {
    sb_speller_free(&c->speller);
    sb_interner_free(&c->signatures);
    sb_interner_free(&c->identifiers);
    json_decref(c->made);
    sb_free(c->routines.items);
    sb_free(c->identified.items);
    sb_free(c->losses.items);
    sb_free(c->twins.items);
    sb_arena_free(&c->arena);
}

sb_status sb_schema_compile(sb_schema_target target, const json_t *schema, unsigned flags,
                            const char *name, sb_error *error) {
    sb_network *network = target.network;
    size_t node_count = network->nodes.count, routine_count = target.routines->count;
    size_t path_count = target.unenforced->paths.count;
    sb_interner excused = {0};
    sb_status status = SB_OK;
    sb_fpenv saved = sb_fpenv_enter();
    bool again = true;
    for (int attempt = 0; again && attempt < ATTEMPT_LIMIT && status != SB_ERR_NOMEM; attempt++) {
        sb_compiler c = {.network = network,
                         .effort = &network->effort,
                         .shared = target.shared,
                         .speller = {.network = network},
                         .root = {.json = schema},
                         .notation = target.notation,
                         .tokens = target.tokens,
                         .strict = flags & SB_SCHEMA_STRICT,
                         .is_arguments = flags & SB_SCHEMA_OBJECT,
                         .any_order = flags & SB_SCHEMA_ANY_ORDER,
                         .one_line = flags & SB_SCHEMA_ONE_LINE,
                         .excused = &excused};
        again = compile(&c, target, name);
        status = sb_effort_ok(c.effort) ? SB_OK : sb_schema_report_fault(&c, name, error);
        if (status != SB_OK) {
            sb_network_rewind(network, (sb_node_id)node_count);
            target.routines->count = routine_count;
            target.unenforced->paths.count = path_count;
            c.effort->status = SB_OK;
        }
        sb_compiler_free(&c);
    }
    sb_fpenv_leave(saved);
    sb_interner_free(&excused);
    return status;
}
