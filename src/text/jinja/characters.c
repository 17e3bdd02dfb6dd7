#include "text/jinja/characters.h"

#include <stdlib.h>

enum { CAPITAL_SIGMA = 0x3A3, FINAL_SIGMA = 0x3C2 };

bool sb_jinja_character_is(int32_t code_point, unsigned flags) {
    /* Every run holds at least one character, which makes the search short for ASCII. */
    size_t low = 0, high = (size_t)code_point + 1;
    if (high > sb_jinja_character_run_count)
        high = sb_jinja_character_run_count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if ((int32_t)(sb_jinja_character_runs[middle] >> 8) <= code_point)
            low = middle;
        else
            high = middle;
    }
    return sb_jinja_character_runs[low] & flags;
}

static int compare_to_run(const void *key, const void *item) {
    int32_t code_point = *(const int32_t *)key;
    const case_run *run = item;
    return code_point < run->first ? -1 : code_point > run->last;
}

static int compare_to_exception(const void *key, const void *item) {
    return *(const int32_t *)key - ((const case_exception *)item)->code_point;
}

static bool has_cased_neighbour(renderer *r, value text, size_t at, bool before) {
    while ((before ? at > 0 : at < text.length) && sb_jinja_spend(r, 1)) {
        int32_t c = before ? previous_character(text, &at) : next_character(text, &at);
        if (!sb_jinja_character_is(c, CHARACTER_CASE_IGNORABLE))
            return sb_jinja_character_is(c, CHARACTER_CASED);
    }
    return false;
}

static void write_in_case(renderer *r, value text, size_t *at, letter_case wanted) {
    size_t start = *at;
    int32_t c = next_character(text, at);
    const case_map *map = &sb_jinja_case_maps[wanted];
    const case_exception *exception =
        bsearch(&c, map->exceptions, map->exception_count, sizeof *exception, compare_to_exception);
    if (exception) {
        write_text(r, exception->text);
        return;
    }
    const case_run *run = bsearch(&c, map->runs, map->run_count, sizeof *run, compare_to_run);
    if (c == CAPITAL_SIGMA && wanted == CASE_LOWER && has_cased_neighbour(r, text, start, true) &&
        !has_cased_neighbour(r, text, *at, false))
        c = FINAL_SIGMA;
    else if (run && (c - run->first) % run->stride == 0)
        c += run->shift;
    char bytes[4];
    sb_jinja_write(r, bytes, sb_utf8_encode((uint32_t)c, bytes));
}

void sb_jinja_write_in_case(renderer *r, value text, size_t *at, letter_case wanted) {
    size_t start = *at, written = r->output->length;
    write_in_case(r, text, at, wanted);
    sb_jinja_inherit_span(r, written, substring(text, start, *at));
}

value sb_jinja_change_case(renderer *r, value text, letter_case first, letter_case rest) {
    size_t start = r->output->length;
    for (size_t at = 0; at < text.length && sb_jinja_spend(r, 1);)
        sb_jinja_write_in_case(r, text, &at, at ? rest : first);
    return sb_jinja_take(r, start);
}

size_t sb_jinja_search(renderer *r, value text, size_t start, value part) {
    if (!part.length)
        return start;
    const char *found = memmem(text.bytes + start, text.length - start, part.bytes, part.length);
    size_t end = found ? (size_t)(found - text.bytes) : text.length;
    return sb_jinja_scan(r, end - start + part.length) && found ? end : SIZE_MAX;
}

static bool is_stripped(renderer *r, int32_t c, value set) {
    if (!is_given(set))
        return sb_jinja_spend(r, 1) && sb_jinja_character_is(c, CHARACTER_SPACE);
    char bytes[4];
    value character = make_string(bytes, sb_utf8_encode((uint32_t)c, bytes));
    return sb_jinja_search(r, set, 0, character) != SIZE_MAX;
}

value sb_jinja_strip(renderer *r, value text, value set, unsigned sides) {
    if (is_given(set) && set.kind != VALUE_STRING)
        return sb_jinja_fail_type(r, "strip the characters of", set);
    size_t start = 0, end = text.length;
    for (size_t at = start; sides & STRIP_LEFT && at < end; start = at)
        if (!is_stripped(r, next_character(text, &at), set))
            break;
    for (size_t at = end; sides & STRIP_RIGHT && at > start; end = at)
        if (!is_stripped(r, previous_character(text, &at), set))
            break;
    return substring(text, start, end);
}
