/* A gap log as JSON Lines, with one pair of runs a line: see docs/reference/file-formats.md. */
#ifndef SB_MEASURE_FLIPS_GAP_FILE_H
#define SB_MEASURE_FLIPS_GAP_FILE_H

#include "measure/flips/gap_log.h"

sb_status gap_file_write(const char *path, const gap_log *log, sb_error *error);

/* Fills a zeroed log. Lines with the same "group" need not be neighbours. Release *log whatever the
 * result. */
sb_status gap_file_read(const char *path, gap_log *log, sb_error *error);

#endif
