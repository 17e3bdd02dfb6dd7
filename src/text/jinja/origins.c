/* Follows the caller's spans through whatever a template does to a string, so that the template
 * sees the text as it was sent and the tokenizer still knows who wrote each byte of the prompt.
 *
 * A string names a list of spans by address. Its substrings, and the longer strings that grow in
 * its block, therefore share the list as they share the bytes. */
#include "text/jinja/value.h"

/* Room for one more item. Nothing is freed during a rendering, so the old array stays behind. */
static void *make_room(renderer *r, void *items, size_t count, size_t *capacity, size_t size) {
    if (count < *capacity)
        return items;
    void *larger = sb_jinja_alloc(r, 2 * count + 1, size);
    if (!larger)
        return NULL;
    *capacity = 2 * count + 1;
    return items ? memcpy(larger, items, count * size) : larger;
}

static void add_span(renderer *r, sb_spans *list, sb_span span) {
    sb_span *last = list->count ? &list->items[list->count - 1] : NULL;
    if (last && last->end == span.start && last->source == span.source &&
        last->literal == span.literal) {
        last->end = span.end;
        return;
    }
    sb_span *items = make_room(r, list->items, list->count, &list->capacity, sizeof *items);
    if (!items)
        return;
    list->items = items;
    items[list->count++] = span;
}

/* Adds the parts of `from` between `start` and `end`, as they lie once `start` is at `target`. */
static void copy_spans(renderer *r, sb_spans *list, uintptr_t target, const sb_spans *from,
                       uintptr_t start, uintptr_t end) {
    size_t i = start < end ? sb_spans_search(from, start) : from->count;
    for (; i < from->count && from->items[i].start < end && sb_jinja_spend(r, 1); i++) {
        sb_span span = from->items[i];
        span.start = target + (SB_MAX(span.start, start) - start);
        span.end = target + (SB_MIN(span.end, end) - start);
        add_span(r, list, span);
    }
}

static sb_spans *list_of(renderer *r, value string) {
    return &r->span_lists[string.spans - 1];
}

uint32_t sb_jinja_add_span_list(renderer *r, sb_spans list) {
    sb_spans *lists =
        make_room(r, r->span_lists, r->span_list_count, &r->span_list_capacity, sizeof *lists);
    if (!lists)
        return 0;
    r->span_lists = lists;
    lists[r->span_list_count++] = list;
    return (uint32_t)r->span_list_count;
}

value sb_jinja_next_stretch(renderer *r, value string, size_t *at) {
    value stretch = string;
    stretch.growable = false;
    stretch.bytes += *at;
    stretch.length -= *at;
    uintptr_t start = (uintptr_t)stretch.bytes;
    size_t i = string.spans ? sb_spans_search(list_of(r, string), start) : 0;
    if (string.spans && i < list_of(r, string)->count) {
        sb_span span = list_of(r, string)->items[i];
        stretch.length =
            SB_MIN(stretch.length, (span.start > start ? span.start : span.end) - start);
    }
    *at += stretch.length;
    return stretch;
}

void sb_jinja_write_string(renderer *r, value string) {
    size_t target = r->output->length;
    uintptr_t start = (uintptr_t)string.bytes;
    sb_jinja_write(r, string.bytes, string.length);
    if (string.spans)
        copy_spans(r, &r->output_spans, target, list_of(r, string), start, start + string.length);
}

void sb_jinja_inherit_span(renderer *r, size_t start, value original) {
    if (!original.spans || start == r->output->length)
        return;
    const sb_spans *list = list_of(r, original);
    size_t i = sb_spans_search(list, (uintptr_t)original.bytes);
    if (i == list->count || list->items[i].start > (uintptr_t)original.bytes)
        return;
    sb_span span = list->items[i];
    span.start = start;
    span.end = r->output->length;
    add_span(r, &r->output_spans, span);
}

void sb_jinja_copy_spans(renderer *r, value *whole, size_t offset, value part) {
    uintptr_t start = (uintptr_t)part.bytes;
    if (!part.spans ||
        (!whole->spans && !(whole->spans = sb_jinja_add_span_list(r, (sb_spans){0}))))
        return;
    /* By value, since the two may be one list, which moves as it grows. */
    sb_spans from = *list_of(r, part);
    copy_spans(r, list_of(r, *whole), (uintptr_t)whole->bytes + offset, &from, start,
               start + part.length);
}

void sb_jinja_take_spans(renderer *r, size_t start, value *taken) {
    sb_spans *written = &r->output_spans, moved = {0};
    copy_spans(r, &moved, (uintptr_t)taken->bytes, written, start, start + taken->length);
    if (moved.count)
        taken->spans = sb_jinja_add_span_list(r, moved);
    sb_spans_cut(written, start);
}
