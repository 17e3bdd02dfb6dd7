/* OpenAPI's discriminator. The branches of a union need not say which tag is theirs: the mapping
 * does, and failing that a branch's tag is the name that its $ref ends in. */
#include "grammar/schema/compiler.h"

#include "json/json.h"

#include <string.h>

const char *sb_schema_tag_name(sb_compiler *c, const sb_place *schema) {
    const json_t *discriminator = sb_schema_get(c, schema, SB_KEY_DISCRIMINATOR);
    return json_string_value(json_object_get(discriminator, "propertyName"));
}

/* NULL for want of memory. */
static json_t *find_tags(sb_compiler *c, const json_t *mapping, const char *reference) {
    const char *slash = strrchr(reference, '/'), *name = slash ? slash + 1 : reference, *tag;
    json_t *tags = json_array(), *target;
    int failed = 0;
    json_object_foreach ((json_t *)mapping, tag, target)
        if (sb_effort_spend(c->effort, 4 + json_string_length(target) / 8) &&
            (sb_json_is_text(target, reference) || sb_json_is_text(target, name)) &&
            sb_effort_spend(c->effort, 64 + strlen(tag)))
            failed |= json_array_append_new(tags, json_string_nocheck(tag));
    if (json_array_size(tags) == 0 && sb_effort_spend(c->effort, strlen(name)))
        failed |= json_array_append_new(tags, json_string_nocheck(name));
    if (!failed)
        return tags;
    json_decref(tags);
    return NULL;
}

/* A branch that has other tags of its own, such as Pydantic's integers, keeps them. */
static bool may_have(sb_compiler *c, sb_conjunction object, const char *name, const json_t *tags) {
    sb_alternatives alternatives = sb_schema_expand_property(c, object, name);
    for (size_t i = 0; i < alternatives.count; i++) {
        sb_conjunction tag = alternatives.items[i];
        unsigned types = sb_schema_listed_types(c, tag, sb_schema_types(c, tag));
        if (sb_schema_is_constant(c, tag) ? types != SB_JSON_STRING : !(types & SB_JSON_STRING))
            continue;
        for (size_t j = 0; j < json_array_size(tags) && sb_effort_ok(c->effort); j++)
            if (sb_schema_lists(c, tag, json_array_get(tags, j)))
                return true;
    }
    return false;
}

sb_alternatives sb_schema_tag(sb_compiler *c, sb_alternatives given, const sb_place *owner,
                              const sb_place *branch) {
    const char *name = c->comparing ? NULL : sb_schema_tag_name(c, owner);
    const char *reference = name ? json_string_value(sb_schema_get(c, branch, SB_KEY_REF)) : NULL;
    if (!reference || !sb_effort_spend(c->effort, strlen(name) + strlen(reference)))
        return given;
    const json_t *discriminator = sb_schema_get(c, owner, SB_KEY_DISCRIMINATOR);
    json_t *tags = find_tags(c, json_object_get(discriminator, "mapping"), reference);
    const sb_place *tagged = sb_place_make(
        c, owner, "discriminator", json_pack("{s:{s:{s:o}}}", "properties", name, "enum", tags));
    sb_conjunction *items = sb_effort_alloc(c->effort, &c->arena, given.count, sizeof *items);
    if (!items)
        return given;
    c->comparing = true;
    for (size_t i = 0; i < given.count; i++)
        items[i] =
            sb_conjoin(c, given.items[i], may_have(c, given.items[i], name, tags) ? tagged : NULL);
    c->comparing = false;
    return (sb_alternatives){items, given.count};
}
