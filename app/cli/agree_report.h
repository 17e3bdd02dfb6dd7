/* What `agree` prints for people, from the reports of measure/agree/agreement.h. */
#ifndef SB_CLI_AGREE_REPORT_H
#define SB_CLI_AGREE_REPORT_H

#include "json/json.h"

void agree_print_results(const json_t *results);
void agree_print_comparison(const json_t *report, char *const paths[2]);

#endif
