/* How a draft model's guesses have fared lately, by how sure it was of them. */
#ifndef SB_ENGINE_DRAFT_RECORD_H
#define SB_ENGINE_DRAFT_RECORD_H

#include "samebits/base.h"

enum { SB_CONFIDENCE_CLASSES = 6 };

/* Start from {0}. */
typedef struct {
    float hits[SB_CONFIDENCE_CLASSES], tries[SB_CONFIDENCE_CLASSES];
    float rest; /* steps since the last guess */
} sb_draft_record;

/* `confidence` is from 0 to 1. */
void sb_draft_record_note(sb_draft_record *record, float confidence, bool hit);

/* Counts steps without a guess. After many it forgets all, so that the model gets a new trial. */
void sb_draft_record_rest(sb_draft_record *record, float steps);

/* Whether there are too few guesses yet to judge the model by. */
bool sb_draft_record_on_trial(const sb_draft_record *record);

/* The chance that a guess is right if all before it are: before it is made, and after. */
float sb_draft_record_mean_chance(const sb_draft_record *record);
float sb_draft_record_chance(const sb_draft_record *record, float confidence);

#endif
