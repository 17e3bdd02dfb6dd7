/* How a lenient schema gives up no more than it must. */
#include "grammar/schema/compiler.h"

#include "base/util.h"

sb_trial sb_trial_begin(sb_compiler *c, size_t work) {
    sb_trial trial = {.is_limited = !c->strict && sb_effort_ok(c->effort),
                      .node_count = c->network->nodes.count,
                      .routine_count = c->routines.count,
                      .loss_count = c->losses.count,
                      .twin_count = c->twins.count};
    if (trial.is_limited && work < c->effort->work)
        trial.withheld = c->effort->work - work;
    c->effort->work -= trial.withheld;
    return trial;
}

bool sb_trial_overran(sb_compiler *c, sb_trial trial) {
    c->effort->work += trial.withheld;
    if (!trial.is_limited || c->effort->status != SB_ERR_LIMIT)
        return false;
    c->effort->status = SB_OK;
    sb_network_rewind(c->network, (sb_node_id)trial.node_count);
    sb_interner_truncate(&c->signatures, trial.routine_count);
    c->routines.count = trial.routine_count;
    c->losses.count = trial.loss_count;
    c->twins.count = trial.twin_count;
    /* Both may have been left half made. */
    sb_speller_free(&c->speller);
    c->speller = (sb_speller){.network = c->network};
    sb_interner_truncate(&c->identifiers, 0);
    c->identified.count = 0;
    return true;
}

sb_conjunction sb_schema_drop(sb_compiler *c, sb_conjunction schemas, sb_keyword_set keywords,
                              unsigned types) {
    sb_place *copies = sb_effort_alloc(c->effort, &c->arena, schemas.count, sizeof *copies);
    const sb_place **places = sb_effort_alloc(c->effort, &c->arena, schemas.count, sizeof *places);
    if (!copies || !places)
        return schemas;
    for (size_t i = 0; i < schemas.count; i++) {
        sb_keyword_set lost = sb_schema_keywords(c, schemas.places[i], keywords, types);
        /* What is "additional" has no meaning without what it adds to. */
        if (lost & (SB_KEY(PROPERTIES) | SB_KEY(PATTERN_PROPERTIES)))
            lost |= sb_schema_keywords(c, schemas.places[i], SB_KEY(ADDITIONAL_PROPERTIES), types);
        copies[i] = *schemas.places[i];
        copies[i].dropped |= lost;
        places[i] = &copies[i];
        for (sb_keyword keyword = 0; keyword < SB_KEY_NONE; keyword++)
            if (lost >> keyword & 1)
                (void)SB_PUSH(c->effort, c->losses, (sb_loss){places[i], keyword});
    }
    return (sb_conjunction){places, schemas.count};
}

static bool has_any(sb_compiler *c, sb_conjunction schemas, sb_keyword_set keywords,
                    unsigned types) {
    for (size_t i = 0; i < schemas.count; i++)
        if (sb_schema_keywords(c, schemas.places[i], keywords, types))
            return true;
    return false;
}

/* Drops the first of the suspects that the schemas have. */
static sb_conjunction drop_first(sb_compiler *c, sb_conjunction schemas,
                                 const sb_keyword_set *suspects, size_t count, unsigned types) {
    for (size_t i = 0; i < count; i++)
        if (has_any(c, schemas, suspects[i], types))
            return sb_schema_drop(c, schemas, suspects[i], types);
    return schemas;
}

/* The keywords after "type" that can be enforced. */
#define DETAILS (SB_KEY(UNENFORCEABLE) - SB_KEY(ENUM))

bool sb_schema_can_shrink(sb_compiler *c, sb_conjunction schemas, unsigned types) {
    return has_any(c, schemas, DETAILS, types);
}

sb_conjunction sb_schema_shrink(sb_compiler *c, sb_conjunction schemas, unsigned types) {
    static const sb_keyword_set suspects[] = {SB_KEY(ENUM) | SB_KEY(CONST),
                                              SB_KEY(PATTERN),
                                              SB_KEY(MIN_LENGTH),
                                              SB_KEY(FORMAT),
                                              SB_KEY(MULTIPLE_OF),
                                              SB_KEY(PATTERN_PROPERTIES),
                                              SB_KEY(PROPERTY_NAMES),
                                              SB_KEY(PROPERTIES),
                                              DETAILS};
    return drop_first(c, schemas, suspects, SB_COUNT(suspects), types);
}

sb_conjunction sb_schema_relax(sb_compiler *c, sb_conjunction schemas) {
    static const sb_keyword_set suspects[] = {
        SB_KEY(ENUM) | SB_KEY(CONST),
        SB_KEY(MULTIPLE_OF),
        SB_KEY(MINIMUM) | SB_KEY(MAXIMUM) | SB_KEY(EXCLUSIVE_MINIMUM) | SB_KEY(EXCLUSIVE_MAXIMUM) |
            SB_KEY(MIN_LENGTH) | SB_KEY(MAX_LENGTH) | SB_KEY(MIN_ITEMS) | SB_KEY(MAX_ITEMS) |
            SB_KEY(MIN_PROPERTIES) | SB_KEY(MAX_PROPERTIES),
        SB_KEY(FORMAT),
        SB_KEY(PATTERN),
        SB_KEY(ADDITIONAL_PROPERTIES) | SB_KEY(PROPERTY_NAMES),
        SB_KEY(REQUIRED) | SB_KEY(DISCRIMINATOR),
        SB_KEY(TYPE),
        DETAILS};
    return drop_first(c, schemas, suspects, SB_COUNT(suspects), SB_JSON_ANY);
}
