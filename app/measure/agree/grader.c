#include "measure/agree/grader.h"

#include "base/util.h"
#include "files/canonical_json.h"
#include "files/report_values.h"

#include <string.h>

const sb_named_value grader_names[] = {{"auto", GRADER_AUTO},   {"exact", GRADER_EXACT},
                                       {"regex", GRADER_REGEX}, {"number", GRADER_NUMBER},
                                       {"json", GRADER_JSON},   {"choice", GRADER_CHOICE},
                                       {"none", GRADER_NONE},   {0}};

static const char gsm8k_mark[] = "#### ";

static json_t *trimmed(const char *text, size_t length) {
    while (length && strchr(" \t\r\n", text[length - 1]))
        length--;
    size_t start = SB_MIN(strspn(text, " \t\r\n"), length);
    return json_stringn(text + start, length - start);
}

/* Releases `value`. */
static json_t *canonical_text(json_t *value) {
    sb_buffer text = {0};
    json_t *whole = canonical_json_copy(value);
    canonical_json_write(&text, whole);
    json_decref(whole);
    json_decref(value);
    return report_take_string(&text);
}

/* The whole text, or else the last object or array in it: models add fences and remarks. */
static json_t *find_json(const char *text, size_t length) {
    json_t *last = NULL;
    if (sb_json_parse(text, length, &last, NULL) == SB_OK)
        return canonical_text(last);
    for (size_t at = 0; at < length; at++) {
        if (text[at] != '{' && text[at] != '[')
            continue;
        json_error_t stop;
        json_t *value = json_loadb(text + at, length - at, JSON_DISABLE_EOF_CHECK, &stop);
        if (value) {
            json_decref(last);
            last = value;
        }
        /* Also after a failure: a piece of a broken value is not the answer. */
        at += (size_t)SB_MAX(stop.position, 1) - 1;
    }
    return last ? canonical_text(last) : json_null();
}

static sb_status find_match(const grader *self, const char *text, size_t length, json_t **answer,
                            sb_error *error) {
    pattern_matches found;
    SB_TRY(pattern_find_last(self->search, text, length, &found, error));
    pattern_match last = found.last;
    if (!found.count)
        *answer = json_null();
    else if (self->kind == GRADER_NUMBER)
        *answer = numbers_spell(text, last);
    else
        *answer = json_stringn(text + last.group_start, last.group_end - last.group_start);
    return SB_OK;
}

sb_status grader_extract(const grader *self, const char *text, size_t length, json_t **answer,
                         sb_error *error) {
    *answer = NULL;
    if (self->kind == GRADER_NUMBER || self->kind == GRADER_REGEX)
        SB_TRY(find_match(self, text, length, answer, error));
    else if (self->kind == GRADER_CHOICE)
        SB_TRY(choices_find(self->choices, text, length, answer, error));
    else
        *answer = self->kind == GRADER_JSON ? find_json(text, length) : trimmed(text, length);
    return *answer ? SB_OK : SB_FAIL_NOMEM(error);
}

bool grader_accepts(const grader *self, const json_t *answer) {
    if (self->kind == GRADER_REGEX)
        return json_is_string(answer);
    for (size_t i = 0; i < json_array_size(self->wanted); i++)
        if (json_equal(answer, json_array_get(self->wanted, i)))
            return true;
    return false;
}

/* ---- What a case expects ---- */

static bool holds_only(const json_t *list, bool numbers_too) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (!json_is_string(item) && !(numbers_too && json_is_number(item)))
            return false;
    }
    return json_array_size(list) > 0;
}

/* A list is one JSON value under "expected", and alternatives under "ideal" as in OpenAI's evals.
 * Under "answer" datasets mean either. Release *out. */
