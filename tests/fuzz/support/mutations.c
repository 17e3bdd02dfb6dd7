/* Mutations that keep brackets and quotes balanced. With libFuzzer's own, nearly every input of a
 * target that reads JSON or a template would end at the first check of its syntax. */
#include "fuzz.h"

#include "base/file.h"
#include "base/random.h"

#include <ctype.h>
#include <stdlib.h>

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t length, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *bytes, size_t length, const uint8_t *other,
                                 size_t other_length, uint8_t *out, size_t capacity, unsigned seed);

enum { MOST_ITEMS = 4096, MOST_WORDS = 4096, DEEPEST = 64, TRIES = 32 };

/* A string, a bare word, or brackets with all that is in them. */
typedef struct {
    size_t start, end;
} item;

typedef struct {
    sb_string text;
    item items[MOST_ITEMS]; /* by their starts */
    uint32_t count;
} outline;

static uint64_t random_state;

static uint32_t below(size_t limit) {
    return sb_random_below(&random_state, (uint32_t)limit);
}

static size_t end_of_scalar(sb_string text, size_t start) {
    const char *bytes = text.bytes;
    size_t at = start + 1;
    if (bytes[start] == '"') {
        while (at < text.length && bytes[at] != '"' && bytes[at] != '\n')
            at += bytes[at] == '\\' ? 2 : 1;
        return SB_MIN(at + 1, text.length);
    }
    const char *inner = isalpha((uint8_t)bytes[start]) ? "_" : ".+-";
    while (at < text.length &&
           (isalnum((uint8_t)bytes[at]) || (bytes[at] && strchr(inner, bytes[at]))))
        at++;
    return at;
}

static void find_items(outline *found, const uint8_t *bytes, size_t length) {
    item *open[DEEPEST];
    size_t depth = 0;
    found->text = (sb_string){(const char *)bytes, length};
    found->count = 0;
    for (size_t at = 0, end; at < length && found->count < MOST_ITEMS; at = end) {
        uint8_t byte = bytes[at];
        bool is_scalar = byte == '"' || byte == '-' || isalnum(byte);
        bool opens = (byte == '{' || byte == '[') && depth < DEEPEST;
        end = is_scalar ? end_of_scalar(found->text, at) : at + 1;
        if (opens)
            open[depth++] = &found->items[found->count];
        if (opens || is_scalar)
            found->items[found->count++] = (item){at, end};
        if ((byte == '}' || byte == ']') && depth)
            open[--depth]->end = end;
    }
}

static bool has_byte(const outline *in, size_t at, char byte) {
    return at < in->text.length && in->text.bytes[at] == byte;
}

static bool is_name(const outline *in, const item *it) {
    return has_byte(in, it->end, ':') && it + 1 < in->items + in->count;
}

static bool is_value(const outline *in, const item *it) {
    return !is_name(in, it);
}

static bool is_object(const outline *in, const item *it) {
    return has_byte(in, it->start, '{');
}

/* Mostly one that fits. A name comes with its value. */
static item pick(const outline *in, bool (*fits)(const outline *, const item *)) {
    const item *it = &in->items[below(in->count)];
    for (int tries = 0; tries < TRIES && !fits(in, it); tries++)
        it = &in->items[below(in->count)];
    return (item){it->start, it[is_name(in, it)].end};
}

static void append_item(sb_buffer *out, const outline *in, item it) {
    sb_buffer_append(out, in->text.bytes + it.start, it.end - it.start);
}

static const char *any_word(void) {
    static char *text, *words[MOST_WORDS];
    static size_t count;
    if (!text) {
        const char *path = getenv("SAMEBITS_FUZZ_WORDS");
        require(path && sb_file_read(path, SIZE_MAX, &text, &(size_t){0}, NULL) == SB_OK,
                "set SAMEBITS_FUZZ_WORDS to a file with a word on each line");
        for (char *word = strtok(text, "\n"); word && count < MOST_WORDS; word = strtok(NULL, "\n"))
            words[count++] = word;
    }
    return count ? words[below(count)] : "a";
}

static void append_any_value(sb_buffer *out, const outline *in) {
    // clang-format off
    static const char *const edges[] = {
        "null", "true", "false", "[]", "{}", "\"\"", "\"a\\u0000b\"", "\" \\r\\n\"", "\"\\u00e9\"",
        "0", "1", "2", "3", "7", "32", "255", "-1", "-0.0", "0.5", "1e-40", "5e-324", "3e38", "1e308",
        "-1e308", "65536", "2147483647", "2147483648", "4294967295", "4294967296",
        "9223372036854775807", "-9223372036854775808", "18446744073709551616"};
    // clang-format on
    uint32_t kind = below(5);
    if (kind < 2)
        sb_buffer_append_text(out, edges[below(SB_COUNT(edges))]);
    else if (kind == 2)
        sb_buffer_printf(out, "\"%s\"", any_word());
    else
        append_item(out, in, pick(in, is_value));
}

