/* The settings of an evaluation, and whether earlier results go with them. */
#include "cli/agree.h"

#include "base/alloc.h"
#include "measure/endpoint/credentials.h"

/* All that decides the answers, but for the prompts. */
static json_t *describe_settings(const evaluation *self) {
    const agree_flags *flags = self->flags;
    endpoint_facts facts = endpoint_describe(self->session.target);
    const sb_engine *engine = self->session.local.engine;
    const sb_engine_info *local = engine ? sb_engine_describe(engine) : NULL;
    json_t *settings = json_pack(
        "{s:s?, s:s, s:s?, s:f, s:o, s:I, s:b, s:o}", "url", facts.url, "model", facts.model,
        "fingerprint", local ? local->fingerprint : NULL, "temperature", flags->query.temperature,
        "seed", flags->query.has_seed ? json_integer(flags->query.seed) : json_null(), "max_tokens",
        (json_int_t)flags->query.max_tokens, "raw", flags->shared.raw, "extra",
        credentials_leave_out(self->session.extra));
    if (!local)
        return settings;
    return report_add_counts(settings, (report_count[]){{"context", local->options.context}, {0}});
}

/* Results of text rules 1 name no context. */
static bool is_of_rules_1(const json_t *earlier) {
    return earlier && !json_object_get(json_object_get(earlier, "settings"), "context");
}

/* The URL may differ: a server that was started again may have another port. */
static sb_status check_settings(const evaluation *self, const json_t *earlier, sb_error *error) {
    const char *name;
    json_t *value, *settings = json_object_get(earlier, "settings");
    json_t *extra = credentials_leave_out(json_object_get(settings, "extra"));
    if (json_object_set_new(settings, "extra", extra) != 0)
        return SB_FAIL_NOMEM(error);
    bool is_older = self->session.local.engine && is_of_rules_1(earlier);
    const char *const *may_differ =
        is_older ? NAMES("url", "context", "fingerprint") : NAMES("url");
    json_object_foreach (self->settings, name, value) {
        if (!name_is_among(name, may_differ) && !json_equal(value, json_object_get(settings, name)))
            return SB_FAIL(error, SB_ERR_ARGUMENT, "it was made with another %s", name);
    }
    return SB_OK;
}

static sb_status compare_anew(evaluation *self, size_t index, size_t run, const completion *answer,
                              sb_error *error) {
    const json_t *entry = json_array_get(self->cases.entries, index);
    const json_t *runs = json_object_get(entry, "runs");
    json_t *before = json_incref(json_object_get(json_array_get(runs, run), "text"));
    sb_status status = cases_add_answer(&self->cases, index, run, answer, error);
    const json_t *after = json_object_get(json_array_get(runs, run), "text");
    if (status == SB_OK && before != after && !json_equal(before, after))
        status = SB_FAIL(error, SB_ERR_ARGUMENT,
                         "it was made with another fingerprint, and the answer to line %.0f is "
                         "not this model's",
                         report_get(entry, "line"));
    json_decref(before);
    return status;
}

static sb_status recompute_run(evaluation *self, uint32_t run, sb_error *error) {
    size_t total = json_array_size(self->cases.entries);
    endpoint_query *queries = sb_alloc(total, sizeof *queries);
    completion *answers = sb_alloc_zeroed(total, sizeof *answers);
    endpoint_round round = {queries, 0, self->flags->concurrency, .keep_going = true};
    sb_status status = queries && answers ? SB_OK : SB_FAIL_NOMEM(error);
    for (uint32_t index = 0; status == SB_OK && index < total; index++)
        if (cases_has_answer(&self->cases, index, run))
            queries[round.count++] = agree_query(self, index, run);
    if (status == SB_OK)
        status = endpoint_ask(self->session.target, &round, answers, error);
    for (size_t index = 0, next = 0; status == SB_OK && index < total; index++)
        if (cases_has_answer(&self->cases, index, run))
            status = compare_anew(self, index, run, &answers[next++], error);
    completions_free(answers, total);
    sb_free(queries);
    return status;
}

/* Text rules are part of a fingerprint, so the same weights may have had another. Their answers
 * are kept if they are still the model's. */
static sb_status take_earlier(evaluation *self, const json_t *earlier, sb_error *error) {
    SB_TRY(check_settings(self, earlier, error));
    SB_TRY(cases_resume(&self->cases, json_object_get(earlier, "cases"), error));
    if (json_equal(json_object_get(self->settings, "fingerprint"),
                   json_object_get(json_object_get(earlier, "settings"), "fingerprint")))
        return SB_OK;
    report_note("the results have another fingerprint, so their answers are computed again");
    for (uint32_t run = 0; run < self->flags->cases.runs; run++)
        SB_TRY(recompute_run(self, run, error));
    return SB_OK;
}

static exit_status open_endpoint(evaluation *self, const json_t *earlier) {
    endpoint_flags flags = self->flags->shared;
    flags.resumes_rules_1 = is_of_rules_1(earlier);
    exit_status status = endpoint_session_open(&flags, self->flags->url, &self->session);
    if (status != EXIT_OK)
        return status;
    if (!(self->settings = describe_settings(self)))
        return report_no_memory();
    sb_error error;
    if (earlier && take_earlier(self, earlier, &error) != SB_OK) {
        sb_error_prefix(&error, "cannot resume %s", self->flags->output);
        return report_error(&error);
    }
    if (flags.resumes_rules_1) /* so that the same command resumes them again */
        json_object_del(self->settings, "context");
    return EXIT_OK;
}

exit_status agree_begin(evaluation *self) {
    const agree_flags *flags = self->flags;
    json_t *earlier = NULL;
    sb_error error;
    bool failed =
        (flags->output && results_file_open(flags->output, &self->output, &error) != SB_OK) ||
        (flags->resume && results_file_read(self->output, &earlier, &error) != SB_OK);
    exit_status status = failed ? report_error(&error) : open_endpoint(self, earlier);
    json_decref(earlier);
    return status;
}