static sb_status list_alternatives(grader_kind kind, const char *name, json_t *expected,
                                   json_t **out, sb_error *error) {
    json_t *inner = strcmp(name, "answers") == 0 ? json_object_get(expected, "text") /* SQuAD */
                                                 : json_object_get(expected, "aliases");
    bool is_wrapped = kind != GRADER_JSON && json_is_array(inner);
    bool is_named_so = sb_is_among(name, NAMES("ideal", "target", "targets", "answers"));
    bool are_alternatives =
        kind != GRADER_JSON && holds_only(expected, true) && (kind != GRADER_AUTO || is_named_so);
    *out = NULL;
    if (kind == GRADER_AUTO && !is_named_so && !strstr(name, "expected") &&
        holds_only(expected, false))
        return SB_FAIL(
            error, SB_ERR_FORMAT,
            "the list in \"%s\" could be alternatives or one JSON value: name the grader "
            "exact for the first, or json for the second",
            name);
    if (json_array_size(is_wrapped ? inner : expected) == 0 &&
        (is_wrapped || (json_is_array(expected) && is_named_so && kind != GRADER_JSON)))
        return SB_FAIL(error, SB_ERR_FORMAT, "\"%s\" lists no answer", name);
    *out = is_wrapped         ? json_incref(inner)
           : are_alternatives ? json_incref(expected)
                              : json_pack("[O]", expected);
    return *out ? SB_OK : SB_FAIL_NOMEM(error);
}

static bool ends_as_gsm8k(const char *text) {
    const char *mark = strstr(text, gsm8k_mark), *rest = mark ? mark + strlen(gsm8k_mark) : "";
    return *rest && !rest[strspn(rest, "0123456789-,./\\{}!$ \r\n")];
}

/* A cell has no type, so it is a number if it holds nothing else. "007" is a code. */
static sb_status is_number_cell(const pattern *numbers, const char *text, bool *is_number,
                                sb_error *error) {
    pattern_matches found;
    SB_TRY(pattern_find_last(numbers, text, strlen(text), &found, error));
    const char *start = text + found.last.start, *end = text + found.last.end;
    *is_number = found.count == 1 && text + strspn(text, " \u00A0+$\u20AC\u00A3") >= start &&
                 !end[strspn(end, " \u00A0\n%\u20AC")] &&
                 !(*start == '0' && strspn(start, "0123456789") > 1);
    return SB_OK;
}

static sb_status choose_kind(const json_t *alternatives, bool from_table, grader *self,
                             sb_error *error) {
    if (from_table)
        SB_TRY(pattern_compile(number_pattern, &self->search, error));
    self->kind = GRADER_NUMBER;
    size_t i;
    const json_t *expected;
    json_array_foreach (alternatives, i, expected) {
        const char *text = json_string_value(expected);
        bool is_number = text ? ends_as_gsm8k(text) : json_is_number(expected);
        if (text && !is_number && from_table)
            SB_TRY(is_number_cell(self->search, text, &is_number, error));
        if (!is_number)
            self->kind = text ? GRADER_EXACT : GRADER_JSON;
    }
    return SB_OK;
}

/* The last number stands for a worked solution, but not for a formula such as "2^10" or "3:4". */
static sb_status check_number(const grader *self, const data_record *from, const char *text,
                              sb_error *error) {
    pattern_matches found;
    SB_TRY(pattern_find_last(self->search, text, strlen(text), &found, error));
    const char *start = text + found.last.start;
    size_t length = found.last.end - found.last.start;
    bool is_worked = strpbrk(text, "=#") || strstr(text, "\\boxed");
    for (const char *at = text; (at = strchr(at, ' ')); at++)
        is_worked |= strspn(at + 1, "abcdefghijklmnopqrstuvwxyz") > 1;
    bool is_formula = found.count > 1 || strstr(text, "\\sqrt") || strstr(text, "\\pi") ||
                      strstr(text, "\u221A") || strstr(text, "\u03C0");
    if (found.count && is_formula && !is_worked)
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "the expected answer '%.80s' is not one number: give its value, or the "
                       "grader exact",
                       text);
    size_t lead = strspn(start, "-0123456789"), digits = lead - (*start == '-');
    if (from->has_decimal_commas && !is_worked && digits && digits <= 3 && length == lead + 4 &&
        start[lead - digits] != '0' && strchr(",.", start[lead]) &&
        strspn(start + lead + 1, "0123456789") == 3)
        return SB_FAIL(
            error, SB_ERR_FORMAT,
            "in a table with semicolons, the separator in %.*s could set off thousands or "
            "decimals: leave it out, or add a 0 to the decimals",
            (int)length, start);
    return SB_OK;
}

