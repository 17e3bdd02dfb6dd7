/* From the loosest binding to the tightest: if-else, or, and, not, comparisons, + -, ~, * / // %,
 * **, filters and tests, signs, and then attributes, items and calls. */
#include "text/jinja/syntax.h"

node *sb_jinja_new_node(parser *p, node_kind kind) {
    node *made = sb_jinja_alloc(p->r, 1, sizeof *made);
    made = made ? made : &p->spare;
    *made = (node){.kind = kind, .line = p->r->line};
    return made;
}

static node *wrap(parser *p, node_kind kind, node *left) {
    node *made = sb_jinja_new_node(p, kind);
    made->left = left;
    return made;
}

static node *literal(parser *p, value content) {
    node *made = sb_jinja_new_node(p, NODE_LITERAL);
    made->content = content;
    return made;
}

void sb_jinja_fail_expected(parser *p, const char *wanted) {
    if (p->at->kind == TOKEN_END || p->at->kind == TOKEN_LITERAL)
        JINJA_SYNTAX_ERROR(p->r, "expected %s, found %s", wanted,
                           p->at->kind == TOKEN_END ? "the end of the template"
                                                    : sb_jinja_type_name(p->at->content));
    else
        JINJA_SYNTAX_ERROR(p->r, "expected %s, found '%.*s'", wanted, TEXT_OF(p->at->content));
}

void sb_jinja_expect(parser *p, const char *word) {
    if (!accept(p, word))
        sb_jinja_fail_expected(p, word);
}

value sb_jinja_expect_name(parser *p) {
    if (is_at(p, TOKEN_NAME))
        return advance(p);
    sb_jinja_fail_expected(p, "a name");
    return make_text("");
}

/* Steps to the next of some items between brackets, which may end in a comma. */
static bool has_another(parser *p, bool first, const char *closer) {
    if (!first && !is_at_word(p, closer) && !accept(p, ","))
        sb_jinja_fail_expected(p, closer);
    return !accept(p, closer) && !failed(p->r);
}

static node *parse_collection(parser *p, node_kind kind, const char *closer) {
    node *made = sb_jinja_new_node(p, kind);
    for (node **end = &made->list; has_another(p, end == &made->list, closer);
         end = &(*end)->next) {
        *end = sb_jinja_parse_expression(p);
        if (kind == NODE_DICT) {
            sb_jinja_expect(p, ":");
            end = &(*end)->next;
            *end = sb_jinja_parse_expression(p);
        }
    }
    return made;
}

static node *parse_name(parser *p) {
    if (accept(p, "true") || accept(p, "True"))
        return literal(p, make_boolean(true));
    if (accept(p, "false") || accept(p, "False"))
        return literal(p, make_boolean(false));
    if (accept(p, "none") || accept(p, "None"))
        return literal(p, (value){.kind = VALUE_NONE});
    node *made = sb_jinja_new_node(p, NODE_VARIABLE);
    made->content = p->at->content;
    if (p->in_macro && (is_at_word(p, "varargs") || is_at_word(p, "kwargs")))
        JINJA_REFUSE(p->r, "%.*s in a macro", TEXT_OF(made->content));
    advance(p);
    return made;
}

static node *parse_primary(parser *p) {
    if (is_at(p, TOKEN_NAME))
        return parse_name(p);
    if (is_at(p, TOKEN_LITERAL)) {
        node *made = literal(p, p->at->content);
        advance(p);
        while (made->content.kind == VALUE_STRING && is_at(p, TOKEN_LITERAL) &&
               p->at->content.kind == VALUE_STRING)
            made->content = sb_jinja_concatenate(p->r, made->content, advance(p));
        return made;
    }
    if (accept(p, "["))
        return parse_collection(p, NODE_LIST, "]");
    if (accept(p, "{"))
        return parse_collection(p, NODE_DICT, "}");
    if (!accept(p, "(")) {
        sb_jinja_fail_expected(p, "an expression");
        return &p->spare;
    }
    node *inner =
        is_at_word(p, ")") ? sb_jinja_new_node(p, NODE_TUPLE) : sb_jinja_parse_expressions(p, true);
    sb_jinja_expect(p, ")");
    return inner;
}

