/* What the parts of the schema compiler share.
 *
 * A value must satisfy a conjunction of schemas. Expanding resolves $ref, allOf, anyOf and oneOf,
 * and gives alternatives: conjunctions whose remaining keywords can be merged. Each type of each
 * alternative becomes a routine. Routines are shared and built from a queue, so recursion in a
 * schema needs none here. */
#ifndef SB_GRAMMAR_SCHEMA_COMPILER_H
#define SB_GRAMMAR_SCHEMA_COMPILER_H

#include "base/buffer.h"
#include "grammar/notation.h"
#include "grammar/path_list.h"
#include "grammar/phrase.h"
#include "grammar/spelling.h"

#include <jansson.h>

typedef enum {
    SB_KEY_REF,
    SB_KEY_ALL_OF,
    SB_KEY_ANY_OF,
    SB_KEY_ONE_OF,
    SB_KEY_TYPE, /* from here on, a keyword constrains the value itself */
    SB_KEY_ENUM,
    SB_KEY_CONST,
    SB_KEY_MINIMUM,
    SB_KEY_MAXIMUM,
    SB_KEY_EXCLUSIVE_MINIMUM,
    SB_KEY_EXCLUSIVE_MAXIMUM,
    SB_KEY_MULTIPLE_OF,
    SB_KEY_MIN_LENGTH,
    SB_KEY_MAX_LENGTH,
    SB_KEY_PATTERN,
    SB_KEY_FORMAT,
    SB_KEY_CONTENT_ENCODING,
    SB_KEY_ITEMS,
    SB_KEY_PREFIX_ITEMS,
    SB_KEY_ADDITIONAL_ITEMS,
    SB_KEY_MIN_ITEMS,
    SB_KEY_MAX_ITEMS,
    SB_KEY_UNIQUE_ITEMS,
    SB_KEY_PROPERTIES,
    SB_KEY_PATTERN_PROPERTIES,
    SB_KEY_ADDITIONAL_PROPERTIES,
    SB_KEY_PROPERTY_NAMES,
    SB_KEY_REQUIRED,
    SB_KEY_MIN_PROPERTIES,
    SB_KEY_MAX_PROPERTIES,
    SB_KEY_DISCRIMINATOR,
    SB_KEY_UNENFORCEABLE, /* the first of those that have no name here */
    SB_KEY_NONE = 63,     /* stands for a schema as a whole */
} sb_keyword;

typedef uint64_t sb_keyword_set;

#define SB_KEY(name) ((sb_keyword_set)1 << SB_KEY_##name)

/* A part of the schema document, and how to get there. */
typedef struct sb_place {
    const json_t *json;
    const struct sb_place *parent;
    const char *key; /* NULL in an array */
    size_t index;
    sb_keyword_set dropped; /* they read as absent */
} sb_place;

typedef struct {
    const sb_place *const *places;
    size_t count;
} sb_conjunction;

typedef struct {
    const sb_conjunction *items;
    size_t count;
} sb_alternatives;

/* Where a value stands, as far as that changes how it is written. In JSON it never does. */
typedef struct {
    enum { SB_AT_VALUE, SB_AT_ARGUMENTS, SB_AT_TAG } level;
    unsigned rivals; /* in a tag, the other types for which a string could be taken */
} sb_position;

typedef struct sb_routine {
    sb_position at;
    sb_node_id entry;
    unsigned types;
    sb_conjunction schemas;
    const struct sb_value *needs; /* the values that it cannot do without */
    bool is_shared;
    uint32_t shared_id;
    size_t first_loss, end_loss; /* what was lost while it was built */
} sb_routine;

typedef struct sb_value {
    const sb_place *place; /* for messages; NULL if nothing constrains the value */
    sb_routine **routines;
    size_t count;
    const struct sb_value *also_needed;
    bool is_false; /* nothing satisfies it, whatever keywords it loses */
} sb_value;

