/* The sequences that wait for a place in the batch. Each waits in its group, and the groups wait in
 * line, so that a request with hundreds of sequences stands in the way no more than one with one.
 */
#ifndef SB_ENGINE_QUEUE_H
#define SB_ENGINE_QUEUE_H

#include "engine/sequence.h"

/* A group keeps its place in line for this many sequences, which mostly find their prompt still
 * cached. Then it goes to the back, or a batch full of large groups would let nobody else in. */
enum { SB_TURN = 8 };

/* Start from {0}. */
struct sb_group {
    sb_sequence_list waiting;
    uint32_t running, finished; /* sequences */
    const sb_sequence *oldest;  /* of those that run; the scheduler sets it when it needs it */
    sb_group *previous, *next;  /* in line, while any of its sequences waits */
};

/* Start from {0}. */
typedef struct {
    sb_group *first, *last;
    uint64_t count; /* of sequences */
} sb_queue;

/* The sequence goes last in its group, or first. So does the group, if it is not in line yet. */
void sb_queue_add(sb_queue *queue, sb_sequence *sequence);
void sb_queue_add_first(sb_queue *queue, sb_sequence *sequence);
void sb_queue_remove(sb_queue *queue, sb_sequence *sequence);

/* Call it when one of the group's running sequences has ended. */
void sb_queue_count_finish(sb_queue *queue, sb_group *group);

/* Of the groups with the fewest running sequences, the first in line, or NULL if none waits. It
 * looks at no more groups than have a running sequence, and one. */
sb_group *sb_queue_neediest(const sb_queue *queue);

#endif
