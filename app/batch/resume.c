#include "batch/resume.h"

#include <inttypes.h>

static sb_status finish_oldest(batch_resume *resume, sb_error *error) {
    batch_recheck *recheck = &resume->rechecks[resume->finished++ % BATCH_RECHECKS];
    sb_status status = sb_batch_recheck_finish(recheck->exchange, recheck->status, error);
    if (status != SB_OK)
        sb_error_prefix(error, "%s:%" PRIu64, resume->path, recheck->number);
    sb_exchange_free(recheck->exchange);
    return status;
}

sb_status batch_resume_take(batch_resume *resume, const sb_batch_request *request,
                            sb_batch_earlier_line *line, sb_error *error) {
    SB_TRY(sb_batch_keeper_take(resume->keeper, request, line, error));
    if (!line->needs_recheck)
        return SB_OK;
    if (!resume->started)
        observer_note(resume->observer,
                      "%s is from release " SB_RULES_1_RELEASE
                      ", so its lines are computed again before they are kept",
                      resume->path);
    if (resume->started - resume->finished == BATCH_RECHECKS)
        SB_TRY(finish_oldest(resume, error));
    batch_recheck *recheck = &resume->rechecks[resume->started++ % BATCH_RECHECKS];
    *recheck = (batch_recheck){.number = line->number, .status = line->status};
    return sb_batch_recheck_start(resume->service, request, line->text.bytes, line->text.length,
                                  line->status, &recheck->exchange, error);
}

sb_status batch_resume_finish(batch_resume *resume, uint64_t *size, sb_error *error) {
    while (resume->finished < resume->started)
        SB_TRY(finish_oldest(resume, error));
    return sb_batch_keeper_finish(resume->keeper, size, error);
}

void batch_resume_free(batch_resume *resume) {
    while (resume->finished < resume->started)
        sb_exchange_free(resume->rechecks[resume->finished++ % BATCH_RECHECKS].exchange);
    sb_batch_keeper_free(resume->keeper);
}
