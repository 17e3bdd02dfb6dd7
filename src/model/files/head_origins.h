/* Where files keep the head of an embedder or a reranker. */
#ifndef SB_MODEL_FILES_HEAD_ORIGINS_H
#define SB_MODEL_FILES_HEAD_ORIGINS_H

#include "model/family.h"

/* What the catalogue puts before the names in the file of a sentence-transformers module. */
#define SB_DENSE_MODULE "dense_module."
#define SB_NORM_MODULE "norm_module."
#define SB_OUTPUT_MODULE "output_module."

/* The origins to search for a part of the head, or NULL for any other part. */
const sb_origin *sb_head_origins(const sb_config *config, sb_part part, bool gguf);

/* Whether a tensor, named without its prefix, is from a head that the model was trained with. */
bool sb_is_of_another_head(const sb_config *config, const char *name);

#endif
