#include "measure/inputs/choices.h"

#include "base/util.h"
#include "files/pattern.h"
#include "files/report_values.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { MOST_CHOICES = 26, NO_CHOICE = -1 };

/* NULL for a list or an object, or without memory. */
static json_t *as_text(const json_t *value) {
    if (json_is_string(value))
        return json_incref((json_t *)value);
    if (!json_is_number(value) && !json_is_boolean(value))
        return NULL;
    sb_buffer text = {0};
    sb_json_write(&text, value, NULL);
    return report_take_string(&text);
}

static json_t *as_texts(const json_t *list) {
    json_t *texts = json_is_array(list) ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(list); i++)
        texts = report_append(texts, as_text(json_array_get(list, i)));
    return texts;
}

static void read_object(json_t *given, choice_list *out) {
    if (json_is_array(json_object_get(given, "text"))) {
        out->texts = as_texts(json_object_get(given, "text"));
        out->labels = as_texts(json_object_get(given, "label"));
        return;
    }
    *out = (choice_list){json_array(), json_array()};
    const char *label;
    json_t *text;
    json_object_foreach (given, label, text) {
        out->labels = report_append(out->labels, json_string(label));
        out->texts = report_append(out->texts, out->labels ? as_text(text) : NULL);
    }
}

/* Members "a" and "b" may also be the operands of a sum. */
static bool has_operands(const data_record *from) {
    const char *answer = record_find(from, expected_names);
    return answer && json_is_number(json_object_get(from->members, answer)) &&
           json_is_number(json_object_get(from->members, "a"));
}

static bool take_columns(data_record *from, choice_list *out) {
    static const char *const prefixes[] = {"", "option_", "choice_"};
    for (size_t i = has_operands(from); i < SB_COUNT(prefixes); i++) {
        char name[16];
        snprintf(name, sizeof name, "%s%c", prefixes[i], 'b');
        if (!record_find(from, NAMES(name)))
            continue;
        out->texts = json_array();
        for (int letter = 'a'; letter <= 'z'; letter++) {
            snprintf(name, sizeof name, "%s%c", prefixes[i], letter);
            if (!record_find(from, NAMES(name)))
                break;
            out->texts = report_append(out->texts, as_text(record_take(from, NAMES(name))));
        }
        return true;
    }
    return false;
}

sb_status choices_take(data_record *from, choice_list *out, sb_error *error) {
    *out = (choice_list){0};
    json_t *given = record_take(from, NAMES("choices", "options", "endings"));
    if (json_is_array(given) && !json_array_size(given))
        return SB_OK;
    if (json_is_object(given))
        read_object(given, out);
    else if (given)
        out->texts = as_texts(given);
    else if (!take_columns(from, out))
        return SB_OK;
    size_t count = json_array_size(out->texts);
    if (count >= 2 && count <= MOST_CHOICES)
        return SB_OK;
    return SB_FAIL(error, SB_ERR_FORMAT,
                   "the choices must be 2 to %d texts, in a JSON list or in columns from A on",
                   MOST_CHOICES);
}

void choices_free(choice_list *choices) {
    json_decref(choices->texts);
    json_decref(choices->labels);
    *choices = (choice_list){0};
}

void choices_append(sb_buffer *text, const choice_list *choices) {
    size_t i;
    const json_t *choice;
    json_array_foreach (choices->texts, i, choice)
        sb_buffer_printf(text, "%c. %s\n", (char)('A' + i), json_string_value(choice));
    sb_buffer_append_text(text, "\nAnswer with the letter of the right choice.");
}

static void strip(const char **text, size_t *length, const char *bytes) {
    while (*length && strchr(bytes, (*text)[*length - 1]))
        --*length;
    for (; *length && strchr(bytes, **text); --*length)
        ++*text;
}

/* White space around a text and a full stop after it do not count, and case only among equals. */
static int index_of(const json_t *texts, const char *text, size_t length) {
    int found = NO_CHOICE;
    for (size_t i = 0; i < json_array_size(texts); i++) {
        const char *choice = json_string_value(json_array_get(texts, i));
        size_t size = strlen(choice);
        strip(&choice, &size, " \t\r\n");
        size -= size > 1 && choice[size - 1] == '.';
        if (length != size && (length != size + 1 || text[size] != '.'))
            continue;
        if (memcmp(choice, text, size) == 0)
            return (int)i;
        if (found == NO_CHOICE && strncasecmp(choice, text, size) == 0)
            found = (int)i;
    }
    return found;
}

static int index_of_letter(const json_t *texts, const char *text, size_t length) {
    strip(&text, &length, "()[].*");
    int index = length == 1 ? toupper((uint8_t)*text) - 'A' : NO_CHOICE;
    return index >= 0 && (size_t)index < json_array_size(texts) ? index : NO_CHOICE;
}

