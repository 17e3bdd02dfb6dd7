/* Failures, and the limits on work, depth and memory. */
#include "text/jinja/value.h"

#include "base/fuzzing.h"
#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    DIVISOR = SB_FUZZING ? 128 : 1,
    STEP_LIMIT = JINJA_STEP_LIMIT / DIVISOR,
    MEMORY_LIMIT = JINJA_MEMORY_LIMIT / DIVISOR,
    TEXT_LIMIT = JINJA_TEXT_LIMIT / DIVISOR,
};

value sb_jinja_fail(renderer *r, sb_status status, const char *format, ...) {
    if (failed(r))
        return make_nothing();
    char message[sizeof r->error->message - 64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    message[sb_utf8_valid_prefix(message, strlen(message))] = '\0'; /* it may have been cut */
    r->status = status;
    if (r->line)
        sb_error_set(r->error, status, "line %u: %s", r->line, message);
    else
        sb_error_set(r->error, status, "%s", message);
    return make_nothing();
}

value sb_jinja_fail_nomem(renderer *r) {
    return sb_jinja_fail(r, SB_ERR_NOMEM, "out of memory");
}

const char *sb_jinja_type_name(value v) {
    static const char *const names[] = {
        [VALUE_ABSENT] = "a missing argument",
        [VALUE_UNDEFINED] = "an undefined value",
        [VALUE_NONE] = "none",
        [VALUE_BOOLEAN] = "a boolean",
        [VALUE_INTEGER] = "an integer",
        [VALUE_REAL] = "a float",
        [VALUE_STRING] = "a string",
        [VALUE_LIST] = "a list",
        [VALUE_TUPLE] = "a tuple",
        [VALUE_RANGE] = "a range",
        [VALUE_VIEW] = "a view of a dict",
        [VALUE_DICT] = "a dict",
        [VALUE_GENERATOR] = "a generator",
        [VALUE_NAMESPACE] = "a namespace",
        [VALUE_LOOP] = "a loop",
        [VALUE_MACRO] = "a macro",
        [VALUE_FUNCTION] = "a function",
        [VALUE_METHOD] = "a method",
    };
    return v.markup ? "a string marked as safe" : names[v.kind];
}

value sb_jinja_fail_type(renderer *r, const char *what, value v) {
    if (v.kind == VALUE_UNDEFINED && v.length)
        return JINJA_RAISE(r, "'%.*s' is undefined", TEXT_OF(v));
    return JINJA_RAISE(r, "cannot %s %s", what, sb_jinja_type_name(v));
}

bool sb_jinja_spend(renderer *r, uint64_t steps) {
    r->steps += steps;
    if (r->steps > STEP_LIMIT)
        sb_jinja_fail(r, SB_ERR_LIMIT, "it takes more than %d steps", STEP_LIMIT);
    return !failed(r);
}

bool sb_jinja_scan(renderer *r, size_t bytes) {
    return sb_jinja_spend(r, 1 + bytes / JINJA_BYTES_PER_STEP);
}

bool sb_jinja_enter(renderer *r) {
    if (r->depth == JINJA_DEPTH_LIMIT)
        sb_jinja_fail(r, SB_ERR_LIMIT, "nested more than %d deep", JINJA_DEPTH_LIMIT);
    if (!sb_jinja_spend(r, 1))
        return false;
    r->depth++;
    return true;
}

void *sb_jinja_alloc(renderer *r, size_t count, size_t size) {
    if (count > MEMORY_LIMIT / size || r->arena.total + count * size > MEMORY_LIMIT)
        sb_jinja_fail(r, SB_ERR_LIMIT, "it needs more than %d MiB", MEMORY_LIMIT >> 20);
    if (failed(r))
        return NULL;
    void *memory = sb_arena_alloc(&r->arena, count, size);
    if (!memory)
        sb_jinja_fail_nomem(r);
    return memory;
}

void sb_jinja_write(renderer *r, const char *bytes, size_t length) {
    if (r->output->length + length > TEXT_LIMIT)
        sb_jinja_fail(r, SB_ERR_LIMIT, "it makes more than %d MiB of text", TEXT_LIMIT >> 20);
    if (!sb_jinja_scan(r, length))
        return;
    sb_buffer_append(r->output, bytes, length);
    if (r->output->failed)
        sb_jinja_fail_nomem(r);
}

value sb_jinja_take(renderer *r, size_t start) {
    if (r->output->failed)
        sb_jinja_fail_nomem(r);
    size_t length = r->output->length - start;
    char *copy = length ? sb_jinja_alloc(r, length, 1) : NULL;
    if (copy)
        memcpy(copy, r->output->bytes + start, length);
    sb_buffer_truncate(r->output, start);
    value taken = copy ? make_string(copy, length) : make_text("");
    sb_jinja_take_spans(r, start, &taken);
    return taken;
}

/* Comes just before the contents of a growable value. Nothing is freed during a rendering, so
 * without spare room a template that collects its text in a variable would need quadratic memory.
 * Values that share a block differ in length, and only the longest may add to it. */
typedef struct {
    size_t used, capacity;
} block;

value sb_jinja_concatenate(renderer *r, value a, value b) {
    size_t size = a.kind == VALUE_STRING ? 1 : sizeof(value);
    size_t left = a.length * size, right = b.length * size;
    block *room = a.growable ? (block *)a.bytes - 1 : NULL;
    value sum = a;
    if (!a.growable || room->used != left || room->capacity - left < right) {
        /* A long message is then not copied again for the few words that close its turn. */
        size_t capacity = left + right + right / 64 + (a.growable ? left / 2 : 0);
        room = sb_jinja_alloc(r, sizeof *room + capacity, 1);
        if (!room)
            return make_nothing();
        room->capacity = capacity;
        sum = (value){a.kind, .growable = true, .bytes = memcpy(room + 1, a.bytes, left)};
        sb_jinja_copy_spans(r, &sum, 0, a);
    }
    memcpy((char *)(room + 1) + left, b.bytes, right);
    sb_jinja_copy_spans(r, &sum, left, b);
    room->used = left + right;
    sum.length = a.length + b.length;
    sum.markup = false;
    return sum;
}
