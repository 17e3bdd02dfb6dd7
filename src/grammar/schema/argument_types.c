#include "grammar/schema/compiler.h"

enum { WORK = 1 << 20 };

/* 0 if the schemas say nothing of the member. */
static unsigned member_types(sb_compiler *c, sb_conjunction owners, const char *name) {
    if (sb_schema_with(c, owners, SB_KEY_PATTERN_PROPERTIES))
        return SB_JSON_ANY;
    sb_conjunction schemas = {0};
    for (size_t i = 0; i < owners.count; i++) {
        const sb_place *owner = owners.places[i];
        const sb_place *named =
            name ? sb_place_member(c, sb_schema_child(c, owner, SB_KEY_PROPERTIES), name) : NULL;
        schemas = sb_conjoin(
            c, schemas, named ? named : sb_schema_child(c, owner, SB_KEY_ADDITIONAL_PROPERTIES));
    }
    unsigned types = 0;
    sb_alternatives alternatives = sb_schema_expand(c, schemas);
    for (size_t i = 0; schemas.count && i < alternatives.count; i++)
        types |= sb_schema_listed_types(c, alternatives.items[i],
                                        sb_schema_intended_types(c, alternatives.items[i]));
    return types;
}

unsigned sb_argument_types(const json_t *schema, const char *name, size_t *work) {
    if (!schema)
        return SB_JSON_ANY;
    sb_network network = {.effort.work = WORK}; /* it stays empty */
    const sb_effort *effort = &network.effort;
    sb_compiler c = {.network = &network,
                     .effort = &network.effort,
                     .root = {.json = schema},
                     .is_arguments = true};
    const sb_place *root = &c.root;
    sb_alternatives alternatives = sb_schema_expand(&c, (sb_conjunction){&root, 1});
    /* What one alternative does not name, another may. */
    unsigned types = !name && alternatives.count > 1 ? SB_JSON_ANY : 0;
    for (size_t i = 0; i < alternatives.count; i++)
        types |= member_types(&c, alternatives.items[i], name);
    sb_compiler_free(&c);
    *work += WORK - effort->work;
    if (effort->status == SB_ERR_NOMEM)
        return 0;
    return types && sb_effort_ok(effort) ? types : SB_JSON_ANY;
}
