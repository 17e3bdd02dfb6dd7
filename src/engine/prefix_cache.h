/* How a sequence skips the tokens that are cached. A part of the scheduler.
 *
 * It can go on from a position if the cache has the pages of all tokens before it, the window pages
 * that it reads from there, and a snapshot of the state at that very position. */
#ifndef SB_ENGINE_PREFIX_CACHE_H
#define SB_ENGINE_PREFIX_CACHE_H

#include "engine/scheduler.h"

/* Starting takes two calls. The first moves `computed` as far as it can go, and holds the full
 * pages that this needs. The second copies what cannot be shared, and counts the hits. If that
 * finds no free page, the sequence must go back to position 0. */
void sb_cache_share(sb_scheduler *scheduler, sb_sequence *sequence);
bool sb_cache_copy(sb_scheduler *scheduler, sb_sequence *sequence, uint32_t skipped_from);

/* Both, for a running sequence, whose next tokens a neighbour may have computed meanwhile. */
void sb_cache_catch_up(sb_scheduler *scheduler, sb_sequence *sequence);

/* Counts the window before its fork as just used, since the next text may well part there too. */
void sb_cache_renew_fork(sb_scheduler *scheduler, const sb_sequence *sequence);

#endif
