/* How each family of models writes tool calls and reasoning. A family is a row in formats.c. The
 * prompt, the output parser and the grammar all follow it. */
#ifndef SB_CHAT_FORMATS_FORMATS_H
#define SB_CHAT_FORMATS_FORMATS_H

#include "chat/formats/pattern.h"
#include "grammar/notation.h"

enum { SB_CALL_ID_SIZE = 32, SB_SHORT_ID_LENGTH = 9 };

typedef struct {
    const char *open, *close;
    const char *template_word; /* NULL if it is enough that a template has either of those */

    /* Only where an answer is a series of messages. `open` is then the header of one that reasons,
     * and `close` ends each but the last. */
    const char *start;         /* before every header but the first */
    const char *answer_header; /* a pattern */
    const char *aside_header;  /* of text before calls */
    const char *answer_sign;   /* after which stop strings apply */
    const char
        *other_header; /* NULL, or a pattern that is read as the answer's, but not enforced */
    const char *end_tokens[2];
} sb_reasoning_format;

typedef struct {
    const char *name;
    enum {
        SB_CALLS_PATTERNED, /* the patterns below stand around arguments in `notation` */
        /* In the others a call is a JSON object with "name" and the arguments, in any order. */
        SB_CALLS_TAGGED, /* each stands between `open` and `close` */
        SB_CALLS_LISTED, /* they are one array after `open` */
        SB_CALLS_BARE,   /* one is the whole answer */
    } shape;
    const char *open, *close;            /* the first and the last marker, where it has them */
    const sb_reasoning_format *messages; /* NULL unless a call is one of these, without `open` */

    const char *heads[2]; /* from `open` to the arguments; a second is another way to write it */
    const char *next;     /* from one call's arguments to the next's; NULL if each has an `open` */
    const char *tail;     /* after the last arguments; may be NULL */
    sb_notation notation;

    const char *arguments_key;
    const char *other_start; /* NULL, or what else may come before the name than {"name": */

    /* Of a bare call: a special token that may lead it, what other answers must not hold, and where
     * stop strings cease to apply. */
    const char *tag, *sign, *arguments_start;

    /* For a template that writes no call by which to tell. */
    const char *template_words[2]; /* one that has these asks for this format */
    const char *history_word;      /* and with this, it writes earlier turns' calls too */
    bool known_by_token;           /* so does any whose vocabulary has `open` */

    const char *end_tokens[2];
    bool one_call;           /* an answer has no more */
    bool short_ids;          /* its templates take only ids of 9 letters and digits */
    bool needs_descriptions; /* its templates fail on a tool without one */
} sb_call_format;

/* A template gets the first that fits it. */
extern const sb_call_format *const sb_call_formats[];
extern const sb_reasoning_format *const sb_reasoning_formats[];
extern const size_t sb_call_format_count, sb_reasoning_format_count;

extern const sb_call_format sb_hermes_calls, sb_mistral_calls, sb_llama_calls;
extern const sb_reasoning_format sb_think_tags;

static inline bool sb_has_messages(const sb_reasoning_format *format) {
    return format && format->start;
}

/* Whether one example, written from its patterns, shows a model all of it. */
static inline bool sb_can_be_taught(const sb_call_format *format) {
    return format->shape == SB_CALLS_PATTERNED && format->open && !format->short_ids &&
           format->notation.kind == SB_NOTATION_JSON;
}

void sb_call_id(const sb_call_format *format, sb_digest digest, char id[SB_CALL_ID_SIZE]);
bool sb_accepts_call_id(const sb_call_format *format, const char *id);

#endif
