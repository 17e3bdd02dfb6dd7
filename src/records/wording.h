/* Whether the text of a record with older text rules is that of its tokens. The rules that made it
 * are gone, so this asks only that nothing was put in, changed or taken out. */
#ifndef SB_RECORDS_WORDING_H
#define SB_RECORDS_WORDING_H

#include "records/difference.h"
#include "records/record.h"

/* `recorded` is the record's prompt, and `rendered` what the template or the tokenizer alone makes
 * of `request` today, with no tokens if that failed. Returns false if another template may have
 * made `recorded`. */
bool sb_check_prompt_wording(const sb_api_request *request, const sb_prompt *recorded,
                             const sb_prompt *rendered, bool same_fingerprint,
                             sb_difference *found);

/* Whether the two choices hold different words, and all of the recorded ones appear in the tokens
 * of `choice`. `recomputed` is what today's rules read from those tokens. */
bool sb_answer_is_read_otherwise(const sb_api_request *request, const sb_reply_choice *choice,
                                 const json_t *recorded, const json_t *recomputed, sb_fault *fault);

#endif