/* A keyword that a lenient schema goes on without. */
typedef struct {
    const sb_place *schema;
    sb_keyword keyword;
} sb_loss;

/* Schemas that got the routine of others which say the same, and so lose what those lose. */
typedef struct {
    const sb_routine *routine;
    sb_conjunction schemas;
} sb_twin;

typedef struct {
    sb_network *network;
    sb_effort *effort;
    sb_speller speller;
    sb_arena arena;
    sb_place root;
    const sb_notation *notation;
    const sb_phrase_tokens *tokens;
    bool strict, is_arguments, any_order, one_line;
    bool comparing; /* alternatives are being compared, so oneOf may be taken loosely */
    sb_interner signatures;
    sb_interner *shared; /* the signatures of scalars, to their entries in earlier schemas */
    SB_LIST(sb_routine *) routines; /* one for each signature */
    json_t *made;                   /* an array that owns the schemas made here */
    sb_interner identifiers;        /* $id and $anchor, to 1 + their number in `identified` */
    SB_LIST(const sb_place *) identified;
    SB_LIST(sb_loss) losses;
    SB_LIST(sb_twin) twins;
    sb_interner *excused; /* schemas that nothing satisfied, to how often that was so */
    const sb_place *fault_place;
    const char *fault_keyword;
} sb_compiler;

/* keywords.c */

/* As `schema` spells it. */
const char *sb_keyword_name(const sb_place *schema, sb_keyword keyword);
/* Those of `wanted` that the schema has, and that apply to one of `types`. */
sb_keyword_set sb_schema_keywords(sb_compiler *c, const sb_place *schema, sb_keyword_set wanted,
                                  unsigned types);
/* The keyword's value, or NULL if it is absent or malformed. */
const json_t *sb_schema_get(sb_compiler *c, const sb_place *schema, sb_keyword keyword);
const sb_place *sb_schema_child(sb_compiler *c, const sb_place *schema, sb_keyword keyword);
/* NULL if `parent` is, or has no such part. */
const sb_place *sb_place_member(sb_compiler *c, const sb_place *parent, const char *key);
const sb_place *sb_place_item(sb_compiler *c, const sb_place *parent, size_t index);
/* Takes over `schema`, which says in standard keywords what `key` of `parent` means. It may be
 * NULL, for want of memory. */
const sb_place *sb_place_make(sb_compiler *c, const sb_place *parent, const char *key,
                              json_t *schema);

/* Fails a strict schema. A lenient one goes on without the keyword. */
void sb_schema_refuse(sb_compiler *c, const sb_place *schema, sb_keyword keyword, sb_status status,
                      const char *problem);
/* The same for a failure that has just been recorded in the effort. Says if there was none. */
bool sb_schema_settle(sb_compiler *c, const sb_place *schema, sb_keyword keyword);
void sb_schema_refuse_unenforceable(sb_compiler *c, sb_conjunction schemas, unsigned types);
/* Refuses every keyword that is specific to these types. */
void sb_schema_refuse_specific(sb_compiler *c, sb_conjunction schemas, unsigned types,
                               const char *problem);

bool sb_schema_constrains(const sb_place *schema);
/* The first that has the keyword, or NULL. */
const sb_place *sb_schema_with(sb_compiler *c, sb_conjunction schemas, sb_keyword keyword);
unsigned sb_schema_types(sb_compiler *c, sb_conjunction schemas);
/* The same, but without "type" members or items are taken to mean an object or an array. */
unsigned sb_schema_intended_types(sb_compiler *c, sb_conjunction schemas);
/* The tightest counts that a min... keyword and the max... keyword after it give. */
sb_range sb_schema_counts(sb_compiler *c, sb_conjunction schemas, sb_keyword minimum);
/* Whether the routine depends on what its keywords say and on no other schema. */
bool sb_schema_is_scalar(sb_compiler *c, sb_conjunction schemas, unsigned types);
/* Numbers the routine for these schemas and types: the same if it is sure to be the same. */
bool sb_schema_signature(sb_compiler *c, sb_conjunction schemas, unsigned types, sb_position at,
                         uint32_t *id);
