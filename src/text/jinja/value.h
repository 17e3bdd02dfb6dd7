/* Python's values as a template sees them, and the state that all parts of a rendering share.
 *
 * Failure is sticky: the first one is recorded, and from then on every function returns something
 * harmless and every loop ends. So only code that loops or uses new memory needs to check. */
#ifndef SB_TEXT_JINJA_VALUE_H
#define SB_TEXT_JINJA_VALUE_H

#include "base/arena.h"
#include "base/utf8.h"
#include "base/util.h"
#include "text/spans.h"
#include "json/json.h"

#include <string.h>

typedef enum {
    VALUE_ABSENT,    /* an argument that was not given */
    VALUE_UNDEFINED, /* `bytes` is the name that was not found */
    VALUE_NONE,
    VALUE_BOOLEAN,
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_STRING,
    VALUE_LIST,
    VALUE_TUPLE,
    VALUE_RANGE,
    VALUE_VIEW, /* what a dict's items(), keys() and values() give */
    VALUE_DICT, /* `items` holds `count` keys, each followed by its value */
    VALUE_GENERATOR,
    VALUE_NAMESPACE,
    VALUE_LOOP,
    VALUE_MACRO,
    VALUE_FUNCTION,
    VALUE_METHOD, /* one that is named but not called, as in `schema.items is defined` */
} value_kind;

/* Passed by value. What it points to lasts as long as the rendering, and only namespaces, loops
 * and generators ever change, so parts are shared freely. */
typedef struct value {
    value_kind kind : 8;
    bool markup;    /* a string that `safe` or `escape` made */
    bool growable;  /* starts a block that `+` may extend in place */
    uint32_t spans; /* a string's list in the renderer's `span_lists`, from 1; 0: it has none */
    union {
        int64_t integer; /* a boolean's too */
        double real;
        const char *bytes; /* UTF-8, with no NUL at the end */
        const struct value *items;
        struct generator *generator;
        struct scope *scope; /* a namespace */
        struct loop *loop;
        const struct macro *macro;
        const struct builtin *function;
    };
    union {
        size_t length; /* of `bytes` */
        size_t count;  /* of `items` */
    };
} value;

/* Computed at once, but like Python's it is always true, has no length and can be read once. */
typedef struct generator {
    value list;
    bool used;
} generator;

/* Variables, or the attributes of a namespace: names, each followed by its value. */
typedef struct scope {
    value *entries;
    size_t count, capacity;
    struct scope *outer;
} scope;

typedef struct {
    int year, month, day;
} jinja_date;

typedef struct {
    sb_arena arena;
    sb_buffer *output; /* its end also serves to build strings: see sb_jinja_take() */
    sb_spans output_spans;
    sb_spans *span_lists;
    size_t span_list_count, span_list_capacity;
    uint32_t given_spans; /* the list that all strings of the variables share */
    jinja_date date;
    value *arguments; /* a stack for the calls in progress */
    size_t argument_count;
    uint64_t steps;
    unsigned depth;
    unsigned line;
    sb_status status;
    sb_error *error;
} renderer;

/* A template is untrusted. docs/reference/limits.md lists these. */
enum {
    JINJA_SOURCE_LIMIT = 1 << 20,
    JINJA_TEXT_LIMIT = 128 << 20,
    JINJA_MEMORY_LIMIT = 512 << 20,
    JINJA_STEP_LIMIT = 200 * 1000 * 1000,
    JINJA_BYTES_PER_STEP = 16,
    JINJA_DEPTH_LIMIT = 500,
    JINJA_ARGUMENT_LIMIT = 2048,
};

static inline bool failed(const renderer *r) {
    return r->status != SB_OK;
}

static inline value make_undefined(value name) {
    bool named = name.kind == VALUE_STRING;
    return (value){VALUE_UNDEFINED, .bytes = named ? name.bytes : "",
                   .length = named ? name.length : 0};
}

static inline value make_nothing(void) {
    return (value){VALUE_UNDEFINED, .bytes = ""};
}

static inline value make_boolean(bool truth) {
    return (value){VALUE_BOOLEAN, .integer = truth};
}

static inline value make_integer(int64_t integer) {
    return (value){VALUE_INTEGER, .integer = integer};
}

static inline value make_real(double real) {
    return (value){VALUE_REAL, .real = real};
}

static inline value make_string(const char *bytes, size_t length) {
    return (value){VALUE_STRING, .bytes = bytes, .length = length};
}

static inline value make_text(const char *text) {
    return make_string(text, strlen(text));
}

/* Empty if `items` is NULL, as after a failed allocation. */
static inline value make_items(value_kind kind, const value *items, size_t count) {
    static const value no_items[1];
    return (value){kind, .items = items ? items : no_items, .count = items ? count : 0};
}

static inline bool is_integer(value v) {
    return v.kind == VALUE_INTEGER || v.kind == VALUE_BOOLEAN;
}

static inline bool is_number(value v) {
    return is_integer(v) || v.kind == VALUE_REAL;
}

static inline bool is_indexed(value v) {
    return v.kind == VALUE_LIST || v.kind == VALUE_TUPLE || v.kind == VALUE_RANGE;
}

static inline bool is_given(value argument) {
    return argument.kind != VALUE_ABSENT && argument.kind != VALUE_NONE;
}

static inline bool is_same_text(value a, value b) {
    return a.length == b.length && memcmp(a.bytes, b.bytes, a.length) == 0;
}

static inline bool is_text(value v, const char *text) {
    return v.kind == VALUE_STRING && is_same_text(v, make_text(text));
}

