/* Computes the rows that the scheduler planned, and hands their logits to the choices. */
#ifndef SB_ENGINE_BATCH_H
#define SB_ENGINE_BATCH_H

#include "engine/choice.h"

/* Owns every tensor of an engine, the KV pool included. */
typedef struct sb_batch_runner sb_batch_runner;

/* `options` has every default filled in. */
sb_status sb_batch_runner_create(const sb_model *model, sb_device *device,
                                 const sb_engine_options *options, sb_batch_runner **out,
                                 sb_error *error);
void sb_batch_runner_free(sb_batch_runner *runner);

/* The KV pool starts with no pages. Returns false without memory. */
bool sb_batch_runner_grow_pool(sb_batch_runner *runner, uint32_t pages);

/* The scheduler's `copy_page`. */
void sb_batch_runner_copy_page(void *runner, uint32_t to, uint32_t from);

/* Runs the sequences that have rows, all of which are choices. A failure ends those that it
 * affects, and leaves them no rows to commit. */
void sb_batch_runner_run(sb_batch_runner *runner, const sb_sequence_list *running);

#endif
