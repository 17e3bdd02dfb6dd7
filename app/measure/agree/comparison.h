/* Whether the scores of two results of `agree` differ by more than chance. */
#ifndef SB_MEASURE_AGREE_COMPARISON_H
#define SB_MEASURE_AGREE_COMPARISON_H

#include "json/json.h"

/* Pairs the graded cases of two complete results by id. Release *report. */
sb_status agreement_compare(const json_t *first, const json_t *second, json_t **report,
                            sb_error *error);

#endif
