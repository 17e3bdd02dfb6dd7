#include "measure/agree/cases.h"

#include "base/alloc.h"
#include "base/hash.h"
#include "files/canonical_json.h"
#include "files/report_values.h"
#include "measure/inputs/prompts.h"

#include <inttypes.h>
#include <string.h>

/* These would change which answers are right. */
static const char *const ungradable_names[] = {"tolerance", "rtol",          "atol", "rubric",
                                               "assert",    "target_scores", NULL};

typedef struct {
    case_set *cases;
    const case_options *options;
    json_t *ids; /* those that are taken */
} case_reading;

/* Repeats of a prompt count on from its hash. The first one's entry in `taken` says how far they
 * have got, or each would have to try the ids of all before it. */
static void name_by_hash(uint64_t hash, json_t *taken, sb_buffer *id) {
    char name[2 * sizeof hash + 1];
    snprintf(name, sizeof name, "%016" PRIx64, hash);
    json_t *repeats = json_object_get(taken, name);
    json_int_t step = json_integer_value(repeats);
    while (json_object_get(taken, name))
        snprintf(name, sizeof name, "%016" PRIx64, hash + (uint64_t)++step);
    json_integer_set(repeats, step);
    sb_buffer_truncate(id, 0);
    sb_buffer_append_text(id, name);
}

/* Without an id a case is known by its prompt, so that two files pair up in any order. */
static sb_status name_case(data_record *from, const json_t *prompt, json_t *taken, sb_buffer *id,
                           sb_error *error) {
    const json_t *given = record_take(from, NAMES("id", "custom_id"));
    if (json_is_string(given))
        sb_buffer_append_text(id, json_string_value(given));
    else
        canonical_json_write(id, given ? given : prompt);
    if (given && json_object_get(taken, sb_buffer_text(id)))
        return SB_FAIL(error, SB_ERR_FORMAT, "an earlier case has the id %s too", id->bytes);
    if (!given)
        name_by_hash(sb_hash(sb_buffer_text(id), id->length).high, taken, id);
    bool failed = id->failed || json_object_set_new(taken, sb_buffer_text(id), json_integer(0));
    return failed ? SB_FAIL_NOMEM(error) : SB_OK;
}

static sb_status read_grader(data_record *from, grader_kind kind, const choice_list *choices,
                             grader *out, sb_error *error) {
    const json_t *named = record_take(from, NAMES("grader"));
    if (named)
        for (kind = 0; kind < GRADER_KINDS && !sb_json_is_text(named, grader_names[kind].name);)
            kind++;
    if (kind == GRADER_KINDS)
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "\"grader\" must be auto, exact, regex, number, json, choice or none");
    const char *ungradable = record_find(from, ungradable_names);
    if (ungradable && kind != GRADER_NONE)
        return SB_FAIL(
            error, SB_ERR_FORMAT,
            "no grader reads \"%s\": say it as a regex or a list of answers, or remove it",
            ungradable);
    return grader_prepare(kind, from, choices, out, error);
}

static sb_status check_case(const data_record *from, sb_error *error) {
    if (record_find(from, NAMES("settings")) && record_find(from, NAMES("cases")))
        return SB_FAIL(error, SB_ERR_FORMAT, "these are results; comparing takes two such files");
    if (!record_find(from, question_names) && !record_find(from, conversation_names))
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "a case needs \"prompt\", \"question\" or \"messages\"");
    if (json_array_size(json_object_get(from->members, "turns")) > 1)
        return SB_FAIL(error, SB_ERR_FORMAT, "a case has one turn: give the rest as \"messages\"");
    for (const char *const *name = sampling_names; *name; name++) {
        const json_t *value = json_object_get(from->members, *name);
        bool is_length = strncmp(*name, "max_", 4) == 0, is_seed = strcmp(*name, "seed") == 0;
        double number = json_number_value(value);
        if (value && !(is_length || is_seed ? json_is_integer(value) : json_is_number(value)))
            return SB_FAIL(error, SB_ERR_FORMAT, "\"%s\" is sent with the case, and must be %s",
                           *name, is_length || is_seed ? "an integer" : "a number");
        if (value && is_length && (number < 1 || number > UINT32_MAX))
            return SB_FAIL(error, SB_ERR_FORMAT, "\"%s\" is out of range", *name);
    }
    return SB_OK;
}