/* After the opening bracket. */
static node *parse_arguments(parser *p) {
    node *first = NULL;
    bool had_keyword = false, had_unpacked = false;
    for (node **end = &first; has_another(p, end == &first, ")"); end = &(*end)->next) {
        if (is_at_word(p, "*"))
            JINJA_REFUSE(p->r, "unpacking arguments with *");
        if (accept(p, "**")) {
            if (had_unpacked)
                JINJA_SYNTAX_ERROR(p->r, "a call has ** twice");
            *end = sb_jinja_new_node(p, NODE_KEYWORDS);
            (*end)->right = sb_jinja_parse_expression(p);
            had_keyword = had_unpacked = true;
        } else if (is_at(p, TOKEN_NAME) && p->at[1].kind == TOKEN_SYMBOL &&
                   is_text(p->at[1].content, "=")) {
            if (had_unpacked)
                JINJA_SYNTAX_ERROR(p->r, "a keyword follows **");
            node *keyword = *end = sb_jinja_new_node(p, NODE_KEYWORD);
            keyword->content = advance(p);
            advance(p);
            keyword->right = sb_jinja_parse_expression(p);
            had_keyword = true;
        } else {
            if (had_keyword)
                JINJA_SYNTAX_ERROR(p->r, "a positional argument follows a keyword");
            *end = sb_jinja_parse_expression(p);
        }
    }
    return first;
}

static node *parse_call(parser *p, node *callee) {
    node *made = wrap(p, NODE_CALL, callee);
    made->list = parse_arguments(p);
    return made;
}

static node *parse_bound(parser *p) {
    if (is_at_word(p, ":") || is_at_word(p, "]"))
        return literal(p, (value){0});
    return sb_jinja_parse_expression(p);
}

static node *parse_subscript(parser *p, node *subject) {
    node *made = wrap(p, NODE_ITEM, subject);
    node *first = is_at_word(p, ":") ? parse_bound(p) : sb_jinja_parse_expression(p);
    if (accept(p, ":")) {
        node *stop = parse_bound(p);
        stop->next = accept(p, ":") ? parse_bound(p) : literal(p, (value){0});
        first->next = stop;
        made->kind = NODE_SLICE;
        made->list = first;
    } else {
        made->right = first;
    }
    sb_jinja_expect(p, "]");
    return made;
}

static node *parse_dot(parser *p, node *subject) {
    bool is_index = is_at(p, TOKEN_LITERAL) && p->at->content.kind == VALUE_INTEGER;
    node *made = wrap(p, is_index ? NODE_ITEM : NODE_ATTRIBUTE, subject);
    if (is_index)
        made->right = literal(p, advance(p));
    else
        made->content = sb_jinja_expect_name(p);
    return made;
}

static node *parse_postfix(parser *p, node *subject) {
    for (;;) {
        if (accept(p, "."))
            subject = parse_dot(p, subject);
        else if (accept(p, "["))
            subject = parse_subscript(p, subject);
        else if (accept(p, "("))
            subject = parse_call(p, subject);
        else
            return subject;
    }
}

node *sb_jinja_parse_filter(parser *p, node *subject) {
    node *made = wrap(p, NODE_FILTER, subject);
    made->content = sb_jinja_expect_name(p);
    if (accept(p, "("))
        made->list = parse_arguments(p);
    return made;
}

static bool is_at_bare_argument(const parser *p) {
    if (is_at(p, TOKEN_NAME))
        return !is_at_word(p, "else") && !is_at_word(p, "or") && !is_at_word(p, "and");
    return is_at(p, TOKEN_LITERAL) || is_at_word(p, "[") || is_at_word(p, "{");
}

static node *parse_test(parser *p, node *subject) {
    bool negated = accept(p, "not");
    node *made = wrap(p, NODE_TEST, subject);
    made->content = sb_jinja_expect_name(p);
    if (accept(p, "("))
        made->list = parse_arguments(p);
    else if (is_at_bare_argument(p))
        made->list = parse_postfix(p, parse_primary(p));
    return negated ? wrap(p, NODE_NOT, made) : made;
}

static node *parse_signed(parser *p) {
    bool negative = accept(p, "-");
    if (!negative && !accept(p, "+"))
        return parse_postfix(p, parse_primary(p));
    if (!sb_jinja_enter(p->r))
        return &p->spare;
    node *made = wrap(p, NODE_SIGN, parse_signed(p));
    made->op = negative ? OP_SUBTRACT : OP_ADD;
    p->r->depth--;
    return made;
}

static node *parse_filtered(parser *p) {
    for (node *subject = parse_signed(p);;) {
        if (accept(p, "|"))
            subject = sb_jinja_parse_filter(p, subject);
        else if (accept(p, "is"))
            subject = parse_test(p, subject);
        else
            return subject;
    }
}

