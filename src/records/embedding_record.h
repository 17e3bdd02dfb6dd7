/* Computes a record of vectors or scores again. */
#ifndef SB_RECORDS_EMBEDDING_RECORD_H
#define SB_RECORDS_EMBEDDING_RECORD_H

#include "records/difference.h"
#include "records/record.h"

/* Submits its request under its own context. `refusal` is what that request gets today, and `fault`
 * is why this engine cannot tell. Only a record with an answer leaves a job in `embedding`. */
void sb_record_embed_again(const sb_record *record, const sb_openai *service, const sb_asker *asker,
                           sb_embedding *embedding, sb_fault *refusal, sb_fault *fault);

/* Once the results are there. */
void sb_record_compare_embedding(const sb_record *record, const sb_embedding *embedding,
                                 sb_difference *difference);

#endif
