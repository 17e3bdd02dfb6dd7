#include "engine/queue.h"

static void link_group(sb_queue *queue, sb_group *group, sb_group *next) {
    group->next = next;
    group->previous = next ? next->previous : queue->last;
    *(group->previous ? &group->previous->next : &queue->first) = group;
    *(next ? &next->previous : &queue->last) = group;
}

static void unlink_group(sb_queue *queue, const sb_group *group) {
    *(group->previous ? &group->previous->next : &queue->first) = group->next;
    *(group->next ? &group->next->previous : &queue->last) = group->previous;
}

static void add(sb_queue *queue, sb_sequence *sequence, bool first) {
    sb_group *group = sequence->group;
    if (!group->waiting.count)
        link_group(queue, group, first ? queue->first : NULL);
    sb_sequence_link(sequence, &group->waiting, first ? group->waiting.first : NULL);
    queue->count++;
}

void sb_queue_add(sb_queue *queue, sb_sequence *sequence) {
    add(queue, sequence, false);
}

void sb_queue_add_first(sb_queue *queue, sb_sequence *sequence) {
    add(queue, sequence, true);
}

void sb_queue_remove(sb_queue *queue, sb_sequence *sequence) {
    sb_sequence_unlink(sequence);
    if (!sequence->group->waiting.count)
        unlink_group(queue, sequence->group);
    queue->count--;
}

void sb_queue_count_finish(sb_queue *queue, sb_group *group) {
    if (++group->finished % SB_TURN || !group->waiting.count)
        return;
    unlink_group(queue, group);
    link_group(queue, group, NULL);
}

sb_group *sb_queue_neediest(const sb_queue *queue) {
    sb_group *neediest = queue->first;
    for (sb_group *group = neediest; group && neediest->running; group = group->next) {
        if (group->running < neediest->running)
            neediest = group;
    }
    return neediest;
}
