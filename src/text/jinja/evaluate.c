/* Expressions. */
#include "text/jinja/evaluate.h"

static value look_up(renderer *r, const scope *s, value name) {
    for (; s; s = s->outer, r->steps++) {
        const value *found = sb_jinja_scope_find(r, s, name);
        if (found)
            return *found;
    }
    const builtin *function = sb_jinja_find_builtin(sb_jinja_functions, name);
    return function ? (value){VALUE_FUNCTION, .function = function} : make_undefined(name);
}

static value evaluate_collection(renderer *r, scope *s, const node *n) {
    size_t count = 0;
    for (const node *item = n->list; item; item = item->next)
        count++;
    value *items = new_items(r, count), *next = items;
    for (const node *item = n->list; items && item; item = item->next)
        *next++ = sb_jinja_evaluate(r, s, item);
    if (n->kind == NODE_DICT)
        return sb_jinja_make_dict(r, items, count / 2);
    return make_items(n->kind == NODE_LIST ? VALUE_LIST : VALUE_TUPLE, items, count);
}

static void push(renderer *r, value argument) {
    if (r->argument_count == JINJA_ARGUMENT_LIMIT)
        sb_jinja_fail(r, SB_ERR_LIMIT, "calls hold more than %d arguments", JINJA_ARGUMENT_LIMIT);
    else
        r->arguments[r->argument_count++] = argument;
}

/* Pushes a dict's items after the `count` keywords at `keywords`, and returns how many there are.
 */
static size_t push_keywords(renderer *r, value dict, const value *keywords, size_t count) {
    if (dict.kind != VALUE_DICT)
        JINJA_RAISE(r, "** needs a dict");
    value pairs = failed(r) ? make_nothing() : sb_jinja_dict_items(r, dict);
    for (size_t i = 0; i < pairs.count && sb_jinja_spend(r, count); i++) {
        value key = pairs.items[i].items[0];
        if (key.kind != VALUE_STRING)
            JINJA_RAISE(r, "the keys after ** must be strings");
        for (size_t k = 0; k < count && !failed(r); k++)
            if (sb_jinja_equal(r, keywords[2 * k], key))
                JINJA_RAISE(r, "a keyword is given twice");
        push(r, key);
        push(r, pairs.items[i].items[1]);
    }
    return count + pairs.count;
}

/* They stay on the stack until the expression that they belong to is done. */
static call push_arguments(renderer *r, scope *s, const node *n, value self) {
    call c = {.self = self, .arguments = r->arguments + r->argument_count};
    size_t keyword_count = 0;
    for (const node *argument = n->list; argument && !failed(r); argument = argument->next) {
        if (argument->kind == NODE_KEYWORD) {
            push(r, argument->content);
            push(r, sb_jinja_evaluate(r, s, argument->right));
            keyword_count++;
        } else if (argument->kind == NODE_KEYWORDS) {
            keyword_count = push_keywords(r, sb_jinja_evaluate(r, s, argument->right),
                                          c.arguments + c.count, keyword_count);
        } else {
            push(r, sb_jinja_evaluate(r, s, argument));
            c.count++;
        }
    }
    if (failed(r))
        c.count = keyword_count = 0;
    c.keywords = make_items(VALUE_DICT, c.arguments + c.count, keyword_count);
    r->line = n->line;
    return c;
}

