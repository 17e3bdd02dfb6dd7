/* The results of `agree`, and their summary. Results are an object with "version", "settings", and
 * in "cases" the entries of measure/agree/cases.h. */
#ifndef SB_MEASURE_AGREE_AGREEMENT_H
#define SB_MEASURE_AGREE_AGREEMENT_H

#include "measure/agree/case_statistics.h"
#include "json/json.h"

/* With the summary, if no answer is missing. NULL without memory. */
json_t *agreement_results(json_t *settings, json_t *entries);

/* Reads and checks them; messages name the path. Release *results. */
sb_status agreement_read(const char *path, bool must_be_complete, json_t **results,
                         sb_error *error);

/* Of one entry. */
bool agreement_is_graded(const json_t *entry);
case_tally agreement_tally(const json_t *entry);

#endif
