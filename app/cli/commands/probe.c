#include "base/util.h"
#include "cli/commands.h"
#include "cli/endpoint_session.h"
#include "cli/probe_summary.h"
#include "measure/probe/report.h"

enum { TOP_LOGPROBS = 5, MOST_ROUNDS = 250 };

typedef struct {
    size_t trials;
    size_t reserve; /* more trials, in case the first leave a cause in doubt */
} probe_plan;

static exit_status make_plan(const endpoint_flags *flags, const probe_trials *trials,
                             uint32_t rounds, probe_plan *plan) {
    size_t size = probe_trial_size(trials), wanted = (size_t)rounds * PROBE_ROUND_TRIALS;
    size_t affordable = flags->max_requests ? flags->max_requests / size : SIZE_MAX;
    if (affordable == 0)
        return report_bad_input("asking one prompt under every condition takes %zu requests, and "
                                "--max-requests is %u",
                                size, flags->max_requests);
    plan->trials = SB_MIN(wanted, affordable);
    plan->reserve = SB_MIN(wanted, affordable - plan->trials);
    return EXIT_OK;
}

static exit_status announce(endpoint_session *session, const endpoint_flags *flags,
                            const probe_trials *trials, probe_plan plan) {
    size_t size = probe_trial_size(trials), prompts = json_array_size(trials->prompts);
    exit_status status = endpoint_session_budget(
        session, flags, (plan.trials + plan.reserve) * size, trials->max_tokens);
    if (plan.reserve)
        report_note("it stops after %zu unless a cause is in doubt", plan.trials * size);
    if (flags->prompts && prompts > plan.trials)
        report_note("that covers the first %zu of the %zu prompts; all would take --rounds %zu",
                    plan.trials, prompts, sb_divide_up(prompts, PROBE_ROUND_TRIALS));
    return status;
}

static bool is_in_doubt(const probe_findings *findings) {
    for (probe_cause cause = 0; cause < CAUSE_COUNT; cause++)
        if (findings->of[cause].verdict == VERDICT_SUSPECTED)
            return true;
    return false;
}

/* After a failure, *findings covers the rounds that were finished. */
static exit_status run_trials(endpoint *target, probe_trials *trials, size_t count,
                              probe_findings *findings) {
    sb_error error;
    exit_status status = EXIT_OK;
    endpoint_expect(target, trials->count ? "confirming" : "probing",
                    count * probe_trial_size(trials));
    if (probe_trials_run(trials, target, count, &error) != SB_OK)
        status = report_error(&error);
    if (trials->count && probe_find_causes(trials, findings, &error) != SB_OK)
        status = report_error(&error);
    return status;
}

static bool has_any_text(const probe_trials *trials) {
    for (size_t i = 0; i < trials->count * probe_trial_size(trials); i++)
        if (trials->answers[i].output.length)
            return true;
    return false;
}

static exit_status probe(endpoint *target, const endpoint_flags *flags, probe_trials *trials,
                         probe_plan plan) {
    probe_findings findings = {0};
    exit_status status = run_trials(target, trials, plan.trials, &findings);
    if (status == EXIT_OK && plan.reserve && is_in_doubt(&findings))
        status = run_trials(target, trials, plan.reserve, &findings);
    if (trials->count == 0)
        return status;
    if (!has_any_text(trials))
        return report_bad_input("every answer was empty, so there is nothing to compare; a model "
                                "that reasons in private needs more --max-tokens");
    if (status != EXIT_OK)
        report_note("the report covers only the rounds that were finished");

    json_t *report = report_merge(probe_report(trials, &findings, endpoint_describe(target)),
                                  json_pack("{s:b}", "complete", status == EXIT_OK));
    bool drifts = json_is_false(json_object_get(report, "deterministic"));
    exit_status shown = endpoint_report(flags, "probe", report, probe_print_summary);
    if (status != EXIT_OK || shown != EXIT_OK)
        return status != EXIT_OK ? status : shown;
    return drifts ? EXIT_DIFFERENT : EXIT_OK;
}

int command_probe(char **argv) {
    endpoint_flags flags = {0};
    probe_trials trials = {.load = 16, .max_tokens = 64};
    uint32_t rounds = 3;
    bool text_only = false;
    const option options[] = {
        {"rounds", "N", "each asks four prompts under every condition (default 3)",
         .count = &rounds, .min = 1, .max = MOST_ROUNDS},
        {"load", "N", "requests in flight under load (default 16)", .count = &trials.load, .min = 2,
         .max = ENDPOINT_MOST_CONCURRENCY},
        {"max-tokens", "N", "the longest answer (default 64)", .count = &trials.max_tokens,
         .min = 1},
        {"no-logprobs", NULL, "judge by the text alone", .flag = &text_only},
        {0},
    };
    endpoint_option_table shared =
        endpoint_flags_options(&flags, ENDPOINT_TAKES_PROMPTS | ENDPOINT_TAKES_HTML);
    const usage syntax = {
        .synopsis = "probe [OPTIONS] URL",
        .about = "Finds out whether an OpenAI-compatible endpoint repeats its answers, and if not, "
                 "why not. It asks each prompt alone and under load, cold and warm, streamed and "
                 "not, and sampled with a seed. Exits with 1 if "
                 "any text or logprob differs.",
        .example = "samebits probe http://localhost:8000/v1 --html probe.html",
        .options = options,
        .shared_options = shared.entries,
        .min_operands = 1,
        .max_operands = 1,
    };
    arguments given;
    if (!options_parse(&syntax, argv, &given))
        return given.exit;
    trials.top_logprobs = text_only ? 0 : TOP_LOGPROBS;

    probe_plan plan = {0};
    json_t *prompts = NULL;
    endpoint_session session = {0};
    exit_status status = make_plan(&flags, &trials, rounds, &plan);
    if (status == EXIT_OK)
        status = endpoint_flags_prompts(&flags, PROBE_ROUND_TRIALS, &prompts);
    trials.prompts = prompts;
    if (status == EXIT_OK)
        status = endpoint_session_open(&flags, given.operands[0], &session);
    if (status == EXIT_OK)
        status = announce(&session, &flags, &trials, plan);
    if (status == EXIT_OK)
        status = probe(session.target, &flags, &trials, plan);
    probe_trials_free(&trials);
    endpoint_session_close(&session);
    json_decref(prompts);
    return status;
}
