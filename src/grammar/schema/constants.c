/* enum and const. */
#include "grammar/schema/compiler.h"

#include "json/json.h"

#include <string.h>

bool sb_schema_is_constant(sb_compiler *c, sb_conjunction schemas) {
    return sb_schema_with(c, schemas, SB_KEY_CONST) || sb_schema_with(c, schemas, SB_KEY_ENUM);
}

/* As JSON Schema has it, where 1 equals 1.0. The parser has bounded the depth. */
static bool are_equal(sb_compiler *c, const json_t *a, const json_t *b) {
    if (!a || !b || !sb_effort_spend(c->effort, 4 + json_string_length(a) / 8))
        return false;
    if (json_is_number(a) && json_is_number(b))
        return sb_number_compare(a, b) == 0;
    if (json_typeof(a) != json_typeof(b) || json_array_size(a) != json_array_size(b) ||
        json_object_size(a) != json_object_size(b))
        return false;
    size_t index;
    const char *key;
    json_t *part;
    json_array_foreach (a, index, part)
        if (!are_equal(c, part, json_array_get(b, index)))
            return false;
    json_object_foreach ((json_t *)a, key, part)
        if (!sb_effort_spend(c->effort, strlen(key)) ||
            !are_equal(c, part, json_object_get(b, key)))
            return false;
    return !json_is_string(a) || json_equal(a, b);
}

static bool contains(sb_compiler *c, const json_t *list, const json_t *value) {
    for (size_t i = 0; i < json_array_size(list) && sb_effort_ok(c->effort); i++)
        if (are_equal(c, json_array_get(list, i), value))
            return true;
    return false;
}

/* `source` is an enum that is known to hold the value, or NULL. */
static bool all_list(sb_compiler *c, sb_conjunction schemas, const json_t *value,
                     const json_t *source) {
    for (size_t i = 0; i < schemas.count; i++) {
        const json_t *constant = sb_schema_get(c, schemas.places[i], SB_KEY_CONST);
        const json_t *list = sb_schema_get(c, schemas.places[i], SB_KEY_ENUM);
        if ((constant && !are_equal(c, constant, value)) ||
            (list && list != source && !contains(c, list, value)))
            return false;
    }
    return true;
}

bool sb_schema_lists(sb_compiler *c, sb_conjunction schemas, const json_t *value) {
    return all_list(c, schemas, value, NULL);
}

sb_constants sb_schema_constants(sb_compiler *c, sb_conjunction schemas, unsigned types) {
    const json_t *constant = NULL, *list = NULL;
    for (size_t i = 0; i < schemas.count && !constant && !list; i++) {
        constant = sb_schema_get(c, schemas.places[i], SB_KEY_CONST);
        list = sb_schema_get(c, schemas.places[i], SB_KEY_ENUM);
    }
    size_t candidates = constant ? 1 : json_array_size(list);
    sb_constants found = {sb_effort_alloc(c->effort, &c->arena, candidates, sizeof(json_t *)), 0};
    for (size_t i = 0; found.values && i < candidates; i++) {
        const json_t *value = constant ? constant : json_array_get(list, i);
        if ((sb_json_types(value) & types) && all_list(c, schemas, value, constant ? NULL : list))
            found.values[found.count++] = value;
    }
    return found;
}

static bool fits(sb_compiler *c, sb_conjunction schemas, const sb_string_language *strings,
                 const json_t *value) {
    if (json_is_string(value))
        return sb_string_fits(c, strings, sb_json_word(value));
    if (json_is_number(value))
        return sb_number_fits(c, schemas, value);
    sb_schema_refuse_specific(c, schemas, sb_json_types(value),
                              "it cannot be enforced beside enum or const");
    return true;
}

static sb_string spell(sb_compiler *c, const json_t *value) {
    sb_buffer text = {0};
    sb_json_write(&text, value, &(sb_json_style){.item_separator = ", ", .key_separator = ": "});
    return sb_schema_keep(c, &text);
}

unsigned sb_schema_listed_types(sb_compiler *c, sb_conjunction schemas, unsigned types) {
    for (size_t i = 0; i < schemas.count; i++) {
        const json_t *constant = sb_schema_get(c, schemas.places[i], SB_KEY_CONST);
        const json_t *list = sb_schema_get(c, schemas.places[i], SB_KEY_ENUM);
        unsigned listed = constant ? sb_json_types(constant) : 0;
        for (size_t j = 0; j < json_array_size(list) && sb_effort_spend(c->effort, 1); j++)
            listed |= sb_json_types(json_array_get(list, j));
        types &= listed ? listed : SB_JSON_ANY;
    }
    return types;
}

static sb_dfa list_constants(sb_compiler *c, sb_conjunction schemas, unsigned types, bool raw) {
    sb_constants constants = sb_schema_constants(c, schemas, types);
    sb_string_language strings = {0};
    SB_LIST(sb_string) words = {0};
    for (size_t i = 0; i < constants.count && sb_effort_ok(c->effort); i++) {
        if (json_is_string(constants.values[i]) && !strings.dfa.states.count)
            strings = sb_schema_strings(c, schemas);
        if (!fits(c, schemas, &strings, constants.values[i]))
            continue;
        sb_string word = raw ? sb_json_word(constants.values[i]) : spell(c, constants.values[i]);
        (void)SB_PUSH(c->effort, words, word);
    }
    sb_dfa trie = sb_dfa_of_words(c->effort, words.items, words.count);
    sb_dfa_free(&strings.dfa);
    sb_free(words.items);
    return trie;
}

sb_dfa sb_schema_constant_texts(sb_compiler *c, sb_conjunction schemas, unsigned types) {
    return list_constants(c, schemas, types, false);
}

sb_dfa sb_schema_constant_strings(sb_compiler *c, sb_conjunction schemas) {
    return list_constants(c, schemas, SB_JSON_STRING, true);
}
