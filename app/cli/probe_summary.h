#ifndef SB_CLI_PROBE_SUMMARY_H
#define SB_CLI_PROBE_SUMMARY_H

#include "json/json.h"

/* Prints the report of measure/probe/report.h for people. */
void probe_print_summary(const json_t *report);

#endif
