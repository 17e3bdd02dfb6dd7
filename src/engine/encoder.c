#include "base/alloc.h"
#include "base/error.h"
#include "base/hash.h"
#include "engine/internal.h"

#include <math.h>

sb_status sb_encoder_init(sb_encoder *encoder, const sb_model *model, sb_device *device,
                          uint32_t max_batch, sb_error *error) {
    encoder->inputs = sb_alloc(max_batch, sizeof *encoder->inputs);
    encoder->owners = sb_alloc(max_batch, sizeof(sb_encoder_job *));
    if (!encoder->inputs || !encoder->owners)
        return SB_FAIL_NOMEM(error);
    return sb_forward_create(model, device, &encoder->forward, error);
}

void sb_encoder_free(sb_encoder *encoder) {
    sb_forward_free(encoder->forward);
    sb_free(encoder->inputs);
    sb_free(encoder->owners);
}

/* The outbox keeps the job alive until the step is over. */
static void end(sb_engine *engine, sb_encoder_job *work, sb_finish_reason reason) {
    sb_job *job = work->job;
    if (job->group && work->planned < work->results.count)
        sb_queue_remove(&engine->encoder.queue, &work->place);
    sb_groups_leave(&engine->groups, job->group);
    engine->choices_finished += work->results.count - work->computed;
    work->finish.event = (sb_event){.kind = SB_EVENT_FINISH,
                                    .reason = reason,
                                    .error = reason == SB_FINISH_ERROR ? &work->error : NULL};
    sb_event_queue_push(&job->outgoing, &work->finish);
    sb_job_send(engine, job);
    job->unfinished = 0;
    job->references--;
}

static void start(sb_engine *engine, sb_job *job) {
    sb_encoder_job *work = job->encoding;
    work->place.group = job->group = sb_groups_join(&engine->groups, job->order.request.group);
    engine->tally.prompt_tokens += work->results.total_tokens;
    if (job->group) {
        sb_queue_add(&engine->encoder.queue, &work->place);
    } else {
        sb_error_set(&work->error, SB_ERR_NOMEM, "out of memory");
        end(engine, work, SB_FINISH_ERROR);
    }
}

static void cancel(sb_engine *engine, sb_job *job) {
    if (job->unfinished)
        end(engine, job->encoding, SB_FINISH_CANCELLED);
}

/* The last input may pass the step's size, so that a long one need not wait for an empty step. */
static bool plan(sb_engine *engine) {
    sb_encoder *encoder = &engine->encoder;
    const sb_engine_options *options = &engine->info.options;
    uint64_t rows = 0;
    while (encoder->queue.first && rows < options->prefill_chunk &&
           encoder->count < options->max_batch) {
        sb_group *group = sb_queue_neediest(&encoder->queue);
        sb_encoder_job *work = (sb_encoder_job *)group->waiting.first;
        const sb_encoding *input = &work->inputs[work->planned++];
        if (work->planned == work->results.count)
            sb_queue_remove(&encoder->queue, &work->place);
        group->running++;
        rows += input->count;
        encoder->inputs[encoder->count] = *input;
        encoder->owners[encoder->count++] = work;
    }
    engine->tally.requests_running = encoder->count;
    engine->tally.computed_rows += rows;
    return encoder->count;
}

static sb_status seal(const float *values, uint32_t count, sb_digest *digest, sb_error *error) {
    for (uint32_t i = 0; i < count; i++)
        if (!isfinite(values[i]))
            return SB_FAIL(error, SB_ERR_NUMERIC,
                           "the model's output is not finite: its weights may be damaged");
    *digest = sb_hash(values, count * sizeof *values);
    return SB_OK;
}

static void take_result(sb_engine *engine, sb_encoder_job *work, const sb_encoding *input) {
    sb_digest *digest = (sb_digest *)&work->results.digests[work->computed++];
    if (work->error.status == SB_OK &&
        seal(input->result, work->results.dimensions, digest, &work->error) == SB_OK)
        engine->tally.embedded_inputs++;
    engine->choices_finished++;
    work->place.group->running--;
    sb_queue_count_finish(&engine->encoder.queue, work->place.group);
    if (work->computed < work->planned)
        return;
    if (work->error.status != SB_OK)
        end(engine, work, SB_FINISH_ERROR);
    else if (work->computed == work->results.count)
        end(engine, work, SB_FINISH_EMBEDDED);
}

/* If a step lacks memory, each input is tried alone, so that none fails for its neighbours. */
static void run(sb_engine *engine) {
    sb_encoder *encoder = &engine->encoder;
    sb_engine_count_step(engine, encoder->count);
    bool together =
        sb_forward_encode(encoder->forward, encoder->inputs, encoder->count, NULL) == SB_OK;
    for (size_t i = 0; i < encoder->count; i++) {
        sb_encoder_job *work = encoder->owners[i];
        if (!together && work->error.status == SB_OK)
            sb_forward_encode(encoder->forward, &encoder->inputs[i], 1, &work->error);
        take_result(engine, work, &encoder->inputs[i]);
    }
    engine->tally.requests_running = encoder->count = 0;
}

const sb_job_kind sb_encoding_jobs = {start, cancel, plan, run};
