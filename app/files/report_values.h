/* The values of a JSON report. */
#ifndef SB_FILES_REPORT_VALUES_H
#define SB_FILES_REPORT_VALUES_H

#include "json/json.h"

/* `value` to the precision of an f32, or null if it is not finite. */
json_t *report_number(double value);

/* Any bytes as a JSON string, with U+FFFD for what is not UTF-8. */
json_t *report_string(const char *bytes, size_t length);

/* The UTF-8 in `text`, which it releases, as a JSON string. NULL if the buffer has failed. */
json_t *report_take_string(sb_buffer *text);

typedef struct {
    const char *name;
    uint64_t value;
} report_count;

/* These add members to `report` and return it. They release their arguments on failure and return
 * NULL, which they also pass on, so that calls can be nested. `counts` ends with {0}. */
json_t *report_merge(json_t *report, json_t *members);
json_t *report_add_counts(json_t *report, const report_count *counts);

/* The same for an array's next item. */
json_t *report_append(json_t *list, json_t *item);

/* A member of a finished report, or an item of a list in it, or NaN if that is no number. */
double report_get(const json_t *report, const char *name);
double report_item(const json_t *list, size_t index);

/* The same for a string, or NULL. */
const char *report_text(const json_t *report, const char *name);

#endif