typedef struct {
    const char *word;
    operation op;
    int level;
} binary_operator;

enum { LEVEL_COMPARE, LEVEL_SUM, LEVEL_JOIN, LEVEL_PRODUCT, LEVEL_POWER };

static const binary_operator *peek_operator(const parser *p) {
    static const binary_operator operators[] = {
        {"==", OP_EQUAL, LEVEL_COMPARE},  {"!=", OP_NOT_EQUAL, LEVEL_COMPARE},
        {"<", OP_LESS, LEVEL_COMPARE},    {"<=", OP_LESS_EQUAL, LEVEL_COMPARE},
        {">", OP_GREATER, LEVEL_COMPARE}, {">=", OP_GREATER_EQUAL, LEVEL_COMPARE},
        {"in", OP_IN, LEVEL_COMPARE},     {"not", OP_NOT_IN, LEVEL_COMPARE},
        {"+", OP_ADD, LEVEL_SUM},         {"-", OP_SUBTRACT, LEVEL_SUM},
        {"~", OP_JOIN, LEVEL_JOIN},       {"*", OP_MULTIPLY, LEVEL_PRODUCT},
        {"/", OP_DIVIDE, LEVEL_PRODUCT},  {"//", OP_FLOOR_DIVIDE, LEVEL_PRODUCT},
        {"%", OP_MODULO, LEVEL_PRODUCT},  {"**", OP_POWER, LEVEL_POWER},
    };
    for (size_t i = 0; i < SB_COUNT(operators); i++)
        if (is_at_word(p, operators[i].word))
            return &operators[i];
    return NULL;
}

/* All of them group from the left, ** too. */
static node *parse_arithmetic(parser *p, int level) {
    node *left = parse_filtered(p);
    for (const binary_operator *next; (next = peek_operator(p)) && next->level >= level;) {
        left = wrap(p, NODE_BINARY, left);
        left->op = next->op;
        advance(p);
        left->right = parse_arithmetic(p, next->level + 1);
    }
    return left;
}

static node *parse_comparison(parser *p) {
    node *left = parse_arithmetic(p, LEVEL_SUM);
    if (!peek_operator(p))
        return left;
    node *made = wrap(p, NODE_COMPARE, left), **end = &made->list;
    for (const binary_operator *next; (next = peek_operator(p)); end = &(*end)->next) {
        node *link = *end = sb_jinja_new_node(p, NODE_BINARY);
        link->op = next->op;
        advance(p);
        if (next->op == OP_NOT_IN)
            sb_jinja_expect(p, "in");
        link->right = parse_arithmetic(p, LEVEL_SUM);
    }
    return made;
}

static node *parse_not(parser *p) {
    size_t count = 0;
    while (accept(p, "not"))
        count++;
    node *made = parse_comparison(p);
    while (count--)
        made = wrap(p, NODE_NOT, made);
    return made;
}

static node *parse_logic(parser *p, node_kind kind) {
    node *left = kind == NODE_OR ? parse_logic(p, NODE_AND) : parse_not(p);
    while (accept(p, kind == NODE_OR ? "or" : "and")) {
        left = wrap(p, kind, left);
        left->right = kind == NODE_OR ? parse_logic(p, NODE_AND) : parse_not(p);
    }
    return left;
}

/* One level of nesting passes through about this many functions here. */
enum { NESTING_COST = 4 };

node *sb_jinja_parse_expression(parser *p) {
    unsigned depth = p->r->depth;
    for (int i = 0; i < NESTING_COST; i++)
        sb_jinja_enter(p->r);
    node *left = parse_logic(p, NODE_OR);
    while (accept(p, "if")) {
        left = wrap(p, NODE_CHOICE, left);
        left->condition = parse_logic(p, NODE_OR);
        left->right = accept(p, "else") ? sb_jinja_parse_expression(p) : literal(p, make_nothing());
    }
    p->r->depth = depth;
    return left;
}

node *sb_jinja_parse_expressions(parser *p, bool with_choice) {
    node *first = with_choice ? sb_jinja_parse_expression(p) : parse_logic(p, NODE_OR);
    if (!is_at_word(p, ","))
        return first;
    node *tuple = sb_jinja_new_node(p, NODE_TUPLE), *last = tuple->list = first;
    while (accept(p, ",") && !is_at(p, TOKEN_TAG_END) && !is_at_word(p, ")")) {
        node *item = with_choice ? sb_jinja_parse_expression(p) : parse_logic(p, NODE_OR);
        last = last->next = item;
    }
    return tuple;
}
