/* Finds out whether a text's vector depends on what it is sent with. */
#ifndef SB_MEASURE_PROBE_EMBEDDINGS_H
#define SB_MEASURE_PROBE_EMBEDDINGS_H

#include "measure/probe/probe.h"

/* As probe_run(). The report is that of docs/reference/measuring.md. */
sb_status probe_embeddings(const endpoint_options *where, const probe_options *options,
                           json_t **report, sb_error *error);

#endif