unsigned sb_json_types(const json_t *value);

static inline sb_string sb_json_word(const json_t *string) {
    return (sb_string){json_string_value(string), json_string_length(string)};
}

/* loosen.c */

/* A part of a lenient schema, compiled with a share of the work that is left. */
typedef struct {
    bool is_limited;
    size_t withheld;
    size_t node_count, routine_count, loss_count, twin_count;
} sb_trial;

sb_trial sb_trial_begin(sb_compiler *c, size_t work);
/* True if the part was too large. All that it added is then undone. */
bool sb_trial_overran(sb_compiler *c, sb_trial trial);

/* The schemas without these keywords, which are noted as lost. */
sb_conjunction sb_schema_drop(sb_compiler *c, sb_conjunction schemas, sb_keyword_set keywords,
                              unsigned types);
/* Whether they say anything of these types. */
bool sb_schema_can_shrink(sb_compiler *c, sb_conjunction schemas, unsigned types);
/* Drops what most likely makes their routine too large. */
sb_conjunction sb_schema_shrink(sb_compiler *c, sb_conjunction schemas, unsigned types);
/* Drops what most likely leaves them without a value. */
sb_conjunction sb_schema_relax(sb_compiler *c, sb_conjunction schemas);

/* report.c */

/* Describes the failure in the effort. */
sb_status sb_schema_report_fault(const sb_compiler *c, const char *name, sb_error *error);
void sb_schema_report_losses(sb_compiler *c, const char *name, sb_path_list *paths);

/* references.c: what the schema's $ref points at, or NULL. */
const sb_place *sb_schema_referent(sb_compiler *c, const sb_place *schema);

/* discriminator.c */

/* The name of the property that tells the schema's branches apart, or NULL. */
const char *sb_schema_tag_name(sb_compiler *c, const sb_place *schema);
/* Narrows the alternatives of a branch of `owner` to the tags that stand for that branch. */
sb_alternatives sb_schema_tag(sb_compiler *c, sb_alternatives given, const sb_place *owner,
                              const sb_place *branch);

/* expand.c */

/* `schema` may be NULL, which adds nothing. */
sb_conjunction sb_conjoin(sb_compiler *c, sb_conjunction schemas, const sb_place *schema);
sb_alternatives sb_schema_expand(sb_compiler *c, sb_conjunction schemas);
/* The alternatives for the property `name` of an object that satisfies the schemas. */
sb_alternatives sb_schema_expand_property(sb_compiler *c, sb_conjunction schemas, const char *name);

/* overlap.c: whether it is certain that no value satisfies both. */
bool sb_schema_disjoint(sb_compiler *c, sb_alternatives a, sb_alternatives b);

/* schema.c */

void sb_compiler_free(sb_compiler *c);

/* Moves the text into the arena. */
sb_string sb_schema_keep(sb_compiler *c, sb_buffer *text);

/* Never NULL. `needed_by` may be NULL. */
const sb_value *sb_schema_value(sb_compiler *c, sb_conjunction schemas, unsigned types,
                                sb_position at, sb_routine *needed_by);
sb_node_id sb_read_value(sb_compiler *c, const sb_value *value, sb_node_id next);
sb_node_id sb_read_space(sb_compiler *c, sb_node_id next);
/* A comma or a colon, and the whitespace after it. */
sb_node_id sb_read_separator(sb_compiler *c, const char *separator, sb_node_id next);

/* constants.c */

typedef struct {
    const json_t **values;
    size_t count;
} sb_constants;

