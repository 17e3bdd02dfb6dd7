/* See sb_jinja_settle_names(). */
#include "text/jinja/syntax.h"

typedef struct {
    renderer *r;
    scope mentioned;
    node *body;
} frame;

static void settle(renderer *r, scope *outer, const node *bound, node **body);

/* Returns whether the name is new to this scope and to those around it. */
static bool mention(frame *f, value name) {
    renderer *r = f->r;
    for (const scope *s = &f->mentioned; s; s = s->outer)
        if (sb_jinja_scope_find(r, s, name))
            return false;
    sb_jinja_scope_set(r, &f->mentioned, name, name);
    return true;
}

static void start_undefined(frame *f, value name) {
    node *made = sb_jinja_alloc(f->r, 3, sizeof *made);
    if (!made)
        return;
    made[0] = (node){NODE_SET, .left = &made[1], .right = &made[2], .next = f->body};
    made[1] = (node){NODE_VARIABLE, .content = name};
    made[2] = (node){NODE_LITERAL, .content = make_undefined(name)};
    f->body = made;
}

static void note_reads(frame *f, const node *n) {
    if (!n || !sb_jinja_enter(f->r))
        return;
    for (; n; n = n->next) {
        f->r->line = n->line;
        if (n->kind == NODE_VARIABLE || n->kind == NODE_PARAMETER)
            mention(f, n->content);
        const node *const parts[] = {n->left, n->right, n->condition, n->list};
        for (size_t i = 0; i < SB_COUNT(parts); i++)
            note_reads(f, parts[i]);
    }
    f->r->depth--;
}

/* After an assignment that an `if` may skip, the name can still mean the caller's variable. */
static void note_assignment(frame *f, const node *target, bool certain) {
    if (target->kind == NODE_ATTRIBUTE)
        note_reads(f, target->left);
    else if (target->kind == NODE_TUPLE)
        for (const node *part = target->list; part; part = part->next)
            note_assignment(f, part, certain);
    else if (mention(f, target->content) && certain)
        start_undefined(f, target->content);
}

static void note_statements(frame *f, const node *n, bool certain) {
    for (; n && !failed(f->r); n = n->next) {
        note_reads(f, n->right);
        if (n->kind == NODE_SET || n->kind == NODE_MACRO)
            note_assignment(f, n->kind == NODE_SET ? n->left : n, certain);
        for (const node *branch = n; branch && n->kind == NODE_IF; branch = next_branch(branch)) {
            note_reads(f, branch->condition);
            note_statements(f, branch->body, false);
            if (!next_branch(branch))
                note_statements(f, branch->otherwise, false);
        }
    }
}

static void settle_inner_scopes(frame *f, node *n) {
    for (; n && !failed(f->r); n = n->next) {
        for (node *branch = n; branch && n->kind == NODE_IF; branch = next_branch(branch)) {
            settle_inner_scopes(f, branch->body);
            if (!next_branch(branch))
                settle_inner_scopes(f, branch->otherwise);
        }
        if (n->kind == NODE_FOR)
            settle(f->r, &f->mentioned, NULL, &n->otherwise);
        if (n->kind == NODE_FOR || n->kind == NODE_MACRO)
            settle(f->r, &f->mentioned, n->kind == NODE_FOR ? n->left : n->list, &n->body);
        node *source = n->right;
        while (source && source->kind == NODE_FILTER)
            source = source->left;
        if (source && source->kind == NODE_CAPTURE)
            settle(f->r, &f->mentioned, NULL, &source->body);
    }
}

/* `bound` holds the loop's targets or the macro's parameters. */
static void settle(renderer *r, scope *outer, const node *bound, node **body) {
    frame f = {r, {.outer = outer}, *body};
    note_reads(&f, bound);
    note_statements(&f, *body, true);
    settle_inner_scopes(&f, *body);
    *body = f.body;
}

node *sb_jinja_settle_names(renderer *r, node *body) {
    settle(r, NULL, NULL, &body);
    return body;
}
