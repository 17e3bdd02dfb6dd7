/* Decides whether a model's text holds the expected answer. */
#ifndef SB_MEASURE_AGREE_GRADER_H
#define SB_MEASURE_AGREE_GRADER_H

#include "files/pattern.h"
#include "measure/inputs/choices.h"

typedef enum {
    GRADER_AUTO, /* chosen from the expected answer */
    GRADER_EXACT,
    GRADER_REGEX,
    GRADER_NUMBER,
    GRADER_JSON,
    GRADER_CHOICE,
    GRADER_NONE, /* there is no right answer: only agreement is measured */
    GRADER_KINDS,
} grader_kind;

extern const sb_named_value grader_names[]; /* in that order */

typedef struct {
    grader_kind kind; /* never GRADER_AUTO */
    json_t *wanted;  /* an array of the right answers as grader_extract() gives them, or patterns */
    json_t *choices; /* their texts */
    pattern *search;
} grader;

/* Takes the expected answer out of the case, and fails if this kind can do nothing with it. Release
 * *out whatever the result. */
sb_status grader_prepare(grader_kind kind, data_record *from, const choice_list *choices,
                         grader *out, sb_error *error);
void grader_free(grader *self);

/* The answer in a text, as a string that is the same for all its spellings, or JSON's null if the
 * text has none. Release *answer. */
sb_status grader_extract(const grader *self, const char *text, size_t length, json_t **answer,
                         sb_error *error);

bool grader_accepts(const grader *self, const json_t *answer);

/* Numbers in a text, as people and LaTeX write them. */
extern const char number_pattern[];

/* A string that is the same for all spellings of a value, as "-1234.5" or "1/3". Digits stay text,
 * so that numbers too long for a double still compare exactly. NULL without memory. */
json_t *numbers_spell(const char *text, pattern_match number);

#endif