static value evaluate_call(renderer *r, scope *s, const node *n) {
    bool has_dot = n->left->kind == NODE_ATTRIBUTE;
    value callee = sb_jinja_evaluate(r, s, has_dot ? n->left->left : n->left);
    call c = push_arguments(r, s, n, callee);
    value name = n->left->content;
    if (has_dot && sb_jinja_is_mutator(callee, name))
        return JINJA_RAISE(r, "%.*s would change %s, which a chat template may not do",
                           TEXT_OF(name), sb_jinja_type_name(callee));
    if (has_dot && sb_jinja_has_method(callee, name))
        return sb_jinja_call_method(r, name, &c);
    if (has_dot)
        callee = sb_jinja_attribute(r, callee, name);
    if (callee.kind == VALUE_MACRO)
        return sb_jinja_call_macro(r, callee.macro, &c);
    if (callee.kind == VALUE_FUNCTION)
        return sb_jinja_call(r, callee.function, &c);
    if (callee.kind == VALUE_METHOD)
        return JINJA_REFUSE(r, "calling a method apart from its value");
    if (has_dot && callee.kind == VALUE_UNDEFINED)
        return JINJA_RAISE(r, "%s has no method %.*s", sb_jinja_type_name(c.self), TEXT_OF(name));
    return sb_jinja_fail_type(r, "call", callee);
}

static value evaluate_filter_or_test(renderer *r, scope *s, const node *n, value subject) {
    call c = push_arguments(r, s, n, subject);
    return n->kind == NODE_FILTER ? sb_jinja_filter(r, n->content, &c)
                                  : make_boolean(sb_jinja_test(r, n->content, &c));
}

static value evaluate_comparison(renderer *r, scope *s, const node *n, value left) {
    for (const node *link = n->list; link; link = link->next) {
        value right = sb_jinja_evaluate(r, s, link->right);
        if (!sb_jinja_is_true(sb_jinja_operate(r, link->op, left, right)))
            return make_boolean(false);
        left = right;
    }
    return make_boolean(true);
}

/* The expressions that begin by evaluating their left side. */
static value evaluate_on(renderer *r, scope *s, const node *n, value left) {
    r->line = n->line;
    switch (n->kind) {
    case NODE_ATTRIBUTE:
        return sb_jinja_attribute(r, left, n->content);
    case NODE_ITEM:
        return sb_jinja_item(r, left, sb_jinja_evaluate(r, s, n->right));
    case NODE_SLICE: {
        call bounds = push_arguments(r, s, n, left);
        return failed(r) ? left : sb_jinja_slice(r, left, bounds.arguments);
    }
    case NODE_FILTER:
    case NODE_TEST:
        return evaluate_filter_or_test(r, s, n, left);
    case NODE_NOT:
        return make_boolean(!sb_jinja_is_true(left));
    case NODE_SIGN:
        left = sb_jinja_negate(r, left);
        return n->op == OP_SUBTRACT ? left : sb_jinja_negate(r, left);
    case NODE_COMPARE:
        return evaluate_comparison(r, s, n, left);
    case NODE_AND:
    case NODE_OR:
        return sb_jinja_is_true(left) == (n->kind == NODE_OR) ? left
                                                              : sb_jinja_evaluate(r, s, n->right);
    default:
        return sb_jinja_operate(r, n->op, left, sb_jinja_evaluate(r, s, n->right));
    }
}

static value evaluate(renderer *r, scope *s, const node *n) {
    switch (n->kind) {
    case NODE_LITERAL:
        return n->content;
    case NODE_VARIABLE:
        return look_up(r, s, n->content);
    case NODE_LIST:
    case NODE_TUPLE:
    case NODE_DICT:
        return evaluate_collection(r, s, n);
    case NODE_CALL:
        return evaluate_call(r, s, n);
    case NODE_CHOICE:
        return sb_jinja_evaluate(
            r, s, sb_jinja_is_true(sb_jinja_evaluate(r, s, n->condition)) ? n->left : n->right);
    case NODE_CAPTURE:
        return sb_jinja_capture(r, s, n->body);
    default:
        return evaluate_on(r, s, n, sb_jinja_evaluate(r, s, n->left));
    }
}

value sb_jinja_evaluate(renderer *r, scope *s, const node *n) {
    if (!sb_jinja_enter(r))
        return make_nothing();
    size_t argument_count = r->argument_count;
    value result = evaluate(r, s, n);
    r->argument_count = argument_count;
    r->depth--;
    return failed(r) ? make_nothing() : result;
}
