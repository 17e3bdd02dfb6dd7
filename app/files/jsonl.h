/* Reads JSON records one at a time, in memory bounded by the largest, from a file or stdin ("-").
 *
 * Beside plain JSON Lines it takes what input.h does, CRLF, blank lines, no final newline, indented
 * objects one after another (as jq prints them), and one JSON array of objects or strings. A bad
 * record is reported, and reading goes on with the next.
 *
 *     jsonl_record record;
 *     while (jsonl_next(reader, &record))
 *         ...
 *     status = jsonl_status(reader, error);
 */
#ifndef SB_FILES_JSONL_H
#define SB_FILES_JSONL_H

#include "files/input.h"
#include "json/json.h"

typedef struct jsonl_reader jsonl_reader;

/* All of it belongs to the reader, until the next call: json_incref() a value to keep it. */
typedef struct {
    json_t *value;    /* any JSON value, or NULL if the record is bad */
    sb_error problem; /* why it is bad; names neither the file nor the line */
    const char *text; /* as UTF-8, without the line end and the white space around it */
    size_t length;
    uint64_t line;     /* where it starts, from 1 */
    bool is_cut_short; /* bad, and the input ends inside it: what a killed writer leaves */
} jsonl_record;

/* `path` is borrowed until jsonl_close(). */
sb_status jsonl_open(const char *path, jsonl_reader **out, sb_error *error);

/* The same for an input that is open already, which it takes over whatever the result. */
sb_status jsonl_open_input(text_input *input, jsonl_reader **out, sb_error *error);

/* For the replies that this program stores. They may be of any size, so each `value` is only an
 * outline (see json/view.h). A name that ends in .gz is of a compressed file. */
sb_status jsonl_open_replies(const char *path, jsonl_reader **out, sb_error *error);

void jsonl_close(jsonl_reader *reader);

/* False at the end, or if the input cannot be read. */
bool jsonl_next(jsonl_reader *reader, jsonl_record *record);

/* The same for a caller that parses the text itself: only `problem` tells of a bad record. */
bool jsonl_next_text(jsonl_reader *reader, jsonl_record *record);

/* Opens the file and hands over each record, up to the first failure. */
typedef sb_status jsonl_opener(const char *path, jsonl_reader **out, sb_error *error);
typedef sb_status jsonl_handler(void *state, const jsonl_record *record, sb_error *error);
sb_status jsonl_each(jsonl_opener *open, const char *path, jsonl_handler *handle, void *state,
                     sb_error *error);

/* False if no byte of the next record has arrived yet, so that jsonl_next() would wait. */
bool jsonl_is_ready(const jsonl_reader *reader);

/* SB_OK, or why jsonl_next() stopped early. */
sb_status jsonl_status(const jsonl_reader *reader, sb_error *error);

/* The records in a regular file, bad ones too, for a progress bar; 0 for anything else. */
uint64_t jsonl_count(const char *path);

#endif