static sb_status give_letter(int index, json_t **letter, sb_error *error) {
    *letter = index == NO_CHOICE ? json_null() : json_stringn(&(char){(char)('A' + index)}, 1);
    return *letter ? SB_OK : SB_FAIL_NOMEM(error);
}

sb_status choices_resolve(const choice_list *choices, const json_t *expected, const char *name,
                          json_t **letter, sb_error *error) {
    json_t *spelled = as_text(expected);
    const char *text = spelled ? json_string_value(spelled) : "";
    size_t length = strlen(text);
    strip(&text, &length, " \t\r\n");
    int by_label = index_of(choices->labels, text, length), by_place = by_label;
    int by_text = index_of(choices->texts, text, length);
    if (by_label == NO_CHOICE && json_is_integer(expected)) {
        uint64_t index = (uint64_t)json_integer_value(expected);
        by_place = index < json_array_size(choices->texts) ? (int)index : NO_CHOICE;
    } else if (by_label == NO_CHOICE) {
        by_place = index_of_letter(choices->texts, text, length);
    }
    /* Datasets give a letter for what it says, and MMLU's "answer" is always an index. */
    bool is_settled = by_label != NO_CHOICE || !json_is_integer(expected) ||
                      sb_is_among(name, NAMES("answer", "label", "gold"));
    sb_status status;
    *letter = NULL;
    if (by_place == NO_CHOICE && by_text == NO_CHOICE)
        status = SB_FAIL(error, SB_ERR_FORMAT,
                         "the expected answer '%.80s' is none of the choices: give a letter, a "
                         "choice's text, or in JSON an index from 0",
                         text);
    else if (by_place != NO_CHOICE && by_text != NO_CHOICE && by_place != by_text && !is_settled)
        status = SB_FAIL(error, SB_ERR_FORMAT,
                         "the expected answer %s could be choice %c by its text or %c by its "
                         "index: give the letter",
                         text, 'A' + by_text, 'A' + by_place);
    else
        status = give_letter(by_place == NO_CHOICE ? by_text : by_place, letter, error);
    json_decref(spelled);
    return status;
}

typedef struct {
    const char *text;
    size_t choices;
    int index;
} letter_search;

static void keep_last_letter(void *context, pattern_match match) {
    letter_search *search = context;
    size_t index = (size_t)(search->text[match.group_start] - 'A');
    if (index < search->choices)
        search->index = (int)index;
}

static sb_status search_letter(const char *source, size_t length, letter_search *search,
                               sb_error *error) {
    pattern *compiled;
    SB_TRY(pattern_compile(source, &compiled, error));
    sb_status status =
        pattern_search(compiled, search->text, length, keep_last_letter, search, error);
    pattern_free(compiled);
    return status;
}

static bool has_as_words(const char *text, const char *words) {
    size_t length = strlen(words);
    for (const char *at = text; length && (at = strcasestr(at, words)); at++)
        if ((at == text || !isalnum((uint8_t)at[-1])) && !isalnum((uint8_t)at[length]))
            return true;
    return false;
}

static int only_one_named(const json_t *texts, const char *text) {
    int found = NO_CHOICE;
    for (size_t i = 0; i < json_array_size(texts); i++) {
        if (!has_as_words(text, json_string_value(json_array_get(texts, i))))
            continue;
        if (found != NO_CHOICE)
            return NO_CHOICE;
        found = (int)i;
    }
    return found;
}

/* A capital that is no part of a word, nor the word "A" or "I". */
#define LETTER "(?<![\\w'])(?![AI] (?!is\\b|because\\b)[a-z])([A-Z])(?![\\w']|\\.\\w)"

sb_status choices_find(const json_t *texts, const char *text, size_t length, json_t **letter,
                       sb_error *error) {
    static const char *const declared[] = {
        "(?:\\\\boxed\\{(?:\\\\\\w+\\{)?|(?i:answer(?: is)?|(?:choice|option) is))[\\s:*($\\[]*"
        "(?i:(?:option|choice) )?" LETTER,
        "\\A[\\s*(\\[]*" LETTER "(?=[.):*\\]\\n])",
    };
    strip(&text, &length, " \t\r\n");
    letter_search search = {text, json_array_size(texts), index_of_letter(texts, text, length)};
    if (search.index == NO_CHOICE)
        search.index = index_of(texts, text, length);
    for (size_t i = 0; i < SB_COUNT(declared) && search.index == NO_CHOICE; i++)
        SB_TRY(search_letter(declared[i], length, &search, error));
    if (search.index == NO_CHOICE)
        search.index = only_one_named(texts, text);
    if (search.index == NO_CHOICE)
        SB_TRY(search_letter(LETTER, length, &search, error));
    return give_letter(search.index, letter, error);
}
