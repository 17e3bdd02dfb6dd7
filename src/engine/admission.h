/* Which sequences run, and which give way. A part of the scheduler. */
#ifndef SB_ENGINE_ADMISSION_H
#define SB_ENGINE_ADMISSION_H

#include "engine/scheduler.h"

/* Starts the waiting sequences that can have a place and pages, and evens out the groups. */
void sb_admit(sb_scheduler *scheduler);

/* Sends the newest sequence of the groups that run the most back to wait, and returns it. It is
 * never the oldest, unless that runs alone, so the oldest always advances. */
sb_sequence *sb_preempt(sb_scheduler *scheduler);

/* Lets go of all that a sequence holds, which stays in the cache for now. */
void sb_start_over(sb_scheduler *scheduler, sb_sequence *sequence);

#endif
