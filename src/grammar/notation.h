/* The ways in which models write a call's arguments. A schema can be enforced in each, and
 * src/chat/arguments/ reads each as JSON. */
#ifndef SB_GRAMMAR_NOTATION_H
#define SB_GRAMMAR_NOTATION_H

#include "samebits/base.h"

#include <jansson.h>

enum {
    SB_JSON_NULL = 1 << 0,
    SB_JSON_BOOLEAN = 1 << 1,
    SB_JSON_INTEGER = 1 << 2,
    SB_JSON_FRACTION = 1 << 3,
    SB_JSON_STRING = 1 << 4,
    SB_JSON_ARRAY = 1 << 5,
    SB_JSON_OBJECT = 1 << 6,
    SB_JSON_NUMBER = SB_JSON_INTEGER | SB_JSON_FRACTION,
    SB_JSON_ANY = (1 << 7) - 1,
};

/* Zeroed: JSON. */
typedef struct {
    enum {
        SB_NOTATION_JSON,
        SB_NOTATION_BARE,   /* {key:value}, with strings as they are between two `quote`s */
        SB_NOTATION_PYTHON, /* (key=value) */
        SB_NOTATION_TAGS,   /* each argument in tags: a string as it is, and all else as JSON */
    } kind;
    const char *quote;

    /* Of tags. A newline in these may be left out. */
    const char *key_open, *key_close, *value_close;
    const char *other_key_close; /* NULL, or what takes `key_close`'s place before a non-string */
    const char *end;             /* after the last argument */
    bool padded;                 /* a newline stands on each side of a value */
} sb_notation;

/* What a key without quotes cannot hold, outside tags. */
#define SB_BARE_KEY_ENDS "\n<:=)}"

/* The types that `schema` gives the argument `name`, or with NULL those that it does not name. A
 * value in tags is a string unless it reads as another of them. Either pointer may be NULL. It adds
 * what it spent to *work, and returns 0 without memory. */
unsigned sb_argument_types(const json_t *schema, const char *name, size_t *work);

#endif