/* Each of these appends some text to `out`, and returns what that replaces. */
typedef item mutation(const outline *in, sb_buffer *out);

static item replace_value(const outline *in, sb_buffer *out) {
    append_any_value(out, in);
    return pick(in, is_value);
}

static item replace_word(const outline *in, sb_buffer *out) {
    item it = in->items[below(in->count)];
    sb_buffer_printf(out, isalpha((uint8_t)in->text.bytes[it.start]) ? "%s" : "\"%s\"", any_word());
    return it;
}

static item change_bytes(const outline *in, sb_buffer *out) {
    uint8_t bytes[256];
    item it = pick(in, is_value);
    size_t quoted = has_byte(in, it.start, '"') && it.end - it.start > 1;
    it = (item){it.start + quoted, SB_MIN(it.end - quoted, it.start + sizeof bytes / 2)};
    memcpy(bytes, in->text.bytes + it.start, it.end - it.start);
    sb_buffer_append(out, bytes, LLVMFuzzerMutate(bytes, it.end - it.start, sizeof bytes));
    return it;
}

static item remove_item(const outline *in, sb_buffer *out) {
    (void)out;
    item it = pick(in, below(2) ? is_name : is_value);
    size_t before = it.start - 1 - has_byte(in, it.start - 1, ' ');
    if (has_byte(in, it.end, ','))
        return (item){it.start, it.end + 1};
    return (item){has_byte(in, before, ',') ? before : it.start, it.end};
}

static item repeat_item(const outline *in, sb_buffer *out) {
    item it = pick(in, is_value);
    sb_buffer_append_byte(out, ',');
    if (below(2))
        append_item(out, in, it);
    else
        append_any_value(out, in);
    return (item){it.end, it.end};
}

static item wrap_value(const outline *in, sb_buffer *out) {
    item it = pick(in, is_value);
    bool in_object = below(2);
    sb_buffer_printf(out, in_object ? "{\"%s\":" : "[", any_word());
    append_item(out, in, it);
    sb_buffer_append_byte(out, in_object ? '}' : ']');
    return it;
}

/* A new member comes last, where it wins over one of the same name. */
static item end_of_members(const outline *in, sb_buffer *out) {
    item object = pick(in, is_object);
    sb_buffer_append_text(out, object.end - object.start > 2 ? "," : "");
    return (item){object.end - 1, object.end - 1};
}

static item add_member(const outline *in, sb_buffer *out) {
    item place = end_of_members(in, out);
    sb_buffer_printf(out, "\"%s\":", any_word());
    append_any_value(out, in);
    return place;
}

/* Releases `text`. It returns the new length, or 0 if that is too long. */
static size_t splice(uint8_t *bytes, size_t length, size_t capacity, item old, sb_buffer *text) {
    size_t changed = length - (old.end - old.start) + text->length;
    if (changed <= capacity) {
        memmove(bytes + old.start + text->length, bytes + old.end, length - old.end);
        memcpy(bytes + old.start, sb_buffer_text(text), text->length);
    }
    sb_buffer_free(text);
    return changed <= capacity ? changed : 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t capacity, unsigned seed) {
    static mutation *const mutations[] = {replace_value, replace_value, replace_word,
                                          change_bytes,  remove_item,   repeat_item,
                                          wrap_value,    add_member,    add_member};
    static outline in;
    random_state = seed;
    find_items(&in, bytes, length);
    if (!in.count || below(5) == 0)
        return LLVMFuzzerMutate(bytes, length, capacity);
    sb_buffer text = {0};
    item old = mutations[below(SB_COUNT(mutations))](&in, &text);
    return splice(bytes, length, capacity, old, &text);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *bytes, size_t length, const uint8_t *other,
                                 size_t other_length, uint8_t *out, size_t capacity,
                                 unsigned seed) {
    static outline in, donor;
    random_state = seed;
    if (below(2) || length > capacity) /* libFuzzer then picks again */
        return 0;
    find_items(&in, bytes, length);
    find_items(&donor, other, other_length);
    if (!in.count || !donor.count)
        return 0;
    sb_buffer text = {0};
    bool as_member = below(2);
    item old = as_member ? end_of_members(&in, &text) : pick(&in, is_value);
    append_item(&text, &donor, pick(&donor, as_member ? is_name : is_value));
    return splice(memcpy(out, bytes, length), length, capacity, old, &text);
}
