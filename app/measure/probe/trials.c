#include "measure/probe/trials.h"

#include "base/alloc.h"
#include "base/random.h"
#include "base/util.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

static const double SAMPLING_TEMPERATURE = 1;

/* A server may still count a request as running just after its reply. */
static const struct timespec SETTLING_TIME = {.tv_nsec = 30000000};

size_t probe_trial_size(const probe_trials *trials) {
    return SLOT_LOADED + sb_divide_up(trials->load, PROBE_ROUND_TRIALS);
}

size_t probe_prompt_count(const probe_trials *trials) {
    return SB_MIN(json_array_size(trials->prompts), trials->count);
}

/* It must differ between runs, or the second probe of a server would find its prompts cached. */
static uint32_t fresh_tag(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t state = (uint64_t)now.tv_sec << 32 ^ (uint64_t)now.tv_nsec ^ (uint64_t)getpid() << 40;
    return (uint32_t)sb_random_next(&state);
}

static json_t *tag_prompt(const json_t *prompt) {
    json_t *copy = json_deep_copy(prompt);
    json_t *message = json_array_get(json_object_get(copy, "messages"), 0);
    json_t *text = message ? json_object_get(message, "content") : json_object_get(copy, "prompt");
    sb_buffer tagged = {0};
    sb_buffer_printf(&tagged, "[%08x] ", fresh_tag());
    if (json_is_string(text)) {
        sb_buffer_append(&tagged, json_string_value(text), json_string_length(text));
        tagged.failed |= json_string_setn(text, tagged.bytes, tagged.length) != 0;
    } else if (json_is_array(text)) {
        json_t *part = json_pack("{s:s, s:s}", "type", "text", "text", tagged.bytes);
        tagged.failed |= json_array_insert_new(text, 0, part) != 0;
    }
    if (tagged.failed) {
        json_decref(copy);
        copy = NULL;
    }
    sb_buffer_free(&tagged);
    return copy;
}

static endpoint_query query_for(const probe_trials *trials, size_t trial, probe_slot slot) {
    bool is_sampled = slot >= SLOT_SEEDED && slot <= SLOT_OTHER_SEED;
    return (endpoint_query){
        .prompt = json_array_get(trials->prompts, trial % json_array_size(trials->prompts)),
        .max_tokens = trials->max_tokens,
        .top_logprobs = trials->top_logprobs,
        .stream = slot == SLOT_STREAMED,
        .temperature = is_sampled ? SAMPLING_TEMPERATURE : 0,
        .has_seed = is_sampled,
        .must_repeat = true,
        .seed = (int64_t)(2 * trial + 1 + (slot == SLOT_OTHER_SEED)), /* to some, 0 means none */
    };
}

static sb_status ask_alone(probe_trials *trials, endpoint *target, size_t trial, sb_error *error) {
    endpoint_query queries[SLOT_LOADED];
    for (probe_slot slot = 0; slot < SLOT_LOADED; slot++)
        queries[slot] = query_for(trials, trial, slot);
    json_t *tagged = tag_prompt(queries[0].prompt);
    if (!tagged)
        return SB_FAIL_NOMEM(error);
    for (probe_slot slot = SLOT_COLD; slot <= SLOT_WARM_AGAIN; slot++)
        queries[slot].prompt = tagged;
    endpoint_answer *answers = &trials->answers[trial * probe_trial_size(trials)];
    endpoint_round round = {queries, answers, .count = SLOT_LOADED};
    sb_status status = endpoint_ask(target, &round, error);
    json_decref(tagged);
    return status;
}

static sb_status ask_under_load(probe_trials *trials, endpoint *target, size_t count,
                                sb_error *error) {
    size_t size = probe_trial_size(trials), first = trials->count;
    endpoint_query queries[ENDPOINT_MOST_CONCURRENCY];
    endpoint_answer answers[ENDPOINT_MOST_CONCURRENCY] = {0};
    endpoint_round round = {queries, answers, count * (size - SLOT_LOADED),
                            .concurrency = trials->load};
    for (size_t i = 0; i < round.count; i++)
        queries[i] = query_for(trials, first + i % count, SLOT_LOADED);
    sb_status status = endpoint_ask(target, &round, error);
    for (size_t i = 0; i < round.count; i++)
        trials->answers[(first + i % count) * size + SLOT_LOADED + i / count] = answers[i];
    return status;
}

static sb_status run_round(probe_trials *trials, endpoint *target, size_t count, sb_error *error) {
    size_t size = probe_trial_size(trials), start = trials->count * size;
    if (!SB_RESERVE(trials->answers, trials->capacity, start + count * size))
        return SB_FAIL_NOMEM(error);
    memset(&trials->answers[start], 0, count * size * sizeof *trials->answers);
    if (trials->count)
        nanosleep(&SETTLING_TIME, NULL);
    sb_status status = SB_OK;
    for (size_t i = 0; i < count && status == SB_OK; i++)
        status = ask_alone(trials, target, trials->count + i, error);
    if (status == SB_OK)
        status = ask_under_load(trials, target, count, error);
    if (status == SB_OK)
        trials->count += count;
    trials->all_sampled = endpoint_describe(target).only_samples;
    for (size_t i = 0; status != SB_OK && i < count * size; i++)
        answer_free(&trials->answers[start + i]);
    return status;
}

sb_status probe_trials_run(probe_trials *trials, endpoint *target, size_t count, sb_error *error) {
    for (size_t done = 0; done < count; done += PROBE_ROUND_TRIALS)
        SB_TRY(run_round(trials, target, SB_MIN(count - done, (size_t)PROBE_ROUND_TRIALS), error));
    return SB_OK;
}

void probe_trials_free(probe_trials *trials) {
    answers_free(trials->answers, trials->count * probe_trial_size(trials));
}
