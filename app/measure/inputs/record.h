/* One prompt or case as a dataset has it, and the names that datasets give to its members. */
#ifndef SB_MEASURE_INPUTS_RECORD_H
#define SB_MEASURE_INPUTS_RECORD_H

#include "base/strings.h"
#include "json/json.h"

typedef struct {
    json_t *members;         /* an object of those that nothing has taken yet */
    json_t *all;             /* keeps what was taken alive */
    bool from_table;         /* so that a number is a text too */
    bool has_decimal_commas; /* as a table with semicolons may */
    uint64_t line;
} data_record;

/* Lists of names end with NULL, and the first name that is there counts. */
extern const char *const question_names[], *const conversation_names[], *const expected_names[],
                                                                            *const sampling_names[];

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Appends a name in lower case, without the spaces around it, and with "_" for " " and "-". */
void record_append_name(sb_buffer *out, const char *name);

/* From a text, a list of messages, an object, or a batch line, whose "body" is opened. Members that
 * are null are left out. *out starts without members; release it whatever the result. */
sb_status record_from_json(const json_t *value, data_record *out, sb_error *error);
void record_free(data_record *self);

/* The first of `names` that is there and not taken, or NULL. */
const char *record_find(const data_record *self, const char *const *names);

/* That member, or NULL. It lives as long as the record. */
json_t *record_take(data_record *self, const char *const *names);

/* Moves each of `names` that is there to `target`, as report_merge() does. */
json_t *record_move(data_record *self, const char *const *names, json_t *target);

typedef struct {
    const char *plural; /* what the records are, for the failure of a file that has none */
    bool may_be_text;   /* a file that is neither JSON nor a table has a prompt on each line */
    size_t limit;       /* the first so many; 0: all */
    sb_status (*take)(void *context, data_record *next, sb_error *error);
    void *context;
} record_reader;

/* Reads JSON records, a table with a header, or lines of text, from a file or stdin ("-"). The
 * first failure ends it, and its message gains the line. */
sb_status record_file_read(const char *path, const record_reader *reader, sb_error *error);

#endif
