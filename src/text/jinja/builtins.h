/* Filters, tests, methods and functions, each found by name in a table. */
#ifndef SB_TEXT_JINJA_BUILTINS_H
#define SB_TEXT_JINJA_BUILTINS_H

#include "text/jinja/value.h"

typedef struct {
    value self; /* what is filtered, tested or asked */
    const value *arguments;
    size_t count;
    value keywords; /* a dict */
    int variant;    /* from the table */
} call;

/* With `parameters`, as in "old new count", the function gets one argument for each, absent where
 * none was given. Without, it gets them as they were written. */
typedef struct builtin {
    const char *name;
    value (*function)(renderer *r, const call *c);
    const char *parameters;
    unsigned required;
    int variant; /* lets related builtins share a function */
} builtin;

/* Each ends with {0}. */
extern const builtin sb_jinja_functions[], sb_jinja_string_methods[], sb_jinja_scalar_filters[],
    sb_jinja_sequence_filters[];

/* builtins.c */

/* `words` are separated by spaces. */
bool sb_jinja_is_among(value name, const char *words);

const builtin *sb_jinja_find_builtin(const builtin *table, value name);
value sb_jinja_call(renderer *r, const builtin *b, const call *c);
value sb_jinja_filter(renderer *r, value name, const call *c);

/* These fail unless the argument is of the type, and then return an empty one. */
value sb_jinja_string_argument(renderer *r, value argument);
int64_t sb_jinja_integer_argument(renderer *r, value argument, int64_t fallback);

/* tests.c */

bool sb_jinja_test(renderer *r, value name, const call *c);

/* methods.c. What Python has matters even where it is not implemented: it hides an item. */

bool sb_jinja_has_method(value v, value name);
bool sb_jinja_is_mutator(value v, value name);
bool sb_jinja_has_other_attribute(value v, value name);
value sb_jinja_call_method(renderer *r, value name, const call *c);

/* string_methods.c */

value sb_jinja_join(renderer *r, value list, value separator);
value sb_jinja_replace(renderer *r, value text, value old, value replacement, int64_t count);
value sb_jinja_split_lines(renderer *r, value text, bool keep_ends);
value sb_jinja_in_case(renderer *r, const call *c);    /* the variant is a letter_case */
value sb_jinja_is_in_case(renderer *r, const call *c); /* the variant is a CHARACTER_ flag */

/* formatting.c */

value sb_jinja_percent_format(renderer *r, value format, value arguments);
value sb_jinja_brace_format(renderer *r, const call *c);

/* dates.c */

/* NULL gives the contract's date. */
bool sb_jinja_parse_date(const char *text, jinja_date *date);
value sb_jinja_format_date(renderer *r, value format);

#endif
