/* Stretches of text that are followed from a request, through a chat template, to the tokenizer. */
#ifndef SB_TEXT_SPANS_H
#define SB_TEXT_SPANS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uintptr_t start, end; /* offsets into one text, or addresses where there are many texts */
    uint32_t source;      /* the caller's number for where it came from */
    bool literal;         /* no control token may be made of any of its bytes */
} sb_span;

/* In ascending order, with none empty and none overlapping. Start from {0}. */
typedef struct {
    sb_span *items;
    size_t count, capacity;
} sb_spans;

/* The index of the first span that ends after `at`, or the count. */
static inline size_t sb_spans_search(const sb_spans *spans, uintptr_t at) {
    size_t low = 0;
    for (size_t high = spans->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (spans->items[middle].end > at)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Drops all from `at` on. */
static inline void sb_spans_cut(sb_spans *spans, uintptr_t at) {
    size_t kept = sb_spans_search(spans, at);
    if (kept < spans->count && spans->items[kept].start < at)
        spans->items[kept++].end = at;
    spans->count = kept;
}

static inline bool sb_spans_touch_literal(const sb_spans *spans, uintptr_t start, uintptr_t end) {
    size_t i = sb_spans_search(spans, start);
    for (; i < spans->count && spans->items[i].start < end; i++)
        if (spans->items[i].literal)
            return true;
    return false;
}

#endif
