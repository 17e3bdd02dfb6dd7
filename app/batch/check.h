/* `samebits batch --check`: reads a batch as a run would, without a model. */
#ifndef SB_BATCH_CHECK_H
#define SB_BATCH_CHECK_H

#include "cli/report.h"

/* Prints one line for each request: the request in its plainest form with its default seed, or the
 * error line that a run would give it. samebits.ray shares these lines out. */
exit_status batch_check(const char *input_path);

#endif
