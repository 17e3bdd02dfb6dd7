#include "text/jinja/jinja.h"

#include "base/alloc.h"
#include "base/fpenv.h"
#include "base/utf8.h"
#include "text/jinja/evaluate.h"

static void render(renderer *r, value source, const json_t *variables) {
    value given = sb_jinja_from_json(r, variables);
    r->arguments = new_items(r, JINJA_ARGUMENT_LIMIT);
    if (failed(r))
        return;
    /* Nothing is ever set in the outer scope, so it can share the dict's entries. */
    scope outer = {.entries = (value *)given.items, .count = given.count};
    scope top = {.outer = &outer};
    sb_jinja_execute(r, &top, sb_jinja_parse(r, source));
}

static void export_spans(renderer *r, sb_spans *found) {
    size_t count = r->output_spans.count;
    if (failed(r) || !count)
        return;
    sb_span *items = sb_memdup(r->output_spans.items, count, sizeof *items);
    if (items)
        *found = (sb_spans){items, count, count};
    else
        sb_jinja_fail_nomem(r);
}

sb_status sb_jinja_render(const char *source, size_t length, const json_t *variables,
                          const char *date, sb_spans given, sb_buffer *output, sb_spans *found,
                          sb_error *error) {
    *found = (sb_spans){0};
    renderer r = {.output = output, .error = error};
    if (!json_is_object(variables))
        return SB_FAIL(error, SB_ERR_ARGUMENT, "the variables must be an object, not %s",
                       sb_json_type_name(variables));
    if (!sb_jinja_parse_date(date, &r.date))
        return SB_FAIL(error, SB_ERR_ARGUMENT, "the date must be a real one, like 2025-09-10");
    if (length > JINJA_SOURCE_LIMIT)
        return SB_FAIL(error, SB_ERR_LIMIT, "it is longer than %d bytes", JINJA_SOURCE_LIMIT);
    if (sb_utf8_valid_prefix(source, length) != length)
        return SB_FAIL(error, SB_ERR_FORMAT, "it is not UTF-8");
    sb_fpenv saved = sb_fpenv_enter();
    r.given_spans = given.count ? sb_jinja_add_span_list(&r, given) : 0;
    render(&r, make_string(source, length), variables);
    export_spans(&r, found);
    sb_fpenv_leave(saved);
    sb_arena_free(&r.arena);
    return r.status;
}