bool sb_schema_is_constant(sb_compiler *c, sb_conjunction schemas);
/* The values of these types that every enum and const lists. */
sb_constants sb_schema_constants(sb_compiler *c, sb_conjunction schemas, unsigned types);
bool sb_schema_lists(sb_compiler *c, sb_conjunction schemas, const json_t *value);
/* The types of the constants. */
unsigned sb_schema_listed_types(sb_compiler *c, sb_conjunction schemas, unsigned types);
/* The JSON texts of those that satisfy the other keywords too. */
sb_dfa sb_schema_constant_texts(sb_compiler *c, sb_conjunction schemas, unsigned types);
/* The same for strings, as they are and not in JSON. */
sb_dfa sb_schema_constant_strings(sb_compiler *c, sb_conjunction schemas);

/* strings.c */

typedef struct {
    sb_dfa dfa;
    uint32_t max_length;
    sb_spelling spelling;
} sb_string_language;

sb_string_language sb_schema_strings(sb_compiler *c, sb_conjunction schemas);
bool sb_string_fits(sb_compiler *c, const sb_string_language *language, sb_string text);
/* Reads one of the strings, with its quotes. It uses the counter. */
sb_node_id sb_read_string(sb_compiler *c, const sb_string_language *language, sb_node_id next);

/* notations.c */

typedef enum {
    SB_MARK_OPEN,
    SB_MARK_FIRST, /* before the first key */
    SB_MARK_COLON,
    SB_MARK_COMMA,
    SB_MARK_CLOSE,
    SB_MARK_EMPTY, /* closes an object without members */
} sb_mark;

/* The punctuation of an object, and the whitespace beside it. */
sb_node_id sb_read_mark(sb_compiler *c, sb_position object, sb_mark mark, sb_node_id next);
bool sb_has_bare_keys(const sb_compiler *c, sb_position object);
bool sb_can_write_key(const sb_compiler *c, sb_position object, sb_string key);
/* Narrows `keys` to plain words, and reads one. It uses the counter. */
sb_node_id sb_read_bare_key(sb_compiler *c, sb_string_language *keys, sb_node_id next);
/* `name` is NULL for the members that have none. */
sb_position sb_member_position(sb_compiler *c, sb_position object, const char *name);
bool sb_has_raw_strings(const sb_compiler *c, sb_position at);
/* Narrows `strings` to those that read back as they are, reads one with its tags, and returns. */
sb_node_id sb_read_raw_string(sb_compiler *c, sb_position at, sb_string_language *strings);
/* Puts any tags around a routine for values that are not raw strings. */
sb_node_id sb_read_in_place(sb_compiler *c, sb_position at, sb_node_id routine);
/* Constant arrays and objects are only spelled in JSON. */
void sb_refuse_compound_constants(sb_compiler *c, sb_routine *routine);

/* formats.c */

/* The pattern of a format, "" for one that says nothing of the text, or NULL. */
const char *sb_format_pattern(const char *format, uint32_t *max_length);
/* Whether Zod writes this format as no more than a name for the pattern beside it. */
bool sb_format_names_pattern(const char *format);

/* numbers.c */

int sb_number_compare(const json_t *a, const json_t *b);
bool sb_number_fits(sb_compiler *c, sb_conjunction schemas, const json_t *number);
sb_dfa sb_schema_numerals(sb_compiler *c, sb_conjunction schemas, unsigned types);

/* members.c */

typedef struct {
    sb_string key; /* as it is written, with any quotes */
    const sb_value *value;
    bool required;
} sb_member;

typedef struct {
    sb_member *named; /* in the schema's order */
    size_t count, required_count;
    sb_node_id unnamed; /* a routine that reads any other member, or SB_DEAD_END */
    sb_range total;     /* how many must and may be written; no more must than `count` + 1 */
    sb_position at;
} sb_members;

/* Reads an object of these members, which it may reorder, and returns. */
sb_node_id sb_read_members(sb_compiler *c, sb_members members);

/* arrays.c, objects.c */

sb_node_id sb_build_array(sb_compiler *c, sb_routine *routine);
sb_node_id sb_build_object(sb_compiler *c, sb_routine *routine);

#endif
