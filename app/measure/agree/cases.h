/* The cases of an evaluation, and the answers that each has had. docs/reference/file-formats.md
 * gives the formats. */
#ifndef SB_MEASURE_AGREE_CASES_H
#define SB_MEASURE_AGREE_CASES_H

#include "measure/agree/grader.h"
#include "measure/endpoint/endpoint.h"

typedef struct {
    json_t *entries; /* for each case: id, line, prompt, grader, expected, and runs */
    grader *graders; /* in the same order */
    size_t capacity;
    json_t *unused; /* an object whose names are the members that were neither sent nor graded */
} case_set;

typedef struct {
    grader_kind grader; /* for a case that names none */
    const char *system; /* put before each prompt; may be NULL */
    uint32_t runs;      /* each case starts with this many nulls in `runs` */
    uint32_t limit;     /* the first so many; 0: all */
} case_options;

/* From a file or stdin ("-"). A bad case fails it, by line. Release *out whatever the result. */
sb_status cases_read(const char *path, const case_options *options, case_set *out, sb_error *error);
void cases_free(case_set *cases);

/* Sets the prompt, and what the case itself says of the temperature, the seed and the length. */
void cases_fill_query(const case_set *cases, size_t index, endpoint_query *query);

json_t *cases_runs(const json_t *entries, size_t index);
bool cases_has_answer(const case_set *cases, size_t index, size_t run);

/* Grades and keeps it. A request that the server refused counts as a wrong answer. */
sb_status cases_add_answer(case_set *cases, size_t index, size_t run, const endpoint_answer *answer,
                           sb_error *error);

/* Takes over the answers in the entries of earlier results, and grades them anew. It fails rather
 * than leave one behind. */
sb_status cases_resume(case_set *cases, const json_t *earlier, sb_error *error);

/* An object from each entry's id to its index. NULL without memory. */
json_t *cases_index(const json_t *entries);

#endif