static inline int32_t next_character(value text, size_t *at) {
    int32_t code_point;
    *at += sb_utf8_decode(text.bytes + *at, text.length - *at, &code_point);
    return code_point;
}

static inline int32_t previous_character(value text, size_t *at) {
    do
        --*at;
    while (*at && (text.bytes[*at] & 0xC0) == 0x80);
    size_t start = *at;
    return next_character(text, &start);
}

static inline value substring(value text, size_t start, size_t end) {
    return (value){VALUE_STRING, .spans = text.spans, .bytes = text.bytes + start,
                   .length = end - start};
}

/* For "%.*s". */
#define TEXT_OF(string) (int)((string).length < 400 ? (string).length : 400), (string).bytes

/* budget.c */

const char *sb_jinja_type_name(value v);

/* Records the failure, with the line, and returns an undefined value. */
value sb_jinja_fail(renderer *r, sb_status status, const char *format, ...) SB_PRINTF(3);
value sb_jinja_fail_nomem(renderer *r);
#define JINJA_RAISE(r, ...) sb_jinja_fail(r, SB_ERR_ARGUMENT, __VA_ARGS__)
#define JINJA_REFUSE(r, ...) sb_jinja_fail(r, SB_ERR_UNSUPPORTED, "not supported: " __VA_ARGS__)

/* Python's TypeError, or Jinja's UndefinedError: `what` cannot be done with `v`. */
value sb_jinja_fail_type(renderer *r, const char *what, value v);

/* These return false after any failure. A true sb_jinja_enter() needs its `r->depth--`. */
bool sb_jinja_spend(renderer *r, uint64_t steps);
bool sb_jinja_scan(renderer *r, size_t bytes);
bool sb_jinja_enter(renderer *r);

void *sb_jinja_alloc(renderer *r, size_t count, size_t size);

/* Appends to the output. */
void sb_jinja_write(renderer *r, const char *bytes, size_t length);

/* Cuts what was written since the output had this length, and makes a string of it. */
value sb_jinja_take(renderer *r, size_t start);

/* Joins two strings, lists or tuples. Adding to the same one again and again takes linear time. */
value sb_jinja_concatenate(renderer *r, value a, value b);

static inline void write_text(renderer *r, const char *text) {
    sb_jinja_write(r, text, strlen(text));
}

static inline value *new_items(renderer *r, size_t count) {
    return sb_jinja_alloc(r, count, sizeof(value));
}

/* origins.c */

/* The list's number, or 0 after a failure. */
uint32_t sb_jinja_add_span_list(renderer *r, sb_spans list);

/* Appends a string to the output, with its spans. */
void sb_jinja_write_string(renderer *r, value string);

/* What was written since the output had this length stands for `original`, and gets the span of
 * its first byte. */
void sb_jinja_inherit_span(renderer *r, size_t start, value original);

/* The part of a string from *at up to the next edge of a span, where it leaves *at. */
value sb_jinja_next_stretch(renderer *r, value string, size_t *at);

/* For bytes that were copied to `offset` in `whole`, after all that it had. */
void sb_jinja_copy_spans(renderer *r, value *whole, size_t offset, value part);

/* Moves the output's spans from `start` on to the string that was cut from there. */
void sb_jinja_take_spans(renderer *r, size_t start, value *taken);

/* value.c */

value sb_jinja_from_json(renderer *r, const json_t *json);
bool sb_jinja_is_true(value v);
bool sb_jinja_equal(renderer *r, value a, value b);

/* Negative, zero or positive, for values that Python can order. */
int sb_jinja_order(renderer *r, value a, value b);

double sb_jinja_as_real(renderer *r, value number);

/* What a `for` would go through, as a list. */
value sb_jinja_iterate(renderer *r, value v);
value sb_jinja_generate(renderer *r, value list);

/* A dict's value for `key`, or NULL. */
const value *sb_jinja_find(renderer *r, value dict, value key);

/* From keys and values in turn, which it rearranges so that a later key replaces an earlier. */
value sb_jinja_make_dict(renderer *r, value *entries, size_t count);

/* A list of a dict's (key, value) tuples. */
value sb_jinja_dict_items(renderer *r, value dict);

/* In this scope alone. */
value *sb_jinja_scope_find(renderer *r, const scope *s, value name);
void sb_jinja_scope_set(renderer *r, scope *s, value name, value v);

/* print.c */

void sb_jinja_write_str(renderer *r, value v);
void sb_jinja_write_repr(renderer *r, value v);
value sb_jinja_str(renderer *r, value v);
value sb_jinja_escape(renderer *r, value v);

/* json.c */

value sb_jinja_dump_json(renderer *r, value v, const sb_json_style *style);

/* numbers.c */

/* As Python's float() or int() reads plain decimal text. Absent if it is no such number. */
value sb_jinja_parse_number(renderer *r, value text, value_kind kind);

/* operators.c */

typedef enum {
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_FLOOR_DIVIDE,
    OP_MODULO,
    OP_POWER,
    OP_JOIN,
    OP_EQUAL,
    OP_NOT_EQUAL,
    OP_LESS,
    OP_LESS_EQUAL,
    OP_GREATER,
    OP_GREATER_EQUAL,
    OP_IN,
    OP_NOT_IN,
} operation;

value sb_jinja_operate(renderer *r, operation op, value a, value b);
value sb_jinja_negate(renderer *r, value v);

/* access.c */

value sb_jinja_attribute(renderer *r, value v, value name); /* v.name */
value sb_jinja_item(renderer *r, value v, value key);       /* v[key] */
value sb_jinja_slice(renderer *r, value v, const value bounds[3]);

#endif
