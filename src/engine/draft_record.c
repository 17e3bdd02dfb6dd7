#include "engine/draft_record.h"

/* A trial costs a few steps, so one after each rest costs a useless model a few percent. */
static const float trial_tries = 5, longest_rest = 256;

/* Guesses of at least this confidence, and their chance before the model has shown its own. */
static const struct {
    float least, chance;
} classes[SB_CONFIDENCE_CLASSES] = {{0, 0.3f},    {0.2f, 0.45f}, {0.35f, 0.55f},
                                    {0.5f, 0.7f}, {0.7f, 0.85f}, {0.9f, 0.95f}};
static const float prior_mean = 0.7f;

/* Such a chance weighs as much as this many tries, and each try as this much of the next. */
static const float prior_tries = 3, fading = 0.985f;

static size_t class_of(float confidence) {
    size_t index = SB_CONFIDENCE_CLASSES - 1;
    while (index && classes[index].least > confidence)
        index--;
    return index;
}

static float total(const float counts[SB_CONFIDENCE_CLASSES]) {
    float sum = 0;
    for (size_t i = 0; i < SB_CONFIDENCE_CLASSES; i++)
        sum += counts[i];
    return sum;
}

static float estimate(float hits, float tries, float prior) {
    return (hits + prior_tries * prior) / (tries + prior_tries);
}

void sb_draft_record_note(sb_draft_record *record, float confidence, bool hit) {
    for (size_t i = 0; i < SB_CONFIDENCE_CLASSES; i++) {
        record->hits[i] *= fading;
        record->tries[i] *= fading;
    }
    record->hits[class_of(confidence)] += (float)hit;
    record->tries[class_of(confidence)]++;
    record->rest = 0;
}

void sb_draft_record_rest(sb_draft_record *record, float steps) {
    record->rest += steps;
    if (record->rest >= longest_rest)
        *record = (sb_draft_record){0};
}

bool sb_draft_record_on_trial(const sb_draft_record *record) {
    return total(record->tries) < trial_tries;
}

float sb_draft_record_mean_chance(const sb_draft_record *record) {
    return estimate(total(record->hits), total(record->tries), prior_mean);
}

float sb_draft_record_chance(const sb_draft_record *record, float confidence) {
    size_t i = class_of(confidence);
    return estimate(record->hits[i], record->tries[i], classes[i].chance);
}
