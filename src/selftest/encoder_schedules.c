/* A few inputs, run alone and then in shared steps of several sizes. */
#include "selftest/encoder_schedules.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/util.h"
#include "engine/encoder.h"
#include "samebits/ops.h"
#include "selftest/trial.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { INPUTS = 7, SHORT_INPUTS = 2, LONGEST = 300 /* two splits of attention */ };

typedef struct {
    const sb_model *model;
    const sb_reporter *reporter;
    sb_error *error;
    sb_token tokens[LONGEST + INPUTS];
    sb_encoding inputs[INPUTS];
    sb_digest alone[INPUTS];
} suite;

typedef struct {
    sb_digest digests[INPUTS];
    const char *kernels;
    uint64_t most_in_a_step;
} outcome;

static sb_status run_job(const suite *self, sb_engine *engine, size_t count, outcome *out) {
    sb_job *job;
    size_t refused;
    SB_TRY(sb_engine_submit_encodings(engine, &(sb_embed_request){.input_count = count},
                                      self->inputs, &refused, &job, self->error));
    sb_event end;
    sb_job_wait(job, &end);
    sb_status status =
        end.error ? SB_FAIL(self->error, end.error->status, "%s", end.error->message) : SB_OK;
    memcpy(out->digests, sb_job_embeddings(job)->digests, count * sizeof *out->digests);
    out->kernels = sb_engine_describe(engine)->kernels;
    out->most_in_a_step = sb_engine_read_counters(engine).batch_sequences_max;
    sb_job_free(job);
    return status;
}

static sb_status run(const suite *self, sb_engine_options options, size_t count, outcome *out) {
    sb_engine *engine;
    SB_TRY(sb_engine_create(self->model, NULL, &options, &engine, self->error));
    sb_status status = run_job(self, engine, count, out);
    sb_engine_free(engine);
    return status;
}

static sb_status run_case(const suite *self, const char *name, sb_engine_options options,
                          size_t count) {
    outcome got = {0};
    SB_TRY(run(self, options, count, &got));
    size_t differing = 0;
    for (size_t i = 0; i < count; i++)
        differing += !sb_digest_equal(got.digests[i], self->alone[i]);
    char detail[128];
    if (differing)
        snprintf(detail, sizeof detail, "%zu of %zu results differ from a run alone", differing,
                 count);
    else
        snprintf(detail, sizeof detail, "inputs in a step: %" PRIu64, got.most_in_a_step);
    sb_report(self->reporter,
              (sb_selftest_case){.name = name,
                                 .kernels = got.kernels,
                                 .outcome = differing ? SB_CASE_FAILED : SB_CASE_PASSED,
                                 .detail = detail,
                                 .digest = sb_hash(got.digests, count * sizeof *got.digests)});
    return SB_OK;
}

static sb_status run_alone(suite *self) {
    static const uint32_t lengths[INPUTS] = {3, 6, 1, LONGEST, 17, 33, 70};
    const sb_model_info *model = sb_model_describe(self->model);
    sb_random_tokens(0, model->vocabulary_size, self->tokens, SB_COUNT(self->tokens));
    for (size_t i = 0; i < INPUTS; i++)
        self->inputs[i] = (sb_encoding){.tokens = self->tokens + i,
                                        .count = SB_MIN(lengths[i], model->max_context)};
    outcome alone = {0};
    sb_engine_options options = {.compute = self->reporter->options.compute, .max_batch = 1};
    SB_TRY(run(self, options, INPUTS, &alone));
    memcpy(self->alone, alone.digests, sizeof self->alone);
    return SB_OK;
}

sb_status sb_check_encoder_schedules(const sb_model *model, const sb_reporter *reporter,
                                     sb_error *error) {
    suite self = {.model = model, .reporter = reporter, .error = error};
    SB_TRY(run_alone(&self));
    sb_engine_options options = {.compute = reporter->options.compute,
                                 .draft = reporter->options.draft};
    SB_TRY(run_case(&self, "batch", options, INPUTS));
    options.max_batch = 2;
    SB_TRY(run_case(&self, "pairs", options, INPUTS));
    options.max_batch = 0;
    SB_TRY(sb_choose_other_threads(&options.compute, error));
    SB_TRY(run_case(&self, "threads", options, INPUTS));

    sb_kernel_table_info table;
    bool tries_tables = reporter->options.compute.isa == SB_ISA_AUTO;
    for (size_t i = 0; tries_tables && sb_kernel_table_describe(i, &table); i++) {
        options.compute = sb_reporter_compute_with(reporter, table.options);
        if (table.runs_here)
            SB_TRY(run_case(&self, "instruction-set", options, SHORT_INPUTS));
        else
            sb_report_missing_table(reporter, "instruction-set", table.name);
    }
    return SB_OK;
}
