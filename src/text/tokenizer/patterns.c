/* Each match_* function is one alternative: it returns the end of its match, or NULL.
 * A new pattern also gets an entry in PATTERNS in tests/python/tokenizer_support.py. */
#include "text/tokenizer/patterns.h"

#include "base/util.h"
#include "text/unicode/unicode.h"

#define CONTRACTION "'s|'t|'re|'ve|'m|'ll|'d"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define NOT_LOWER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define NOT_UPPER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define SYMBOLS " ?[^\\s\\p{L}\\p{N}]+"
#define LINE_ENDS "\\s*[\\r\\n]+"
#define SPACES "\\s+(?!\\S)|\\s+"

static const char *const sources[] = {
    [SB_PATTERN_GPT2] = (CONTRACTION "| ?\\p{L}+| ?\\p{N}+|" SYMBOLS "|" SPACES),
    [SB_PATTERN_LLAMA3] = ("(?i:" CONTRACTION ")|" LEAD "\\p{L}+|\\p{N}{1,3}|" SYMBOLS
                           "[\\r\\n]*|" LINE_ENDS "|" SPACES),
    [SB_PATTERN_QWEN2] =
        ("(?i:" CONTRACTION ")|" LEAD "\\p{L}+|\\p{N}|" SYMBOLS "[\\r\\n]*|" LINE_ENDS "|" SPACES),
    [SB_PATTERN_TEKKEN] = (LEAD NOT_LOWER "*" NOT_UPPER "+|" LEAD NOT_LOWER "+" NOT_UPPER
                                          "*|\\p{N}|" SYMBOLS "[\\r\\n/]*|" LINE_ENDS "|" SPACES),
};

enum { EITHER_CASE = SB_CLASS_CASELESS | SB_CLASS_MARK };

sb_status sb_pattern_find(sb_string source, sb_pattern *out, sb_error *error) {
    for (size_t i = 0; i < SB_COUNT(sources); i++) {
        if (sb_piece_is(source, sources[i])) {
            *out = (sb_pattern)i;
            return SB_OK;
        }
    }
    return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                   "the pattern \"%.*s\" is not supported (supported: those of GPT-2, Llama 3, "
                   "Qwen2 and Mistral Nemo)",
                   (int)SB_MIN(source.length, (size_t)160), source.bytes);
}

static bool is_line_end(char byte) {
    return byte == '\r' || byte == '\n';
}

static char fold_case(char byte, bool ignore_case) {
    return (char)(ignore_case && byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
}

static const char *match_contraction(const char *at, const char *end, bool ignore_case) {
    if (*at != '\'' || end - at < 2)
        return NULL;
    char first = fold_case(at[1], ignore_case);
    if (first == 's' || first == 't' || first == 'm' || first == 'd')
        return at + 2;
    if (end - at < 3)
        return NULL;
    char second = fold_case(at[2], ignore_case);
    bool is_long_s = ignore_case && memcmp(at + 1, "\xC5\xBF", 2) == 0; /* U+017F folds to s */
    bool is_pair = first == 'l' ? second == 'l' : (first == 'r' || first == 'v') && second == 'e';
    return is_long_s || is_pair ? at + 3 : NULL;
}

static const char *match_run(const char *at, const char *end, unsigned classes) {
    const char *stop = sb_skip_classes(at, end, classes);
    return stop > at ? stop : NULL;
}

static const char *skip_lead(const char *at, const char *end) {
    sb_character lead = sb_character_at(at, end);
    return is_line_end(*at) || lead.classes & (SB_CLASS_LETTER | SB_CLASS_NUMBER) ? at : lead.end;
}

static const char *match_numbers(const char *start, const char *end, unsigned most) {
    const char *at = start;
    for (; most > 0 && at < end; most--) {
        sb_character character = sb_character_at(at, end);
        if (!(character.classes & SB_CLASS_NUMBER))
            break;
        at = character.end;
    }
    return at > start ? at : NULL;
}

/* SYMBOLS, then any of the bytes in `trailers`. */
static const char *match_symbols(const char *start, const char *end, const char *trailers) {
    start += *start == ' ';
    const char *at = start;
    while (at < end) {
        sb_character character = sb_character_at(at, end);
        if (character.classes & (SB_CLASS_SPACE | SB_CLASS_LETTER | SB_CLASS_NUMBER))
            break;
        at = character.end;
    }
    if (at == start)
        return NULL;
    while (at < end && *at && strchr(trailers, *at))
        at++;
    return at;
}

static const char *match_line_ends(const char *start, const char *end) {
    const char *at = sb_skip_classes(start, end, SB_CLASS_SPACE);
    while (at > start && !is_line_end(at[-1]))
        at--;
    return at > start ? at : NULL;
}

/* The last of several spaces is left for the word that follows. */
static const char *match_spaces(const char *start, const char *end) {
    const char *stop = sb_skip_classes(start, end, SB_CLASS_SPACE);
    const char *last = sb_character_before(stop);
    return stop < end && last > start ? last : stop;
}

/* NOT_LOWER* NOT_UPPER+. With no lower-case letter ahead, the first run gives characters back
 * until it has given one that both sets hold. */
static const char *match_word_ending_low(const char *start, const char *end) {
    const char *at = sb_skip_classes(start, end, SB_CLASS_UPPER | EITHER_CASE);
    const char *stop = match_run(at, end, SB_CLASS_LOWER | EITHER_CASE);
    while (!stop && at > start) {
        const char *previous = sb_character_before(at);
        if (sb_character_at(previous, end).classes & EITHER_CASE)
            stop = at;
        at = previous;
    }
    return stop;
}

static const char *match_cased_word(const char *start, const char *end) {
    const char *letters = skip_lead(start, end);
    const char *stop = match_word_ending_low(letters, end);
    if (!stop && letters > start)
        stop = match_word_ending_low(start, end); /* a mark can lead a word or be part of it */
    return stop ? stop : match_run(letters, end, SB_CLASS_UPPER);
}

static const char *match_gpt2(const char *start, const char *end) {
    const char *after_space = start + (*start == ' ');
    const char *stop = match_contraction(start, end, false);
    stop = stop ? stop : match_run(after_space, end, SB_CLASS_LETTER);
    stop = stop ? stop : match_run(after_space, end, SB_CLASS_NUMBER);
    stop = stop ? stop : match_symbols(start, end, "");
    return stop ? stop : match_spaces(start, end);
}

static const char *match_llama3(const char *start, const char *end, unsigned most_digits) {
    const char *stop = match_contraction(start, end, true);
    stop = stop ? stop : match_run(skip_lead(start, end), end, SB_CLASS_LETTER);
    stop = stop ? stop : match_numbers(start, end, most_digits);
    stop = stop ? stop : match_symbols(start, end, "\r\n");
    stop = stop ? stop : match_line_ends(start, end);
    return stop ? stop : match_spaces(start, end);
}

static const char *match_tekken(const char *start, const char *end) {
    const char *stop = match_cased_word(start, end);
    stop = stop ? stop : match_numbers(start, end, 1);
    stop = stop ? stop : match_symbols(start, end, "\r\n/");
    stop = stop ? stop : match_line_ends(start, end);
    return stop ? stop : match_spaces(start, end);
}

const char *sb_pattern_match(sb_pattern pattern, const char *start, const char *end) {
    switch (pattern) {
    case SB_PATTERN_GPT2:
        return match_gpt2(start, end);
    case SB_PATTERN_LLAMA3:
        return match_llama3(start, end, 3);
    case SB_PATTERN_QWEN2:
        return match_llama3(start, end, 1);
    default:
        return match_tekken(start, end);
    }
}
