#include "measure/inputs/record.h"

#include "files/report_values.h"
#include "files/shallow_json.h"

#include <ctype.h>
#include <string.h>

const char *const question_names[] = {"prompt", "question", "problem", "instruction", "query",
                                      "input",  "inputs",   "turns",   NULL};
const char *const conversation_names[] = {"messages", "conversations", "conversation", NULL};
const char *const expected_names[] = {
    "expected",        "answer",    "target",     "ideal",          "answers",   "targets",
    "expected_answer", "answerkey", "answer_key", "correct_answer", "reference", "ground_truth",
    "expected_output", "gold",      "label",      "output",         NULL};
const char *const sampling_names[] = {
    "temperature", "top_p", "top_k", "min_p", "seed", "max_tokens", "max_completion_tokens", NULL};

void record_append_name(sb_buffer *out, const char *name) {
    size_t length = strlen(name);
    while (length && name[length - 1] == ' ')
        length--;
    for (size_t i = strspn(name, " "); i < length; i++)
        sb_buffer_append_byte(out, (char)(strchr(" -", name[i]) ? '_' : tolower((uint8_t)name[i])));
}

/* Of two spellings of a name the plain one counts, and the other keeps its own. */
static json_t *add_members(json_t *members, const json_t *object) {
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)object, name, value) {
        if (json_is_null(value) || (strcmp(name, "body") == 0 && json_is_object(value)))
            continue;
        sb_buffer plain = {0};
        record_append_name(&plain, name);
        const char *key =
            sb_json_member(object, sb_buffer_text(&plain)) ? name : sb_buffer_text(&plain);
        members = report_merge(members, plain.failed ? NULL : json_pack("{s:O}", key, value));
        sb_buffer_free(&plain);
    }
    return members;
}

sb_status record_from_json(const json_t *value, data_record *out, sb_error *error) {
    if (!shallow_json_fits(value))
        return SB_FAIL(error, SB_ERR_LIMIT, "it is nested more than %d deep", SHALLOW_JSON_DEPTH);
    if (json_is_object(value))
        out->all = add_members(add_members(json_object(), value), json_object_get(value, "body"));
    else
        out->all = json_pack("{s:O}", "prompt", value);
    out->members = report_merge(json_object(), json_incref(out->all));
    if (json_object_get(value, "body"))
        while (record_take(out, NAMES("method", "url")))
            continue;
    return out->members ? SB_OK : SB_FAIL_NOMEM(error);
}

void record_free(data_record *self) {
    json_decref(self->members);
    json_decref(self->all);
}

const char *record_find(const data_record *self, const char *const *names) {
    while (*names && !json_object_get(self->members, *names))
        names++;
    return *names;
}

json_t *record_take(data_record *self, const char *const *names) {
    const char *name = record_find(self, names);
    if (!name)
        return NULL;
    json_object_del(self->members, name);
    return json_object_get(self->all, name);
}

json_t *record_move(data_record *self, const char *const *names, json_t *target) {
    for (const char *name; (name = record_find(self, names));)
        target = report_merge(target, json_pack("{s:O}", name, record_take(self, NAMES(name))));
    return target;
}
