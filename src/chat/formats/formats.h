/* How each family of models writes tool calls. A family is a file here and a row in formats.c. The
 * prompt, the output parser and the grammar all follow its description. */
#ifndef SB_CHAT_FORMATS_FORMATS_H
#define SB_CHAT_FORMATS_FORMATS_H

#include "samebits/base.h"

#define SB_THINK_OPEN "<think>"
#define SB_THINK_CLOSE "</think>"

enum { SB_CALL_ID_SIZE = 32, SB_CALL_FORMAT_COUNT = 3 };

/* Each call is a JSON object with "name" and the arguments. */
typedef struct {
    enum {
        SB_CALLS_TAGGED, /* each stands between `open` and `close` */
        SB_CALLS_LISTED, /* they are one array after `open` */
        SB_CALLS_BARE,   /* one is the whole answer */
    } shape;
    const char *open, *close; /* NULL where the shape has none */
    const char *arguments_key;
    const char *other_start; /* NULL, or what else may come before the name than {"name": */

    /* Of a bare call: a special token that may lead it, what other answers must not hold, and where
     * stop strings cease to apply. */
    const char *tag, *sign, *arguments_start;

    const char *template_words[2]; /* a chat template that has these writes this format */
    const char *history_word;      /* and with this, earlier turns' calls too */
    const char *other_markers[2];  /* that its models write as tokens */

    /* NULL if its templates take any id. */
    bool (*accepts_id)(const char *id);
    void (*make_id)(sb_digest digest, char id[SB_CALL_ID_SIZE]);
} sb_call_format;

extern const sb_call_format sb_hermes_calls, sb_mistral_calls, sb_llama_calls;
extern const sb_call_format *const sb_call_formats[SB_CALL_FORMAT_COUNT];

/* What goes around the list of tools to teach the Hermes format to a model that has none. */
extern const char sb_hermes_tools_opening[], sb_hermes_tools_closing[];

/* What a chat template shows of its model. */
typedef struct {
    const sb_call_format *calls;
    bool writes_tools; /* the template writes tools and their results, in a form that we read */
    bool writes_calls; /* and also the calls of earlier turns */
    bool reasons, reads_reasoning_effort;
} sb_template_traits;

/* `source` may be NULL. */
sb_template_traits sb_template_traits_of(const char *source);

void sb_call_id(const sb_call_format *format, sb_digest digest, char id[SB_CALL_ID_SIZE]);

/* The length of the marker, of any family, with which `text` starts, or 0. */
size_t sb_marker_length(sb_string text);

#endif