/* The id does not depend on the sampling or on --system, so that results pair up across them. */
static json_t *make_entry(data_record *from, const case_options *options, const char *id,
                          json_t *prompt, const grader *judge) {
    json_t *runs = json_array();
    for (uint32_t run = 0; run < options->runs; run++)
        runs = report_append(runs, json_null());
    json_t *expected =
        json_array_size(judge->wanted) > 1 ? judge->wanted : json_array_get(judge->wanted, 0);
    prompt = record_move(from, sampling_names, json_incref(prompt));
    return json_pack("{s:s, s:I, s:o, s:s, s:O?, s:o}", "id", id, "line", (json_int_t)from->line,
                     "prompt",
                     options->system ? prompt_with_system(prompt, options->system) : prompt,
                     "grader", grader_names[judge->kind].name, "expected", expected, "runs", runs);
}

static sb_status add_case(void *context, data_record *from, sb_error *error) {
    const case_reading *reading = context;
    case_set *cases = reading->cases;
    size_t count = json_array_size(cases->entries);
    SB_TRY(check_case(from, error));
    if (!SB_RESERVE(cases->graders, cases->capacity, count + 1))
        return SB_FAIL_NOMEM(error);
    json_t *prompt;
    choice_list choices;
    sb_buffer id = {0};
    grader judge = {0};
    sb_status status = prompt_take(from, &prompt, &choices, error);
    if (status == SB_OK)
        status = name_case(from, prompt, reading->ids, &id, error);
    if (status == SB_OK)
        status = read_grader(from, reading->options->grader, &choices, &judge, error);
    if (status == SB_OK &&
        json_array_append_new(cases->entries, make_entry(from, reading->options,
                                                         sb_buffer_text(&id), prompt, &judge)) != 0)
        status = SB_FAIL_NOMEM(error);
    if (status == SB_OK)
        cases->graders[count] = judge;
    else
        grader_free(&judge);
    if (status == SB_OK && json_object_update_missing(cases->unused, from->members) != 0)
        status = SB_FAIL_NOMEM(error);
    sb_buffer_free(&id);
    choices_free(&choices);
    json_decref(prompt);
    return status;
}

sb_status cases_read(const char *path, const case_options *options, case_set *out,
                     sb_error *error) {
    *out = (case_set){.entries = json_array(), .unused = json_object()};
    case_reading reading = {out, options, json_object()};
    record_reader reader = {"cases", .limit = options->limit, .take = add_case,
                            .context = &reading};
    sb_status status = reading.ids && out->entries && out->unused
                           ? record_file_read(path, &reader, error)
                           : SB_FAIL_NOMEM(error);
    json_decref(reading.ids);
    return status;
}

void cases_free(case_set *cases) {
    for (size_t i = 0; i < json_array_size(cases->entries); i++)
        grader_free(&cases->graders[i]);
    sb_free(cases->graders);
    json_decref(cases->entries);
    json_decref(cases->unused);
}

void cases_fill_query(const case_set *cases, size_t index, endpoint_query *query) {
    const json_t *prompt = json_object_get(json_array_get(cases->entries, index), "prompt"), *own;
    query->prompt = prompt;
    if ((own = json_object_get(prompt, "temperature")))
        query->temperature = json_number_value(own);
    if ((own = json_object_get(prompt, "seed"))) {
        query->seed = json_integer_value(own);
        query->has_seed = true;
    }
    if ((own = json_object_get(prompt, "max_completion_tokens")) ||
        (own = json_object_get(prompt, "max_tokens")))
        query->max_tokens = (uint32_t)json_integer_value(own);
}

json_t *cases_runs(const json_t *entries, size_t index) {
    return json_object_get(json_array_get(entries, index), "runs");
}

