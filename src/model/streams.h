/* Several residual streams in place of one. A block reads a gated mean of them, and each takes its
 * own share of the block's result. */
#ifndef SB_MODEL_STREAMS_H
#define SB_MODEL_STREAMS_H

#include "model/block.h"

typedef struct {
    uint32_t count; /* 0: one, of the usual kind */
    uint32_t rank;  /* of the gates */
} sb_streams_config;

/* Those outside the layers, or those of a layer. */
const sb_part_row *sb_streams_parts(sb_site at);

uint32_t sb_all_streams(sb_site at); /* their width together */
sb_status sb_streams_check(const sb_config *config, sb_error *error);

/* Every stream starts as the embedding in f->x. */
void sb_streams_start(sb_forward *f);

/* Fills y, and f->shares if there are any. `norm` is the first of the four parts that do so, in
 * `parts`. y may be f->x. */
void sb_streams_read(sb_forward *f, sb_tensor *y, const sb_module *parts, sb_part norm);

/* x += update × shares */
void sb_streams_write(sb_forward *f);

#endif
