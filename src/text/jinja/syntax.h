/* From source to tokens to a tree. */
#ifndef SB_TEXT_JINJA_SYNTAX_H
#define SB_TEXT_JINJA_SYNTAX_H

#include "text/jinja/value.h"

typedef enum {
    TOKEN_END,
    TOKEN_TEXT,
    TOKEN_OUTPUT_START,
    TOKEN_BLOCK_START,
    TOKEN_TAG_END,
    TOKEN_NAME,
    TOKEN_SYMBOL,
    TOKEN_LITERAL,
} token_kind;

typedef struct {
    token_kind kind;
    unsigned line;
    value content; /* a literal's value; otherwise the text */
} token;

/* Whitespace control is done, and the last token is TOKEN_END. NULL after a failure; otherwise
 * release it with sb_free(). */
token *sb_jinja_lex(renderer *r, value source);

typedef enum {
    NODE_LITERAL,   /* content */
    NODE_VARIABLE,  /* content */
    NODE_LIST,      /* [list] */
    NODE_TUPLE,     /* (list) */
    NODE_DICT,      /* {list}, keys and values in turn */
    NODE_ATTRIBUTE, /* left.content */
    NODE_ITEM,      /* left[right] */
    NODE_SLICE,     /* left[list], three bounds */
    NODE_CALL,      /* left(list) */
    NODE_FILTER,    /* left | content(list) */
    NODE_TEST,      /* left is content(list) */
    NODE_KEYWORD,   /* content=right, among arguments */
    NODE_KEYWORDS,  /* **right, among arguments */
    NODE_PARAMETER, /* content, or content=right */
    NODE_NOT,       /* not left */
    NODE_SIGN,      /* op left */
    NODE_BINARY,    /* left op right */
    NODE_COMPARE,   /* left, then for each in list: op right */
    NODE_AND,       /* left and right */
    NODE_OR,        /* left or right */
    NODE_CHOICE,    /* left if condition else right */
    NODE_CAPTURE,   /* what body writes, as a string */

    NODE_OUTPUT, /* {{ right }}, or plain text */
    NODE_IF,     /* if condition: body, else: otherwise */
    NODE_FOR,    /* for left in right if condition: body, else: otherwise */
    NODE_SET,    /* set left = right */
    NODE_MACRO,  /* macro content(list): body */
    NODE_BREAK,
    NODE_CONTINUE,
} node_kind;

typedef struct node {
    node_kind kind;
    operation op;
    unsigned line;
    value content;
    struct node *left, *right, *condition;
    struct node *list, *body, *otherwise; /* each the first of a chain */
    struct node *next;
} node;

/* The elif after an if. A chain of them can be long, so it is walked without recursion. */
static inline node *next_branch(const node *n) {
    return n->otherwise && n->otherwise->kind == NODE_IF && !n->otherwise->next ? n->otherwise
                                                                                : NULL;
}

/* Returns the chain of statements. */
const node *sb_jinja_parse(renderer *r, value source);

/* Jinja settles what a name means before it runs. A name that a scope sets before reading it, and
 * that no scope around mentions, is undefined from that scope's start, even if the caller gave it
 * a value: a loop or macro that runs earlier shows this. Returns `body` with that made explicit. */
node *sb_jinja_settle_names(renderer *r, node *body);

/* What follows is shared by the two halves of the parser. */

typedef struct {
    renderer *r;
    const token *at;
    node spare; /* stands in for a node that could not be allocated */
    bool in_loop, in_macro;
} parser;

#define JINJA_SYNTAX_ERROR(r, ...) sb_jinja_fail(r, SB_ERR_FORMAT, __VA_ARGS__)

/* After a failure there seem to be no more tokens. */
static inline bool is_at(const parser *p, token_kind kind) {
    return (failed(p->r) ? TOKEN_END : p->at->kind) == kind;
}

static inline value advance(parser *p) {
    const token *taken = p->at;
    p->at += taken->kind != TOKEN_END;
    p->r->line = p->at->line;
    return taken->content;
}

/* `word` is a name or a symbol. */
static inline bool is_at_word(const parser *p, const char *word) {
    return (is_at(p, TOKEN_NAME) || is_at(p, TOKEN_SYMBOL)) && is_text(p->at->content, word);
}

static inline bool accept(parser *p, const char *word) {
    bool found = is_at_word(p, word);
    if (found)
        advance(p);
    return found;
}

node *sb_jinja_new_node(parser *p, node_kind kind);
void sb_jinja_fail_expected(parser *p, const char *wanted);
void sb_jinja_expect(parser *p, const char *word);
value sb_jinja_expect_name(parser *p);

node *sb_jinja_parse_expression(parser *p);

/* One expression, or several with commas as a tuple. `x if y` is one only with `with_choice`. */
node *sb_jinja_parse_expressions(parser *p, bool with_choice);

/* What follows a bar. */
node *sb_jinja_parse_filter(parser *p, node *subject);

#endif
