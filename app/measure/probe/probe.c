#include "measure/probe/probe.h"

#include "base/util.h"
#include "files/report_values.h"
#include "measure/inputs/prompts.h"
#include "measure/probe/causes.h"

enum { TOP_LOGPROBS = 5 };

typedef struct {
    const observer *observer;
    endpoint *target;
    probe_trials trials;
    probe_findings findings;
    size_t planned; /* trials */
    size_t reserve; /* more of them, in case the first leave a cause in doubt */
} probe;

static sb_status make_plan(probe *self, uint32_t rounds, uint32_t max_requests, sb_error *error) {
    size_t size = probe_trial_size(&self->trials), wanted = (size_t)rounds * PROBE_ROUND_TRIALS;
    size_t affordable = max_requests ? max_requests / size : SIZE_MAX;
    if (affordable == 0)
        return SB_FAIL(error, SB_ERR_LIMIT,
                       "asking one prompt under every condition takes %zu requests, and "
                       "--max-requests is %u",
                       size, max_requests);
    self->planned = SB_MIN(wanted, affordable);
    self->reserve = SB_MIN(wanted, affordable - self->planned);
    return SB_OK;
}

static sb_status announce(const probe *self, bool has_own_prompts, sb_error *error) {
    size_t size = probe_trial_size(&self->trials), prompts = json_array_size(self->trials.prompts);
    SB_TRY(endpoint_begin(self->target, (self->planned + self->reserve) * size,
                          self->trials.max_tokens, error));
    if (self->reserve)
        observer_note(self->observer, "it stops after %zu unless a cause is in doubt",
                      self->planned * size);
    if (has_own_prompts && prompts > self->planned)
        observer_note(self->observer,
                      "that covers the first %zu of the %zu prompts; all would take --rounds %zu",
                      self->planned, prompts, sb_divide_up(prompts, PROBE_ROUND_TRIALS));
    return SB_OK;
}

static bool is_in_doubt(const probe_findings *findings) {
    for (probe_cause cause = 0; cause < CAUSE_COUNT; cause++)
        if (findings->of[cause].verdict == VERDICT_SUSPECTED)
            return true;
    return false;
}

static bool has_any_text(const probe_trials *trials) {
    for (size_t i = 0; i < trials->count * probe_trial_size(trials); i++)
        if (trials->answers[i].output.length)
            return true;
    return false;
}

/* After a failure, the findings cover the rounds that were finished. */
static sb_status run_trials(probe *self, const char *label, size_t count, sb_error *error) {
    endpoint_expect(self->target, label, count * probe_trial_size(&self->trials));
    sb_status status = probe_trials_run(&self->trials, self->target, count, error);
    if (self->trials.count)
        SB_TRY(probe_find_causes(&self->trials, &self->findings, error));
    return status;
}

static sb_status investigate(probe *self, json_t **report, sb_error *error) {
    sb_status status = run_trials(self, "probing", self->planned, error);
    if (status == SB_OK && self->reserve && is_in_doubt(&self->findings))
        status = run_trials(self, "confirming", self->reserve, error);
    if (!has_any_text(&self->trials))
        return status != SB_OK
                   ? status
                   : SB_FAIL(error, SB_ERR_ARGUMENT,
                             "every answer was empty, so there is nothing to compare; a model "
                             "that reasons in private needs more --max-tokens");
    if (status != SB_OK)
        observer_note(self->observer, "the report covers only the rounds that were finished");
    *report =
        report_merge(probe_report(&self->trials, &self->findings, endpoint_describe(self->target)),
                     json_pack("{s:b}", "complete", status == SB_OK));
    return *report ? status : SB_FAIL_NOMEM(error);
}

sb_status probe_run(const endpoint_options *where, const probe_options *options, json_t **report,
                    sb_error *error) {
    probe self = {.observer = where->observer,
                  .trials = {.load = options->load,
                             .max_tokens = options->max_tokens,
                             .top_logprobs = options->text_only ? 0 : TOP_LOGPROBS}};
    json_t *prompts = *report = NULL;
    SB_TRY(make_plan(&self, options->rounds, where->max_requests, error));
    SB_TRY(prompts_read(options->prompts, PROBE_ROUND_TRIALS, &prompts, error));
    self.trials.prompts = prompts;
    sb_status status = endpoint_new(where, &self.target, error);
    if (status == SB_OK)
        status = announce(&self, options->prompts != NULL, error);
    if (status == SB_OK)
        status = investigate(&self, report, error);
    probe_trials_free(&self.trials);
    endpoint_free(self.target);
    json_decref(prompts);
    return status;
}
