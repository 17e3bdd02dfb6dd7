/* An endpoint beside itself, and with --reference beside a local model that samples. */
#include "base/alloc.h"
#include "base/util.h"
#include "cli/fliprate.h"
#include "measure/flips/gap_file.h"
#include "measure/flips/report.h"
#include "measure/flips/reruns.h"
#include "measure/inputs/prompts.h"

#include <string.h>

enum {
    DEFAULT_RUNS = 8,
    DEFAULT_MAX_TOKENS = 128,
    DEFAULT_CONCURRENCY = 8,
    LOCAL_CONCURRENCY = 64
};

/* Defaults give way to --max-requests: fewer runs first, then fewer of the built-in prompts. */
static exit_status make_plan(const fliprate_flags *flags, json_t **prompts, rerun_plan *plan) {
    uint32_t budget = flags->endpoint.max_requests ? flags->endpoint.max_requests : UINT32_MAX;
    size_t built_in = SB_MIN(PROMPTS_BUILT_IN, SB_MAX(budget / SB_MAX(flags->runs, 2), 1));
    exit_status status = endpoint_flags_prompts(&flags->endpoint, built_in, prompts);
    if (status != EXIT_OK)
        return status;
    size_t affordable = SB_MAX(budget / json_array_size(*prompts), 2);
    *plan = (rerun_plan){
        .prompts = *prompts,
        .runs = flags->runs ? flags->runs : (uint32_t)SB_MIN(DEFAULT_RUNS, affordable),
        .max_tokens = flags->max_tokens ? flags->max_tokens : DEFAULT_MAX_TOKENS,
        .concurrency = flags->concurrency ? flags->concurrency : DEFAULT_CONCURRENCY,
    };
    return EXIT_OK;
}

static exit_status open_reference(const fliprate_flags *flags, endpoint_session *reference) {
    endpoint_flags local = {.local = flags->endpoint.local, .raw = flags->endpoint.raw};
    local.local.model = flags->reference;
    if (local.local.numerics == SB_NUMERICS_DRIFT)
        return report_bad_input("a --reference must not vary by itself, as --numerics drift does");
    return endpoint_session_open(&local, NULL, reference);
}

static exit_status add_background(const rerun_plan *observed, const uint32_t *agreeing,
                                  endpoint *reference, json_t **setup) {
    rerun_plan plan = *observed;
    plan.target = reference;
    plan.concurrency = LOCAL_CONCURRENCY;
    background_search search = {.agreeing = agreeing,
                                .prompts = json_array_size(plan.prompts),
                                .runs = plan.runs,
                                .sample = reruns_sample,
                                .context = &plan};
    background_temperature background;
    sb_error error;
    if (background_temperature_estimate(&search, &background, &error) != SB_OK) {
        sb_error_prefix(&error, "the reference");
        return report_error(&error);
    }
    endpoint_facts facts = endpoint_describe(reference);
    if (facts.raw != endpoint_describe(observed->target).raw)
        report_note("warning: one side continued the prompts and the other got them as a chat; "
                    "--raw makes both continue them");
    *setup = report_merge(*setup, flip_report_background(&background, facts.model));
    return *setup ? EXIT_OK : report_no_memory();
}

static json_t *setup_json(const rerun_plan *plan, const gap_log *log, size_t runs) {
    endpoint_facts facts = endpoint_describe(plan->target);
    const report_count counts[] = {{"runs", runs},
                                   {"max_tokens", plan->max_tokens},
                                   {"concurrency", plan->concurrency},
                                   {"requests", facts.requests},
                                   {"pairs_across_backends", log->across_backends},
                                   {0}};
    json_t *setup = json_pack("{s:o, s:o, s:b}", "url", report_string(facts.url, strlen(facts.url)),
                              "model", report_string(facts.model, strlen(facts.model)),
                              "only_seeded", facts.only_samples);
    return report_add_counts(setup, counts);
}

/* Requests cost money, so the rounds before a failure are still reported. */
static exit_status observe(const rerun_plan *plan, endpoint *reference, const char *save,
                           gap_log *log, json_t **setup) {
    uint32_t *agreeing = sb_alloc(json_array_size(plan->prompts), sizeof *agreeing);
    if (!agreeing)
        return report_no_memory();
    sb_error error;
    exit_status status = EXIT_OK;
    if (reruns_observe(plan, log, agreeing, &error) != SB_OK)
        status = report_error(&error);

    size_t pairs = log->count ? log->groups[log->count - 1].count : 0;
    if (pairs && status != EXIT_OK)
        report_note("reporting on the first %zu of %u runs", pairs + 1, plan->runs);
    if (pairs) {
        *setup = setup_json(plan, log, pairs + 1);
        status = *setup ? status : report_no_memory();
    }
    if (status == EXIT_OK && reference) {
        if (save) /* in case the long search is interrupted; the final save reports any failure */
            gap_file_write(save, log, NULL);
        status = add_background(plan, agreeing, reference, setup);
    }
    sb_free(agreeing);
    return status;
}

exit_status fliprate_observe_url(const fliprate_flags *flags, const char *url, gap_log *log,
                                 json_t **setup) {
    json_t *prompts = NULL;
    rerun_plan plan = {0};
    endpoint_session session = {0}, reference = {0};
    endpoint_flags remote = flags->endpoint;
    if (flags->reference) /* the model flags are then the reference's */
        remote.local = (model_settings){.model = remote.local.model};
    exit_status status = make_plan(flags, &prompts, &plan);
    if (status == EXIT_OK)
        status = endpoint_session_open(&remote, url, &session);
    if (status == EXIT_OK && flags->reference)
        status = open_reference(flags, &reference);
    if (status == EXIT_OK)
        status = endpoint_session_budget(&session, &remote, json_array_size(prompts) * plan.runs,
                                         plan.max_tokens);
    plan.target = session.target;
    if (status == EXIT_OK)
        status = observe(&plan, reference.target, flags->save, log, setup);
    endpoint_session_close(&reference);
    endpoint_session_close(&session);
    json_decref(prompts);
    return status;
}
