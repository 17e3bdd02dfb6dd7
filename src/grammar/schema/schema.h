/* Compiles JSON Schema. docs/reference/schemas.md defines the result. */
#ifndef SB_GRAMMAR_SCHEMA_SCHEMA_H
#define SB_GRAMMAR_SCHEMA_SCHEMA_H

#include "base/fuzzing.h"
#include "grammar/grammar.h"
#include "grammar/interner.h"
#include "grammar/network.h"
#include "grammar/path_list.h"
#include "grammar/phrase.h"

/* What the strict schemas of a grammar may spend together, and what the lenient ones may. These get
 * more, since a part that proves too large has spent its share. */
enum { SB_STRICT_WORK = SB_FUZZING ? 1 << 20 : 32 << 20, SB_LENIENT_WORK = 3 * SB_STRICT_WORK };

/* Routines for strings and numbers, which later schemas in a network reuse. Start from {0}. */
typedef sb_interner sb_shared_routines;

/* What schemas are compiled into. */
typedef struct {
    sb_network *network;
    sb_shared_routines *shared;
    sb_id_list *routines;     /* gets those that read the schema's values */
    sb_path_list *unenforced; /* gets what a lenient schema loses */
    const sb_notation *notation;
    const sb_phrase_tokens *tokens;
} sb_schema_target;

/* `flags` are SB_SCHEMA_*. A lenient schema drops the keywords that it cannot use, and fails only
 * if that does not help. A failure leaves the target as it was. */
sb_status sb_schema_compile(sb_schema_target target, const json_t *schema, unsigned flags,
                            const char *name, sb_error *error);

#endif
