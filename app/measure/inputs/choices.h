/* The options of a multiple-choice question, which are lettered from A. */
#ifndef SB_MEASURE_INPUTS_CHOICES_H
#define SB_MEASURE_INPUTS_CHOICES_H

#include "measure/inputs/record.h"

/* Start from {0}. Both are arrays of strings, or NULL. */
typedef struct {
    json_t *texts;
    json_t *labels; /* the dataset's own, as ARC's "1" to "4" */
} choice_list;

/* From "choices" or "options", or from members "A", "B" and so on. Release *out whatever the
 * result. */
sb_status choices_take(data_record *from, choice_list *out, sb_error *error);
void choices_free(choice_list *choices);

/* The lines that follow the question. */
void choices_append(sb_buffer *text, const choice_list *choices);

/* The letter that an expected answer stands for, as a label, a text or an index from 0. `name` is
 * its member's. Release *letter. */
sb_status choices_resolve(const choice_list *choices, const json_t *expected, const char *name,
                          json_t **letter, sb_error *error);

/* The letter that a model's text picks, or JSON's null. Release *letter. */
sb_status choices_find(const json_t *texts, const char *text, size_t length, json_t **letter,
                       sb_error *error);

#endif