static sb_status read_wanted(const grader *self, const data_record *from, const json_t *expected,
                             json_t **wanted, sb_error *error) {
    sb_buffer text = {0};
    if (json_is_string(expected))
        sb_buffer_append(&text, json_string_value(expected), json_string_length(expected));
    else
        sb_json_write(&text, expected, NULL);
    sb_status status = text.failed ? SB_FAIL_NOMEM(error) : SB_OK;
    if (status == SB_OK && self->kind == GRADER_NUMBER)
        status = check_number(self, from, sb_buffer_text(&text), error);
    if (status == SB_OK)
        status = grader_extract(self, sb_buffer_text(&text), text.length, wanted, error);
    sb_buffer_free(&text);
    if (status == SB_OK && json_is_null(*wanted))
        return SB_FAIL(error, SB_ERR_FORMAT, "the expected answer holds no %s",
                       self->kind == GRADER_NUMBER ? "number" : "JSON");
    return status;
}

static sb_status prepare_regex(grader *self, json_t *expected, sb_error *error) {
    if (!json_is_string(expected))
        return SB_FAIL(error, SB_ERR_FORMAT, "the regex grader needs a pattern, not %s",
                       sb_json_type_name(expected));
    SB_TRY(pattern_compile(json_string_value(expected), &self->search, error));
    return json_array_append(self->wanted, expected) == 0 ? SB_OK : SB_FAIL_NOMEM(error);
}

static sb_status prepare_answers(grader *self, const data_record *from, const char *name,
                                 const json_t *alternatives, const choice_list *choices,
                                 sb_error *error) {
    if (self->kind == GRADER_AUTO)
        SB_TRY(choose_kind(alternatives, from->from_table, self, error));
    if (self->kind == GRADER_NUMBER && !self->search)
        SB_TRY(pattern_compile(number_pattern, &self->search, error));
    for (size_t i = 0; i < json_array_size(alternatives); i++) {
        const json_t *expected = json_array_get(alternatives, i);
        json_t *wanted = NULL;
        SB_TRY(self->kind == GRADER_CHOICE
                   ? choices_resolve(choices, expected, name, &wanted, error)
                   : read_wanted(self, from, expected, &wanted, error));
        if (json_array_append_new(self->wanted, wanted) != 0)
            return SB_FAIL_NOMEM(error);
    }
    return SB_OK;
}

sb_status grader_prepare(grader_kind kind, data_record *from, const choice_list *choices,
                         grader *out, sb_error *error) {
    const char *name = record_find(from, expected_names);
    json_t *expected = record_take(from, expected_names);
    *out = (grader){.kind = kind, .wanted = json_array(), .choices = json_incref(choices->texts)};
    if (!out->wanted)
        return SB_FAIL_NOMEM(error);
    if (kind == GRADER_NONE)
        return SB_OK;
    if (!name)
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "a case needs \"expected\" or \"answer\", unless its grader is none");
    if (kind == GRADER_REGEX)
        return prepare_regex(out, expected, error);
    if (kind == GRADER_CHOICE && !choices->texts)
        return SB_FAIL(error, SB_ERR_FORMAT, "the choice grader needs \"choices\"");
    if (choices->texts) /* The prompt asks for a letter, which no other kind would find right. */
        out->kind = GRADER_CHOICE;
    json_t *alternatives;
    SB_TRY(list_alternatives(kind, name, expected, &alternatives, error));
    sb_status status = prepare_answers(out, from, name, alternatives, choices, error);
    json_decref(alternatives);
    return status;
}

void grader_free(grader *self) {
    json_decref(self->wanted);
    json_decref(self->choices);
    pattern_free(self->search);
    *self = (grader){0};
}