bool cases_has_answer(const case_set *cases, size_t index, size_t run) {
    return json_is_object(json_array_get(cases_runs(cases->entries, index), run));
}

/* `outcome` has "text" unless it is a refusal. Releases it. */
static sb_status grade(case_set *cases, size_t index, size_t run, json_t *outcome,
                       sb_error *error) {
    if (json_array_set_new(cases_runs(cases->entries, index), run, outcome) != 0)
        return SB_FAIL_NOMEM(error);
    const grader *judge = &cases->graders[index];
    const json_t *text = json_object_get(outcome, "text");
    json_t *answer = json_null();
    if (json_is_string(text))
        SB_TRY(grader_extract(judge, json_string_value(text), json_string_length(text), &answer,
                              error));
    json_t *correct =
        judge->kind == GRADER_NONE ? json_null() : json_boolean(grader_accepts(judge, answer));
    json_t *verdict = json_pack("{s:o, s:o}", "answer", answer, "correct", correct);
    return json_object_update_new(outcome, verdict) == 0 ? SB_OK : SB_FAIL_NOMEM(error);
}

sb_status cases_add_answer(case_set *cases, size_t index, size_t run, const endpoint_answer *answer,
                           sb_error *error) {
    if (answer->refusal) {
        json_t *why = report_string(answer->refusal, strlen(answer->refusal));
        return grade(cases, index, run, json_pack("{s:o}", "refusal", why), error);
    }
    /* A reply that is only a tool call is graded by that call. */
    bool only_calls = !answer->text.length && strcmp(answer->finish_reason, "tool_calls") == 0;
    sb_string text = only_calls ? answer->output : answer->text;
    json_t *outcome =
        json_pack("{s:o, s:s, s:s*, s:s*, s:o*}", "text", report_string(text.bytes, text.length),
                  "finish_reason", answer->finish_reason, "fingerprint",
                  *answer->fingerprint ? answer->fingerprint : NULL, "provider", answer->provider,
                  "text_rules", answer->text_rules ? json_integer(answer->text_rules) : NULL);
    return grade(cases, index, run, outcome, error);
}

json_t *cases_index(const json_t *entries) {
    json_t *index = json_object();
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *id = json_string_value(json_object_get(json_array_get(entries, i), "id"));
        index = report_merge(index, json_pack("{s:I}", id, (json_int_t)i));
    }
    return index;
}

static sb_status resume_case(case_set *cases, const json_t *index, const json_t *old,
                             sb_error *error) {
    const char *id = json_string_value(json_object_get(old, "id"));
    const json_t *place = json_object_get(index, id), *runs = json_object_get(old, "runs");
    size_t at = (size_t)json_integer_value(place);
    const json_t *prompt = json_object_get(json_array_get(cases->entries, at), "prompt");
    for (size_t run = 0; run < json_array_size(runs); run++) {
        if (!json_is_object(json_array_get(runs, run)))
            continue;
        if (!place || !json_equal(prompt, json_object_get(old, "prompt")))
            return SB_FAIL(
                error, SB_ERR_ARGUMENT,
                "it has answers to a case (%s, line %.0f) that is now changed or left out", id,
                report_get(old, "line"));
        if (run >= json_array_size(cases_runs(cases->entries, at)))
            return SB_FAIL(error, SB_ERR_ARGUMENT, "it has %zu runs, which is more than --runs",
                           json_array_size(runs));
        SB_TRY(grade(cases, at, run, json_copy(json_array_get(runs, run)), error));
    }
    return SB_OK;
}

sb_status cases_resume(case_set *cases, const json_t *earlier, sb_error *error) {
    json_t *index = cases_index(cases->entries);
    sb_status status = index ? SB_OK : SB_FAIL_NOMEM(error);
    for (size_t i = 0; status == SB_OK && i < json_array_size(earlier); i++)
        status = resume_case(cases, index, json_array_get(earlier, i), error);
    json_decref(index);
    return status;
}
