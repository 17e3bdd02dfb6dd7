/* The four parts of a tokenizer.json that are made of steps, each read by a file of its own. */
#ifndef SB_TEXT_FILES_STEPS_STEPS_H
#define SB_TEXT_FILES_STEPS_STEPS_H

#include "text/files/tokenizer_json.h"

typedef struct {
    sb_tokenizer *tokenizer;
    unsigned stage; /* how far the steps of this part have come, from 0 */
    sb_error *error;
} sb_step_reader;

typedef struct {
    const char *type;
    sb_status (*read)(sb_step_reader *in, const json_t *step);
} sb_step_kind;

typedef struct {
    const char *key, *sequence_key;
    sb_step_kind kinds[10]; /* ends with an empty one */
} sb_step_section;

extern const sb_step_section sb_normalizer_steps, sb_pretokenizer_steps, sb_processor_steps,
    sb_decoder_steps;

/* A string that is not empty. */
sb_status sb_step_read_literal(sb_step_reader *in, const json_t *object, const char *key,
                               sb_literal *out);
sb_status sb_step_read_character(sb_step_reader *in, const json_t *step, const char *key,
                                 sb_literal *out);

/* `names` ends with NULL. */
sb_status sb_step_read_choice(sb_step_reader *in, const json_t *step, const char *key,
                              const char *const *names, unsigned *choice);

/* The members of the steps that occur in two parts. */
sb_status sb_step_read_replacement(sb_step_reader *in, const json_t *step, sb_literal *from,
                                   sb_literal *to);
sb_status sb_step_read_metaspace(sb_step_reader *in, const json_t *step, sb_literal *mark,
                                 sb_prefix_rule *prefix);

#endif
