/* A command describes its arguments once, in a table; parsing and --help both come from it. */
#ifndef SB_CLI_OPTIONS_H
#define SB_CLI_OPTIONS_H

#include "cli/report.h"

typedef struct {
    const char *name;
    int value;
} option_choice;

enum { OPTION_MOST_TEXTS = 16 };

typedef struct {
    const char *items[OPTION_MOST_TEXTS];
    size_t count;
} option_texts;

/* Set exactly one of the targets. It keeps its default unless the option is given. A second,
 * different value is refused, except by `texts`. */
typedef struct {
    const char *name;  /* without the dashes */
    const char *value; /* what help calls the value, as "N"; NULL for a flag or a choice */
    const char *help;  /* say the default, if there is one */
    char letter;       /* the short form, or 0 */

    bool *flag;
    const char **text;
    option_texts *texts; /* for an option that may be repeated */
    uint32_t *count;     /* from `min` to `max`; a `max` of 0 is no limit */
    double *real;        /* the same, and finite */
    int64_t *integer;    /* any signed 64-bit value, such as a seed */
    int *choice;         /* one of `choices`, which ends with {0} */

    const option_choice *choices;
    double min, max;
    bool *given; /* optional: set if the option appears */
} option;

typedef struct model_flags model_flags;

typedef struct {
    const char *synopsis;         /* after "samebits ", as "run -m MODEL [OPTIONS] PROMPT" */
    const char *about;            /* a paragraph; help wraps it */
    const char *example;          /* one or more lines */
    const option *options;        /* ends with {0}; may be NULL */
    const option *shared_options; /* the same, for a table that several commands take */
    model_flags *model;           /* if set, the command takes the flags of cli/model_flags.h */
    size_t min_operands, max_operands;
    bool takes_command; /* what follows "--" is a command to run, not operands */
} usage;

typedef struct {
    char **operands;
    size_t operand_count;
    char **command;   /* NULL-terminated, for execvp(); NULL if there is none */
    exit_status exit; /* when options_parse() returns false */
} arguments;

/* argv[0] is the command's name, and the rest is reordered. Returns false if the command should end
 * now, after --help or after a message about bad usage:
 *
 *     if (!options_parse(&syntax, argv, &given))
 *         return given.exit;
 */
bool options_parse(const usage *syntax, char **argv, arguments *out);

/* For a value that goes into JSON. NULL passes, and a failure is reported. */
exit_status options_check_utf8(const char *name, const char *value);

/* The text of an operand, or of stdin if it is NULL or "-". It is checked to be UTF-8, and a
 * failure is reported. Release *text with sb_free(). */
exit_status options_read_text(const char *operand, char **text, size_t *length);

#endif
