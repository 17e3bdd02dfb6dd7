/* The results of `agree`, their summary, and the comparison of two. Results are an object with
 * "version", "settings", and in "cases" the entries of measure/agree/cases.h. */
#ifndef SB_MEASURE_AGREE_AGREEMENT_H
#define SB_MEASURE_AGREE_AGREEMENT_H

#include "json/json.h"

/* With the summary, if no answer is missing. NULL without memory. */
json_t *agreement_results(json_t *settings, json_t *entries);

/* Reads and checks them; messages name the path. Release *results. */
sb_status agreement_read(const char *path, bool must_be_complete, json_t **results,
                         sb_error *error);

/* Pairs the graded cases of two files of complete results by id. Release *report. */
sb_status agreement_compare(const char *first_path, const char *second_path, json_t **report,
                            sb_error *error);

#endif
