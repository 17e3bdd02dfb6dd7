/* The output of `agree`, kept against a kill in time linear in its size. The results are written
 * whole after the first round and at the end. In between, answers are appended to a journal beside
 * them, which is also the lock. Both hold a token, so that a stale journal is never taken up. */
#ifndef SB_MEASURE_AGREE_RESULTS_FILE_H
#define SB_MEASURE_AGREE_RESULTS_FILE_H

#include "json/json.h"

typedef struct results_file results_file;

/* Fails while another run has the file open. `path` is borrowed. Close *out whatever the result. */
sb_status results_file_open(const char *path, results_file **out, sb_error *error);
void results_file_close(results_file *file);

/* What the file and its journal hold, or NULL if there is nothing yet. Release *results. */
sb_status results_file_read(results_file *file, json_t **results, sb_error *error);

/* Notes a new answer in the entries of measure/agree/cases.h. It is safe after the next commit. */
void results_file_add(results_file *file, const json_t *entries, size_t index, size_t run);
sb_status results_file_commit(results_file *file, json_t *settings, json_t *entries,
                              sb_error *error);

/* Writes and releases `results`, which hold all that the journal did. NULL is a lack of memory. */
sb_status results_file_write(results_file *file, json_t *results, sb_error *error);

#endif
