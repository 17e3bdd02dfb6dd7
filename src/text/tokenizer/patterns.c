/* Each match_* function is one alternative or several: it returns the end of its match, or NULL. */
#include "text/tokenizer/patterns.h"

#include "base/util.h"
#include "text/unicode/unicode.h"

typedef struct shape shape;

struct shape {
    const char *source;
    const char *(*match)(const shape *pattern, const char *start, const char *end);
    const char *trailers; /* the bytes that may follow symbols */
    unsigned most_digits;
    unsigned word_marks; /* SB_CLASS_MARK if marks count as letters, and not as symbols */
    bool contraction_ends_word, parts_han, leaves_gaps;
};

enum { EITHER_CASE = SB_CLASS_CASELESS | SB_CLASS_MARK };

static bool is_line_end(char byte) {
    return byte == '\r' || byte == '\n';
}

static char fold_case(char byte, bool ignore_case) {
    return (char)(ignore_case && byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
}

static const char *match_contraction(const char *at, const char *end, bool ignore_case) {
    if (end - at < 2 || *at != '\'')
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

static const char *match_trait(const char *start, const char *end, unsigned trait) {
    const char *at = start;
    for (sb_character next; at < end && (next = sb_character_traits_at(at, end)).classes & trait;)
        at = next.end;
    return at > start ? at : NULL;
}

static const char *skip_bytes(const char *at, const char *end, const char *bytes) {
    while (at < end && *at && strchr(bytes, *at))
        at++;
    return at;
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

static const char *match_symbols(const shape *pattern, const char *start, const char *end) {
    start += *start == ' ';
    const char *at = start;
    while (at < end) {
        sb_character character = sb_character_at(at, end);
        if (character.classes &
            (SB_CLASS_SPACE | SB_CLASS_LETTER | SB_CLASS_NUMBER | pattern->word_marks))
            break;
        at = character.end;
    }
    return at > start ? skip_bytes(at, end, pattern->trailers) : NULL;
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
    if (stop == start)
        return NULL;
    const char *last = sb_character_before(stop);
    return stop < end && last > start ? last : stop;
}

/* What most patterns have after their words. */
static const char *match_between_words(const shape *pattern, const char *start, const char *end) {
    const char *stop = match_numbers(start, end, pattern->most_digits);
    stop = stop ? stop : match_symbols(pattern, start, end);
    stop = stop ? stop : match_line_ends(start, end);
    return stop ? stop : match_spaces(start, end);
}

static const char *match_gpt2(const shape *pattern, const char *start, const char *end) {
    const char *after_space = start + (*start == ' ');
    const char *stop = match_contraction(start, end, false);
    stop = stop ? stop : match_run(after_space, end, SB_CLASS_LETTER);
    stop = stop ? stop : match_run(after_space, end, SB_CLASS_NUMBER);
    stop = stop ? stop : match_symbols(pattern, start, end);
    return stop ? stop : match_spaces(start, end);
}

static const char *match_plain_words(const shape *pattern, const char *start, const char *end) {
    const char *stop = match_contraction(start, end, true);
    stop =
        stop ? stop : match_run(skip_lead(start, end), end, SB_CLASS_LETTER | pattern->word_marks);
    stop = stop ? stop : match_run(start, end, pattern->word_marks);
    return stop ? stop : match_between_words(pattern, start, end);
}

static const char *skip_letters(const shape *pattern, const char *at, const char *end,
                                unsigned classes) {
    while (at < end) {
        sb_character character = sb_character_at(at, end);
        if (!(character.classes & classes) ||
            (pattern->parts_han && sb_character_traits_at(at, end).classes & SB_TRAIT_HAN))
            break;
        at = character.end;
    }
    return at;
}

/* NOT_LOWER* NOT_UPPER+. With no lower-case letter ahead, the first run gives characters back
 * until it has given one that both sets hold. */
static const char *match_word_ending_low(const shape *pattern, const char *start, const char *end) {
    const char *at = skip_letters(pattern, start, end, SB_CLASS_UPPER | EITHER_CASE);
    const char *stop = skip_letters(pattern, at, end, SB_CLASS_LOWER | EITHER_CASE);
    if (stop == at)
        stop = sb_skip_classes_backwards(at, start, SB_CLASS_UPPER);
    return stop > start ? stop : NULL;
}

static const char *match_cased_words(const shape *pattern, const char *start, const char *end) {
    const char *stop = pattern->parts_han ? match_trait(start, end, SB_TRAIT_HAN) : NULL;
    if (stop)
        return stop;
    const char *letters = skip_lead(start, end);
    stop = match_word_ending_low(pattern, letters, end);
    if (!stop && letters > start) /* a mark can lead a word or be part of it */
        stop = match_word_ending_low(pattern, start, end);
    stop = stop ? stop : match_run(letters, end, SB_CLASS_UPPER);
    if (!stop)
        return match_between_words(pattern, start, end);
    const char *longer = pattern->contraction_ends_word ? match_contraction(stop, end, true) : NULL;
    return longer ? longer : stop;
}

static const char *match_only_numbers(const shape *pattern, const char *start, const char *end) {
    return match_numbers(start, end, pattern->most_digits);
}

static const char *match_cjk(const shape *pattern, const char *start, const char *end) {
    (void)pattern;
    const char *at = start;
    while (at < end) {
        int32_t code;
        size_t size = sb_utf8_decode(at, (size_t)(end - at), &code);
        if ((code < 0x4E00 || code > 0x9FA5) && (code < 0x3040 || code > 0x30FF))
            break;
        at += size;
    }
    return at > start ? at : NULL;
}

static const char *match_ascii_word(const char *start, const char *end) {
    const char *at = start;
    while (at < end && fold_case(*at, true) >= 'a' && fold_case(*at, true) <= 'z')
        at++;
    return at > start ? at : NULL;
}

static const char *match_deepseek_words(const shape *pattern, const char *start, const char *end) {
    sb_character first = sb_character_traits_at(start, end);
    bool is_symbol = first.classes & SB_TRAIT_SYMBOL;
    const char *stop =
        is_symbol && (uint8_t)*start < 0x80 ? match_ascii_word(first.end, end) : NULL;
    if (!stop && !is_symbol && !is_line_end(*start))
        stop = match_run(first.end, end, SB_CLASS_LETTER | SB_CLASS_MARK);
    stop = stop ? stop : match_run(start, end, SB_CLASS_LETTER | SB_CLASS_MARK);
    if (stop)
        return stop;
    stop = match_trait(start + (*start == ' '), end, SB_TRAIT_SYMBOL);
    stop = stop ? skip_bytes(stop, end, pattern->trailers) : match_line_ends(start, end);
    return stop ? stop : match_spaces(start, end);
}

#define CONTRACTION "'s|'t|'re|'ve|'m|'ll|'d"
#define ANY_CONTRACTION "(?i:" CONTRACTION ")"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define NOT_LOWER(except) "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}" except "]"
#define NOT_UPPER(except) "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}" except "]"
#define CASED_WORDS(except, ending)                                                                \
    LEAD NOT_LOWER(except) "*" NOT_UPPER(except) "+" ending "|" LEAD NOT_LOWER(                    \
        except) "+" NOT_UPPER(except) "*" ending
#define SYMBOLS " ?[^\\s\\p{L}\\p{N}]+"
#define SPACES "\\s+(?!\\S)|\\s+"
#define LINES_AND_SPACES "\\s*[\\r\\n]+|" SPACES

static const shape shapes[] = {
    [SB_PATTERN_GPT2] = {CONTRACTION "| ?\\p{L}+| ?\\p{N}+|" SYMBOLS "|" SPACES, match_gpt2,
                         .trailers = ""},
    [SB_PATTERN_LLAMA3] = {ANY_CONTRACTION "|" LEAD "\\p{L}+|\\p{N}{1,3}|" SYMBOLS
                                           "[\\r\\n]*|" LINES_AND_SPACES,
                           match_plain_words, .trailers = "\r\n", .most_digits = 3},
    [SB_PATTERN_QWEN2] = {ANY_CONTRACTION "|" LEAD "\\p{L}+|\\p{N}|" SYMBOLS
                                          "[\\r\\n]*|" LINES_AND_SPACES,
                          match_plain_words, .trailers = "\r\n", .most_digits = 1},
    [SB_PATTERN_QWEN35] =
        {ANY_CONTRACTION
         "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" LINES_AND_SPACES,
         match_plain_words, .trailers = "\r\n", .most_digits = 1, .word_marks = SB_CLASS_MARK},
    [SB_PATTERN_TEKKEN] = {CASED_WORDS("", "") "|\\p{N}|" SYMBOLS "[\\r\\n/]*|" LINES_AND_SPACES,
                           match_cased_words, .trailers = "\r\n/", .most_digits = 1},
    [SB_PATTERN_GPT4O] = {CASED_WORDS("", ANY_CONTRACTION "?") "|\\p{N}{1,3}|" SYMBOLS
                                                               "[\\r\\n/]*|" LINES_AND_SPACES,
                          match_cased_words, .trailers = "\r\n/", .most_digits = 3,
                          .contraction_ends_word = true},
    [SB_PATTERN_KIMI] = {"[\\p{Han}]+|" CASED_WORDS("&&[^\\p{Han}]", ANY_CONTRACTION
                                                    "?") "|\\p{N}{1,3}|" SYMBOLS
                                                         "[\\r\\n]*|" LINES_AND_SPACES,
                         match_cased_words, .trailers = "\r\n", .most_digits = 3,
                         .contraction_ends_word = true, .parts_han = true},
    [SB_PATTERN_DEEPSEEK_NUMBERS] = {"\\p{N}{1,3}", match_only_numbers, .most_digits = 3,
                                     .leaves_gaps = true},
    [SB_PATTERN_DEEPSEEK_CJK] = {"[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+", match_cjk,
                                 .leaves_gaps = true},
    [SB_PATTERN_DEEPSEEK_WORDS] =
        {"[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|"
         "[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\\r\\n]*|" LINES_AND_SPACES,
         match_deepseek_words, .trailers = "\r\n", .leaves_gaps = true},
};

/* Other ways in which files write a part of these patterns. */
static const struct {
    const char *usual, *other;
} spellings[] = {
    {"\\r", "\r"},
    {"\\n", "\n"},
    {ANY_CONTRACTION "|", "'(?i:[sdmt]|ll|ve|re)|"},
    {LEAD "\\p{L}+", LEAD "+\\p{L}+"},
    {"\\p{N}|", "\\p{N}{1}|"},
    {SYMBOLS "[", SYMBOLS "+["},
    {"\\s*[\\r\\n]+|", "\\s*[\\r\\n]|"},
    {SPACES, "\\s+(?!\\S)|\\s"}, /* the first alternative leaves only single spaces */
};

static bool is_spelling_of(sb_string source, sb_string usual) {
    while (source.length && usual.length) {
        size_t given = source.bytes[0] == usual.bytes[0], meant = 1;
        for (size_t i = 0; i < SB_COUNT(spellings); i++) {
            sb_string part = sb_string_of(spellings[i].usual),
                      other = sb_string_of(spellings[i].other);
            if (sb_string_starts_with(usual, part) && !sb_string_starts_with(source, part) &&
                sb_string_starts_with(source, other)) {
                given = other.length;
                meant = part.length;
            }
        }
        if (!given)
            return false;
        source = (sb_string){source.bytes + given, source.length - given};
        usual = (sb_string){usual.bytes + meant, usual.length - meant};
    }
    return source.length == usual.length;
}

sb_status sb_pattern_find(sb_string source, sb_pattern *out, sb_error *error) {
    for (size_t i = 0; i < SB_COUNT(shapes); i++) {
        if (is_spelling_of(source, sb_string_of(shapes[i].source))) {
            *out = (sb_pattern)i;
            return SB_OK;
        }
    }
    return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                   "the pattern \"%.*s\" is not supported (supported: those of GPT-2, GPT-4o, "
                   "Llama 3, Qwen2, Qwen3.5, Mistral Nemo, DeepSeek V3 and Kimi K2)",
                   (int)SB_MIN(source.length, (size_t)160), source.bytes);
}

bool sb_pattern_covers_text(sb_pattern pattern) {
    return !shapes[pattern].leaves_gaps;
}

const char *sb_pattern_match(sb_pattern pattern, const char *start, const char *end) {
    const shape *own = &shapes[pattern];
    const char *stop = own->match(own, start, end);
    if (stop)
        return stop;
    do
        start = sb_character_at(start, end).end;
    while (start < end && !own->match(own, start, end));
    return start;
}
